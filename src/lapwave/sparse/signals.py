"""Signals as users hold them, `(nodes,)` or `(..., nodes, features)`, and as the primitives take them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.sparse.backends import moved


def nodes_first(x: Tensor) -> Tensor:
    """`(..., nodes, features)` as `(nodes, ..., features)`: a batch becomes wider rows of one product."""
    return x.movedim(-2, 0) if x.dim() > 2 else x


def nodes_last(x: Tensor) -> Tensor:
    """The inverse of `nodes_first`. It is a view, so the next layer gets its rows back without a copy."""
    return x.movedim(0, -2) if x.dim() > 2 else x


def as_tensor(values: Any) -> Tensor:
    """A tensor of an array's or a list's values, sharing memory where torch can."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise InputError(f"Expected numbers, but got values of type {array.dtype}, such as {array.flat[:1]}.")
    # torch has hardly any operations for the wider unsigned types.
    dtype = np.dtype(np.int64) if array.dtype.kind == "u" and array.itemsize > 1 else array.dtype.newbyteorder("=")
    return torch.from_numpy(np.require(array, dtype, ["C", "W"]))


def as_signal(x: Any) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """A real floating-point tensor, and the function that gives results back in the form `x` came in.

    Integers and booleans become float64 from NumPy, and torch's default type from a tensor.
    """
    signal = as_tensor(x)
    from_numpy = not isinstance(x, Tensor)
    if signal.is_complex():
        raise InputError("The signal is complex. Pass its real and imaginary parts separately.")
    if signal.dim() == 0:
        raise InputError("The signal is a single number. Give one value, or one row, for each node.")
    if not signal.is_floating_point():
        signal = signal.to(torch.float64 if from_numpy else torch.get_default_dtype())
    return signal, _to_numpy if from_numpy else _unchanged


def signal_on(device: torch.device, x: Any) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """`as_signal`, with NumPy input moved to `device`. A tensor stays where its owner put it."""
    signal, restore = as_signal(x)
    if isinstance(x, Tensor) or signal.device == device:
        return signal, restore
    return moved(signal, device), lambda result: restore(result.cpu().to(signal.dtype))


def _to_numpy(result: Tensor) -> Any:
    return result.numpy(force=True)


def _unchanged(result: Tensor) -> Any:
    return result
