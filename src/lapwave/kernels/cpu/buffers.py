"""Memory for kernels: NumPy views of their inputs, and outputs whose pages are already mapped.

Touching a fresh page costs more than most kernels spend on it, and the allocator returns large blocks to
the system at once. So large outputs come from blocks that are kept when their tensor dies. Kept and live
blocks together stay within 1.25 times the most that was live at once, plus 32 MB. The system may take back
the pages of a kept block of 32 MB or more whenever it needs them, from a second after its use.
"""

import contextlib
import ctypes
import math
import mmap
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lapwave.kernels.cpu.tape import perform

Array = NDArray[Any]

_LINE = 64
# Less than this stays in the first-level cache, where finding a line's start costs more than it saves.
_FEW_NUMBERS = 1 << 12
# NumPy copies a small strided matrix faster; torch copies a large one on all threads.
_FEW_ELEMENTS = 1 << 15
# From about this size on, the C library returns freed memory to the system.
_SMALLEST = 1 << 17
_HUGE_PAGE = 1 << 21
# Below this size, marking pages as reclaimable costs too much beside a kernel that runs in cache.
_RECLAIMABLE = 1 << 25
# Marking a block after every use would cost a thirtieth of a training step.
_SECONDS_BETWEEN_MARKS = 1.0
_PRIVATE: dict[str, Any] = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
_NARROW = (torch.float16, torch.bfloat16)


def _advise(block: mmap.mmap, advice: str) -> None:
    with contextlib.suppress(AttributeError, OSError):  # Only advice: not every system takes it.
        block.madvise(getattr(mmap, advice))


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        # A finaliser may run in the middle of `lend`, so it only queues its block.
        self.returned: deque[mmap.mmap] = deque()
        self.kept: list[mmap.mmap] = []
        self.lent: dict[int, tuple[object, mmap.mmap, SimpleQueue[None] | None]] = {}
        self.live = self.peak = 0
        self.alarms: SimpleQueue[None] | None = None

    def lend(self, shape: Sequence[int], dtype: np.dtype[Any], size: int) -> Array:
        """An array of `size` bytes, whose block comes back when its last view dies."""
        page = _HUGE_PAGE if size >= _HUGE_PAGE else _SMALLEST
        with self.lock:
            self._collect()
            block = self._take(-(-size // page) * page)
            if len(block) >= _RECLAIMABLE and self.alarms is None:
                self.alarms = SimpleQueue()
                threading.Thread(target=self._mark_reclaimable, args=(self.alarms,), daemon=True).start()
        array = np.ndarray(shape, dtype, block)
        watcher = weakref.ref(array, self._give_back)
        self.lent[id(watcher)] = watcher, block, self.alarms if len(block) >= _RECLAIMABLE else None
        return array

    def _take(self, size: int) -> mmap.mmap:
        # Among equals the last one returned, which is the likeliest to be in cache.
        best = None
        for block in reversed(self.kept):
            if size <= len(block) <= 1.25 * size and (best is None or len(block) < len(best)):
                best = block
                if len(block) == size:
                    break
        is_new = best is None
        if best is None:
            best = self._new_block(size)
            _advise(best, "MADV_HUGEPAGE")
        else:
            self.kept.remove(best)
        self.live += len(best)
        self.peak = max(self.peak, self.live)
        while is_new and self.live + sum(map(len, self.kept)) > 1.25 * self.peak + _RECLAIMABLE:
            del self.kept[0]
        return best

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

    def _give_back(self, watcher: object) -> None:
        """This may run as the interpreter ends, when the module's names are gone."""
        _, block, alarms = self.lent.pop(id(watcher))
        self.returned.append(block)
        if alarms is not None and alarms.empty():
            alarms.put(None)

    def _mark_reclaimable(self, alarms: SimpleQueue[None]) -> None:
        while True:
            alarms.get()
            time.sleep(_SECONDS_BETWEEN_MARKS)
            with self.lock:
                self._collect()
                for place in range(len(self.kept)):  # No name holds a block, which would then outlast `release`.
                    if len(self.kept[place]) >= _RECLAIMABLE:
                        _advise(self.kept[place], "MADV_FREE")

    def release(self) -> None:
        with self.lock:
            self._collect()
            self.kept.clear()
            self.peak = self.live

    def _collect(self) -> None:
        while self.returned:
            self.kept.append(self.returned.popleft())
            self.live -= len(self.kept[-1])

    def forget_threads(self) -> None:
        self.lock = threading.Lock()
        self.alarms = None


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # Another thread may hold the lock when this one forks.
    os.register_at_fork(after_in_child=_pool.forget_threads)


def release() -> None:
    """Return the kept blocks to the system."""
    _pool.release()


def aligned(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Uninitialised memory that starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size >= _SMALLEST:
        return _pool.lend(shape, dtype, size)
    # Cheaper than asking torch, which must then be asked for the array as well.
    raw = np.empty(size + _LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _LINE)


def empty(shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[Tensor, Array]:
    """Uninitialised memory as a tensor and as an array. Unless it is small, it starts on a cache line."""
    array = np.empty(shape, dtype) if math.prod(shape) < _FEW_NUMBERS else aligned(shape, dtype)
    return torch.from_numpy(array), array


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An array for parts to add to."""
    array = np.empty(shape, dtype) if math.prod(shape) < _FEW_NUMBERS else aligned(shape, dtype)
    perform(array.fill, 0)
    return array


def add_up(sums: Array) -> Array:
    """The total of the parts' sums, which lie along the first axis."""
    if len(sums) == 1:
        return sums[0]
    total = np.empty(sums.shape[1:], sums.dtype)
    perform(np.add.reduce, sums, 0, None, total)
    return total


def spaced_sums(parts: int, width: int, dtype: np.dtype[Any]) -> Array:
    """A row of zeros for each part, padded to whole vectors, and so that no two threads write to nearby lines."""
    return zeros((parts, width and (width // 16 + 3) * 16), dtype)


def view(tensor: Tensor) -> Array:
    """A C-ordered array of the tensor's values; float32 for the 16-bit types, which Numba lacks."""
    if tensor.dtype in _NARROW:
        copy, array = empty(tensor.shape, np.dtype("f4"))
        copy.copy_(tensor.detach())
        return array
    return tensor.numpy(force=True) if tensor.is_contiguous() else copied(tensor.numpy(force=True))


def copied(source: Array) -> Array:
    """A copy in C's order."""
    array = np.empty(source.shape, source.dtype) if source.size < _FEW_NUMBERS else aligned(source.shape, source.dtype)
    copy_into(array, source)
    return array


def copy_into(array: Array, source: Array) -> None:
    if array.size < _FEW_ELEMENTS:
        perform(array.__setitem__, ..., source)
    else:
        torch.from_numpy(array).copy_(torch.from_numpy(source))


def like(x: Tensor, result: Tensor) -> Tensor:
    """A result in the type of `x`, if `view` widened that."""
    return result.to(x.dtype) if x.dtype in _NARROW else result


def views(csr: Sequence[Tensor]) -> tuple[Array, Array, Array]:
    """A structure's arrays."""
    return csr[0].numpy(), csr[1].numpy(), csr[2].numpy()
