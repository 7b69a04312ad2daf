"""What our dense products and our fused norms gain on whole steps, against torch's own in their place.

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
from lapwave.kernels.cpu import dense
from lapwave.sparse import normalization

TURNS = 5
SWITCHES: dict[str, tuple[Callable[[], Any], list[str]]] = {
    "dense products": (
        lambda: patch.object(dense, "_suits", lambda *_: False),
        ["gcn/train/social/128", "sage/train/social/128", "sage/train/social-20000/64"],
    ),
    "fused norms": (
        lambda: patch.object(normalization, "_FEWEST_ELEMENTS", float("inf")),
        [f"gcn-{norm}/train/{graph}" for norm in ("batch", "layer") for graph in ("social/128", "social-20000/64")],
    ),
}


def main() -> None:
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
            print(f"{name}, {cell.name}: {1000 * min(on):.3g} ms on, {1000 * min(off):.3g} ms off", flush=True)


if __name__ == "__main__":
    main()
