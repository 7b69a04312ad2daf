"""Compiling kernels, keeping them on disk, and running them on threads.

A kernel is a serial function of `(part, parts, ...)`. Each thread takes the parts of its own run, so that it meets the
rows that it wrote in the kernel before, and then helps with the others'. Every output element belongs to one part, so
results do not depend on the number of threads or their timing.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lapwave.kernels.cpu.numba_internals import add_worker, on_disk, share
from lapwave.kernels.cpu.numba_internals import inline as inline
from lapwave.kernels.cpu.tape import perform
from lapwave.kernels.cpu.threads import team

# Waking a thread costs about as much as this many bytes of a kernel's work.
_FEWEST_SHARED_BYTES = 1 << 16
_BYTES_PER_PART = 1 << 17
_MOST_PARTS = 256

# Numba's cache watches only the file that a function stands in, not the code that it calls.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parent.parent / "epilogue.py"]
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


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

        def launch(team: int, threads: int, parts: int, *arguments: Any) -> None:
            share(name, team, threads, parts, arguments)

        return functools.partial(_run, on_disk(launch, f"{name}_{_VERSION}"))

    return specialised


def parts_for(work_bytes: int) -> int:
    """Into how many parts to cut a job that touches this many bytes.

    It is a power of two, so that kernels on the same rows give each thread the same run of them.
    """
    if work_bytes < _FEWEST_SHARED_BYTES:
        return 1
    return min(1 << max((work_bytes // _BYTES_PER_PART).bit_length() - 1, 1), _MOST_PARTS)


def _run(launch: Callable[..., None], parts: int, *arguments: Any) -> None:
    perform(launch, team.address, team.size() if parts > 1 else 1, parts, *arguments)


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
