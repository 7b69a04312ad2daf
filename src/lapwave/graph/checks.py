"""Checks of the arguments that many functions of a graph share."""

import numpy as np

from lapwave.errors import InputError
from lapwave.graph.bipartite import Bipartite
from lapwave.graph.graph import Graph


def check_graph(graph: object) -> None:
    """Refuse anything else in a graph's place, such as its Laplacian."""
    if isinstance(graph, Bipartite):
        raise InputError(
            "This takes a graph with one kind of node. Of the layers, GCNConv, SAGEConv, GINConv, the attention layers "
            "and those with edge features take a `Bipartite`."
        )
    if not isinstance(graph, Graph):
        raise InputError(
            f"Expected a `lapwave.Graph`, but got a {type(graph).__name__}. Pass the graph itself, not an operator "
            "taken from it. Build one once, with `Graph.from_edges(*edge_index)` or `Graph.from_adjacency(A)`."
        )


def check_count(name: str, count: object, least: int = 1) -> None:
    """Refuse what is not a whole number, or is too small."""
    if not isinstance(count, int | np.integer) or count < least:
        raise InputError(f"`{name}` must be a whole number from {least}, but is {count!r}.")
