"""Time and memory on a synthetic graph the size of ogbn-products, in one process and in parts.

    python -m benchmarks.scale FOLDER [--share 0.1] [--steps whole per-node parts cap epochs tables]

whole      import, a sampled epoch with full inference, and predict, in one process
per-node   the private bytes for each node, by the difference from a graph with a quarter of the nodes and edges
parts      the same commands on four parts: each process's memory as a share of one process's, less the libraries
cap        training on four parts and on one, under a limit on each process's address space
epochs     the time of an epoch with one core for each process, and the bytes that they send
tables     training on three dated tables with 4 million rows, in memory and on disk

Tables and stores are written to FOLDER, unless they are there already. Needs Linux, for its account of memory.
"""

import argparse
import json
import os
import re
import resource
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.accuracy.tables import made_up

NODES, EDGES, FEATURES, CLASSES = 2_400_000, 62_400_000, 100, 47
LABELLED = {"train": 200_000, "validation": 40_000, "test": 40_000}
_PIECE = 4_000_000
TABLE_ROWS = 4_000_000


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


def make_tables(folder: Path, share: float, edge_share: float) -> None:
    rng = np.random.default_rng(0)
    classes = rng.integers(CLASSES, size=round(NODES * share), dtype=np.int8)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "edges.csv", edge_rows(classes, round(EDGES * edge_share), rng))
    write_table(folder / "nodes.csv", node_rows(classes, share, rng))


@dataclass(frozen=True)
class Size:
    """Shares of the full numbers of nodes and of edges, and where the files go."""

    root: Path
    share: float
    edge_share: float

    @property
    def folder(self) -> Path:
        return self.root / f"share-{self.share:g}-{self.edge_share:g}"

    def report(self, step: str, **figures: Any) -> None:
        print(json.dumps({"share": self.share, "edge_share": self.edge_share, "step": step, **figures}), flush=True)


def limit(core: int | None, cap: int | None) -> None:
    if core is not None:
        os.sched_setaffinity(0, [core])
    if cap:
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def start(folder: Path, command: str, processes: int, pinned: bool, cap: int | None) -> list[subprocess.Popen[bytes]]:
    """Start `python -m COMMAND` as torchrun would, but as children of this process, so that each can be measured."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # By default each thread reserves 64 MB of addresses for its own heap, which would blur the cap.
    common = {"MALLOC_ARENA_MAX": "1", "PYTHONPATH": f"{Path(__file__).parents[1]}:{os.environ.get('PYTHONPATH', '')}"}
    if pinned or processes > 1:
        common |= {"OMP_NUM_THREADS": "1"}
    if processes > 1:
        common |= {"TORCHELASTIC_RUN_ID": "scale", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        common |= {"GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": str(processes), "LOCAL_WORLD_SIZE": str(processes)}
    cores = sorted(os.sched_getaffinity(0))
    return [
        subprocess.Popen(
            [sys.executable, "-m", *command.split()],
            cwd=folder,
            stdout=sys.stderr,
            env=os.environ | common | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            preexec_fn=partial(limit, cores[rank % len(cores)] if pinned else None, cap),
        )
        for rank in range(processes)
    ]


def measure(
    folder: Path, command: str, processes: int = 1, pinned: bool = False, cap: int | None = None
) -> dict[str, float]:
    """The largest peak among the processes, read every 20 ms, and their processor time together.

    Private is `RssAnon` and `RssShmem`, total adds the mapped pages, and virtual is the address space.
    """
    began = time.perf_counter()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    children = start(folder, command, processes, pinned, cap)
    fields = {"private_gb": "RssAnon|RssShmem", "total_gb": "VmHWM", "virtual_gb": "VmPeak"}
    peaks = dict.fromkeys(fields, 0)
    while running := [child for child in children if child.poll() is None]:
        for child in running:
            status = Path(f"/proc/{child.pid}/status").read_text()
            for name, field in fields.items():
                peaks[name] = max(peaks[name], sum(map(int, re.findall(rf"(?:{field}):\s*(\d+)", status))))
        time.sleep(0.02)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    succeeded = not any(child.returncode for child in children)
    if not succeeded and not cap:
        raise SystemExit(f"{command} failed.")
    return {
        "succeeded": succeeded,
        "seconds": round(time.perf_counter() - began, 1),
        "cpu_seconds": round(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, 1),
        **{name: round(peak * 1024 / 1e9, 3) for name, peak in peaks.items()},
    }


COMMANDS = {
    "import": "import --edges edges.csv --nodes nodes.csv --target label --split split --parts {0} --out store-{0}",
    "train": "train --dataset store-{0} --model sage --batch-size 1024 --epochs 1 --device cpu --out run-{0}",
    "predict": "predict run-{0} --dataset store-{0} --device cpu --out predictions.csv",
}
PARTS = 4
# At this share of the full size, a process holds its libraries and next to nothing else.
_TINY = 0.001


@cache
def run(size: Size, name: str, parts: int = 1, cap: int | None = None) -> dict[str, float]:
    """Measure one of the `COMMANDS`, after making what it needs."""
    folder = size.folder
    if not (folder / "nodes.csv").exists():
        # In another process, which gives its memory back.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(make_tables, folder, size.share, size.edge_share).result()
    if name != "import":
        store_of(size, parts)
    if name == "predict" and not (folder / f"run-{parts}" / "run.json").exists():
        run(size, "train", parts)
    processes = 1 if name == "import" else parts
    result = measure(folder, f"lapwave {COMMANDS[name].format(parts)} --overwrite", processes, cap=cap)
    size.report(name, parts=parts, **({"cap_gb": round(cap / 1e9, 2)} if cap else {}), **result)
    return result


def store_of(size: Size, parts: int) -> dict[str, Any]:
    """What the manifest says of the store, which is made if it is not there."""
    manifest = size.folder / f"store-{parts}" / "store.json"
    if not manifest.exists():
        run(size, "import", parts)
    return json.loads(manifest.read_text())["store"]


def whole(size: Size) -> None:
    for name in COMMANDS:
        run(size, name, 1)


def per_node(size: Size) -> None:
    quarter = Size(size.root, size.share / 4, size.edge_share / 4)
    for name in "train", "predict":
        growth = run(size, name, 1)["private_gb"] - run(quarter, name, 1)["private_gb"]
        size.report(
            "per-node", command=name, private_bytes=round(growth * 1e9 / (NODES * (size.share - quarter.share)))
        )


def parts(size: Size) -> None:
    for name in "train", "predict":
        libraries = run(Size(size.root, _TINY, _TINY), name, 1)["total_gb"]
        one, each = (run(size, name, count)["total_gb"] - libraries for count in (1, PARTS))
        cut = store_of(size, PARTS)["cut"]
        size.report("parts", command=name, share_of_one=round(each / one, 3), edges_cut=round(cut, 3))


def cap(size: Size) -> None:
    """The cap lies a third of the way from what a part's process took without one to what one process took."""
    one, each = (run(size, "train", count)["virtual_gb"] for count in (1, PARTS))
    for count in PARTS, 1:
        run(size, "train", count, round((each + (one - each) / 3) * 1e9))


def epochs(size: Size) -> None:
    alone = None
    for processes, count in (1, 1), (2, 1), (2, 2), (PARTS, PARTS):
        store_of(size, count)
        measure(size.folder, f"benchmarks.epoch store-{count} epoch.json", processes, pinned=True)
        result = json.loads((size.folder / "epoch.json").read_text())
        alone = alone or result["seconds"]
        if processes <= len(os.sched_getaffinity(0)):
            result["speed_up"] = round(alone / result["seconds"], 2)
        size.report("epochs", processes=processes, parts=count, **result)


def tables(size: Size) -> None:
    rows = round(TABLE_ROWS * size.share)
    if not (size.folder / "tables").exists():
        size.folder.mkdir(parents=True, exist_ok=True)
        made_up("payments", rows, size.folder)
    for place, option in ("memory", ""), ("disk", "--batch-size 1024"):
        result = measure(
            size.folder, f"lapwave train --tables tables --target fraud {option} --out {place} --overwrite"
        )
        size.report("tables", rows=rows, place=place, **result)


STEPS = {"whole": whole, "per-node": per_node, "parts": parts, "cap": cap, "epochs": epochs, "tables": tables}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--share", type=float, default=1.0, help="of the full size")
    parser.add_argument("--edge-share", type=float, help="of the full number of edges, if that is to differ")
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    options = parser.parse_args()
    for step in options.steps:
        STEPS[step](Size(options.folder, options.share, options.edge_share or options.share))


if __name__ == "__main__":
    main()
