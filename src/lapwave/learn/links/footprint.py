"""The main memory that link prediction will need, from sizes alone.

The constants are fitted to the peak address space on random graphs of 5,000 to 200,000 nodes with up to 1.8 million
edges and 400 features.
"""

from collections.abc import Mapping
from typing import Any

from lapwave.capacity import check_room
from lapwave.devices import CPU
from lapwave.graph import Graph
from lapwave.learn.footprint import Footprint

# The compiler, the optimiser's modules, and the pieces in which pairs are scored.
_FIXED = 500e6
# Bytes for a node, for a node's position where there are no features, for a stored entry, and for a byte of features.
_TRAINING = (1400, 3800, 145, 6)
_PREDICTING = (200, 600, 40, 5)
# Bytes for a node, mostly while eigenvectors are found, and for an edge.
_RECOMMENDING = (4000, 500)
# Its two arrays, and its row in a table with two ids.
_SUGGESTION = 80


def check_training(g: Graph, x: Any, architecture: Mapping[str, Any]) -> None:
    """Refuse a training that cannot fit, before it starts."""
    # Each hidden layer keeps about four float32 arrays for the backward pass.
    hidden = 16 * architecture.get("hidden", 0) * (architecture.get("layers", 1) - 1) * g.num_nodes
    _check(_bytes(g, x, *_TRAINING) + hidden, "Learning", g)


def check_recommending(g: Graph) -> None:
    """The same for a recommender. EASE is left out where it does not fit."""
    node, edge = _RECOMMENDING
    _check(_FIXED + g.num_nodes * node + g.num_edges * edge, "Learning", g)


def check_predicting(g: Graph, x: Any, suggestions: int) -> None:
    """The same for a process that has only loaded a run."""
    _check(_bytes(g, x, *_PREDICTING) + _SUGGESTION * suggestions, "Predicting", g)


def _check(need: float, work: str, g: Graph) -> None:
    check_room({CPU: need}, f"{work} the links of {g.num_nodes:,} nodes", "Use part of the graph, or find more memory.")


def _bytes(g: Graph, x: Any, node: int, position: int, entry: int, feature: int) -> float:
    size = Footprint.of(g, x, 0)
    inputs = feature * size.row if size.features else position
    return _FIXED + size.nodes * (node + inputs) + size.entries * entry
