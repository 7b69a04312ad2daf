"""Giving a model, and each of its message-passing layers, a `forward` that runs under the mode."""

import threading
from collections import deque
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import torch
from torch import nn

from lapwave.acceleration.indices import KnownEnds
from lapwave.acceleration.mode import Fusing, autograd_state
from lapwave.acceleration.passing import Passing
from lapwave.acceleration.sizes import is_small, width_of
from lapwave.errors import InputError
from lapwave.kernels.torch_internals import is_symbolic, tree_map_only, without_torch_functions
from lapwave.messages.ends import End
from lapwave.messages.outcomes import Outcome, current
from lapwave.messages.recording import is_autocast
from lapwave.messages.saving import watch_changes
from lapwave.messages.tensors import EdgeTensor, pending, pending_apart, real

Module = TypeVar("Module", bound=nn.Module)

# A layer keeps the edges of its last calls, so that a graph for training and one for evaluation can take turns.
_CALLS_REMEMBERED = 3
# These hooks are shown the messages, and may want their gradients.
_MESSAGE_HOOKS = [
    f"_{stage}_forward_{kind}" for stage in ("message", "aggregate", "edge_update") for kind in ("pre_hooks", "hooks")
]
_OF_A_FUNCTION = "__code__", "__name__", "__qualname__", "__globals__", "__closure__", "__annotations__"


class _Running(threading.local):
    mode: Fusing | None = None


_running = _Running()


def accelerate(model: Module, enabled: bool = True) -> Module:
    """Run an unchanged PyTorch Geometric model on our kernels. The model is changed in place, and returned.

    Its class, call, parameters, `state_dict` and hooks stay as they are. What cannot be fused runs as before, and
    `acceleration_report(model)` says which layers those are. Dropout draws other masks than torch's, from torch's seed.
    With `enabled=False`, the model is again as it was.
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"`accelerate` takes a torch module, not a {type(model).__name__}.")
    known = KnownEnds()
    for module in model.modules():
        own = vars(module).pop("forward", None)
        if isinstance(own, Forward):
            own = own.replaced
        if enabled and (module is model or is_message_passing(module)):
            own = Forward(module, own, known)
        if own is not None:
            vars(module)["forward"] = own
    return model


def is_message_passing(module: nn.Module) -> bool:
    return any(kind.__name__ == "MessagePassing" for kind in type(module).__mro__)


class Forward:
    """Stands in a module's own attributes, in front of its class's `forward`."""

    def __init__(self, module: nn.Module, replaced: Callable[..., Any] | None, known: KnownEnds) -> None:
        self._module = module
        self._known = known
        self._is_layer = is_message_passing(module)
        self._width: int | None = None
        self._recent: deque[set[End]] = deque(maxlen=_CALLS_REMEMBERED)
        # A `forward` that the module itself held before.
        self.replaced = replaced
        # How the last call went, or why it ran as before.
        self.outcome: Outcome | str = "not called yet"

    def __reduce__(self) -> tuple[Any, ...]:
        return Forward, (self._module, self.replaced, self._known)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The original, whose signature `inspect` then shows."""
        return self.replaced or MethodType(type(self._module).forward, self._module)

    def __getattr__(self, name: str) -> Any:
        """Export and TorchScript read a `forward` as they would a function."""
        if name not in _OF_A_FUNCTION:
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() and not self.replaced:  # The compiler of torch 2.11 cannot bind a method.
            return type(self._module).forward(self._module, *args, **kwargs)
        if torch.compiler.is_compiling() or is_symbolic():
            return self.__wrapped__(*args, **kwargs)
        if _running.mode is not None:
            with without_torch_functions():
                obstacle = self._obstacle(args, kwargs)
            return self._within(_running.mode, obstacle, args, kwargs)
        if (obstacle := self._obstacle(args, kwargs)) is not None:
            self.outcome = obstacle
            return self.__wrapped__(*args, **kwargs)
        mode = Fusing()
        try:
            _running.mode = mode
            watch_changes(True)
            with pending_apart(), mode:
                return self._within(mode, None, args, kwargs)
        finally:
            _running.mode = None
            watch_changes(False)

    def _obstacle(self, args: Any, kwargs: Any) -> str | None:
        if self._width is None:
            self._width = width_of(self._module)
        if is_small(args, kwargs, self._width or 0):
            return "the graph is too small to gain"
        if is_autocast():
            return "autocast is on"
        if self._is_layer and any(getattr(self._module, name, None) for name in _MESSAGE_HOOKS):
            return "a hook looks at its messages"
        return None

    def _within(self, mode: Fusing, obstacle: str | None, args: Any, kwargs: Any) -> Any:
        outer = mode.passing, mode.state, current.outcome
        passing = Passing(self._known) if self._is_layer and obstacle is None else None
        if mode.passing is not None:
            mode.passing.forget_tensors()
        try:
            mode.passing = passing
            mode.state = autograd_state() if obstacle is None else ()
            current.outcome = Outcome()
            self.outcome = obstacle or current.outcome
            result = self.__wrapped__(*args, **kwargs)
            if passing is None:
                return result
            self._recent.append(passing.ends)
            with without_torch_functions():
                return _finished(result) if outer[0] is None else result
        finally:
            mode.passing, mode.state, current.outcome = outer


def _finished(result: Any) -> Any:
    """Work out what outlives the layer, since the tensors that it reads may change."""
    for tensor in pending():
        real(tensor, "rows that outlive the call")
    return result if type(result) is torch.Tensor else tree_map_only(EdgeTensor, lambda each: each.step.value, result)
