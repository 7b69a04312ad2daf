"""The choice of kernels. Nothing above this file knows which back end runs."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from types import SimpleNamespace
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from lapwave.errors import InputError, check_choice
from lapwave.kernels import cpu, reference
from lapwave.kernels.checked import Checked
from lapwave.kernels.torch_internals import is_symbolic as is_symbolic

Backend = Literal["auto", "reference", "tuned"]

_CPU = cpu.__name__
_MODULES = {"cpu": _CPU, "cuda": "lapwave.kernels.gpu"}
# The devices on which kernels of their own are in use.
TUNED: dict[str, str] = {}
WITHOUT_FLOAT64 = {"mps"}
_backend: Backend = "auto"
_checked = functools.cache(Checked)


def use_backend(name: Backend) -> AbstractContextManager[object]:
    """Choose the kernels for the whole process: from now on, or for the block of a `with`.

    - "auto": each device's tuned kernels. On a GPU, torch's own operations stand in for any that fails its check.
    - "reference": torch's own operations, on the CPU too.
    - "tuned": as "auto", but a kernel that fails is an error.

    The environment variable `LAPWAVE_BACKEND` makes the first choice.

    >>> import lapwave as lw
    >>> with use_backend("reference"):
    ...     lw.graph.path(3).laplacian() @ [1.0, 0.0, 0.0]
    array([ 1., -1.,  0.])
    """
    check_choice("name", name, get_args(Backend))
    block = ExitStack()
    block.callback(_select, _backend)
    _select(name)
    return block


def _select(name: Backend) -> None:
    global _backend
    _backend = name
    if name == "reference":
        TUNED.clear()
    else:
        TUNED.update(_MODULES)


_FIRST_CHOICE: Any = os.environ.get("LAPWAVE_BACKEND") or "auto"
check_choice("LAPWAVE_BACKEND", _FIRST_CHOICE, get_args(Backend))
_select(_FIRST_CHOICE)


def device_type(x: Tensor) -> str:
    return "cpu" if x.is_cpu else x.device.type


def runs_plain(x: Tensor) -> bool:
    """Whether to call the reference kernels directly, and leave their gradients to torch."""
    return device_type(x) not in TUNED or is_symbolic()


def needs_node(x: Tensor, *others: Tensor | None) -> bool:
    """Whether a call of a kernel on these operands must be an `autograd.Function`, which costs as much again.

    False does not mean that no gradient is wanted: torch differentiates the reference by itself.
    """
    if torch.is_grad_enabled():
        for tensor in (x, *others):
            if tensor is not None and tensor.requires_grad:
                return not runs_plain(x)
    return False


def _running_on(x: Tensor, module: str | None) -> Any:
    """The kernels that do the work. The test suite runs the CPU's as they are, but a GPU's must prove themselves."""
    if module is None:
        return reference
    return cpu if module == _CPU else _checked(module, x.device, _backend == "tuned")


def _as_operator(name: str) -> Callable[..., Any]:
    """A kernel as an opaque operator for `torch.compile`. The reference gives its schema and shapes."""
    definition = getattr(reference, name)

    def run(first: Any, *others: Any) -> Any:
        x = first if isinstance(first, Tensor) else first[0]
        return getattr(_running_on(x, TUNED.get(device_type(x))), name)(first, *others)

    torch.library.define(f"lapwave::{name}", torch.library.infer_schema(definition, mutates_args=()))
    torch.library.impl(f"lapwave::{name}", "default", run)
    torch.library.register_fake(f"lapwave::{name}", definition)
    return getattr(torch.ops.lapwave, name).default


# The shapes of the first two depend on the data, and compiled code passes messages by torch's own operations.
_NO_OPERATOR = ("compress", "locality_order", "pass_messages")
_operators = SimpleNamespace(
    **{name: getattr(reference, name) if name in _NO_OPERATOR else _as_operator(name) for name in reference.__all__}
)


def kernels_for(x: Tensor) -> Any:
    """The back end for `x`, with the functions of `lapwave.kernels.reference`."""
    module = TUNED.get(device_type(x))
    if module is None or is_symbolic():
        return reference
    return _operators if is_dynamo_compiling() else _running_on(x, module)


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


def widest_type(device: torch.device) -> torch.dtype:
    """The most precise floating-point type that a device has."""
    return torch.float32 if device.type in WITHOUT_FLOAT64 else torch.float64


def moved(x: Tensor, device: torch.device) -> Tensor:
    """`x.to(device)`. Where the device lacks float64, that is rounded before it moves."""
    return (x.to(widest_type(device)) if x.dtype == torch.float64 else x).to(device)


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x.to(dtype)`, without the microseconds that torch takes to find that there is nothing to do."""
    return x if x.dtype == dtype else x.to(dtype)
