"""Where a step's time goes, beside the time of its arithmetic and of its memory traffic alone.

Run as `python -m benchmarks.kernels gcn/train/social/128`. The arithmetic is that of the dense products, zeros
included, at the rate of a product that stays in cache. The traffic is each operand and result of a kernel, moved once
at the rate of a large copy.
"""

import functools
import pkgutil
import sys
import time
import timeit
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.__main__ import choose_cells, choose_sides
from benchmarks.cells import OURS, Cell
from benchmarks.graphs import edges_file
from lapwave.kernels import cpu, reference

REPEATS = 8
DENSE = ("matmul", "matmul_transposed")

seconds: Counter[str] = Counter()
moved: Counter[str] = Counter()


def timed(name: str, kernel: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    result = kernel(*arguments)
    seconds[name] += time.perf_counter() - start
    tensors = [each for each in tree_leaves((arguments, result)) if isinstance(each, torch.Tensor)]
    moved[name] += sum(
        {each.data_ptr(): min(each.nbytes, each.untyped_storage().nbytes()) for each in tensors}.values()
    )
    return result


def best(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=REPEATS))


def operations_per_second() -> float:
    tall = torch.rand(2048, 128)
    small = torch.rand(128, 128)
    taken = best(lambda: [cpu.matmul(tall, small, None, None, 0, 0.0, None).shape for _ in range(50)])
    return 50 * 2 * tall.numel() * len(small) / taken


def bytes_per_second() -> float:
    # NumPy asks for huge pages.
    source, target = (torch.from_numpy(np.ones(1 << 26, np.float32)) for _ in range(2))
    return 2 * source.nbytes / best(lambda: target.copy_(source))


def count_operations(step: Callable[[], object]) -> int:
    with (
        patch.multiple(cpu, **{name: getattr(reference, name) for name in DENSE}),
        FlopCounterMode(display=False) as mode,
    ):
        step()
    return mode.get_total_flops()


def row(cell: Cell, arithmetic_rate: float, memory_rate: float) -> str:
    (side,) = choose_sides(cell, OURS, False)
    edges = np.load(edges_file(cell.graph))
    job = pkgutil.resolve_name(side.build)(cell, int(edges[0, -1]) + 1)
    step = functools.partial(job.run, job.prepare(edges))
    calls = []
    for _ in range(REPEATS):
        seconds.clear()
        moved.clear()
        calls.append((timeit.timeit(step, number=1), seconds.copy()))
    whole, kernels = min(calls, key=lambda call: call[0])
    dense = sum(kernels[name] for name in DENSE)
    traffic = moved.total() / memory_rate
    arithmetic = count_operations(step) / arithmetic_rate
    times = whole, dense, kernels.total() - dense, whole - kernels.total(), arithmetic, traffic
    shown = " | ".join(f"{1000 * each:.0f}" for each in times)
    return f"| `{cell.name}` | {shown} | {whole / (arithmetic + traffic):.2f} |"


def main(patterns: list[str]) -> None:
    arithmetic_rate = operations_per_second()
    memory_rate = bytes_per_second()
    for name in cpu.__all__:
        setattr(cpu, name, functools.partial(timed, name, getattr(cpu, name)))
    limits = f"Arithmetic at {arithmetic_rate / 1e9:.0f} GFLOP/s | Traffic at {memory_rate / 1e9:.0f} GB/s"
    print(f"| Cell | Step, ms | Dense kernels | Other kernels | torch | {limits} | Step over their sum |")
    print("| --- |" + " --: |" * 7)
    for cell in choose_cells(patterns, "cpu"):
        print(row(cell, arithmetic_rate, memory_rate), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
