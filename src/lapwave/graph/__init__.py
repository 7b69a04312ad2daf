"""The immutable graph and its operators."""

from lapwave.graph.batch import GraphBatch
from lapwave.graph.bipartite import Bipartite
from lapwave.graph.block import Block
from lapwave.graph.coarsening import Coarsening, graclus
from lapwave.graph.graph import Graph
from lapwave.graph.loader import NeighborLoader
from lapwave.graph.makers import block_model, grid, path, ring, scale_free
from lapwave.graph.operators import Laplacian
from lapwave.graph.sampling import NeighborSampler

__all__ = [
    "Bipartite",
    "Block",
    "Coarsening",
    "Graph",
    "GraphBatch",
    "Laplacian",
    "NeighborLoader",
    "NeighborSampler",
    "block_model",
    "graclus",
    "grid",
    "path",
    "ring",
    "scale_free",
]
