"""The elementwise maximum over each node's neighbours."""

from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels import reference
from lapwave.kernels.reference.products import aligned
from lapwave.sparse.backends import kernels_for, runs_plain, sum_type
from lapwave.sparse.products import check_signal
from lapwave.sparse.values import Values


def row_max(matrix: Values, x: Tensor) -> Tensor:
    """maxⱼ M[i, j] x[j] over each row's non-zero entries, or 0 if it has none. `x` is `(columns, ...)`.

    The gradient goes to the entry that won, the one of the lowest column in a tie. The entries of a sampled
    block count with their weights in the whole graph.

    >>> from lapwave.sparse import SparseMatrix
    >>> row_max(SparseMatrix.from_matrix([[1.0, 1.0], [0.0, 0.0]]), torch.tensor([-3.0, -2.0]))
    tensor([-2.,  0.])
    """
    check_signal(x, matrix.shape[1], matrix.device)
    if matrix.diagonal is not None or matrix.values.dim() != 1:
        raise InputError("The maximum takes a matrix without heads or an added diagonal, such as `graph.incoming()`.")
    matrix = matrix.unscaled().to_dtype(sum_type(x.dtype))
    if runs_plain(x):
        return reference.row_max(matrix.pattern.csr, matrix.values, x, False)[0]
    matrix.prepare_backward()
    return _RowMax.apply(
        matrix.values, x, matrix, torch.is_grad_enabled() and (x.requires_grad or matrix.requires_grad)
    )


class _RowMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, matrix: Values, record: bool) -> Tensor:
        out, winners = kernels_for(x).row_max(matrix.pattern.csr, values, x, record)
        ctx.matrix = matrix
        ctx.save_for_backward(winners, x if matrix.requires_grad else None, *matrix.watched)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        winners, x, *_ = ctx.saved_tensors
        matrix = ctx.matrix
        d_values = d_x = None
        if ctx.needs_input_grad[0]:
            rows, columns = matrix.pattern.rows, matrix.pattern.columns
            shares = torch.where(winners[rows] == aligned(columns, x), grad[rows] * x[columns], 0)
            d_values = shares.unsqueeze(-1).flatten(1).sum(1)
        if ctx.needs_input_grad[1]:
            kernels = reference if torch.is_grad_enabled() else kernels_for(grad)
            transposed = matrix.transposed()
            d_x = kernels.row_max_backward(transposed.pattern.csr, transposed.values, grad, winners)
        return d_values, d_x, None, None
