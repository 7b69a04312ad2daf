"""The matrices that derive from an adjacency matrix with a row for each receiver. All share its pattern."""

from typing import Literal, get_args

import torch
from torch import Tensor

from lapwave.errors import InputError, check_choice
from lapwave.sparse import SparseMatrix, row_sums

Kind = Literal["combinatorial", "sym", "rw"]


def inverse_power(degrees: Tensor, power: float) -> Tensor:
    """degrees^−power, and 0 with a finite gradient at an isolated node."""
    connected = degrees > 0
    return torch.where(connected, torch.where(connected, degrees, 1) ** -power, 0)


def normalized(adjacency: SparseMatrix, degrees: Tensor, self_loop: float) -> SparseMatrix:
    """D̃^-½ (A + self_loop I) D̃^-½, given the degrees of all senders."""
    scale = inverse_power(degrees + self_loop, 0.5)
    return with_loops(adjacency, self_loop).scaled(scale, scale)


def averaging(adjacency: SparseMatrix, row_sums: Tensor, self_loop: float) -> SparseMatrix:
    """A + self_loop I with each row divided by its sum; an empty row stays 0."""
    return with_loops(adjacency, self_loop).scaled(inverse_power(row_sums + self_loop, 1))


def with_loops(adjacency: SparseMatrix, weight: float) -> SparseMatrix:
    """A + weight I."""
    if not 0 <= weight < float("inf"):
        raise InputError(f"The self-loop weight must be finite and not negative, but is {weight}.")
    if not weight:
        return adjacency
    loops = adjacency.values.new_full(adjacency.shape[:1], weight)
    return SparseMatrix(adjacency.pattern, adjacency.values, loops, symmetric=adjacency.symmetric, keeps=True)


def attended(adjacency: SparseMatrix, self_loops: bool, whole_loops: Tensor | None = None) -> SparseMatrix:
    """A, with a loop of weight 1 on each node that has none of positive weight, and each row scaled to sum to 1.

    For a sample, `whole_loops` is each node's loop in the whole graph. One that was not drawn is not replaced.
    """
    pattern = adjacency.pattern
    values = adjacency.values
    missing = None
    totals = row_sums(pattern, values.detach())
    if self_loops:
        is_loop = pattern.rows == pattern.columns
        missing = 1 - row_sums(pattern, (is_loop & (values > 0)).to(values.dtype))
        if whole_loops is not None:
            was_drawn = row_sums(pattern, is_loop.to(values.dtype)) > 0
            missing = missing * (was_drawn | (whole_loops[: pattern.shape[0]] == 0))
        totals = totals + missing
    return SparseMatrix(pattern, values, missing).scaled(1 / torch.where(totals > 0, totals, 1))


class Laplacian(SparseMatrix):
    """D − A (`combinatorial`), D^-½ (D − A) D^-½ (`sym`) or D⁻¹ (D − A) (`rw`) of an undirected graph.

    An isolated node has a row of zeros in each kind, so the zero eigenvalues count the components.
    """

    def __init__(self, adjacency: SparseMatrix, degrees: Tensor, kind: Kind) -> None:
        check_choice("kind", kind, get_args(Kind))
        own = degrees if adjacency.pattern.parts is None else degrees[: adjacency.shape[0]]
        matrix = SparseMatrix(adjacency.pattern, -adjacency.values, own, symmetric=adjacency.pattern.parts is None)
        if kind == "sym":
            scale = inverse_power(degrees, 0.5)
            matrix = matrix.scaled(scale, scale)
        elif kind == "rw":
            matrix = matrix.scaled(inverse_power(degrees, 1))
        super().__init__(matrix.pattern, matrix.values, matrix.diagonal, symmetric=matrix.symmetric, keeps=True)
        self.kind = kind
        self._degrees = degrees
        self.adjacency = adjacency

    @property
    def degrees(self) -> Tensor:
        """The weighted degree of each node."""
        return self._degrees.clone()
