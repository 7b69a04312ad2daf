"""A record of what kernels and torch do to memory, to be done again without the Python that decided on it.

A tape holds every operand, so running it again reads and writes the same places. For that, whatever a kernel's
wrapper does to an array's values goes through `perform`. What cannot, calls `spoil`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels.torch_internals import DispatchMode, changes_operands, tree_leaves, tree_map_only

# After these, Python may act on a number or a shape that it has read.
_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape, torch.Tag.inplace_view}
_WITHOUT_VALUES = {getattr(torch.ops.aten, name) for name in ("empty", "empty_like", "new_empty", "promote_types")}


class Tape:
    def __init__(self) -> None:
        self.steps: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self.is_spoilt = False

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Add what this thread does within the block."""
        _recording[get_ident()] = self
        try:
            with _TorchSteps():
                yield
        except BaseException:
            self.is_spoilt = True
            raise
        finally:
            _recording.pop(get_ident(), None)

    def run(self) -> None:
        for function, arguments in self.steps:
            function(*arguments)

    def viewed_tensors(self) -> list[Tensor]:
        """The tensors whose memory the steps reach through arrays. An array does not follow if that memory moves."""
        found = {}
        for each in tree_leaves([arguments for _, arguments in self.steps]):
            if isinstance(each, np.ndarray):
                while isinstance(each, np.ndarray):
                    each = each.base
                if isinstance(each, Tensor):
                    found[each.data_ptr()] = each
        return list(found.values())


_recording: dict[int, Tape] = {}


def perform(function: Callable[..., object], *arguments: Any) -> None:
    """Call a function that has no effect but on the values of its arguments. It is one step of any tape."""
    tape = _recording.pop(get_ident(), None) if _recording else None
    if tape is None:
        function(*arguments)
        return
    tape.steps.append((function, arguments))
    try:
        function(*arguments)
    finally:
        _recording[get_ident()] = tape


def spoil() -> None:
    """Say that the work under way depends on values in a way that no tape can repeat."""
    if not torch.compiler.is_compiling() and (tape := _recording.get(get_ident())):
        tape.is_spoilt = True


class _TorchSteps(DispatchMode):
    """Records torch's own operations. A view needs no step, since the memory under it stays in place."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        tape = _recording.get(get_ident())  # There is none within `perform`.
        if tape is None or operator.overloadpacket in _WITHOUT_VALUES:
            return result
        outputs = tree_leaves(result)
        # In inference mode `to`, `reshape` and `contiguous` come here whole. They are declared as views, and may copy.
        if operator.is_view and all(memory_of(each) == memory_of(args[0]) for each in outputs):
            return result
        if _READING.intersection(operator.tags) or not all(isinstance(each, Tensor | None) for each in outputs):
            tape.is_spoilt = True
            return result
        args, kwargs, outputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs, outputs))
        given = {memory_of(each) for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)}
        new = [(place, each) for place, each in enumerate(outputs) if each is not None and memory_of(each) not in given]
        if new or changes_operands(operator):
            tape.steps.append((_repeat, (operator, args, kwargs, new)))
        return result


def memory_of(tensor: Tensor) -> int:
    """What a tensor and all its views have in common."""
    return tensor.untyped_storage().data_ptr()


def _repeat(operator: Any, args: Sequence[Any], kwargs: dict[str, Any], outputs: list[tuple[int, Tensor]]) -> None:
    result = operator(*args, **kwargs)
    for place, output in outputs:
        output.copy_(result if isinstance(result, Tensor) else result[place])
