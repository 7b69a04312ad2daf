"""Dense products and the epilogue."""

import torch
from torch import Tensor

from lapwave.kernels.epilogue import ELU, LOW_BITS, MIX, RELU, dropout_gain, dropout_threshold


def widened(x: Tensor) -> Tensor:
    """`x` in the type that sums are taken in."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def scrambled(index: Tensor, seed: Tensor) -> Tensor:
    """The hash of `lapwave.kernels.epilogue`, of int64 indices."""
    h = (index + (seed & LOW_BITS)) & LOW_BITS
    h = (h ^ (h >> 16)) * MIX[0] & LOW_BITS ^ (seed >> 32)
    return (h ^ (h >> 15)) * MIX[1] & LOW_BITS


def dropped(x: Tensor, dropout: float, seed: Tensor | None, index: Tensor | None = None) -> Tensor:
    """Dropout, by each element's position or by the given index."""
    if seed is None:
        return x
    if index is None:
        index = torch.arange(x.numel(), device=x.device).view(x.shape)
    return torch.where(scrambled(index, seed) >= dropout_threshold(dropout), x * dropout_gain(dropout), 0)


def activate(x: Tensor, bias: Tensor | None, function: int, dropout: float, seed: Tensor | None) -> Tensor:
    """dropout(function(x + bias)). The bias has x's trailing shape; the seed is None without dropout."""
    y = widened(x) + (0 if bias is None else bias)
    if function == RELU:
        y = y.relu()
    elif function == ELU:
        y = torch.nn.functional.elu(y)
    return dropped(y, dropout, seed).to(x.dtype).contiguous()


def column_sums(x: Tensor, size: int) -> Tensor:
    """The sum of the rows of `x`, taken as a matrix of `size` columns; nothing if that is 0."""
    if x.dim() != 2 or x.shape[1] != size:
        x = x.reshape(-1, size) if size else x.new_empty(1, 0)
    return x.sum(0, dtype=torch.promote_types(x.dtype, torch.float32))


def activate_backward(
    grad: Tensor, out: Tensor, function: int, dropout: float, seed: Tensor | None, bias_size: int
) -> tuple[Tensor, Tensor]:
    """The gradients at the input of `activate` and at its flattened bias, from its output."""
    y = widened(grad) * 1  # A result is never its input.
    if function == RELU:
        y = torch.where(out > 0, y, 0)
    elif function == ELU:
        y = torch.where(out > 0, y, y * (widened(out) * (1 - dropout) + 1))
    y = dropped(y, dropout, seed)
    return y.to(grad.dtype).contiguous(), column_sums(y, bias_size)


def matmul(
    a: Tensor,
    b: Tensor,
    addend: Tensor | None,
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> Tensor:
    """activate(a b + addend), for `a` of `(..., k)` and `b` of `(k, n)`."""
    product = a @ b
    return activate(product if addend is None else product + addend, bias, function, dropout, seed)


def matmul_transposed(a: Tensor, b: Tensor) -> Tensor:
    """aᵀb, summed over all leading axes of `(..., m)` and `(..., n)`."""
    return a.flatten(0, -2).T @ b.flatten(0, -2)
