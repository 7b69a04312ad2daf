"""All that a graph holds of a list of edges, and the rules by which it was merged."""

from typing import NamedTuple

import torch
from torch import Tensor

from lapwave.graph.edges import Direction, Rule, adjacency_from_edges, repeat_rule
from lapwave.graph.listing import LEFT_OUT, listed_shares
from lapwave.graph.repeats import listed_repeats
from lapwave.sparse import SparseMatrix


class Merging(NamedTuple):
    """The options of `Graph.from_edges`, by which further edges are merged too.

    Attributes:
        weights: those of the listed edges that have an entry, or None if the matrix gives them.
    """

    repeats: Rule | None = None
    symmetrize: Rule = "max"
    self_loops: bool = True
    is_weighted: bool = True
    weights: Tensor | None = None

    @property
    def sums_repeats(self) -> bool:
        return repeat_rule(self.repeats, self.is_weighted) == "sum"


class Merged(NamedTuple):
    """The matrix with a row for each receiver, the entry of each listed edge, and the graph's tables."""

    matrix: SparseMatrix
    listed: Tensor
    repeats: Tensor | None
    shares: Tensor | None
    merging: Merging

    def listed_weights(self) -> Tensor:
        """The weight with which each edge was listed. A sum of unknown terms is divided by their shares."""
        if self.merging.weights is not None:
            return self.merging.weights.to(self.matrix.values)
        if not self.merging.is_weighted:
            return self.matrix.values.new_ones(len(self.listed))
        parts = None if self.shares is None else self.shares[self.shares != LEFT_OUT]
        shares = listed_shares(self.listed, parts, None, self.matrix.pattern.num_entries, self.merging.sums_repeats)
        values = self.matrix.values.index_select(0, self.listed)
        return values if shares is None else values * shares


def merge_edges(
    source: Tensor, target: Tensor, weight: Tensor | None, shape: tuple[int, int], directed: Direction, merging: Merging
) -> Merged:
    """From edges that have been checked. `shape` counts the receivers and the senders."""
    repeats = merging.repeats
    kept = None if merging.self_loops else source != target
    if kept is not None:
        source = source[kept]
        target = target[kept]
        weight = None if weight is None else weight[kept]
    matrix, listed = adjacency_from_edges(source, target, weight, shape, directed, repeats, merging.symmetrize)
    symmetrize = "max" if directed == "auto" else merging.symmetrize
    # The listed weights are kept only if merging has lost them.
    lost = None if weight is None or torch.equal(matrix.values.index_select(0, listed), weight) else weight.clone()
    merging = Merging(repeats, symmetrize, merging.self_loops, weight is not None, lost)
    shares = listed_shares(listed, weight, kept, matrix.pattern.num_entries, merging.sums_repeats)
    table = listed_repeats(matrix, listed, weight, symmetrize) if repeats == "sum" else None
    return Merged(matrix, listed, table, shares, merging)
