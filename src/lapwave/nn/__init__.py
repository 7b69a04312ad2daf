"""Graph layers. Each is called as `layer(x, graph)`, and holds parameters but no cache."""

from lapwave.nn.chebyshev import ChebConv
from lapwave.nn.cluster_pool import cluster_pool
from lapwave.nn.echo_state import EchoStateConv
from lapwave.nn.edge_conv import EdgeConv
from lapwave.nn.filter import FilterConv
from lapwave.nn.first_order import FirstOrderConv
from lapwave.nn.fourier import SpectralConv
from lapwave.nn.gat import Attention, GATConv, GATv2Conv
from lapwave.nn.gated import GatedGCNConv
from lapwave.nn.gcn import GCNConv
from lapwave.nn.gcn2 import GCNIIConv
from lapwave.nn.gin import GINConv
from lapwave.nn.gine import GINEConv
from lapwave.nn.global_attention import GlobalAttention
from lapwave.nn.linear import Linear
from lapwave.nn.norms import BatchNorm, LayerNorm, PairNorm
from lapwave.nn.pagerank import PageRankConv
from lapwave.nn.pyg import from_pyg
from lapwave.nn.readout import readout
from lapwave.nn.rgcn import RGCNConv
from lapwave.nn.sage import SAGEConv
from lapwave.nn.transformer import TransformerConv

__all__ = [
    "Attention",
    "BatchNorm",
    "ChebConv",
    "EchoStateConv",
    "EdgeConv",
    "FilterConv",
    "FirstOrderConv",
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GCNIIConv",
    "GINConv",
    "GINEConv",
    "GatedGCNConv",
    "GlobalAttention",
    "LayerNorm",
    "Linear",
    "PageRankConv",
    "PairNorm",
    "RGCNConv",
    "SAGEConv",
    "SpectralConv",
    "TransformerConv",
    "cluster_pool",
    "from_pyg",
    "readout",
]
