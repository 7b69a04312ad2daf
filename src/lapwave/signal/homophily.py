"""How alike the two ends of an edge are. Weights, directions and self-loops play no part."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph


class Homophily(NamedTuple):
    """NaN stands for a measure that too few edges leave undefined."""

    edge: float
    chance: float
    adjusted: float


def homophily(graph: Graph, classes: Any) -> Homophily:
    """The share h of edges within a class, the share c = Σₖ pₖ² that chance would give, and (h − c) / (1 − c).

    pₖ is class k's share of the ends of edges (Platonov et al. 2023). `classes` is (nodes,) whole numbers, and an
    edge counts only if neither end is −1.

    >>> homophily(Graph.from_edges([0, 1, 2], [1, 2, 3]), [0, 0, 1, 1]).edge
    0.6666666666666666
    """
    classes = np.asarray(classes)
    pairs = neighbors_of(graph).tocoo()
    if classes.shape != (graph.num_nodes,) or classes.dtype.kind not in "biu":
        raise InputError(
            f"`classes` must be {graph.num_nodes:,} whole numbers, but is {classes.dtype} {classes.shape}."
        )
    starts = classes[pairs.row]
    ends = classes[pairs.col]
    if not (known := (starts >= 0) & (ends >= 0)).any():
        return Homophily(np.nan, np.nan, np.nan)
    within = float(np.mean((starts == ends)[known]))
    chance = float(np.square(np.unique(starts[known], return_counts=True)[1] / known.sum()).sum())
    return Homophily(within, chance, (within - chance) / (1 - chance) if chance < 1 else np.nan)


def assortativity(graph: Graph, x: Any) -> np.ndarray:
    """The correlation of each column of `x` between the two ends of an edge (Newman 2003).

    `x` is (nodes,) or (nodes, columns), and an edge counts only if neither end is NaN. For a column of 0 and 1
    this is the adjusted homophily.

    >>> assortativity(Graph.from_edges([0, 1, 2], [1, 2, 3]), [5.0, 7.0, 5.0, 7.0]).item()
    -1.0
    """
    x = np.asarray(x, np.float64)
    adjacency = neighbors_of(graph)
    if x.ndim not in (1, 2) or len(x) != graph.num_nodes:
        raise InputError(f"x has shape {x.shape}, but needs a row for each of the {graph.num_nodes:,} nodes.")
    known = ~np.isnan(x)
    degrees = known * (adjacency @ known.astype(np.float64))
    # Measured from one of its own values, a constant column is exactly 0, and its correlation undefined.
    x = np.where(known, x - np.take_along_axis(x, degrees.argmax(axis=0, keepdims=True), 0), 0)
    with np.errstate(invalid="ignore"):
        centered = known * (x - (degrees * x).sum(axis=0) / degrees.sum(axis=0))
        return np.asarray((centered * (adjacency @ centered)).sum(axis=0) / (degrees * centered**2).sum(axis=0))


def neighbors_of(graph: Graph) -> sp.csr_array:
    """A symmetric boolean matrix of the distinct nodes that an edge with a weight above 0 joins."""
    check_graph(graph)
    joined = graph.to_scipy() > 0
    joined = joined + joined.T if graph.directed else joined
    return joined > sp.eye_array(graph.num_nodes, dtype=bool, format="csr")
