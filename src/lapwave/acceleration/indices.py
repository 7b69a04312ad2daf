"""Recognising an index tensor that was seen before, by its contents.

A version counter would miss an edit through NumPy or `.data`, and an address is reused by the next batch. A comparison
costs far less than one pass over the features.
"""

import weakref
from collections.abc import Hashable

import torch
from torch import Tensor

from lapwave.kernels.cpu.indices import narrowed, same_ids
from lapwave.messages.ends import End
from lapwave.sparse.cache import outside_inference_mode
from lapwave.sparse.pattern import LIMIT


class KnownEnds:
    """The ends that a model's layers still hold, so that they share one for each index."""

    def __init__(self) -> None:
        self._ends: weakref.WeakKeyDictionary[End, Hashable] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return KnownEnds, ()

    def of_index(self, index: Tensor, count: int) -> End | None:
        """The end with these ids into `count` rows, or None if one is out of range."""
        key = "index", index.shape[0], count, index.device
        for end in self._candidates(key):
            if _same(index, end.ids):
                return end
        if max(index.shape[0], count) > LIMIT:
            return None
        ids = outside_inference_mode(lambda: _checked_copy(index, count))
        return None if ids is None else self._keep(End(ids, count), key)

    def of_offsets(self, offsets: Tensor, num_edges: int) -> End | None:
        """The end of edges that are sorted by it, from where each row's edges start."""
        count = offsets.shape[0] - 1
        key = "offsets", num_edges, count, offsets.device
        for end in self._candidates(key):
            if _same(offsets, end.cached("offsets", lambda: offsets)):
                return end
        lengths = offsets.diff()
        if max(num_edges, count) > LIMIT or offsets[0] != 0 or offsets[-1] != num_edges or (lengths < 0).any():
            return None
        end = End(outside_inference_mode(lambda: torch.repeat_interleave(lengths.int(), output_size=num_edges)), count)
        end.cached("offsets", lambda: offsets.to(torch.int32, copy=True))
        return self._keep(end, key)

    def _candidates(self, key: Hashable) -> list[End]:
        return [end for reference in self._ends.keyrefs() if (end := reference()) and self._ends[end] == key]

    def _keep(self, end: End, key: Hashable) -> End:
        self._ends[end] = key
        return end


def _same(index: Tensor, ids: Tensor) -> bool:
    return same_ids(index, ids) if index.is_cpu else bool((index == ids).all())


def _checked_copy(index: Tensor, count: int) -> Tensor | None:
    if index.is_cpu:
        return narrowed(index, count)
    return index.to(torch.int32, copy=True) if ((index >= 0) & (index < count)).all() else None
