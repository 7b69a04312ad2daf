"""A network's whole pass as one node of autograd, replayed from a tape when the same call keeps coming.

On a small graph, the Python between the kernels takes longer than they do. A full-batch loop makes one call again and
again: the same module, features and graph. After a few of those the call is recorded, with its backward pass, and from
then on only the recorded steps run. They are the steps that the layers' own code took, so results are the same to the
bit. Anything that might change them, such as a setting, a hook or a new parameter, ends the replay.
"""

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge, saved_tensors_hooks

from lapwave.kernels import cpu
from lapwave.kernels.cpu import buffers
from lapwave.kernels.cpu.tape import Tape, memory_of
from lapwave.kernels.cpu.threads import team
from lapwave.kernels.torch_internals import has_hooks, is_batched, is_intercepted, without_hooks
from lapwave.sparse.backends import kernels_for
from lapwave.sparse.values import Values

# Recording takes as long as a few calls, so a call must come this often first, and far more often after a failure.
_CALLS_BEFORE = 8
_CALLS_AFTER_FAILURE = 128
_MOST_COUNTED = 64
# A recording gives way to another only if it has been idle for so many calls.
_MOST_RECORDINGS = 8
_IDLE_CALLS = 2 * _MOST_COUNTED
# A tape keeps every intermediate result. Beyond these sizes that is much memory, and Python is little of the time.
_MOST_ACTIVATIONS = 1 << 21
_MOST_ENTRIES = 1 << 19

_REPLAYABLE: set[type] = {nn.ModuleList, nn.Identity}
_ON_CPU = torch.empty(0, device="cpu")

M = TypeVar("M", bound=type[nn.Module])
Forward = Callable[[Any, Any], Tensor]


def replayable(module: M) -> M:
    """Declare that a class's own code does nothing but call primitives and torch. A subclass must say so again."""
    _REPLAYABLE.add(module)
    return module


class _Same:
    """Equal to one object only. A tensor's own `==` compares values."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return other is self.value


def _snapshot(value: Any) -> Any:
    """What stays equal to the value until that changes."""
    if isinstance(value, dict):
        return {key: _snapshot(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_snapshot(each) for each in value]
    return _Same(value) if isinstance(value, Tensor | np.ndarray) else value


class _Recording:
    """One call's tapes, and the graph of autograd that the call left. Its saved tensors are the tape's."""

    def __init__(self, module: nn.Module, forward: Forward, x: Any, graph: Any) -> None:
        self.parameters = [each for each in module.parameters() if each.requires_grad and torch.is_grad_enabled()]
        self.forward = Tape()
        self.backward: Tape | None = None
        saved = set()

        def save(tensor: Tensor) -> Tensor:
            saved.add(memory_of(tensor))
            return tensor.detach()

        # Through hooks, autograd does not mind that the parameters change between the passes that it is used for.
        with saved_tensors_hooks(save, lambda tensor: tensor), self.forward.recording():
            self.result = forward(x, graph)
        operands = [*module.parameters(), *(each for each in _inputs(x) if isinstance(each, Tensor))]
        # The backward pass reads these, so they must not change in place between a forward pass and its own.
        self.watched = [each for each in operands if memory_of(each) in saved]
        # Unlike the parameters, their edges still serve if they are frozen between the two passes.
        self._edges = [get_gradient_edge(each) for each in self.parameters]
        self.output = self.result.detach()
        self.incoming = torch.empty_like(self.output, memory_format=torch.contiguous_format)
        self.gradients: Sequence[Tensor | None] = ()
        self.is_retired = self.forward.is_spoilt
        self.is_fresh = True
        self.used_at = 0
        self._threads = team.size()
        self.lock = threading.Lock()
        # Whatever still may run the backward pass, and so needs the tape's memory as it is.
        self.reader: Callable[[], object] = lambda: None
        self._tables = [vars(each) for each in module.modules()]
        self._tensors = [*operands, *module.buffers()]
        self._viewed = self.forward.viewed_tensors()
        self._settings = _snapshot(self._tables)
        self._places = self._tensors_now()

    def _tensors_now(self) -> tuple[list[Any], list[int]]:
        layouts = [(each.data_ptr(), each.requires_grad, each.shape, each.stride()) for each in self._tensors]
        return layouts, [each.data_ptr() for each in self._viewed]

    def is_current(self) -> bool:
        if self.is_retired or has_hooks(self.parameters):
            return False
        try:
            return self._settings == self._tables and self._places == self._tensors_now()
        except Exception:  # A user's attribute, such as a frame, has changed, and its `==` gives no truth value.
            return False

    def run_forward(self) -> Tensor:
        if not self.is_fresh:
            self.forward.run()
        return self.output.clone()

    def run_backward(self, grad: Tensor) -> list[Tensor | None]:
        if torch.is_grad_enabled() or is_batched(grad) or is_intercepted():
            return self._by_autograd(grad)
        with self.lock:
            self.incoming.copy_(grad)
            if self.backward is None or self.backward.is_spoilt or self._threads != team.size():
                self._record_backward()
            else:
                self.backward.run()
            return [
                each if each is None else each.clone(memory_format=torch.contiguous_format) for each in self.gradients
            ]

    def _record_backward(self) -> None:
        self.backward = Tape()
        self._threads = team.size()
        with self.backward.recording():
            self.gradients = self._differentiate(self.incoming)
        self.is_retired |= self.backward.is_spoilt
        self._viewed += self.backward.viewed_tensors()
        self._places = self._places[0], self._places[1] + self._tensors_now()[1][len(self._places[1]) :]

    def _by_autograd(self, grad: Tensor) -> list[Tensor | None]:
        """For a gradient that no tape can give. One of higher order goes on reading the tape's memory."""
        self.is_retired = True
        if self.backward is None and torch.is_grad_enabled():
            # The pass through that gradient may free autograd's graph before it comes back here.
            with torch.no_grad():
                self.incoming.zero_()
                self._record_backward()
        return list(self._differentiate(grad))

    def _differentiate(self, grad: Tensor) -> Sequence[Tensor | None]:
        # A hook that came after the forward pass is called when autograd gets the gradient from `_Replay`.
        with without_hooks(self.parameters):
            return torch.autograd.grad(
                self.result,
                self._edges,
                grad,
                retain_graph=True,
                create_graph=torch.is_grad_enabled(),
                allow_unused=True,
            )


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, *parameters: Tensor) -> Tensor:
        # Autograd lets go of this when no backward pass can come any more.
        token = np.empty(0)
        recording.reader = weakref.ref(token)
        ctx.recording = recording
        ctx.save_for_backward(torch.from_numpy(token), *recording.watched)
        return recording.run_forward()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _ = ctx.saved_tensors  # Raises if an operand has been changed in place, or if this pass has been run.
        return None, *ctx.recording.run_backward(grad)


class _Call:
    """A module with its operands. Once any of them has died, its id may be another's, and the call is forgotten."""

    def __init__(self, key: Hashable, objects: Sequence[object]) -> None:
        self.wait = _CALLS_BEFORE
        self.recording: _Recording | None = None
        self._watchers = [weakref.ref(each, lambda _, calls=_calls: calls.pop(key, None)) for each in objects]  # type: ignore[misc]


_calls: dict[Hashable, _Call] = {}
_clock = 0


def replay(module: nn.Module, forward: Forward, x: Any, graph: Any) -> Tensor:
    """`forward(x, graph)`, which is all that the `module` does. `x` may be a list of inputs."""
    global _clock
    if torch.compiler.is_compiling() or not _suits(x, graph):
        return forward(x, graph)
    _clock += 1
    objects = module, graph, *_inputs(x)
    key = *map(id, objects), module.training, torch.is_grad_enabled(), torch.is_inference_mode_enabled(), team.size()
    call = _calls.get(key) or _first_call(key, objects)
    recording = call.recording
    if recording is not None and not recording.is_current():
        recording = call.recording = None
    if recording is None:
        call.wait -= 1
        if call.wait > 0:
            return forward(x, graph)
        call.wait = _CALLS_AFTER_FAILURE
        if not _can_record(module, graph) or not _make_room():
            return forward(x, graph)
        recording = _Recording(module, forward, x, graph)
        recording.lock.acquire()
        call.recording = recording
    elif not recording.lock.acquire(blocking=False):
        return forward(x, graph)
    try:
        recording.used_at = _clock
        if recording.reader() is None:
            return (
                _Replay.apply(recording, *recording.parameters)
                if recording.result.requires_grad
                else recording.run_forward()
            )
    finally:
        recording.is_fresh = False
        recording.lock.release()
    return forward(x, graph)


def _inputs(x: Any) -> Sequence[Any]:
    return x if isinstance(x, list | tuple) else (x,)


def _suits(x: Any, graph: Any) -> bool:
    """Whether the operands are small constants on the processor, and nothing stands between torch and its kernels."""
    if kernels_for(_ON_CPU) is not cpu or is_intercepted() or not hasattr(graph, "held_rows"):
        return False
    return graph.parts is None and all(map(_is_small_constant, (graph.held_rows(), *_inputs(x))))


def _is_small_constant(x: Any) -> bool:
    if isinstance(x, Values):
        return x.is_constant and x.values.is_cpu and x.pattern.num_entries <= _MOST_ENTRIES
    return type(x) is Tensor and x.is_cpu and x.layout == torch.strided and x.dim() == 2 and not x.requires_grad


def _first_call(key: Hashable, objects: Sequence[object]) -> _Call:
    if len(_calls) >= _MOST_COUNTED:
        for other, call in _calls.copy().items():
            if call.recording is None:
                _calls.pop(other, None)
    call = _calls[key] = _Call(key, objects)
    return call


def _can_record(module: nn.Module, graph: Any) -> bool:
    parameters = list(module.parameters())
    width = sum(each.shape[:-1].numel() for each in parameters if each.dim() > 1)
    if graph.num_nodes * width > _MOST_ACTIVATIONS or any(type(each) is not nn.Parameter for each in parameters):
        return False
    modules = list(module.modules())
    scores = sum(getattr(each, "scores_per_edge", 0) for each in modules)
    if graph.held_rows().pattern.num_entries * scores > _MOST_ENTRIES:
        return False
    is_patched = any(callable(value) for each in modules for value in vars(each).values())
    return all(type(each) in _REPLAYABLE for each in modules) and not is_patched and not has_hooks(parameters, modules)


def _make_room() -> bool:
    used = {call.recording.used_at: call for call in _calls.copy().values() if call.recording is not None}
    if len(used) < _MOST_RECORDINGS:
        return True
    if min(used) > _clock - _IDLE_CALLS:
        return False
    used[min(used)].recording = None
    return True


def empty_cache() -> None:
    """Return to the system the memory that the processor's kernels keep for their next outputs."""
    _calls.clear()
    buffers.release()


if hasattr(os, "register_at_fork"):  # A recording's lock may be held by a thread that the child lacks.
    os.register_at_fork(after_in_child=_calls.clear)
