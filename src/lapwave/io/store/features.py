"""Encode features that are larger than memory: fit to one column at a time, and then apply to some rows at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.io.store.arrays import GrowingArray, GrowingRows, scan_frame, write_frame
from lapwave.learn.inputs import Block, Inputs
from lapwave.sparse.pattern import check_size

PIECE_CELLS = 1 << 23


class FeatureColumns:
    """The node table's feature columns in the order of the nodes, each in a file of its own."""

    def __init__(self, rows: pl.Series, width: int, folder: Path) -> None:
        """`rows` has each node's row in the table, which has up to `width` feature columns."""
        self.rows, self.folder, self.piece_rows = rows, folder, max(PIECE_CELLS // max(width, 32), 1)
        self.kinds: dict[str, str] = {}

    def keep(self, columns: Iterable[tuple[str, pl.Series]]) -> Iterator[pl.Series]:
        """Write each of these columns of the given kinds, and pass it on."""
        for kind, values in columns:
            values = values.gather(self.rows)
            write_frame(values.to_frame(), self._path(len(self.kinds)), self.piece_rows)
            self.kinds[values.name] = kind
            yield values

    def pieces(self, matrices: tuple[sp.csr_array, ...]) -> Iterator[list[Block]]:
        """The blocks of some nodes at a time: a frame, if there are columns, and those rows of the `matrices`."""
        for start in range(0, len(self.rows), self.piece_rows):
            scans = [scan_frame(self._path(index)).slice(start, self.piece_rows) for index in range(len(self.kinds))]
            frames = [pl.DataFrame([scan.collect().to_series() for scan in scans])] if scans else []
            yield [*frames, *(matrix[start : start + self.piece_rows] for matrix in matrices)]

    def _path(self, index: int) -> Path:
        return self.folder / f"column-{index}.parquet"


def write_features(inputs: Inputs, pieces: Iterable[list[Block]], folder: Path) -> int:
    """Write the encoded features, dense or sparse as the first piece is, and return their width."""
    encoded = map(inputs.encode, pieces)
    first = next(encoded)
    if isinstance(first, np.ndarray):
        dense = GrowingArray(folder / "features.npy", np.float32, first.shape[1:])
        for piece in chain([first], encoded):
            dense.append(piece if isinstance(piece, np.ndarray) else piece.toarray())
    else:
        rows, values = GrowingRows(folder, "feature"), GrowingArray(folder / "feature-values.npy", np.float32)
        for matrix in map(sp.csr_array, chain([first], encoded)):
            matrix.sort_indices()
            rows.append(matrix.indptr, matrix.indices)
            values.append(matrix.data)
            check_size(values.length, "non-zero features")
    return int(first.shape[1])
