"""The demo's tables: scikit-learn's handwritten digits (Alpaydin and Kaynak 1998) as a graph."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

from lapwave.errors import InputError
from lapwave.io.predictions import to_bytes
from lapwave.storage.runs import MANIFEST, write_files

_NEIGHBORS = 8
_PER_DIGIT = {"train": 10, "validation": 10, "test": 50}
_OWN_FILES = ("edges.csv", "nodes.csv", f"run/{MANIFEST}")
_RECORD = ".checksums"


@contextmanager
def demo_tables(folder: Path, overwrite: bool) -> Iterator[tuple[Path, Path, Path]]:
    """Write the tables, and give their paths and the run's. Recorded checksums tell the demo's own files."""
    record = folder / _RECORD
    recorded = record.read_bytes().split() if record.is_file() else []
    for path, checksum in _checksums(folder).items():
        if checksum not in recorded:
            raise InputError(f"{path} is not as the demo wrote it. Move it, or choose another folder with --out.")
        if not overwrite:
            raise InputError(f"{folder} already holds the demo. Pass --overwrite to replace it.")
    edges, nodes = _digit_tables()
    write_files(folder, {"edges.csv": to_bytes(edges), "nodes.csv": to_bytes(nodes)})
    _record(folder)
    yield folder / "edges.csv", folder / "nodes.csv", folder / "run"
    _record(folder)


def _checksums(folder: Path) -> dict[Path, bytes]:
    paths = [folder / name for name in _OWN_FILES]
    return {path: hashlib.sha256(path.read_bytes()).hexdigest().encode() for path in paths if path.is_file()}


def _record(folder: Path) -> None:
    write_files(folder, {_RECORD: b"\n".join(_checksums(folder).values())})


def _digit_tables() -> tuple[pl.DataFrame, pl.DataFrame]:
    pixels, digits = load_digits(return_X_y=True)
    ids = pl.Series("id", [f"image-{number:04}" for number in range(len(digits))])
    near = kneighbors_graph(pixels, _NEIGHBORS).tocoo()
    pairs = np.unique(np.sort([near.row, near.col], axis=0), axis=1)
    edges = pl.DataFrame({"source": ids.gather(pairs[0]), "target": ids.gather(pairs[1])})

    names = [part for part, size in _PER_DIGIT.items() for _ in range(size)]
    parts = np.full(len(digits), None)
    rng = np.random.default_rng(0)
    for digit in np.unique(digits):
        parts[rng.choice(np.flatnonzero(digits == digit), len(names), replace=False)] = names
    split = pl.Series("split", parts.tolist())
    labels = pl.Series("digit", digits).set(split.is_null(), None)
    columns = [pl.Series(f"pixel_{index:02}", column, pl.Int64) for index, column in enumerate(pixels.T)]
    return edges, pl.DataFrame([ids, labels, split, *columns])
