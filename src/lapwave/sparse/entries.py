"""Between a value for each node and a value for each entry: gathering, summing, and the softmax."""

from typing import Any

import torch
from torch import Tensor

from lapwave.kernels import reference
from lapwave.kernels.reference.attention import LARGEST_EXPONENT
from lapwave.kernels.reference.dense import widened
from lapwave.kernels.reference.products import aligned
from lapwave.sparse.backends import kernels_for, runs_plain
from lapwave.sparse.matrix import SparseMatrix
from lapwave.sparse.pattern import Pattern
from lapwave.sparse.products import check_signal
from lapwave.sparse.values import Values


class _SumEntries(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, pattern: Pattern, by_column: bool) -> Tensor:
        ctx.pattern = pattern
        ctx.by_column = by_column
        return _sum_entries(values, pattern, by_column)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Gather.apply(grad, ctx.pattern, ctx.by_column), None, None


class _Gather(torch.autograd.Function):
    """`index_select`, whose own gradient is a scatter: serial on a processor, and by atomics on a GPU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, pattern: Pattern, by_column: bool) -> Tensor:
        ctx.pattern = pattern
        ctx.by_column = by_column
        return x.index_select(0, pattern.columns if by_column else pattern.rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _SumEntries.apply(grad, ctx.pattern, ctx.by_column), None, None


def _sum_entries(values: Tensor, pattern: Pattern, by_column: bool) -> Tensor:
    summed, origin = pattern.transposed() if by_column else (pattern, None)
    sums: Tensor = kernels_for(values).reduce_entries(summed.csr, widened(values), origin, False)
    return sums.to(values.dtype)


def _gather(pattern: Pattern, x: Tensor, by_column: bool) -> Tensor:
    check_signal(x, pattern.shape[int(by_column)], pattern.device)
    index = pattern.columns if by_column else pattern.rows
    if runs_plain(x):
        return x.index_select(0, index)
    pattern.prepare_backward()
    return _Gather.apply(x, pattern, by_column)


def at_rows(pattern: Pattern, x: Tensor) -> Tensor:
    """`x[i]` for each entry (i, j): the receiver's value on each edge. Meant for a few numbers a node."""
    return _gather(pattern, x, False)


def at_columns(pattern: Pattern, x: Tensor) -> Tensor:
    """`x[j]` for each entry (i, j): the sender's value on each edge. Meant for a few numbers a node."""
    return _gather(pattern, x, True)


def row_sums(pattern: Pattern, values: Tensor) -> Tensor:
    """Each row's sum of `(entries,)` or `(entries, heads)` values."""
    Values(pattern, values)  # Checks their shape.
    if runs_plain(values):
        return reference.reduce_entries(pattern.csr, values, None, False)
    pattern.prepare_backward()
    return _SumEntries.apply(values, pattern, False)


def softmax_with_loops(matrix: Values, logits: Tensor, own_logits: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The weighted softmax over each row's entries, and over its added diagonal if that has logits."""
    pattern = matrix.pattern
    logits = widened(logits)
    Values(pattern, logits)
    matrix = matrix.to_dtype(logits.dtype)
    weights = aligned(matrix.values, logits)
    live = torch.where(weights > 0, logits.detach(), -torch.inf)
    top = kernels_for(live).reduce_entries(pattern.csr, live, None, True)
    own = None
    if own_logits is not None and matrix.diagonal is not None:
        loops = aligned(matrix.diagonal, own_logits)
        top = top.maximum(torch.where(loops > 0, own_logits.detach(), -torch.inf))
        own = loops * (own_logits - top).clamp(max=LARGEST_EXPONENT).exp()
    shares = weights * (logits - at_rows(pattern, top.nan_to_num(neginf=0.0))).clamp(max=LARGEST_EXPONENT).exp()
    total = row_sums(pattern, shares) if own is None else row_sums(pattern, shares) + own
    inverse = 1 / torch.where(total != 0, total, 1)
    return shares * at_rows(pattern, inverse), None if own is None else own * inverse


def softmax(matrix: Values, logits: Tensor) -> SparseMatrix:
    """The matrix of wᵢⱼ exp(logitᵢⱼ) with each row scaled to sum to 1, where w is the given matrix.

    Logits are `(entries,)` or `(entries, heads)`, in the pattern's order. An added diagonal takes no part.

    >>> row = SparseMatrix.from_matrix([[1.0, 3.0]])
    >>> softmax(row, torch.zeros(2)).to_dense()
    tensor([[0.2500, 0.7500]])
    """
    return SparseMatrix(matrix.pattern, softmax_with_loops(matrix, logits, None)[0])
