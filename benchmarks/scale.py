"""Time and memory of import, a sampled epoch and full inference, on a synthetic graph the size of ogbn-products.

    python -m benchmarks.scale FOLDER [--share 0.1]

The tables are written to FOLDER as CSV, unless they are there already. Needs Linux, for its account of memory.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

NODES, EDGES, FEATURES, CLASSES = 2_400_000, 62_400_000, 100, 47
LABELLED = {"train": 200_000, "validation": 40_000, "test": 40_000}
_PIECE = 4_000_000


def edge_rows(classes: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    """Edges in random order, with heavy-tailed degrees. Half are drawn within a class, and half at random."""
    # A node holds tickets in proportion to its expected degree, and each class a run of tickets.
    by_class = np.argsort(classes, kind="stable").astype(np.int32)
    tickets = np.repeat(by_class, (2 + 2 * rng.pareto(2.0, len(classes))).clip(max=1000).astype(int))
    sizes = np.bincount(classes[tickets], minlength=CLASSES)
    starts = sizes.cumsum() - sizes
    for done in range(0, count, _PIECE):
        size = min(_PIECE, count - done)
        source = tickets[rng.integers(len(tickets), size=size)]
        own, inside = classes[source], rng.random(size) < 0.5
        drawn = np.where(inside, starts[own], 0) + rng.random(size) * np.where(inside, sizes[own], len(tickets))
        yield pl.DataFrame({"source": source, "target": tickets[drawn.astype(int)]})


def node_rows(classes: np.ndarray, share: float, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    """Nodes in random order. Features are a faint mean for each class under noise, so neighbours help."""
    means = 0.15 * rng.standard_normal((FEATURES, CLASSES), np.float32)
    sizes = [round(size * share) for size in LABELLED.values()]
    parts = pl.Series([*LABELLED, None]).gather(np.repeat(np.arange(4), [*sizes, len(classes) - sum(sizes)]))
    for ids in np.array_split(rng.permutation(len(classes)), len(classes) * FEATURES // _PIECE + 1):
        values = means[:, classes[ids]] + rng.standard_normal((FEATURES, len(ids)), np.float32)
        rows = pl.DataFrame({"id": ids, "split": parts.gather(ids)})
        rows = rows.with_columns(label=pl.when(pl.col("split").is_not_null()).then(pl.Series(classes[ids])))
        yield rows.hstack([pl.Series(f"x{index}", column) for index, column in enumerate(values)])


def write_table(path: Path, pieces: Iterable[pl.DataFrame]) -> None:
    with path.with_suffix(".partial").open("wb") as stream:
        for index, piece in enumerate(pieces):
            piece.write_csv(stream, include_header=index == 0, float_precision=4)
    path.with_suffix(".partial").replace(path)


def make_tables(folder: Path, share: float) -> None:
    rng = np.random.default_rng(0)
    classes = rng.integers(CLASSES, size=round(NODES * share), dtype=np.int8)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "edges.csv", edge_rows(classes, round(EDGES * share), rng))
    write_table(folder / "nodes.csv", node_rows(classes, share, rng))


def measure(folder: Path, command: str) -> dict[str, float]:
    """Run `lapwave` in a process of its own. Private memory is read every 20 ms; the system tracks the total."""
    start, private = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, "-m", "lapwave", *command.split()], cwd=folder, stdout=sys.stderr)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        status = Path(f"/proc/{process.pid}/status").read_text()
        private = max(private, sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))))
        time.sleep(0.02)
    process.returncode, usage = os.waitstatus_to_exitcode(ended[1]), ended[2]
    if process.returncode:
        raise SystemExit(f"lapwave {command} failed.")
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "private_gb": round(private * 1024 / 1e9, 2),
        "total_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
    }


COMMANDS = {
    "import": "import --edges edges.csv --nodes nodes.csv --target label --split split --out store",
    "train": "train --dataset store --model sage --batch-size 1024 --epochs 1 --device cpu --out run",
    "predict": "predict run --dataset store --device cpu --out predictions.csv",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--share", type=float, default=1.0, help="of the full size")
    parser.add_argument("--steps", nargs="*", choices=COMMANDS, default=list(COMMANDS))
    options = parser.parse_args()
    folder = options.folder / f"share-{options.share:g}"
    if not (folder / "nodes.csv").exists():
        # In another process, since a child's peak total counts the memory of its parent at the fork.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(make_tables, folder, options.share).result()
    for step in options.steps:
        result = measure(folder, f"{COMMANDS[step]} --overwrite")
        print(json.dumps({"share": options.share, "step": step, **result}), flush=True)


if __name__ == "__main__":
    main()
