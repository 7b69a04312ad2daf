"""Training, estimators and saved runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lapwave.learn.embeddings.embedder import NodeEmbedder as NodeEmbedder
    from lapwave.learn.graphs.estimators import GraphClassifier as GraphClassifier
    from lapwave.learn.graphs.estimators import GraphRegressor as GraphRegressor
    from lapwave.learn.links.predictor import LinkPredictor as LinkPredictor
    from lapwave.learn.links.splits import split_edges as split_edges
    from lapwave.learn.loading import load as load
    from lapwave.learn.nodes.estimators import NodeClassifier as NodeClassifier
    from lapwave.learn.nodes.estimators import NodeRegressor as NodeRegressor

_MODULES = {
    "GraphClassifier": "graphs.estimators",
    "GraphRegressor": "graphs.estimators",
    "LinkPredictor": "links.predictor",
    "NodeClassifier": "nodes.estimators",
    "NodeEmbedder": "embeddings.embedder",
    "NodeRegressor": "nodes.estimators",
    "load": "loading",
    "split_edges": "links.splits",
}
__all__ = [*_MODULES]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that reading tables does not wait for PyTorch.
    if name in _MODULES:
        return getattr(import_module(f"lapwave.learn.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
