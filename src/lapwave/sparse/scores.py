"""What attention is made from: GAT's scores for each node, and GATv2's for each entry."""

from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels import reference
from lapwave.sparse.backends import check_device, converted, distinct, kernels_for, needs_node, runs_plain, sum_type
from lapwave.sparse.pattern import Pattern
from lapwave.sparse.products import check_signal


def head_scores(x: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """⟨a, x⟩ and ⟨b, x⟩ for each node and head, and x. `x` is `(nodes, heads, width)`, and the others like its rows.

    Go on with the x that is returned. Its gradient is then added to that of the scores in one pass.
    """
    if x.dim() != 3 or not x.shape[1:] == a.shape == b.shape:
        raise InputError(f"Vectors of {tuple(a.shape)} and {tuple(b.shape)} cannot score {tuple(x.shape)}.")
    check_device(x.device, a, b)
    a, b = converted(a, sum_type(x.dtype)), converted(b, sum_type(x.dtype))
    if 0 not in x.shape and needs_node(x, a, b):
        return _HeadScores.apply(*distinct(x, a, b))
    by_a, by_b = (reference if 0 in x.shape else kernels_for(x)).head_scores(x, a, b)
    return by_a, by_b, x


class _HeadScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(x, a, b)
        by_a, by_b = kernels_for(x).head_scores(x, a, b)
        return by_a, by_b, x.view_as(x)

    @staticmethod
    def backward(ctx: Any, grad_a: Tensor, grad_b: Tensor, grad_x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        kernels = reference if torch.is_grad_enabled() else kernels_for(grad_x)
        return kernels.head_scores_backward(*ctx.saved_tensors, grad_a, grad_b, grad_x)


def pair_scores(pattern: Pattern, a: Tensor, b: Tensor, attention: Tensor, slope: float = 0.2) -> Tensor:
    """⟨attention, leaky_relu(a[i] + b[j])⟩ for each entry (i, j) and head, as `(entries, heads)`.

    `a` is `(rows, heads, width)`, `b` is `(columns, heads, width)` and `attention` is `(heads, width)`.
    """
    check_signal(a, pattern.shape[0], pattern.device)
    check_signal(b, pattern.shape[1], pattern.device)
    check_device(pattern.device, attention)
    if attention.dim() != 2 or not a.shape[1:] == b.shape[1:] == attention.shape or a.dtype != b.dtype:
        shapes = ", ".join(f"{tuple(part.shape)} of {part.dtype}" for part in (a, b, attention))
        raise InputError(f"Expected two signals of one type and a vector, all ending in (heads, width), not {shapes}.")
    attention = attention.to(sum_type(a.dtype))
    if runs_plain(a) or 0 in attention.shape:
        return reference.pair_scores(pattern.csr, a, b, attention, slope)
    pattern.prepare_backward()
    return _PairScores.apply(*distinct(a, b, attention), pattern, float(slope))


class _PairScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, attention: Tensor, pattern: Pattern, slope: float) -> Tensor:
        ctx.pattern = pattern
        ctx.slope = slope
        ctx.save_for_backward(a, b, attention)
        return kernels_for(a).pair_scores(pattern.csr, a, b, attention, slope)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b, attention = ctx.saved_tensors
        transposed, origin = ctx.pattern.transposed()
        kernels = reference if torch.is_grad_enabled() else kernels_for(a)
        by_row = kernels.pair_scores_backward(ctx.pattern.csr, grad, a, b, ctx.slope)
        by_column = kernels.pair_scores_backward(transposed.csr, grad.index_select(0, origin), b, a, ctx.slope)
        # leaky_relu(z) = z leaky_relu′(z), so the same two sums give the attention vector's gradient.
        d_attention = (a * by_row).sum(0) + (b * by_column).sum(0)
        return by_row * attention, by_column * attention, d_attention, None, None
