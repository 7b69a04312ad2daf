"""Standardising a matrix's columns (axis 0, a batch norm) or its rows (axis 1, a layer norm)."""

import torch
from torch import Tensor

from lapwave.kernels.reference.dense import activate, widened


def moments(x: Tensor, axis: int, eps: float) -> Tensor:
    """The means along an axis, above 1 / √(variance + eps)."""
    variance, mean = torch.var_mean(widened(x), axis, correction=0)
    return torch.stack([mean, (variance + eps).rsqrt()])


def normalize(
    x: Tensor,
    axis: int,
    weight: Tensor,
    eps: float,
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """activate(weight (x − mean) / √(variance + eps)) for a matrix that is not empty, and its `moments`."""
    statistics = moments(x, axis, eps)
    mean, inverse = statistics.unsqueeze(axis + 1)
    return activate((x - mean) * inverse * weight, bias, function, dropout, seed).to(x.dtype), statistics


def normalize_backward(grad: Tensor, x: Tensor, axis: int, weight: Tensor, statistics: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of `normalize` at x and at the weight, from the gradient before its epilogue."""
    mean, inverse = statistics.unsqueeze(axis + 1)
    standard = (x - mean) * inverse
    pulled = grad * weight
    d_x = inverse * (pulled - pulled.mean(axis, True) - standard * (pulled * standard).mean(axis, True))
    return d_x.to(x.dtype).contiguous(), (grad * standard).sum(0)
