"""What our dense products, our fused norms and torch's OpenMP threads gain on whole steps.

Without the first two, torch's own run in their place, and without the last, the pool that serves other platforms.

Run as `python -m benchmarks.switches`. On and off take turns in one process, and their best steps are compared.
"""

import pkgutil
import timeit
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.__main__ import choose_cells, choose_sides
from benchmarks.cells import OURS
from benchmarks.graphs import edges_file
from lapwave.kernels.cpu import dense, launch
from lapwave.kernels.cpu.threads import Team
from lapwave.sparse import normalization

TURNS = 5
OWN_POOL = Team(0, 0)
SWITCHES: dict[str, tuple[Callable[[], Any], list[str]]] = {
    "Dense products": (
        lambda: patch.object(dense, "_suits", lambda *_: False),
        ["gcn/train/social/128", "sage/train/social-20000/64"],
    ),
    "Fused norms": (
        lambda: patch.object(normalization, "_FEWEST_ELEMENTS", float("inf")),
        ["gcn-batch/train/social/128", "gcn-layer/train/social-20000/64"],
    ),
    "OpenMP": (
        lambda: patch.object(launch, "team", OWN_POOL),
        ["gcn/train/social/128", "gcn/lone/social-5000/64"],
    ),
}


def main() -> None:
    print("| Switch | Cell | On, ms | Off, ms |\n| --- | --- | --: | --: |")
    for name, (switched_off, cells) in SWITCHES.items():
        for cell in choose_cells(cells, "cpu"):
            (side,) = choose_sides(cell, OURS, False)
            edges = np.load(edges_file(cell.graph))
            job = pkgutil.resolve_name(side.build)(cell, int(edges[0, -1]) + 1)
            graph = job.prepare(edges)
            on, off = [], []
            for _ in range(TURNS):
                on += timeit.repeat(lambda job=job, graph=graph: job.run(graph), number=1, repeat=2)
                with switched_off():
                    off += timeit.repeat(lambda job=job, graph=graph: job.run(graph), number=1, repeat=2)
            print(f"| {name} | `{cell.name}` | {1000 * min(on):.3g} | {1000 * min(off):.3g} |", flush=True)


if __name__ == "__main__":
    main()
