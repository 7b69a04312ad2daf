"""The record of a computation on edges that has not been run."""

import math
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels.formulas import inputs_first
from lapwave.kernels.torch_internals import saved_tensor_hooks, version_of
from lapwave.messages.ends import End

# With up to this many numbers for each edge, such as a score for each head, a tensor may be held whole.
NARROW = 16
DETACHING = Tensor.detach, torch.detach


class Kind(Enum):
    GATHER = auto()  # the rows of a tensor at an end; or, with no end, a tensor that has a row for each edge
    ELEMENTWISE = auto()
    RESHAPE = auto()
    VIEW = auto()  # another rearrangement of each row, which shares its memory
    JOIN = auto()  # rows side by side
    ROWWISE = auto()  # anything else that works on each edge alone


class Step:
    """A call of a torch function whose result has a row for each edge, on `axis`.

    Arguments that have a row for each edge are steps too. Other tensors among them are shared by all edges.
    """

    __slots__ = (
        "args", "axis", "depth", "device", "dtype", "end", "ends", "function", "has_history", "hooks", "inputs", "kind",
        "kwargs", "learned", "memo", "shape", "tensors", "value", "value_version", "versions",
    )  # fmt: skip

    def __init__(
        self,
        kind: Kind,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        shape: tuple[int, ...],
        dtype: torch.dtype,
        axis: int = 0,
        end: End | None = None,
    ) -> None:
        self.kind = kind
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.shape = shape
        self.dtype = dtype
        self.axis = axis
        self.end = end
        arguments = list(flattened((*args, *kwargs.values())))
        self.inputs: list[Step] = [each for each in arguments if isinstance(each, Step)]
        self.tensors: list[Tensor] = [each for each in arguments if isinstance(each, Tensor)]
        self.versions = [version_of(tensor) for tensor in self.tensors]
        self.device: torch.device = (self.inputs or self.tensors)[0].device
        # The ends on which the result depends, with None for the edge itself.
        self.ends: frozenset[End | None] = frozenset([end] if kind is Kind.GATHER else ()).union(
            *(step.ends for step in self.inputs)
        )
        self.depth: int = 1 + max([step.depth for step in self.inputs], default=0)
        self.has_history = torch.is_grad_enabled()
        self.hooks = saved_tensor_hooks()
        # The tensors that a gradient would reach, by their ids.
        self.learned = {id(tensor): tensor for tensor in self.tensors if tensor.requires_grad}
        for step in self.inputs:
            self.learned |= step.learned
        if not self.has_history or function in DETACHING:
            self.learned = {}
        self.value: Tensor | None = None
        self.value_version = 0
        # What has been worked out about this step, so that a second reduction need not repeat it.
        self.memo: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__).strip("_")

    @property
    def num_edges(self) -> int:
        return self.shape[self.axis]

    @property
    def features(self) -> tuple[int, ...]:
        """The shape of one edge's row."""
        return self.shape[: self.axis] + self.shape[self.axis + 1 :]

    @property
    def width(self) -> int:
        return math.prod(self.features)

    def keep(self, value: Tensor) -> None:
        self.value = value
        self.value_version = version_of(value)

    def check_unchanged(self) -> None:
        """Before the step is worked out: is all that it reads as it was?"""
        is_stale = any(each.value is not None and version_of(each.value) != each.value_version for each in self.inputs)
        if is_stale or [version_of(tensor) for tensor in self.tensors] != self.versions:
            raise InputError(
                "A tensor was changed in place after a message had taken rows from it, and before that message was "
                "used. Change a copy of it instead."
            )

    def call(self, substitute: Callable[["Step"], Any], shared: Callable[[Tensor], Tensor] | None = None) -> Any:
        """The function's result with something else in place of each input, and perhaps of each shared tensor."""

        def replaced(each: Any) -> Any:
            if isinstance(each, Step):
                return substitute(each)
            return shared(each) if shared is not None and isinstance(each, Tensor) else each

        return self.function(*mapped(replaced, self.args), **{k: mapped(replaced, v) for k, v in self.kwargs.items()})


def gather(tensor: Tensor, end: End | None, axis: int = 0) -> Step:
    """The step that reads a tensor's rows at an end, or that stands for a tensor with a row for each edge."""
    shape = tuple(tensor.shape)
    if end is not None:
        return Step(
            Kind.GATHER,
            Tensor.index_select,
            (tensor, axis, end.ids),
            {},
            (*shape[:axis], end.ids.shape[0], *shape[axis + 1 :]),
            tensor.dtype,
            axis,
            end,
        )
    step = Step(Kind.GATHER, Tensor.contiguous, (tensor,), {}, shape, tensor.dtype, axis)
    step.keep(tensor)
    return step


def flattened(values: Any) -> Iterator[Any]:
    for value in values:
        if type(value) in (list, tuple):
            yield from flattened(value)
        else:
            yield value


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of a value, or of each item of nested lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)([mapped(function, each) for each in value])
    return function(value)


def history(step: Step, is_start: Callable[[Step], bool]) -> list[Step]:
    """The step and what it is made from, each after its inputs, going back no further than the starts."""
    return inputs_first([step], lambda each: () if is_start(each) else each.inputs)


def has_value(step: Step) -> bool:
    return step.value is not None


def is_known(step: Step) -> bool:
    """Whether the step's rows can be read from memory."""
    return step.value is not None or step.kind is Kind.GATHER
