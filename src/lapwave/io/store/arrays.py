"""Write arrays and frames that are larger than memory, a piece at a time.

All writing is by `write`: a full disk then raises an error, where a store through a mapping would kill the process.
"""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import DTypeLike


class GrowingArray:
    """A `.npy` file to which rows are added. It holds no file open, so there may be thousands."""

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.path, self.dtype, self.row_shape, self.length = path, np.dtype(dtype), row_shape, 0
        path.touch()
        self.append(np.empty((0, *row_shape), dtype))

    def append(self, rows: np.ndarray) -> None:
        self.length += len(rows)
        shape = self.length, *self.row_shape
        with self.path.open("r+b") as stream:
            # NumPy pads the header so that the first axis can grow in place.
            npy.write_array_header_1_0(
                stream, {"descr": npy.dtype_to_descr(self.dtype), "fortran_order": False, "shape": shape}
            )
            stream.seek(0, io.SEEK_END)
            stream.write(np.ascontiguousarray(rows, self.dtype).data)


class GrowingRows:
    """Compressed rows in `NAME-offsets.npy` and `NAME-columns.npy`, to which rows are added."""

    def __init__(self, folder: Path, name: str) -> None:
        self.offsets = GrowingArray(folder / f"{name}-offsets.npy", np.int64)
        self.columns = GrowingArray(folder / f"{name}-columns.npy", np.int32)
        self.offsets.append(np.zeros(1))

    def append(self, offsets: np.ndarray, columns: np.ndarray) -> None:
        self.offsets.append(offsets[1:].astype(np.int64) + self.columns.length)
        self.columns.append(columns)


def map_array(path: Path) -> np.ndarray:
    """A read-only view of a `.npy` file. Its pages belong to the system's cache, and not to the process."""
    return np.ascontiguousarray(npy.open_memmap(path, mode="r"))


def array_pieces(path: Path, rows: int) -> Iterator[np.ndarray]:
    for start in range(0, len(map_array(path)), rows):
        # Mapped anew each time, so that the pages of the pieces before are let go.
        yield map_array(path)[start : start + rows]


def write_frame(frame: pl.DataFrame, path: Path, group_rows: int | None = None) -> None:
    stream = io.BytesIO()
    frame.write_parquet(stream, compression="uncompressed", statistics=False, row_group_size=group_rows)
    path.write_bytes(stream.getbuffer())


def scan_frame(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
