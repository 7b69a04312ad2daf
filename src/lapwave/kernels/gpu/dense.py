"""The epilogue as a pass of its own and after cuBLAS's product, and its gradient."""

import triton
import triton.language as tl
from torch import Tensor

from lapwave.kernels.epilogue import IDENTITY
from lapwave.kernels.gpu.epilogue import (
    ELU,
    RELU,
    dropout_arguments,
    dropped,
    epilogue_arguments,
    finished,
    scaled,
    widened,
)
from lapwave.kernels.gpu.launch import kernel, launch, packed
from lapwave.kernels.reference.dense import column_sums

_ELEMENTS = tl.constexpr(1024)


def _programs(x: Tensor) -> int:
    return -(-x.numel() // _ELEMENTS.value)


@triton.jit
def _take_elements(size: tl.tensor) -> tl.tuple:
    index = tl.program_id(0).to(tl.int64) * _ELEMENTS + tl.arange(0, _ELEMENTS)
    return index, index < size


@kernel
def _activate(
    x: tl.tensor,
    addend: tl.tensor,
    bias: tl.tensor,
    period: tl.constexpr,
    function: tl.constexpr,
    seed: tl.tensor,
    threshold: tl.int64,
    gain: tl.float64,
    out: tl.tensor,
    size: tl.tensor,
) -> None:
    """The epilogue of x + addend. The output may be `x`."""
    index, live = _take_elements(size)
    y = widened(tl.load(x + index, live))
    if addend is not None:
        y += widened(tl.load(addend + index, live))
    tl.store(out + index, finished(y, index, bias, period, function, seed, threshold, gain), live)


def activate(x: Tensor, bias: Tensor | None, function: int, dropout: float, seed: Tensor | None) -> Tensor:
    out = x.new_empty(x.shape)
    epilogue = epilogue_arguments(bias, function, dropout, seed)
    launch(_activate, _programs(out), *packed(x, None, *epilogue), out, out.numel())
    return out


def matmul(
    a: Tensor,
    b: Tensor,
    addend: Tensor | None,
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> Tensor:
    out = (a @ b).contiguous()
    if addend is not None or bias is not None or function != IDENTITY or seed is not None:
        epilogue = epilogue_arguments(bias, function, dropout, seed)
        launch(_activate, _programs(out), out, *packed(addend, *epilogue), out, out.numel())
    return out


@kernel
def _activate_backward(
    grad: tl.tensor,
    out: tl.tensor,
    function: tl.constexpr,
    kept: tl.float64,
    seed: tl.tensor,
    threshold: tl.int64,
    gain: tl.float64,
    d_x: tl.tensor,
    size: tl.tensor,
) -> None:
    """The activation's slope from its output, and the dropout mask made again from its seed."""
    index, live = _take_elements(size)
    y = widened(tl.load(grad + index, live))
    if function == RELU:
        y = tl.where(widened(tl.load(out + index, live)) > 0, y, 0)
    elif function == ELU:
        value = widened(tl.load(out + index, live))
        y = tl.where(value > 0, y, y * (scaled(value, kept) + 1))
    tl.store(d_x + index, dropped(y, index, seed, threshold, gain), live)


def activate_backward(
    grad: Tensor, out: Tensor, function: int, dropout: float, seed: Tensor | None, bias_size: int
) -> tuple[Tensor, Tensor]:
    d_x = grad.new_empty(grad.shape)
    settings = function, 1.0 - dropout, *dropout_arguments(dropout, seed)
    launch(_activate_backward, _programs(d_x), *packed(grad, out), *settings, d_x, d_x.numel())
    return d_x, column_sums(d_x, bias_size)
