"""Encode features that are larger than memory: fit to one column at a time, and then apply to some rows at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.inputs import FeatureBlock, Inputs
from lapwave.io.store.arrays import GrowingArray, GrowingRows, Place, Spool

PIECE_CELLS = 1 << 23


class FeatureColumns:
    """The node table's feature columns in the order of the nodes, on disk."""

    def __init__(self, rows: pl.Series, width: int, folder: Path) -> None:
        """`rows` has each node's row in the table, which has up to `width` feature columns."""
        self.rows = rows
        self.spool = Spool(folder / "columns")
        self.starts = range(0, len(rows), max(PIECE_CELLS // max(width, 32), 1))
        self.kinds: dict[str, str] = {}
        self.places: list[list[Place]] = []

    def keep(self, kind: str, values: pl.Series) -> pl.Series:
        """Put a column into the order of the nodes, and write it."""
        values = values.gather(self.rows)
        self.kinds[values.name] = kind
        self.places.append(self.spool.put(values.slice(start, self.starts.step) for start in self.starts))
        return values

    def pieces(self, matrices: tuple[sp.csr_array, ...]) -> Iterator[list[FeatureBlock]]:
        """The blocks of some nodes at a time: a frame, if there are columns, and those rows of the `matrices`."""
        for index, start in enumerate(self.starts):
            frames = [pl.DataFrame([self.spool.get(places[index]) for places in self.places])] if self.places else []
            yield [*frames, *(matrix[start : start + self.starts.step] for matrix in matrices)]


def write_features(inputs: Inputs, pieces: Iterable[list[FeatureBlock]], folder: Path) -> int:
    """Write the encoded features, dense or sparse as the first piece is, and return their width."""
    encoded = map(inputs.encode, pieces)
    first = next(encoded)
    if isinstance(first, np.ndarray):
        dense = GrowingArray(folder / "features.npy", np.float32, first.shape[1:])
        for piece in chain([first], encoded):
            dense.append(piece if isinstance(piece, np.ndarray) else piece.toarray())
    else:
        rows = GrowingRows(folder, "feature")
        values = GrowingArray(folder / "feature-values.npy", np.float32)
        for matrix in map(sp.csr_array, chain([first], encoded)):
            matrix.sort_indices()
            rows.append(matrix.indptr, matrix.indices)
            values.append(matrix.data)
    return int(first.shape[1])
