"""Networks made of the layers in `lapwave.nn`. Each is called as `model(x, graph)` and gives logits."""

from lapwave.models.chebnet import ChebNet
from lapwave.models.decoupled import APPNP, GPRGNN, SGC, BernNet, ChebNetII, Decoupled
from lapwave.models.echo_state import GESN
from lapwave.models.gcn2 import GCNII
from lapwave.models.joined import Joined
from lapwave.models.layerwise import layer_by_layer
from lapwave.models.mlp import MLP
from lapwave.models.network import Network
from lapwave.models.sgformer import SGFormer
from lapwave.models.spatial import GAT, GCN, GIN, GINE, SAGE
from lapwave.models.temporal import STGCN, GraphReservoir
from lapwave.models.whole_graph import GraphNetwork

__all__ = [
    "APPNP",
    "GAT",
    "GCN",
    "GCNII",
    "GESN",
    "GIN",
    "GINE",
    "GPRGNN",
    "MLP",
    "SAGE",
    "SGC",
    "STGCN",
    "BernNet",
    "ChebNet",
    "ChebNetII",
    "Decoupled",
    "GraphNetwork",
    "GraphReservoir",
    "Joined",
    "Network",
    "SGFormer",
    "layer_by_layer",
]
