"""The choice of kernels. Nothing above this file knows which back end runs."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from lapwave.errors import InputError
from lapwave.kernels import cpu, reference

_HAS_TRITON = importlib.util.find_spec("triton") is not None
# The devices that have kernels of their own.
TUNED = {"cpu": cpu.__name__} | ({"cuda": "lapwave.kernels.gpu"} if _HAS_TRITON else {})
_imported = functools.cache(importlib.import_module)


def is_symbolic() -> bool:
    """Whether export, tracing, `torch.func` or forward-mode autograd is running: these need plain torch."""
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return transformed or torch.compiler.is_exporting() or torch._C._get_tracing_state() is not None


def device_type(x: Tensor) -> str:
    return "cpu" if x.is_cpu else x.device.type


def runs_plain(x: Tensor) -> bool:
    """Whether to call the reference kernels directly, and leave their gradients to torch."""
    return device_type(x) not in TUNED or is_symbolic()


def needs_node(x: Tensor, *others: Tensor | None) -> bool:
    """Whether a call of a kernel on these operands must be an `autograd.Function`, which costs as much again."""
    if torch.is_grad_enabled():
        for tensor in (x, *others):
            if tensor is not None and tensor.requires_grad:
                return not runs_plain(x)
    return False


def _as_operator(name: str) -> Callable[..., Any]:
    """A kernel as an opaque operator for `torch.compile`. The reference gives its schema and shapes."""
    definition = getattr(reference, name)

    def run(first: Any, *others: Any) -> Any:
        device = device_type(first if isinstance(first, Tensor) else first[0])
        return getattr(_imported(TUNED[device]), name)(first, *others)

    torch.library.define(f"lapwave::{name}", torch.library.infer_schema(definition, mutates_args=()))
    torch.library.impl(f"lapwave::{name}", "default", run)
    torch.library.register_fake(f"lapwave::{name}", definition)
    return getattr(torch.ops.lapwave, name).default


_SHAPED_BY_DATA = ("compress", "locality_order")
_operators = SimpleNamespace(
    **{name: getattr(reference, name) if name in _SHAPED_BY_DATA else _as_operator(name) for name in reference.__all__}
)


def kernels_for(x: Tensor) -> Any:
    """The back end for `x`, with the functions of `lapwave.kernels.reference`."""
    module = TUNED.get(device_type(x))
    if module is None or is_symbolic():
        return reference
    return _operators if torch.compiler.is_compiling() else _imported(module)


def distinct(*tensors: Tensor | None) -> tuple[Any, ...]:
    """The inputs of an `autograd.Function`. Compiled, it takes no tensor twice, so there they become views."""
    if not torch.compiler.is_compiling():
        return tensors
    return tuple(None if tensor is None else tensor.view_as(tensor) for tensor in tensors)


def check_device(device: torch.device, *tensors: Tensor | None) -> None:
    """Refuse operands that are spread over devices."""
    for tensor in tensors:
        if tensor is not None and tensor.device != device:
            raise InputError(
                f"One operand is on {device} and another on {tensor.device}. Put the graph, the features and "
                "the model on one device: each has `.to(device)`."
            )


def sum_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which sums over signals of `dtype` are taken, and their weights are held."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x.to(dtype)`, without the microseconds that torch takes to find that there is nothing to do."""
    return x if x.dtype == dtype else x.to(dtype)
