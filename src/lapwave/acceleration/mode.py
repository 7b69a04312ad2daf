"""The function mode that is on for the length of one `forward`, on one thread."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from lapwave.acceleration import dense, passing
from lapwave.acceleration.passing import Passing
from lapwave.kernels.torch_internals import is_symbolic, saved_tensor_hooks
from lapwave.messages.recording import is_autocast
from lapwave.messages.tensors import EdgeTensor, before_change, call_on_edges, changed_by


def autograd_state() -> tuple[object, ...]:
    """Where this differs, torch is left alone: as in `vmap`, or a checkpoint that will run again without the mode."""
    return torch.is_grad_enabled(), saved_tensor_hooks(), is_autocast(), is_symbolic()


@functools.cache
def _accepts(route: Callable[..., Any], count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(route).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _routed(route: Callable[..., Any] | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return route(*args, **kwargs) if route is not None and _accepts(route, len(args), tuple(kwargs)) else None


class Fusing(TorchFunctionMode):
    """`passing` is set within a message-passing layer, and `state` is that at the start of the innermost module."""

    def __init__(self) -> None:
        super().__init__()
        self.passing: Passing | None = None
        self.state = autograd_state()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        layer = self.passing
        if layer is not None:
            zeros = layer.fresh_zeros
            is_routed = function in passing.ROUTES and autograd_state() == self.state
            result = _routed(passing.ROUTES[function], (layer, *args), kwargs) if is_routed else None
            if layer.fresh_zeros is zeros:
                layer.fresh_zeros = None
            if result is not None:
                return result
        if EdgeTensor in types:
            return call_on_edges(function, args, kwargs)
        if function in dense.ROUTES and autograd_state() == self.state:
            result = _routed(dense.ROUTES[function], args, kwargs)
            if result is not None:
                return result
        changing = changed_by(function, args, kwargs)
        if changing is not None:
            before_change(changing)
            if layer is not None and isinstance(changing, torch.Tensor) and not changing.is_floating_point():
                layer.forget_tensors()
        return function(*args, **kwargs)
