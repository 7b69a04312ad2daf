"""torch's calls on large tensors of nodes, put on our kernels. Each gives None to leave the call to torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lapwave.acceleration.passing import is_signal
from lapwave.kernels.cpu.buffers import empty
from lapwave.sparse import Activation, activate, linear

# Below these numbers of elements, torch's call costs less than our Python around a kernel.
_FEWEST_DROPPED = 1 << 11
_FEWEST_MULTIPLIED = 1 << 17
_FEWEST_ACTIVATED = 1 << 19


def _is_large(x: Any, fewest: int) -> bool:
    """On a GPU, torch's own dense operations are the tuned ones."""
    return is_signal(x) and x.is_cpu and x.numel() >= fewest


def _fits(x: Tensor, other: Any, *shape: int) -> bool:
    return is_signal(other) and other.shape == shape and other.dtype == x.dtype and other.is_cpu


def _linear(x: Any, weight: Any, bias: Any = None) -> Tensor | None:
    if not _is_large(x, _FEWEST_MULTIPLIED) or x.dim() < 2 or not _fits(x, weight, weight.shape[0], x.shape[-1]):
        return None
    return linear(x, weight, bias=bias) if bias is None or _fits(x, bias, weight.shape[0]) else None


def _matmul(x: Any, other: Any) -> Tensor | None:
    is_tall = _is_large(x, _FEWEST_MULTIPLIED) and is_signal(other) and x.dim() == other.dim() == 2
    return _linear(x, other.T) if is_tall and x.shape[0] > max(other.shape) else None


def _dropout(x: Any, p: float, training: bool, inplace: bool) -> Tensor | None:
    is_ours = training and 0 < p < 1 and not inplace and _is_large(x, _FEWEST_DROPPED)
    return activate(x, Activation(dropout=p)) if is_ours else None


def _relu(x: Any, inplace: bool = False) -> Tensor | None:
    return activate(x, Activation("relu")) if not inplace and _is_large(x, _FEWEST_ACTIVATED) else None


class _Arithmetic(torch.autograd.Function):
    """torch's own operation, written to memory whose pages are mapped already. A product's second factor is fixed."""

    @staticmethod
    def forward(ctx: Any, operation: Callable[..., Tensor], x: Tensor, other: Tensor) -> Tensor:
        ctx.operation = operation
        ctx.other_shape = other.shape
        ctx.save_for_backward(None if operation is torch.add else other)
        return operation(x, other, out=empty(x.shape, np.dtype(f"f{x.element_size()}"))[0])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.operation is not torch.add:
            return None, _Arithmetic.apply(ctx.operation, grad, *ctx.saved_tensors), None
        return None, grad, grad.sum_to_size(ctx.other_shape) if ctx.needs_input_grad[2] else None


def _arithmetic(operation: Callable[..., Tensor]) -> Callable[..., Tensor | None]:
    def route(x: Any, other: Any) -> Tensor | None:
        if operation is not torch.div and _is_large(other, _FEWEST_ACTIVATED) and x.numel() < other.numel():
            x, other = other, x
        if (
            not _is_large(x, _FEWEST_ACTIVATED)
            or not x.is_contiguous()
            or not _fits(x, other, *getattr(other, "shape", ()))
        ):
            return None
        if other.dim() > x.dim() or any(
            n not in (1, m) for n, m in zip(other.shape[::-1], x.shape[::-1], strict=False)
        ):
            return None
        is_fixed = operation is torch.add or not other.requires_grad
        return _Arithmetic.apply(operation, x, other) if is_fixed else None

    return route


ROUTES: dict[Any, Callable[..., Tensor | None]] = {
    functional.linear: _linear,
    **dict.fromkeys((torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.mm, Tensor.mm), _matmul),
    Tensor.add: _arithmetic(torch.add),
    Tensor.mul: _arithmetic(torch.mul),
    Tensor.div: _arithmetic(torch.div),
    functional.dropout: _dropout,
    **dict.fromkeys((torch.relu, Tensor.relu, functional.relu), _relu),
}
