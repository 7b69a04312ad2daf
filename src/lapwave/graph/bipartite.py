"""Edges from nodes of one kind to nodes of another."""

from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph import operators
from lapwave.graph.edges import Rule, checked_ends, checked_weights
from lapwave.graph.graph import Graph
from lapwave.graph.merging import Merging, merge_edges
from lapwave.messages import Edges
from lapwave.sparse import SparseMatrix, spmm
from lapwave.sparse.cache import outside_inference_mode


class Bipartite:
    """Senders and receivers are numbered apart, each from 0. It never changes.

    A layer takes `(senders' features, receivers' features)`, and gives a row for each receiver.

    >>> bought = Bipartite.from_edges([0, 0, 1], [0, 2, 2])
    >>> bought.mean_operator() @ [10.0, 20.0]
    array([10.,  0., 15.])
    >>> bought.reversed()
    Bipartite(senders=3, receivers=2, edges=3)
    """

    def __init__(self, graph: Graph, rule: Rule) -> None:
        self._graph = graph
        # How repeated edges must merge for their listed weights to give this matrix again.
        self._rule = rule

    @staticmethod
    def from_edges(
        source: Any,
        target: Any,
        weight: Any = None,
        num_senders: int | None = None,
        num_receivers: int | None = None,
        *,
        repeats: Rule | None = None,
    ) -> "Bipartite":
        """The edges `source[k] → target[k]`. Weights and repeats are as in `Graph.from_edges`."""

        def build() -> Bipartite:
            senders, receivers = checked_ends(source, target)
            shape = _count(receivers, num_receivers, "target"), _count(senders, num_senders, "source")
            values = None if weight is None else checked_weights(weight, senders, receivers)
            merged = merge_edges(senders, receivers, values, shape, True, Merging(repeats))
            return Bipartite(Graph._of(merged), "sum" if merged.merging.sums_repeats else "max")

        return outside_inference_mode(build)

    @property
    def num_senders(self) -> int:
        return self._graph.num_nodes

    @property
    def num_receivers(self) -> int:
        return self._graph.num_receivers

    @property
    def num_edges(self) -> int:
        """The number of distinct edges."""
        return self._graph.num_edges

    @property
    def device(self) -> torch.device:
        return self._graph.device

    def reversed(self) -> "Bipartite":
        """The same edges in the same order, from the receivers to the senders."""

        def build() -> Bipartite:
            edges = self.messages()
            sizes = self.num_receivers, self.num_senders
            weights = edges.weights if self._rule == "sum" or edges.is_weighted else None
            return Bipartite.from_edges(edges.target, edges.source, weights, *sizes, repeats=self._rule)

        return self._graph.cached("reversed", build)

    def counted(self, once: bool) -> "Bipartite":
        """The same edges without weights. Parallel ones add up, or count `once`."""

        def build() -> Bipartite:
            edges = self.messages()
            sizes = self.num_senders, self.num_receivers
            return Bipartite.from_edges(edges.source, edges.target, None, *sizes, repeats="max" if once else "sum")

        return self._graph.cached(("counted", once), build)

    def to(self, device: torch.device | str) -> "Bipartite":
        """The same edges on another device."""
        return Bipartite(self._graph.to(device), self._rule)

    def messages(self) -> Edges:
        """The edges one by one, as in `Graph.messages`."""
        return self._graph.messages()

    def counted_messages(self) -> Edges:
        """`messages` without weights."""
        return self._graph.cached("counted messages", lambda: self.messages().with_weights(None))

    def incoming(self) -> SparseMatrix:
        """The (receivers, senders) matrix of the weights."""
        return self._graph.incoming()

    def mean_operator(self) -> SparseMatrix:
        """The weighted mean over each receiver's senders."""
        return self._graph.mean_operator()

    def max_operator(self) -> SparseMatrix:
        """The matrix for a maximum, which repeats must not raise."""
        return self._graph.max_operator()

    def gcn_operator(self) -> SparseMatrix:
        """Each weight over the square root of the degrees at its two ends, as in LightGCN (He et al. 2020)."""

        def build() -> SparseMatrix:
            matrix = self.incoming()
            sent = spmm(matrix.transposed(), matrix.values.new_ones(self.num_receivers))
            return matrix.scaled(operators.inverse_power(self._graph.degrees, 0.5), operators.inverse_power(sent, 0.5))

        return self._graph.cached("two-sided gcn", build)

    def __repr__(self) -> str:
        return f"Bipartite(senders={self.num_senders}, receivers={self.num_receivers}, edges={self.num_edges})"


def _count(ids: Tensor, given: int | None, name: str) -> int:
    lowest, highest = map(int, ids.aminmax()) if len(ids) else (0, -1)
    count = highest + 1 if given is None else int(given)
    if lowest < 0 or highest >= count:
        raise InputError(f"`{name}` holds {lowest if lowest < 0 else highest}, outside the ids 0 to {count - 1}.")
    return count
