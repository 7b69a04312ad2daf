"""The sparse product and the per-entry dot product. Each is the other's derivative, to any order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels import reference
from lapwave.kernels.reference.dense import widened
from lapwave.sparse.activation import NO_EPILOGUE, Activation, Epilogue, draw, run_fused
from lapwave.sparse.backends import check_device, converted, distinct, kernels_for, needs_node, runs_plain, sum_type
from lapwave.sparse.pattern import Pattern
from lapwave.sparse.values import Values

Scaled = tuple[float, Tensor]


def check_signal(x: Tensor, rows: int, device: torch.device) -> None:
    """Refuse a signal that a kernel would misread."""
    if x.dim() == 0 or x.shape[0] != rows:
        found = x.shape[0] if x.dim() else "no"
        raise InputError(
            f"The graph has {rows} nodes, but the signal has {found} rows. Signals are (nodes,) or "
            "(..., nodes, features); node ids count from 0, and `num_nodes=` adds nodes without edges."
        )
    if not x.is_floating_point() or (not torch.compiler.is_compiling() and x.layout != torch.strided):
        raise InputError(f"The signal must be dense and floating-point, but is {x.dtype} with layout {x.layout}.")
    check_device(device, x)


def spmm(
    matrix: Values,
    x: Tensor,
    *,
    scale: float = 1,
    shift: float = 0,
    addends: Sequence[Scaled] = (),
    bias: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """activation(scale · M x + shift · x + Σ factor · addend + bias), in one pass over memory.

    `x` is `(columns, ...)`, or `(columns, heads, ...)` if the matrix has a value for each head. There may be
    two addends, each a `(factor, tensor)` of the output's shape. The bias has the output's trailing shape.

    >>> from lapwave.sparse import SparseMatrix
    >>> swap = SparseMatrix.from_matrix([[0.0, 1.0], [1.0, 0.0]])
    >>> spmm(swap, torch.tensor([1.0, 2.0]), scale=10.0, shift=1.0)
    tensor([21., 12.])
    """
    epilogue = draw(bias, activation, (matrix.shape[0], *x.shape[1:]), x)
    return propagate(matrix, x, scale, shift, addends, epilogue)


def propagate(
    matrix: Values, x: Tensor, scale: float, shift: float, addends: Sequence[Scaled], epilogue: Epilogue = NO_EPILOGUE
) -> Tensor:
    """`spmm` with an epilogue that has been drawn."""
    rows, columns = matrix.shape
    x = matrix.pattern.operand(x)
    check_signal(x, columns, matrix.device)
    matrix = matrix.to_dtype(sum_type(x.dtype))
    if matrix.values.dim() == 2 and matrix.values.shape[1:] != x.shape[1:2]:
        raise InputError(f"The matrix has {matrix.values.shape[1]} heads, but the signal is {tuple(x.shape)}.")
    if rows > columns and (shift or matrix.diagonal is not None):
        raise InputError("A matrix with more rows than columns cannot have a diagonal or a shift.")
    tensors, factors = [], []
    for factor, addend in addends:
        if len(addends) > 2 or addend.shape != (rows, *x.shape[1:]):
            raise InputError(f"There may be two addends, each of the output's shape {(rows, *x.shape[1:])}.")
        check_device(x.device, addend)
        tensors.append(converted(addend, x.dtype))
        factors.append(float(factor))
    scale, shift = float(scale), float(shift)
    if not needs_node(x, matrix.values, matrix.diagonal, epilogue[0], *tensors):
        return kernels_for(x).spmm(*matrix.operands, x, scale, shift, tensors, factors, *epilogue)
    matrix.prepare_backward()
    return run_fused(_Spmm, (matrix, scale, shift, factors), epilogue, matrix.values, matrix.diagonal, x, *tensors)


class _Spmm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        settings: tuple[Values, float, float, list[float]],
        epilogue: Epilogue,
        values: Tensor,
        diagonal: Tensor | None,
        x: Tensor,
        *addends: Tensor,
    ) -> Tensor:
        matrix, scale, shift, factors = ctx.settings = settings
        ctx.save_for_backward(x if matrix.requires_grad else None, *matrix.watched)
        # With dynamic shapes, a compiled backward pass can read only the sizes that this one has read.
        ctx.is_square = matrix.shape[0] == matrix.shape[1]
        csr = matrix.pattern.csr
        return kernels_for(x).spmm(csr, values, diagonal, x, scale, shift, list(addends), factors, *epilogue)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[2:]
        matrix, scale, shift, factors = ctx.settings
        x, *_ = ctx.saved_tensors
        rows = matrix.shape[0]
        d_values = d_diagonal = d_x = None
        if wanted[0]:
            d_values = scale * sddmm(matrix.pattern, grad, x, heads=matrix.values.dim() == 2)
        if wanted[1]:
            d_diagonal = scale * (widened(grad) * x[:rows]).unsqueeze(-1).flatten(1).sum(1)
        if wanted[2] and ctx.is_square:
            d_x = spmm(matrix.transposed(), grad, scale=scale, shift=shift)
        elif wanted[2]:
            d_x = spmm(matrix.transposed(), grad, scale=scale)
            if shift or matrix.diagonal is not None:
                own = shift if matrix.diagonal is None else scale * matrix.diagonal + shift
                d_x = torch.cat([d_x[:rows] + (grad.movedim(0, -1) * own).movedim(-1, 0), d_x[rows:]])
        d_addends = [None if not wanted[3 + i] else grad if c == 1 else c * grad for i, c in enumerate(factors)]
        return None, None, d_values, d_diagonal, d_x, *d_addends


def sddmm(pattern: Pattern, a: Tensor, b: Tensor, *, heads: bool = False) -> Tensor:
    """⟨a[i], b[j]⟩ for each entry (i, j) of the pattern, in its order.

    `a` is `(rows, ...)` and `b` is `(columns, ...)`. The result is `(entries,)`; with `heads` the second
    axis is kept, and it is `(entries, heads)`. It is float32 for 16-bit inputs.
    """
    check_signal(a, pattern.shape[0], pattern.device)
    check_signal(b, pattern.shape[1], pattern.device)
    if a.shape[1:] != b.shape[1:] or a.dim() <= heads:
        raise InputError(f"Rows of shapes {tuple(a.shape[1:])} and {tuple(b.shape[1:])} have no dot product.")
    dtype = torch.promote_types(a.dtype, b.dtype)
    if runs_plain(a):
        return reference.sddmm(pattern.csr, a.to(dtype), b.to(dtype), heads)
    pattern.prepare_backward()
    return _Sddmm.apply(*distinct(a.to(dtype), b.to(dtype)), pattern, heads)


class _Sddmm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, pattern: Pattern, heads: bool) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(a, b)
        out: Tensor = kernels_for(a).sddmm(pattern.csr, a, b, heads)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        matrix = Values(ctx.pattern, grad)
        d_a = spmm(matrix, b) if ctx.needs_input_grad[0] else None
        d_b = spmm(matrix.transposed(), a) if ctx.needs_input_grad[1] else None
        return d_a, d_b, None, None
