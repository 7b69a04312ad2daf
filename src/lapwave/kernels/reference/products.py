"""The sparse product, the per-entry dot product, and reductions over a row's entries."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from lapwave.kernels.reference.dense import activate, widened
from lapwave.kernels.reference.structure import entry_rows


def aligned(values: Tensor, x: Tensor) -> Tensor:
    """`values` with axes added on the right, so that it broadcasts against `x` from the left."""
    return values.reshape(*values.shape, *[1] * (x.dim() - values.dim()))


def times(values: Tensor, x: Tensor) -> Tensor:
    return aligned(values, x) * x


def reduce_entries(csr: Sequence[Tensor], values: Tensor, origin: Tensor | None, maximum: bool) -> Tensor:
    """Each row's sum (0 if empty) or maximum (−∞ if empty) of `values`, or of `values[origin]`."""
    if origin is not None:
        values = values[origin]
    rows = entry_rows(csr).long()
    shape = csr[2].shape[0], *values.shape[1:]
    if not maximum:
        return values.new_zeros(shape).index_add(0, rows, values)
    lowest = -torch.inf if values.is_floating_point() else torch.iinfo(values.dtype).min
    return values.new_full(shape, lowest).scatter_reduce(0, aligned(rows, values).expand_as(values), values, "amax")


def spmm(
    csr: Sequence[Tensor],
    values: Tensor,
    diagonal: Tensor | None,
    x: Tensor,
    scale: float,
    shift: float,
    addends: Sequence[Tensor],
    factors: Sequence[float],
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> Tensor:
    """activate(scale (A + diag(diagonal)) x + shift x + Σ factor addend), with at most two addends.

    The diagonal is `(rows,)`. Where A is wider than tall, it and the shift act on the first rows of x.
    """
    wide = widened(x)
    y = reduce_entries(csr, times(values, wide[csr[1]]), None, False)
    if diagonal is not None:
        y = y + times(diagonal, wide[: y.shape[0]])
    y = scale * y
    if shift:
        y = y + shift * wide[: y.shape[0]]
    for factor, addend in zip(factors, addends, strict=True):
        y = y + factor * widened(addend)
    return activate(y, bias, function, dropout, seed).to(x.dtype)


def sddmm(csr: Sequence[Tensor], a: Tensor, b: Tensor, heads: bool) -> Tensor:
    """⟨a[i], b[j]⟩ for each entry (i, j): `(entries,)`, or with `heads`, `(entries, a.shape[1])`."""
    products = widened(a)[entry_rows(csr)] * widened(b)[csr[1]]
    kept = products.shape[: 1 + heads]
    return products.reshape(*kept, math.prod(products.shape[1 + heads :])).sum(-1)
