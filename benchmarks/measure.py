"""Time, peak memory and a digest of the output, for one side on one cell, in the current process."""

import contextlib
import pkgutil
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.cells import Cell, Job

Measurement = dict[str, Any]


class Contestant:
    """One side of one cell, prepared and called once. It then runs only when it is given a turn."""

    def __init__(self, cell: Cell, build: str, settings: dict[str, Any], edges_file: str) -> None:
        self.on_gpu = cell.device == "cuda"
        if cell.mode == "one-thread":
            torch.set_num_threads(1)
        edges = np.load(edges_file)
        self.job: Job = pkgutil.resolve_name(build)(cell, int(edges[0, -1]) + 1, **settings)
        with _numba_compilations() as compilations:
            prepare, self.graph = self._timed(self.job.prepare, edges)
            del edges
            resident = _peak_resident_bytes()
            first_call = self._timed(self.job.run, self.graph)[0]
        self.start = {
            "prepare": prepare,
            "first_call": first_call,
            "memory_before": resident,
            "compiled": bool(compilations and compilations.buffer),
            "threads": torch.get_num_threads(),
        }

    def turn(self, seconds: float) -> Measurement:
        """The times of one call, and of as many more as fit in `seconds`."""
        times = [self._timed(self.job.run, self.graph)[0]]
        while sum(times) < seconds:
            times.append(self._timed(self.job.run, self.graph)[0])
        return {"times": times}

    def finish(self) -> Measurement:
        memory = torch.cuda.max_memory_allocated() if self.on_gpu else _peak_resident_bytes()
        return {"memory": memory, "digest": digest(self.job.output(self.graph))}

    def _timed(self, function: Callable[[Any], Any], argument: Any) -> tuple[float, Any]:
        if self.on_gpu:
            torch.cuda.synchronize()
        start = time.perf_counter()
        value = function(argument)
        if self.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start, value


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
