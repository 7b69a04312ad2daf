"""Comparing and copying a caller's vector of int32 or int64 ids, each in one pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty
from lapwave.kernels.cpu.launch import kernel, parts_for, share_of

_I4 = np.dtype("i4")
# Ids are compared in runs, so that the loop is vectorised and yet stops soon after a difference.
_RUN = 1024


@kernel
def _compare(dtype: np.dtype[Any]) -> Callable[..., None]:
    def body(part: int, parts: int, index: Array, ids: Array, differs: Array) -> None:
        start, stop = share_of(part, parts, len(ids))
        while start < stop and not differs[0]:
            bits = 0
            for i in range(np.uint64(start), np.uint64(min(start + _RUN, stop))):
                bits |= index[i] ^ ids[i]
            if bits:
                differs[0] = True
            start += _RUN

    return body


def same_ids(index: Tensor, ids: Tensor) -> bool:
    """Whether `index` equals the int32 `ids`, which are as many."""
    given, differs = index.contiguous().numpy(), np.zeros(1, np.bool_)
    _compare(given.dtype)(parts_for(given.nbytes), given, ids.numpy(), differs)
    return not differs[0]


@kernel
def _narrow(dtype: np.dtype[Any]) -> Callable[..., None]:
    def body(part: int, parts: int, index: Array, count: int, ids: Array, strays: Array) -> None:
        start, stop = share_of(part, parts, len(ids))
        outside = False
        for i in range(np.uint64(start), np.uint64(stop)):
            outside |= (index[i] < 0) | (index[i] >= count)
            ids[i] = index[i]
        if outside:
            strays[0] = True

    return body


def narrowed(index: Tensor, count: int) -> Tensor | None:
    """A copy in int32, or None if an id is not from 0 to `count` − 1."""
    given, strays = index.contiguous().numpy(), np.zeros(1, np.bool_)
    result, ids = empty(given.shape, _I4)
    _narrow(given.dtype)(parts_for(given.nbytes), given, count, ids, strays)
    return None if strays[0] else result
