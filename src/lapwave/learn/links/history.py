"""Dated edges: the graph as it stood at a time, the links that came next, and how active each node has been."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from lapwave.data.dataset import ReadIds, Relation
from lapwave.data.times import checked_times, in_order
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.links.pairs import are_edges, ordered, unordered

# Activity fades over these shares of all edges. Counting edges and not days suits any unit and any pace.
_MEMORIES = np.array([0.005, 0.03, 0.2])


def listed_relation(g: Graph, times: Any, ids: Any, needs_rows: bool = False) -> Relation:
    """From an estimator's arguments: a time for each of `g.edges()`, or the rows that a reader found.

    With neither, the relation has no rows, unless it `needs_rows`: those of `g.edges()`.
    """
    if times is None and isinstance(ids, ReadIds):
        times = ids.listed_edges
    if isinstance(times, Relation) or (times is None and not needs_rows):
        return times or Relation()
    source, target, weights = (part.numpy(force=True) for part in g.edges())
    return Relation(ends=np.stack([source, target]), weights=weights, times=checked_times(times, g.num_edges, "edge"))


@dataclass(frozen=True)
class EdgeHistory:
    """The `(rows, 2)` listed `edges` of a `graph`, with their `weights` and `times`, from the oldest on."""

    graph: Graph
    edges: np.ndarray
    weights: np.ndarray | None
    times: np.ndarray

    @classmethod
    def of(cls, g: Graph, relation: Relation) -> Self | None:
        """None if the relation has no times. Its rows that are no edges of `g` are left out."""
        if relation.times is None or relation.ends is None:
            return None
        edges = relation.ends.T.astype(np.int64)
        if edges.max(initial=0) >= g.num_nodes:
            raise InputError("`times` are those of another graph's edges. Read the two together.")
        times = in_order(relation.times)
        rows = np.lexsort((ordered(edges), times))
        rows = rows[are_edges(g, edges[rows])]
        return cls(g, edges[rows], None if relation.weights is None else relation.weights[rows], times[rows])

    def before(self, time: float) -> Self:
        rows = slice(np.searchsorted(self.times, time))
        edges = self.edges[rows]
        weights = None if self.weights is None else self.weights[rows]
        graph = Graph.from_edges(edges[:, 0], edges[:, 1], weights, self.graph.num_nodes, self.graph.directed)
        return type(self)(graph, edges, weights, self.times[rows])

    def start_of_last(self, share: float) -> float:
        """The time from which on this share of the pairs were first linked. Those of one time stay together."""
        times = self.times[self._firsts]
        return times[int(len(times) * (1 - share))] if len(times) else -np.inf

    def new_since(self, earlier: Self) -> np.ndarray:
        """The rows that have linked a new pair since, among the nodes that were known then."""
        rows = self._firsts[self._firsts >= len(earlier.edges)]
        return rows[earlier.is_known[self.edges[rows]].all(axis=1)]

    @cached_property
    def is_known(self) -> np.ndarray:
        """Whether each node has a link."""
        return np.bincount(self.edges[self._firsts].ravel(), minlength=self.graph.num_nodes) > 0

    def recent(self) -> np.ndarray:
        """`(nodes, 3)`: Σ exp(−age / memory) over each node's edges. Age is the share of later edges."""
        ages = 1 - np.searchsorted(self.times, self.times, side="right") / max(len(self.times), 1)
        fading = (np.exp(-ages / memory).repeat(2) for memory in _MEMORIES)
        return np.column_stack([np.bincount(self.edges.ravel(), each, self.graph.num_nodes) for each in fading])

    def activity(self) -> np.ndarray:
        return np.log(0.01 + self.recent())

    @cached_property
    def _firsts(self) -> np.ndarray:
        """The row in which each pair is first linked, in either direction."""
        rows = np.sort(np.unique(unordered(self.edges), return_index=True)[1])
        return rows[self.edges[rows, 0] != self.edges[rows, 1]]
