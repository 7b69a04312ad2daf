from .embeddings.embedder import NodeEmbedder as NodeEmbedder
from .graphs.estimators import GraphClassifier as GraphClassifier
from .graphs.estimators import GraphRegressor as GraphRegressor
from .links.predictor import LinkPredictor as LinkPredictor
from .links.splits import split_edges as split_edges
from .loading import load as load
from .nodes.estimators import NodeClassifier as NodeClassifier
from .nodes.estimators import NodeRegressor as NodeRegressor
