"""Sends each side of a cell to a worker process in the right environment."""

import json
import math
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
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
OUTCLASSED = 1.5
"""A peer this many times slower than another is not worth more repeats."""


class Runner(ExitStack):
    """Keeps one worker for each library, and ends them on exit. See `worker.py` for `isolated`."""

    def __init__(self, peers_python: str, seconds: float, isolated: bool = True) -> None:
        super().__init__()
        self.peers_python = peers_python
        self.seconds, self.isolated = seconds, isolated
        self._workers: dict[str, subprocess.Popen[str]] = {}

    def measure(self, cell: Cell, side: Side, fastest_peer: float = math.inf) -> dict[str, Any]:
        if side.library not in self._workers:
            self._workers[side.library] = self.enter_context(self._start(side.library))
        worker = self._workers[side.library]
        measurement = _ask(worker, cell, side, self.seconds, OUTCLASSED * fastest_peer)
        if measurement.get("compiled"):
            # Compilation is reported on its own. Now that it is on disk, measure what later runs cost.
            measurement = _ask(worker, cell, side, self.seconds, OUTCLASSED * fastest_peer)
        return measurement

    def measure_cold(self, cell: Cell, side: Side) -> dict[str, Any]:
        """Measure with empty Numba and Triton caches, as just after installing."""
        with (
            tempfile.TemporaryDirectory() as empty,
            self._start(side.library, NUMBA_CACHE_DIR=empty, TRITON_CACHE_DIR=empty) as worker,
        ):
            return _ask(worker, cell, side, 0.0, 0.0)

    def _start(self, library: str, **environment: str) -> subprocess.Popen[str]:
        python = sys.executable if library == OURS else self.peers_python
        return subprocess.Popen(
            [python, "-m", "benchmarks.worker", library, "isolated" if self.isolated else "shared"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            env={**ENVIRONMENT, **os.environ, **environment},
        )


def _ask(worker: subprocess.Popen[str], cell: Cell, side: Side, seconds: float, outclassed: float) -> dict[str, Any]:
    assert worker.stdin and worker.stdout
    request = {
        "cell": cell,
        "build": side.build,
        "settings": side.settings,
        "edges_file": str(edges_file(cell.graph)),
        "seconds": seconds,
        "outclassed": outclassed,
    }
    print(json.dumps(request), file=worker.stdin, flush=True)
    reply = worker.stdout.readline()
    if not reply:
        raise SystemExit(
            f"Could not load {side.library}. Install the peers with `make .venv-peers/installed`, "
            "name their Python with --peers-python, or choose other --sides."
        )
    return json.loads(reply)
