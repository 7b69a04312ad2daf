"""The demo's tables: scikit-learn's handwritten digits (Alpaydin and Kaynak 1998) as a graph."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

from lapwave.errors import InputError
from lapwave.storage.destinations import check_writable, writing
from lapwave.storage.locks import holding, lock_file
from lapwave.storage.runs import MANIFEST
from lapwave.storage.switching import replacing, write_files
from lapwave.tables.writing import to_bytes
from lapwave.wording import option

_NEIGHBORS = 8
_PER_DIGIT = {"train": 10, "validation": 10, "test": 50}
_OWN_FILES = ("edges.csv", "nodes.csv", f"run/{MANIFEST}")
_RECORD = ".checksums"


@contextmanager
def demo_tables(folder: Path, overwrite: bool) -> Iterator[tuple[Path, Path, Path]]:
    """Write the tables, and give their paths and the run's. Recorded checksums tell the demo's own files."""
    check_writable(folder, "the demo needs a folder")
    with ExitStack() as stack:
        with writing(folder):
            stack.enter_context(holding(lock_file(folder / _RECORD)))
            _check_own(folder, overwrite)
            edges, nodes = _digit_tables()
            _write(folder, {"edges.csv": to_bytes(edges), "nodes.csv": to_bytes(nodes)})
        yield folder / "edges.csv", folder / "nodes.csv", folder / "run"
        with writing(folder):
            _write(folder, {})


def _check_own(folder: Path, overwrite: bool) -> None:
    record = folder / _RECORD
    recorded = record.read_bytes().split() if record.is_file() else []
    for name, content in _present(folder).items():
        if _checksum(content) not in recorded:
            raise InputError(
                f"{folder / name} is not as the demo wrote it. Move it, or choose another folder with {option('out')}."
            )
        if not overwrite:
            raise InputError(f"{folder} already holds the demo. Pass {option('overwrite', True)} to replace it.")


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Write `files` and, at the same stroke, the checksums of all the demo's files."""
    record = b"\n".join(map(_checksum, (_present(folder) | files).values()))
    with replacing(folder / _RECORD) as new:
        write_files(new, files | {_RECORD: record})


def _present(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _OWN_FILES if (folder / name).is_file()}


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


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
