"""Compiling kernels, keeping them on disk, and running them on PyTorch's own threads.

Numba's thread pool is never started. It would overwrite torch's thread count, kill forked workers and
compete with torch's spinning threads. A kernel here is a serial function of `(part, parts, ...)`; the
threads of torch's OpenMP runtime take parts from a shared counter until none is left. Every output
element belongs to one part, so results do not depend on the number of threads or their timing.
"""

import functools
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lapwave.kernels.cpu.numba_internals import add_worker, on_disk, share
from lapwave.kernels.cpu.numba_internals import inline as inline
from lapwave.kernels.torch_internals import openmp_fork

# Waking a thread costs about as much as this many bytes of a kernel's work.
_BYTES_PER_PART = 1 << 17
_MOST_PARTS = 256

# Numba's cache watches only the file that a function stands in, not the code that it calls.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parent.parent / "epilogue.py"]
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

_fork = openmp_fork()
_process = os.getpid()


def serial(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that is always called with the same types, and runs on one thread."""
    return on_disk(function, f"{function.__name__}_{_VERSION}")


def kernel(factory: Callable[..., Callable[..., None]]) -> Callable[..., Callable[..., None]]:
    """Turn `factory(*constants) -> body(part, parts, *arguments)` into `(*constants) -> run(parts, ...)`.

    The constants must determine the types of the arguments.
    """

    @functools.cache
    def specialised(*constants: Any) -> Callable[..., None]:
        name = factory.__name__ + "_" + hashlib.sha256(repr(constants).encode()).hexdigest()[:12]
        add_worker(name, factory(*constants))

        def launch(fork: int, threads: int, parts: int, counter: Any, *arguments: Any) -> None:
            share(name, fork, threads, parts, counter, arguments)

        return functools.partial(_run, on_disk(launch, f"{name}_{_VERSION}"))

    return specialised


def parts_for(work_bytes: int) -> int:
    """Into how many parts to cut a job that touches this many bytes."""
    return max(1, min(work_bytes // _BYTES_PER_PART, _MOST_PARTS))


def _run(launch: Callable[..., None], parts: int, *arguments: Any) -> None:
    counter = np.zeros(1, np.int64)
    # OpenMP's threads do not survive a fork, and a child that waits for them hangs.
    threads = torch.get_num_threads() if parts > 1 and os.getpid() == _process else 1
    if _fork or threads == 1:
        launch(_fork, threads, parts, counter, *arguments)
        return
    with ThreadPoolExecutor(threads) as pool:  # torch was built without GNU's OpenMP interface.
        list(pool.map(lambda _: launch(0, 1, parts, counter, *arguments), range(threads)))


@inline
def share_of(part: int, parts: int, count: int) -> tuple[int, int]:
    """This part's run of `count` equal items."""
    return count * part // parts, count * (part + 1) // parts


@inline
def rows_of(part: int, parts: int, offsets: Any) -> tuple[int, int]:
    """This part's run of stored rows. Parts get equal numbers of entries plus rows, so hubs are fair."""
    rows = len(offsets) - 1
    first, last = share_of(part, parts, offsets[rows] + rows)
    return _row_at(offsets, first), _row_at(offsets, last)


@inline
def _row_at(offsets: Any, work: int) -> int:
    low, high = 0, len(offsets) - 1
    while low < high:
        middle = (low + high) >> 1
        if offsets[middle] + middle < work:
            low = middle + 1
        else:
            high = middle
    return low
