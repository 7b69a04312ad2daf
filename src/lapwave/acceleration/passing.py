"""The calls of torch by which a PyG layer gathers rows and scatters messages, put on our kernels.

Each function takes the layer's `Passing` and torch's own arguments. It gives None to leave the call to torch.
"""

from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lapwave.acceleration.indices import KnownEnds
from lapwave.kernels.reference.products import aligned
from lapwave.kernels.torch_internals import segment_reduce, version_of
from lapwave.messages.ends import End
from lapwave.messages.evaluation import TYPES, reduced
from lapwave.messages.fused import Reducer
from lapwave.messages.outcomes import current
from lapwave.messages.steps import NARROW, Kind, Step, gather
from lapwave.messages.tensors import EdgeTensor, before_change, deferred, real
from lapwave.sparse.backends import TUNED, device_type

_INDEX_TYPES = (torch.int64, torch.int32)
# From this many bytes on, zeros come straight from the system, and cost nothing unless they are touched.
_MAPPED_BYTES = 1 << 20


class Passing:
    """What one call of a layer has learned of its edges."""

    def __init__(self, known: KnownEnds) -> None:
        self._known = known
        # Each index is kept beside its end, so that no other tensor can take its address during the call.
        self._seen: dict[Hashable, tuple[Tensor, End | None]] = {}
        self.ends: set[End] = set()
        self.edge_counts: set[int] = set()
        # Zeros that no other call has seen, so that a reduction into them need not read them.
        self.fresh_zeros: Tensor | None = None

    def end_of(self, index: Any, count: int) -> End | None:
        if not _is_index(index) or index.shape[0] < 2:
            return None
        key = index.data_ptr(), index.shape[0], index.stride(0), index.dtype, version_of(index), count
        if key not in self._seen:
            self._seen[key] = index, self._noted(self._known.of_index(index, count))
        return self._seen[key][1]

    def end_of_offsets(self, offsets: Any, num_edges: int) -> End | None:
        is_usable = _is_index(offsets) and offsets.shape[0] > 1 and num_edges > 1
        return self._noted(self._known.of_offsets(offsets, num_edges)) if is_usable else None

    def forget_tensors(self) -> None:
        """Before what may change them unseen: another layer, or a change in place, which inference mode leaves out."""
        self._seen.clear()
        self.fresh_zeros = None

    def _noted(self, end: End | None) -> End | None:
        if end is not None:
            self.ends.add(end)
            self.edge_counts.add(end.ids.shape[0])
        return end


def _is_index(index: Any) -> bool:
    return type(index) is Tensor and index.dtype in _INDEX_TYPES and index.dim() == 1 and device_type(index) in TUNED


def is_signal(x: Any) -> bool:
    """Whether this is a plain, dense tensor of a type and on a device that the kernels take."""
    if type(x) not in (Tensor, torch.nn.Parameter) or x.dtype not in TYPES or x.layout != torch.strided:
        return False
    return x.dim() > 0 and x.numel() > 0 and device_type(x) in TUNED and not x.is_nested


def _gathered(x: Tensor, end: End | None, axis: int = 0) -> Tensor | None:
    return None if end is None or end.ids.device != x.device else deferred(gather(x, end, axis))


def _index_select(passing: Passing, x: Any, dim: Any, index: Any) -> Tensor | None:
    if not is_signal(x) or type(dim) is not int or not -x.dim() <= dim < x.dim():
        return None
    return _gathered(x, passing.end_of(index, x.shape[dim]), dim % x.dim())


def _getitem(passing: Passing, x: Any, key: Any) -> Tensor | None:
    return _index_select(passing, x, 0, key) if type(key) is Tensor else None


def _embedding(passing: Passing, index: Any, weight: Any, **options: Any) -> Tensor | None:
    is_plain = options.get("padding_idx") is None and not any(
        options.get(o) for o in ("max_norm", "scale_grad_by_freq", "sparse")
    )
    return _index_select(passing, weight, 0, index) if is_plain else None


def _repeat_interleave(
    passing: Passing, x: Any, counts: Any, dim: Any = None, output_size: Any = None
) -> Tensor | None:
    if not is_signal(x) or dim != 0 or not _is_index(counts) or counts.shape[0] != x.shape[0] or output_size is None:
        return None
    return _gathered(x, passing.end_of_offsets(functional.pad(counts.cumsum(0), (1, 0)), output_size))


def _linear(passing: Passing, x: Any, weight: Any, bias: Any = None) -> Tensor | None:
    """Edge features need not be widened for all edges at once."""
    if not is_signal(x) or x.dim() < 2 or x.shape[0] not in passing.edge_counts:
        return None
    return functional.linear(deferred(gather(x, None)), weight, bias)


def _new_zeros(passing: Passing, like: Any, size: Any, **options: Any) -> Tensor | None:
    if options or not isinstance(size, tuple | list) or like.dtype not in TYPES or like.layout != torch.strided:
        return None
    if like.is_cpu and np.prod(size) * like.element_size() >= _MAPPED_BYTES:
        zeros = torch.from_numpy(np.zeros(size, f"f{like.element_size()}"))
    else:
        zeros = torch.zeros(size, dtype=like.dtype, device=like.device)
    passing.fresh_zeros = zeros
    return zeros


def _rows_of(source: Any, axis: int) -> Step | None:
    """The step for messages that have their edges on this axis."""
    if isinstance(source, EdgeTensor) and source.step.axis == axis and source.step.value is None:
        return source.step if source.step.dtype in TYPES else None
    source = real(source, "scatter")
    return gather(source, None, axis) if is_signal(source) else None


def _reduction(step: Step, end: End, reduce: str, reducer: Reducer = "max") -> Tensor:
    """By torch's name for it. A row without edges gives 0."""
    if step.value is not None and step.width > NARROW and step.num_edges > end.count and not current.outcome.held:
        current.outcome.held.add("messages that were made whole")
    if reduce in ("amin", "min"):
        out = -reduced(Step(Kind.ELEMENTWISE, torch.neg, (step,), {}, step.shape, step.dtype, step.axis), end, reducer)
    else:
        out = reduced(step, end, reducer if reduce in ("amax", "max") else "sum")
    if reduce == "mean":
        out = out / aligned(end.degrees(out.dtype), out).clamp(min=1)
    return out.movedim(0, step.axis).contiguous() if step.axis else out


def _scattered(passing: Passing, out: Any, dim: Any, index: Any, source: Any, reduce: str) -> Tensor | None:
    """What `out` is to take in, given a vector of indices."""
    if not is_signal(out) or type(dim) is not int or not -out.dim() <= dim < out.dim() or not _is_index(index):
        return None
    axis = dim % out.dim()
    shape = *out.shape[:axis], index.shape[0], *out.shape[axis + 1 :]
    if not isinstance(source, Tensor) or (source.shape, source.dtype, source.device) != (shape, out.dtype, out.device):
        return None
    # Adding up plain numbers takes torch no longer than finding the index takes us.
    if reduce == "sum" and out.dim() == 1 and not isinstance(source, EdgeTensor):
        return None
    end = passing.end_of(index, out.shape[axis]) if index.device == out.device else None
    step = None if end is None else _rows_of(source, axis)
    return None if step is None or end is None else _reduction(step, end, reduce, "torch max")


def _along(index: Any, dim: Any, source: Any) -> Tensor | None:
    """The vector from which a scatter's index was broadcast."""
    if type(index) is not Tensor or type(dim) is not int or index.shape != getattr(source, "shape", None):
        return None
    if not -index.dim() <= dim < index.dim():
        return None
    others = [axis for axis in range(index.dim()) if axis != dim % index.dim()]
    if any(index.shape[axis] > 1 and index.stride(axis) for axis in others):
        return None
    return index.as_strided([index.shape[dim]], [index.stride(dim)])


class _Fill(torch.autograd.Function):
    """Zeros take over a result's memory, where copying it would cost two more passes."""

    @staticmethod
    def forward(ctx: Any, zeros: Tensor, result: Tensor, is_read_again: bool) -> Tensor:
        ctx.mark_dirty(zeros)
        ctx.save_for_backward(zeros if is_read_again else None)
        return zeros.set_(result)  # type: ignore[call-overload]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        # A maximum's gradient reads the result, which cannot tell that its memory was changed through the zeros.
        _ = ctx.saved_tensors
        return None, grad, None


def _adding(is_in_place: bool, is_scatter: bool) -> Callable[..., Tensor | None]:
    def add(passing: Passing, out: Any, dim: Any, index: Any, source: Any) -> Tensor | None:
        index = _along(index, dim, source) if is_scatter else index
        total = _scattered(passing, out, dim, index, source, "sum")
        if total is None:
            return None
        if out is passing.fresh_zeros:
            return _Fill.apply(out, total, False) if is_in_place else total
        if is_in_place:
            before_change(out)
        return out.add_(total) if is_in_place else out + total

    return add


def _reducing(is_in_place: bool) -> Callable[..., Tensor | None]:
    def scatter_reduce(
        passing: Passing, out: Any, dim: Any, index: Any, source: Any, reduce: str, *, include_self: bool = True
    ) -> Tensor | None:
        if out is not passing.fresh_zeros or include_self or reduce not in ("sum", "mean", "amax", "amin"):
            return None
        result = _scattered(passing, out, dim, _along(index, dim, source), source, reduce)
        return _Fill.apply(out, result, reduce == "amax") if is_in_place and result is not None else result

    return scatter_reduce


def _segment_reduce(passing: Passing, x: Any, reduce: str, *, offsets: Any, initial: Any = None) -> Tensor | None:
    is_maximum = reduce in ("amax", "max") and initial is None
    if not is_maximum and (reduce, initial) not in (("sum", None), ("mean", 0)):
        return None
    end = passing.end_of_offsets(offsets, x.shape[0])
    step = None if end is None else _rows_of(x, 0)
    if step is None or end is None:
        return None
    out = _reduction(step, end, reduce)
    return out.masked_fill(aligned(end.degrees(torch.int64) == 0, out), -torch.inf) if is_maximum else out


def _sparse_mm(passing: Passing, matrix: Any, x: Any, reduce: str = "sum") -> Tensor | None:
    if type(matrix) is not Tensor or matrix.layout != torch.sparse_csr or matrix.dim() != 2 or not is_signal(x):
        return None
    if x.dim() != 2 or (x.shape[0], x.dtype, x.device) != (matrix.shape[1], matrix.dtype, matrix.device):
        return None
    if reduce not in ("sum", "mean", "amax", "max", "amin", "min") or matrix.requires_grad:
        return None
    columns = matrix.col_indices()
    senders = _gathered(x, passing.end_of(columns, x.shape[0]))
    receivers = passing.end_of_offsets(matrix.crow_indices(), columns.shape[0])
    if senders is None or receivers is None:
        return None
    return _reduction(cast(EdgeTensor, senders * matrix.values()[:, None]).step, receivers, reduce)


ROUTES: dict[Any, Callable[..., Tensor | None]] = {
    Tensor.index_select: _index_select,
    torch.index_select: _index_select,
    Tensor.__getitem__: _getitem,
    functional.embedding: _embedding,
    Tensor.repeat_interleave: _repeat_interleave,
    functional.linear: _linear,
    Tensor.new_zeros: _new_zeros,
    Tensor.scatter_add_: _adding(is_in_place=True, is_scatter=True),
    Tensor.scatter_add: _adding(is_in_place=False, is_scatter=True),
    Tensor.index_add_: _adding(is_in_place=True, is_scatter=False),
    Tensor.index_add: _adding(is_in_place=False, is_scatter=False),
    Tensor.scatter_reduce_: _reducing(is_in_place=True),
    Tensor.scatter_reduce: _reducing(is_in_place=False),
    segment_reduce: _segment_reduce,
    torch.sparse.mm: _sparse_mm,
}
