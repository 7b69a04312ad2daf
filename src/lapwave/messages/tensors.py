"""A tensor with a row for each edge that is not worked out until it must be.

Calls that work on each edge alone are recorded. Any other call gets the real tensor, so torch's meaning always holds.
"""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import enable_reentrant_dispatch

from lapwave.kernels.torch_internals import (
    is_symbolic,
    tensor_without_storage,
    tree_map_only,
    without_subclass_functions,
)
from lapwave.messages.evaluation import realised
from lapwave.messages.outcomes import current
from lapwave.messages.recording import is_autocast, is_current
from lapwave.messages.rules import RULES, out_of_place
from lapwave.messages.saving import copy_if_saved, shares_memory
from lapwave.messages.steps import DETACHING, NARROW, Kind, Step, flattened, gather, has_value, history, mapped
from lapwave.messages.tiles import run_step
from lapwave.sparse.activation import Activation, activate

_PROPERTIES = "shape dtype device ndim layout requires_grad is_cuda is_cpu is_sparse is_nested is_meta"
_QUESTIONS = "size dim numel nelement ndimension __len__ is_floating_point is_complex element_size"
_DESCRIBING = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _QUESTIONS.split()),
    torch.is_floating_point,
    torch.numel,
}
# These take only the shape, type and device of the argument at this place.
_TEMPLATES: dict[Any, int] = {
    **{getattr(Tensor, f"new_{name}"): 0 for name in ("zeros", "ones", "empty", "full", "tensor")},
    **{getattr(torch, f"{name}_like"): 0 for name in ("zeros", "ones", "empty", "full", "rand", "randn")},
    **dict.fromkeys((Tensor.expand_as, Tensor.view_as, Tensor.reshape_as, Tensor.type_as, Tensor.to), 1),
}
_CONVERSIONS = Tensor.to, Tensor.type_as, Tensor.float, Tensor.double
# Steps are taken apart by recursion, and the kernel for a longer chain would take seconds to compile.
_DEEPEST = 64
_OPERATORS = "add sub mul truediv floordiv pow mod and or xor lshift rshift"
_AUGMENTED = {f"__i{name}__" for name in _OPERATORS.split()}


class EdgeTensor(Tensor):
    """Its `step` says how to make it."""

    step: Step
    # Whether it shares its memory with another, so that a change in place would have to reach both.
    is_aliased = False

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return call_on_edges(function, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """For calls that pass the level above, as those of autograd, `vmap` and TorchScript do."""

        def rows(tensor: EdgeTensor) -> Tensor:
            # Autograd is off at this level, and the rows are kept for later calls, which need their history.
            with enable_reentrant_dispatch():
                value = real(tensor, function.__name__)
            return value.detach()

        args, kwargs = tree_map_only(cls, rows, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return real(self, "pickling").__reduce_ex__(protocol)


class _Pending(threading.local):
    def __init__(self) -> None:
        self.tensors: weakref.WeakValueDictionary[int, EdgeTensor] = weakref.WeakValueDictionary()


_pending = _Pending()


@contextmanager
def pending_apart() -> Iterator[None]:
    """Keep the tensors that are made here apart from others, such as those that an old traceback holds."""
    outer = _pending.tensors
    try:
        _pending.tensors = weakref.WeakValueDictionary()
        yield
    finally:
        _pending.tensors = outer


def pending() -> list[EdgeTensor]:
    """This thread's tensors that are still in use and have not been worked out."""
    return [each for each in _pending.tensors.values() if each.step.value is None] if _pending.tensors else []


def real(value: Any, cause: str) -> Any:
    """The real tensor in place of an `EdgeTensor`, and anything else as it is."""
    return realised(value.step, cause) if isinstance(value, EdgeTensor) else value


def deferred(step: Step, reused: EdgeTensor | None = None) -> Tensor:
    """The tensor that stands for a step. A call in place passes the one that is to be reused."""
    if not step.learned and reused is None:
        return _standing_for(step)
    with without_subclass_functions():
        return _Link.apply(step, reused, *step.learned.values())


def _standing_for(step: Step) -> EdgeTensor:
    tensor = tensor_without_storage(EdgeTensor, step.shape, dtype=step.dtype, device=step.device)
    tensor.step = step
    _pending.tensors[id(tensor)] = tensor
    return tensor


class _Link(torch.autograd.Function):
    """Gives an `EdgeTensor` a gradient of its own. Only a user's `autograd.Function` takes that path."""

    @staticmethod
    def forward(ctx: Any, step: Step, reused: EdgeTensor | None, *learned: Tensor) -> Tensor:
        ctx.step = step
        if reused is None:
            return _standing_for(step)
        reused.step = step
        ctx.mark_dirty(reused)
        return reused

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values: dict[Step, Tensor] = {}
        with torch.enable_grad():
            own = {key: tensor.view_as(tensor) for key, tensor in ctx.step.learned.items()}
            for step in history(ctx.step, lambda _: False):
                step.check_unchanged()
                values[step] = run_step(step, values, lambda tensor: own.get(id(tensor), tensor))
        options = {"allow_unused": True, "create_graph": torch.is_grad_enabled()}
        return None, None, *torch.autograd.grad(values[ctx.step], [*own.values()], grad, **options)


def changed_by(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """What a call changes in place: a tensor, several, or None."""
    name = getattr(function, "__name__", "")
    if (name[-1:] == "_" and name[-2:] != "__") or name == "__setitem__" or name in _AUGMENTED or kwargs.get("inplace"):
        return args[0] if args else next(iter(kwargs.values()), None)
    return kwargs.get("out")


def before_change(changing: Any) -> None:
    """Work out or copy whatever still reads the memory of tensors that are about to change."""
    for target in flattened([changing]):
        target = real(target, "a change in place")
        if not isinstance(target, Tensor):
            continue
        for tensor in pending():
            steps = history(tensor.step, has_value)
            read = (each for step in steps for each in (step.tensors if step.value is None else [step.value]))
            if any(shares_memory(each, target) for each in read):
                real(tensor, "a change in place")
        copy_if_saved(target)


def call_on_edges(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """A call of torch with an `EdgeTensor` among its arguments."""
    if not args:
        if (changing := changed_by(function, args, kwargs)) is not None:
            before_change(changing)
        return _call_now(function, args, kwargs)
    if function in _DESCRIBING and args[0].step.value is None:
        with without_subclass_functions():
            return function(*args, **kwargs)
    place = _TEMPLATES.get(function, len(args))
    if place < len(args) and isinstance(args[place], EdgeTensor) and args[place].step.value is None:
        return function(*args[:place], _template(args[place].step), *args[place + 1 :], **kwargs)
    if function in _CONVERSIONS and _changes_nothing(function, args, kwargs):
        return args[0]
    if function is functional.dropout and not kwargs["inplace"]:
        return _dropout(args[0], kwargs["p"]) if kwargs["training"] and kwargs["p"] else args[0]
    if (changing := changed_by(function, args, kwargs)) is not None:
        return _in_place(function, args, kwargs, changing)
    steps = _record(function, args, kwargs)
    if steps is None:
        return _call_now(function, args, kwargs)
    results = mapped(deferred, steps)
    for result in flattened([results]):
        if result.step.kind in (Kind.RESHAPE, Kind.VIEW) or function in DETACHING:
            result.is_aliased = args[0].is_aliased = True
    return results


def _template(step: Step) -> Tensor:
    return torch.empty((), dtype=step.dtype, device=step.device).expand(step.shape)


def _changes_nothing(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    if not isinstance(args[0], EdgeTensor):
        return False
    probe = torch.empty(0, dtype=args[0].step.dtype, device=args[0].step.device)
    return function(probe, *args[1:], **kwargs) is probe


def _dropout(x: EdgeTensor, rate: float) -> Tensor:
    if x.step.value is not None or x.step.width <= NARROW:
        return activate(real(x, "dropout"), Activation(dropout=rate))
    current.outcome.held.add("dropout")
    return x * activate(_template(x.step).new_ones(x.step.shape), Activation(dropout=rate))


def _record(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """The steps for a call, or None if it must be made now."""
    rule = RULES.get(function)
    if rule is None or is_autocast() or is_symbolic():
        return None
    args = mapped(_as_step, tuple(args))
    kwargs = {name: mapped(_as_step, value) for name, value in kwargs.items()}
    arguments = list(flattened((*args, *kwargs.values())))
    if not any(isinstance(each, Step) for each in arguments) or not all(map(_can_wait, arguments)):
        return None
    return rule(function, args, kwargs)


def _as_step(argument: Any) -> Any:
    """Rows that exist are taken as they are now, since they may have been changed."""
    if not isinstance(argument, EdgeTensor):
        return argument
    step = argument.step
    if step.value is None:
        return step
    is_given = step.kind is Kind.GATHER and step.value.shape == step.shape and is_current(step)
    return gather(step.value, None, step.axis) if is_given else step.value


def _can_wait(argument: Any) -> bool:
    if isinstance(argument, Step):
        return argument.depth < _DEEPEST and is_current(argument)
    if isinstance(argument, Tensor):
        return type(argument) in (Tensor, torch.nn.Parameter) and argument.layout == torch.strided
    return not isinstance(argument, complex)


def _call_now(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    cause = getattr(function, "__name__", "a call").strip("_")
    args, kwargs = tree_map_only(EdgeTensor, lambda each: real(each, cause), (args, kwargs))
    return function(*args, **kwargs)


def _in_place(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], changing: Any) -> Any:
    is_ours = isinstance(changing, EdgeTensor)
    if is_ours and changing.step.value is None and not changing.is_aliased and "out" not in kwargs:
        plain = function if kwargs.get("inplace") else out_of_place(function)
        options = {**kwargs, "inplace": False} if "inplace" in kwargs else kwargs
        step = None if plain is None else _record(plain, args, options)
        if step is not None and (step.shape, step.dtype) == (changing.step.shape, changing.step.dtype):
            return deferred(step, changing)
    before_change(changing)
    result = _call_now(function, args, kwargs)
    if is_ours:
        value = changing.step.value
        old = changing.step
        deferred(gather(value, None, old.axis if value.shape == old.shape else 0), changing)
    return result
