"""Time, peak memory and a digest of the output, for one side on one cell, in the current process."""

import contextlib
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.cells import Cell, Job

Measurement = dict[str, Any]


def measure(
    cell: Cell, build: str, settings: dict[str, Any], edges_file: str, seconds: float, outclassed: float
) -> Measurement:
    """Prepare the graph, call the job once, and then time it for about `seconds`."""
    on_gpu = cell.device == "cuda"

    def timed(function: Callable[[Any], Any], argument: Any) -> tuple[float, Any]:
        if on_gpu:
            torch.cuda.synchronize()
        start = time.perf_counter()
        value = function(argument)
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start, value

    if cell.mode == "one-thread":
        torch.set_num_threads(1)
    edges = np.load(edges_file)
    job: Job = pkgutil.resolve_name(build)(cell, int(edges[0, -1]) + 1, **settings)
    with _numba_compilations() as compilations:
        prepare, graph = timed(job.prepare, edges)
        del edges
        first_call = timed(job.run, graph)[0]
    times = [timed(job.run, graph)[0]]
    while not enough(times, seconds, outclassed):
        times.append(timed(job.run, graph)[0])
    return {
        "time": statistics.median(times),
        "repeats": len(times),
        "memory": torch.cuda.max_memory_allocated() if on_gpu else _peak_resident_bytes(),
        "prepare": prepare,
        "first_call": first_call,
        "compiled": bool(compilations and compilations.buffer),
        "threads": torch.get_num_threads(),
        "digest": digest(job.output(graph)),
    }


def enough(times: list[float], seconds: float, outclassed: float) -> bool:
    """Three calls and `seconds` in all; fewer calls if they are slow, or slower than `outclassed`."""
    if sum(times) < seconds:
        return False
    return len(times) >= 3 or sum(times) >= 5 * seconds or min(times) > outclassed


def digest(output: Any) -> list[float]:
    """64 fixed random projections of an array, to which every entry contributes.

    Random projections keep distances, so two digests differ by about the arrays' relative L2 distance.
    """
    matrix = torch.as_tensor(output).detach().reshape(len(output), -1)
    rng = np.random.default_rng(0)
    left, right = (torch.from_numpy(rng.standard_normal((size, 8))) for size in matrix.shape)
    return (left.T @ (matrix @ right.to(matrix)).cpu().double()).flatten().tolist()


def _numba_compilations() -> Any:
    if "numba" not in sys.modules:
        return contextlib.nullcontext()
    from numba.core.event import install_recorder

    return install_recorder("numba:compile")


def _peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
