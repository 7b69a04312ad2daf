"""Divide a store's files into parts. Each gets its own nodes' edges and features, and the small files whole."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lapwave.graph import Graph
from lapwave.graph.mapped import row_runs
from lapwave.graph.partition import partition
from lapwave.io.store import adjacency
from lapwave.io.store.arrays import GrowingArray, GrowingRows, array_pieces, map_array

MOST_PARTS = 256  # A node's part is one byte.


def divide(graph: Graph, whole: Path, folders: Sequence[Path]) -> float:
    """Move the files of `graph` and its nodes from `whole` into the `folders`. Returns the share of edges cut."""
    pattern = graph.incoming().pattern
    owners = partition(*pattern.csr[:2], len(folders))
    _write(whole / "owners.npy", owners)
    _write(whole / "degrees.npy", graph.degrees.numpy())
    cut = _write_loops(whole, owners, graph)
    for folder in folders:
        folder.mkdir()

    _divide_rows(whole, "edge", owners, folders)
    if (whole / "feature-offsets.npy").exists():
        _divide_rows(whole, "feature", owners, folders)
    elif (dense := whole / "features.npy").exists():
        _divide_dense(dense, owners, folders)
    for path in [whole / "owners.npy", whole / "degrees.npy", *whole.glob("loops.npy"), *whole.glob("*.parquet")]:
        for folder in folders:
            shutil.copyfile(path, folder / path.name)
    return cut / max(pattern.num_entries - pattern.num_loops, 1)


def _write(path: Path, values: np.ndarray) -> None:
    GrowingArray(path, values.dtype).append(values)


def _write_loops(whole: Path, owners: np.ndarray, graph: Graph) -> int:
    """Write the weight of each node's loop, if there are any, and count the entries that join two parts."""
    matrix = graph.incoming()
    offsets, senders = (array.numpy() for array in matrix.pattern.csr[:2])
    loops = np.zeros(len(owners))
    cut = 0
    for _, entries, receivers in row_runs(offsets):
        cut += int(np.count_nonzero(owners[receivers] != owners[senders[entries]]))
        is_loop = receivers == senders[entries]
        loops[receivers[is_loop]] = matrix.values.numpy()[entries][is_loop]
    if matrix.pattern.num_loops:
        _write(whole / "loops.npy", loops)
    return cut


def _divide_rows(whole: Path, name: str, owners: np.ndarray, folders: Sequence[Path]) -> None:
    """Compressed rows, with whatever files hold a value for each of their entries."""
    offsets, columns = (map_array(whole / f"{name}-{each}.npy") for each in ("offsets", "columns"))
    fields = {
        path.name: map_array(path) for each in ("weights*", "values") for path in whole.glob(f"{name}-{each}.npy")
    }
    written = [
        (GrowingRows(folder, name), {file: GrowingArray(folder / file, each.dtype) for file, each in fields.items()})
        for folder in folders
    ]
    for rows, entries, row_of_each in row_runs(offsets):
        lengths = np.diff(offsets[rows.start : rows.stop + 1])
        holders = owners[row_of_each]
        for part, (own_rows, own_fields) in enumerate(written):
            is_held = holders == part
            own_rows.append(np.append(0, lengths[owners[rows] == part].cumsum()), columns[entries][is_held])
            for file, values in own_fields.items():
                values.append(fields[file][entries][is_held])


def _divide_dense(path: Path, owners: np.ndarray, folders: Sequence[Path]) -> None:
    width = map_array(path).shape[1]
    written = [GrowingArray(folder / path.name, np.float32, (width,)) for folder in folders]
    step = max(adjacency.BUCKET_EDGES // width, 1)
    for start, rows in zip(range(0, len(owners), step), array_pieces(path, step), strict=True):
        for part, own in enumerate(written):
            own.append(rows[owners[start : start + step] == part])
