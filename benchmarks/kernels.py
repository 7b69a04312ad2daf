"""Where our time goes in some cells, kernel by kernel, and how close the sparse product comes to the memory's limit.

Run as `python -m benchmarks.kernels gcn/train/social/128`.
"""

import functools
import pkgutil
import statistics
import sys
import time
import timeit
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import lapwave as lw
from benchmarks.__main__ import choose_cells, choose_sides
from benchmarks.cells import OURS, Cell
from benchmarks.graphs import edges_file
from benchmarks.signals import random_tensor
from lapwave.kernels import cpu

REPEATS = 5
# The second-level cache of one core.
CACHE_BYTES = 1 << 20

spent: Counter[str] = Counter()


def timed(name: str, kernel: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    result = kernel(*arguments)
    spent[name] += 1000 * (time.perf_counter() - start)
    return result


def milliseconds(function: Callable[[], object]) -> float:
    function()
    return 1000 * statistics.median(timeit.repeat(function, number=1, repeat=REPEATS))


def print_kernels(cell: Cell) -> None:
    (side,), edges = choose_sides(cell, OURS, False), np.load(edges_file(cell.graph))
    job = pkgutil.resolve_name(side.build)(cell, int(edges[0, -1]) + 1)
    graph, calls = job.prepare(edges), []
    for _ in range(REPEATS + 1):
        spent.clear()
        timed("all", job.run, graph)
        calls.append(spent.copy())
    typical = sorted(calls[1:], key=lambda call: call["all"])[REPEATS // 2]
    print(f"{cell.name}, ms:", ", ".join(f"{name} {each:.3g}" for name, each in typical.most_common()))


def print_bandwidth(graph: str, width: int) -> None:
    """A product must read the matrix and the signal, and write its result. A sender stored far away is read again."""
    matrix = lw.Graph.from_edges(*np.load(edges_file(graph))).incoming()
    x, pattern = random_tensor(matrix.shape[0], width), matrix.localized()[0].pattern
    distant = int(((pattern.rows - pattern.columns).abs() > CACHE_BYTES // x[0].nbytes).sum())
    least, product = 2 * x.nbytes + 8 * pattern.num_entries + 12 * len(x), milliseconds(lambda: matrix @ x)
    # NumPy asks for huge pages.
    source, target = (torch.from_numpy(np.ones(1 << 26, np.float32)) for _ in range(2))
    rates = {
        "reading": source.nbytes / milliseconds(source.sum),
        "copying": 2 * source.nbytes / milliseconds(lambda: target.copy_(source)),
        "the product's least traffic": least / product,
        "with distant senders": (least + distant * x[0].nbytes) / product,
    }
    print(f"{graph}/{width}, {product:.3g} ms, GB/s:", ", ".join(f"{name} {v / 1e6:.3g}" for name, v in rates.items()))


def main(patterns: list[str]) -> None:
    cells = choose_cells(patterns, "cpu")
    for name in cpu.__all__:
        setattr(cpu, name, functools.partial(timed, name, getattr(cpu, name)))
    for cell in cells:
        print_kernels(cell)
    for graph, width in dict.fromkeys((cell.graph, cell.width) for cell in cells):
        print_bandwidth(graph, width)


if __name__ == "__main__":
    main(sys.argv[1:])
