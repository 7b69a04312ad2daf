"""Memory for kernels: NumPy views of their inputs, and outputs whose pages are already mapped.

Touching a fresh page costs more than most kernels spend on it, and the allocator returns large blocks to
the system at once. So large outputs come from blocks that are kept when their tensor dies. Kept and live
blocks together stay within 1.25 times the most that was live at once, plus 32 MB. The system may take back
the pages of a kept block of 32 MB or more whenever it needs them.
"""

import contextlib
import ctypes
import math
import mmap
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]

_LINE = 64
# Less than this stays in the first-level cache, where finding a line's start costs more than it saves.
_FEW_BYTES = 1 << 15
# NumPy copies a small strided matrix faster; torch copies a large one on all threads.
_FEW_ELEMENTS = 1 << 15
# From about this size on, the C library returns freed memory to the system.
_SMALLEST = 1 << 17
_HUGE_PAGE = 1 << 21
# Below this size, marking pages as reclaimable costs too much beside a kernel that runs in cache.
_RECLAIMABLE = 1 << 25
_PRIVATE: dict[str, Any] = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
_NARROW = (torch.float16, torch.bfloat16)
_ARRAY_TYPES: dict[torch.dtype, np.dtype[Any]] = {torch.float64: np.dtype("f8"), torch.int32: np.dtype("i4")}


def _advise(block: mmap.mmap, advice: str) -> None:
    with contextlib.suppress(AttributeError, OSError):  # Only advice: not every system takes it.
        block.madvise(getattr(mmap, advice))


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        # A finaliser may run in the middle of `take`, so it only queues its block.
        self.returned: deque[mmap.mmap] = deque()
        self.kept: list[mmap.mmap] = []
        self.live = self.peak = 0

    def take(self, size: int) -> mmap.mmap:
        page = _HUGE_PAGE if size >= _HUGE_PAGE else _SMALLEST
        size = -(-size // page) * page
        with self.lock:
            self._collect()
            # Among equals the last one returned, which is the likeliest to be in cache.
            fitting = [block for block in reversed(self.kept) if size <= len(block) <= 1.25 * size]
            if fitting:
                block = min(fitting, key=len)
                self.kept.remove(block)
            else:
                block = self._new_block(size)
                _advise(block, "MADV_HUGEPAGE")
            self.live += len(block)
            self.peak = max(self.peak, self.live)
            while self.live + sum(map(len, self.kept)) > 1.25 * self.peak + _RECLAIMABLE:
                del self.kept[0]
        return block

    def _new_block(self, size: int) -> mmap.mmap:
        """Map fresh memory, giving up the kept blocks if the system has no more."""
        with contextlib.suppress(OSError):
            return mmap.mmap(-1, size, **_PRIVATE)
        self.kept.clear()
        try:
            return mmap.mmap(-1, size, **_PRIVATE)
        except OSError:
            raise MemoryError(
                f"Out of memory: there is no room for another array of {size / 1e6:,.1f} MB. "
                "Use fewer features or a smaller graph, or give the process more memory."
            ) from None

    def give_back(self, block: mmap.mmap) -> None:
        if len(block) >= _RECLAIMABLE:
            _advise(block, "MADV_FREE")
        self.returned.append(block)

    def release(self) -> None:
        with self.lock:
            self._collect()
            self.kept.clear()
            self.peak = self.live

    def _collect(self) -> None:
        while self.returned:
            self.kept.append(self.returned.popleft())
            self.live -= len(self.kept[-1])

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # Another thread may hold the lock when this one forks.
    os.register_at_fork(after_in_child=_pool.renew_lock)


def empty_cache() -> None:
    """Return to the system the memory that the processor's kernels keep for their next outputs."""
    _pool.release()


def empty(shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[Tensor, Array]:
    """Uninitialised memory as a tensor and as an array. Unless it is small, it starts on a cache line."""
    count = math.prod(shape)
    size = count * dtype.itemsize
    if size < _FEW_BYTES:
        array = np.empty(shape, dtype)
        return torch.from_numpy(array), array
    if size < _SMALLEST:
        # Cheaper than asking torch, which must then be asked for the array as well.
        raw = np.empty(size + _LINE, np.uint8)
        array = np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _LINE)
        return torch.from_numpy(array), array
    block = _pool.take(size)
    owner = np.frombuffer(block, dtype, count)
    weakref.finalize(owner, _pool.give_back, block).atexit = False
    array = owner.reshape(shape)
    return torch.from_numpy(array), array


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An array for parts to add to."""
    array = empty(shape, dtype)[1]
    array.fill(0)
    return array


def spaced_sums(parts: int, width: int, dtype: np.dtype[Any]) -> Array:
    """A row of zeros for each part, padded to whole vectors, and so that no two threads write to nearby lines."""
    return zeros((parts, width and (width // 16 + 3) * 16), dtype)


def view(tensor: Tensor) -> Array:
    """A C-ordered array of the tensor's values; float32 for the 16-bit types, which Numba lacks."""
    narrow = tensor.dtype in _NARROW
    if not narrow and tensor.is_contiguous():
        return tensor.numpy(force=True)
    if not narrow and tensor.numel() < _FEW_ELEMENTS:
        return tensor.numpy(force=True).copy()
    copy, array = empty(tensor.shape, _ARRAY_TYPES.get(tensor.dtype, np.dtype("f4")))
    copy.copy_(tensor.detach())
    return array


def like(x: Tensor, result: Tensor) -> Tensor:
    """A result in the type of `x`, if `view` widened that."""
    return result.to(x.dtype) if x.dtype in _NARROW else result


def views(csr: Sequence[Tensor]) -> tuple[Array, Array, Array]:
    """A structure's arrays."""
    return csr[0].numpy(), csr[1].numpy(), csr[2].numpy()
