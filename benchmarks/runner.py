"""Lets the sides of a cell take turns, each in a process that stays alive in its own environment.

A shared machine's speed drifts by up to a factor of two, so sides that run one after another cannot be compared.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from benchmarks.cells import OURS, Cell, Side
from benchmarks.graphs import edges_file

ROOT = Path(__file__).parent.parent
ENVIRONMENT = {
    "DGLBACKEND": "pytorch",
    # Huge pages for torch's large tensors. The peers spend much of a step on page faults without them.
    "THP_MEM_ALLOC_ENABLE": "1",
    # Otherwise a library that asks for a GPU on import starts CUDA, which does not survive a fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}
# What holds Numba, torch, the BLAS libraries and DGL's libxsmm to the instructions of most laptops.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse2,+avx,+avx2,+fma,+bmi,+bmi2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "LIBXSMM_TARGET": "hsw",
}
TURNS = 5
OUTCLASSED = 1.5
"""A peer this many times slower than another is not worth more turns."""
Measurement = dict[str, Any]


class Runner(ExitStack):
    """Keeps one worker for each side, and ends them on exit. See `worker.py` for `isolated`."""

    def __init__(self, pythons: Mapping[str, str], seconds: float, isolated: bool = True) -> None:
        super().__init__()
        self.pythons = pythons
        self.seconds = seconds
        self.isolated = isolated
        self._workers: dict[str, Worker] = {}

    def measure(self, cell: Cell, sides: list[Side]) -> dict[str, Measurement]:
        """Each side's best time over all its turns, with its memory and a digest of its output."""
        measured: dict[str, Measurement] = {}
        times: dict[str, list[float]] = {}
        playing = list(sides)
        for turn in range(1, TURNS + 1):
            for side in list(playing):
                worker = self._worker(side)
                if side.name not in measured:
                    measured[side.name] = worker.start(cell)
                result = measured[side.name]
                if "error" not in result:
                    result |= worker.ask({"seconds": self.seconds / TURNS})
                if "error" not in result:
                    times.setdefault(side.name, []).extend(result.pop("times"))
                    fastest_peer = min((min(times[name]) for name in times if name != OURS), default=math.inf)
                    if not enough(
                        times[side.name], turn, self.seconds, math.inf if side.name == OURS else fastest_peer
                    ):
                        continue
                    result |= worker.ask({}) | {"time": min(times[side.name]), "repeats": len(times[side.name])}
                playing.remove(side)
                if "error" in result:
                    measured[side.name] = {"error": result["error"]}
                elif not self.isolated:
                    result["memory"] = None
        return measured

    def measure_cold(self, cell: Cell, side: Side) -> Measurement:
        """Prepare and call once with empty Numba and Triton caches, as just after installing."""
        with tempfile.TemporaryDirectory() as empty, ExitStack() as stack:
            worker = Worker(
                side, stack.enter_context(self._launch(side, NUMBA_CACHE_DIR=empty, TRITON_CACHE_DIR=empty))
            )
            result = worker.start(cell, again_if_compiled=False)
            return result if "error" in result else result | worker.ask({}) | {"time": result["first_call"]}

    def _worker(self, side: Side) -> "Worker":
        if side.name not in self._workers or self._workers[side.name].side.library != side.library:
            self._workers[side.name] = Worker(side, self.enter_context(self._launch(side)))
        self._workers[side.name].side = side
        return self._workers[side.name]

    def _launch(self, side: Side, **environment: str) -> subprocess.Popen[str]:
        python = sys.executable if side.library == OURS else self.pythons[side.environment]
        mode = "isolated" if self.isolated else "shared"
        return subprocess.Popen(
            [python, "-m", "benchmarks.worker", side.library, side.environment, mode],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            env={**ENVIRONMENT, **os.environ, **environment},
        )


def enough(times: list[float], turns: int, seconds: float, fastest_peer: float) -> bool:
    """All turns; or two, if a side is outclassed or its calls take long. The first call of a turn can be slow."""
    is_hopeless = min(times) > OUTCLASSED * fastest_peer or sum(times) > 20 * seconds
    return turns >= TURNS or (turns >= 2 and is_hopeless)


class Worker:
    """The runner's end of a `benchmarks.worker` process."""

    def __init__(self, side: Side, process: subprocess.Popen[str]) -> None:
        self.side = side
        self.process = process

    def start(self, cell: Cell, again_if_compiled: bool = True) -> Measurement:
        side = self.side
        request = {"cell": cell, "build": side.build, "settings": side.settings}
        started = self.ask(request | {"edges_file": str(edges_file(cell.graph))})
        if started.get("compiled") and again_if_compiled:
            # Compilation is reported on its own. Now that it is on disk, measure what later runs cost.
            self.ask({})
            return self.start(cell, again_if_compiled=False)
        return started

    def ask(self, request: Mapping[str, Any]) -> Measurement:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        raise SystemExit(
            f"Could not load {self.side.library} for {self.side.name}. Install the peers with `make bench`, "
            f"name their Python with --{self.side.environment}-python, or choose other --sides."
        )
