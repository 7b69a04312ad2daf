"""A process that imports one library, then serves each cell from a forked child.

Every cell so gets a process of its own, with its own peak memory and no caches left by another cell,
and the seconds that importing takes are spent once. Requests and replies are lines of JSON: one that starts a cell,
any number of turns, and one that finishes it. An error finishes it too.

A sweep is served by the worker itself. That spares a second for each cell, and leaves memory unknown.
"""

import importlib
import json
import os
import sys
import time
import warnings
from typing import Any, TextIO

import torch

from benchmarks.cells import DGL2, OURS, Cell
from benchmarks.measure import Contestant, Measurement


def _serve_cell(request: dict[str, Any], replies: TextIO) -> None:
    def reply(measurement: Measurement) -> None:
        _await_rest()
        print(json.dumps(measurement), file=replies, flush=True)

    threads = torch.get_num_threads()
    try:
        contestant = Contestant(Cell(*request.pop("cell")), **request)
        reply(contestant.start)
        while turn := json.loads(sys.stdin.readline()):
            reply(contestant.turn(**turn))
        reply(contestant.finish())
    except Exception as error:  # Running out of memory is a result too.
        reply({"error": f"{type(error).__name__}: {error}"})
    finally:
        torch.set_num_threads(threads)


def _serve_in_child(request: dict[str, Any], replies: TextIO) -> None:
    # The runner sends a line only after each reply, so neither process can read ahead into the other's.
    if not (child := os.fork()):
        try:
            _serve_cell(request, replies)
        finally:
            os._exit(0)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        print(json.dumps({"error": f"The process ended with status {status}"}), file=replies, flush=True)


def _await_rest() -> None:
    """OpenMP's and BLAS's threads spin for a while after their work, and would take a core from the next side."""
    used = -1.0
    while time.process_time() - used > 0.001:
        used = time.process_time()
        time.sleep(0.01)


def _check_dgl(environment: str) -> None:
    """One version must not pass for the other."""
    if (version := importlib.import_module("dgl").__version__).startswith("2.") != (environment == DGL2):
        raise SystemExit(f"The environment {environment!r} holds DGL {version}.")


def serve(library: str, environment: str, isolated: bool) -> None:
    # Libraries print; the replies keep the real standard output to themselves.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.filterwarnings("ignore", message="Sparse (CSR tensor support|invariant checks)")
    # lapwave keeps to one thread in a process forked after its import, so the child imports it.
    # Torch's optimisers import torch._dynamo on first use, whichever side uses them.
    if library == "dgl":
        _check_dgl(environment)
    for module in ("numba" if library == OURS else library, "scipy.sparse", "torch._dynamo"):
        importlib.import_module(module)
    while line := sys.stdin.readline():
        (_serve_in_child if isolated else _serve_cell)(json.loads(line), replies)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], sys.argv[3] == "isolated")
