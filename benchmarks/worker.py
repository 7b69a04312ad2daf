"""A process that imports one library, then measures each request in a forked child.

Every cell so gets a process of its own, with its own peak memory and no caches left by another cell,
and the seconds that importing takes are spent once. Requests and replies are lines of JSON.

A sweep measures in the worker itself. That spares a second for each cell, and leaves memory unknown.
"""

import importlib
import json
import multiprocessing
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from benchmarks.cells import OURS, Cell
from benchmarks.measure import Measurement, measure


def _in_child(cell: Cell, **request: Any) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(measure, cell, **request).result()


def _here(cell: Cell, **request: Any) -> Measurement:
    threads = torch.get_num_threads()
    try:
        return measure(cell, **request) | {"memory": None}
    finally:
        torch.set_num_threads(threads)
        _await_rest()


def _await_rest() -> None:
    """OpenMP's and BLAS's threads spin for a while after their work, and would take a core from the next side."""
    used = -1.0
    while time.process_time() - used > 0.001:
        used = time.process_time()
        time.sleep(0.01)


def serve(library: str, isolated: bool) -> None:
    # Libraries print; the replies keep the real standard output to themselves.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.filterwarnings("ignore", message="Sparse (CSR tensor support|invariant checks)")
    # lapwave keeps to one thread in a process forked after its import, so the child imports it.
    # Torch's optimisers import torch._dynamo on first use, whichever side uses them.
    for module in ("numba" if library == OURS else library, "scipy.sparse", "torch._dynamo"):
        importlib.import_module(module)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = (_in_child if isolated else _here)(Cell(*request.pop("cell")), **request)
        except Exception as error:  # Running out of memory, or crashing, is a result too.
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2] == "isolated")
