"""Batch and layer norms that apply the bias, activation and dropout as they write."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels import reference
from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.tape import perform
from lapwave.kernels.reference.normalization import moments
from lapwave.sparse.activation import Activation, Epilogue, draw, run_fused
from lapwave.sparse.backends import is_symbolic, kernels_for

# Below this size torch's own norms win, by their cheaper calls.
_FEWEST_ELEMENTS = 1 << 13


class Running(NamedTuple):
    """A batch norm's running statistics, and the weight of each new batch in them."""

    mean: Tensor
    variance: Tensor
    batches: Tensor
    momentum: float

    def update(self, statistics: Tensor, rows: int, eps: float) -> None:
        arrays = (each.numpy() for each in (self.mean, self.variance, self.batches, statistics))
        perform(_update, *arrays, self.momentum, rows / (rows - 1), eps)


def _update(
    mean: Array, variance: Array, batches: Array, statistics: Array, momentum: float, unbiasing: float, eps: float
) -> None:
    """In NumPy, whose calls on so few numbers cost a fraction of torch's."""
    with np.errstate(all="ignore"):
        mean += momentum * (statistics[0] - mean)
        variance += momentum * (np.maximum(statistics[1] ** -2 - eps, 0) * unbiasing - variance)
    batches += 1


def suits_fusing(x: Tensor, weight: Tensor | None) -> bool:
    """Whether `normalize` takes these operands, and is faster on them than torch's norm and then `activate`."""
    if weight is None or torch.compiler.is_compiling() or is_symbolic():
        return False
    fits = x.shape[-1:] == weight.shape and x.dtype == weight.dtype and x.dtype in (torch.float32, torch.float64)
    return fits and x.is_cpu and weight.is_cpu and x.numel() >= max(_FEWEST_ELEMENTS, 2 * len(weight))


def normalize(
    x: Tensor,
    axis: int,
    weight: Tensor,
    bias: Tensor | None,
    eps: float,
    activation: Activation | None,
    running: Running | None = None,
) -> Tensor:
    """activation(weight (x − mean) / √(variance + eps) + bias), with moments along one axis of a matrix."""
    return run_fused(_Normalize, (axis, eps, running), draw(bias, activation, x.shape, x), x, weight)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, settings: tuple[int, float, Running | None], epilogue: Epilogue, x: Tensor, weight: Tensor
    ) -> Any:
        ctx.axis, ctx.eps, running = settings
        out, statistics = kernels_for(x).normalize(x, ctx.axis, weight, ctx.eps, *epilogue)
        if running is not None:
            running.update(statistics, len(x), ctx.eps)
        ctx.save_for_backward(x, weight, statistics)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, statistics = ctx.saved_tensors
        kernels = kernels_for(grad)
        if torch.is_grad_enabled():
            kernels = reference
            statistics = moments(x, ctx.axis, ctx.eps)
        return None, None, *kernels.normalize_backward(grad, x, ctx.axis, weight, statistics)
