"""Write arrays and frames that are larger than memory, a piece at a time.

All writing is by `write`: a full disk then raises an error, where a store through a mapping would kill the process.
"""

import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import DTypeLike

Place = tuple[int, int]  # the start and the length, in bytes


class GrowingArray:
    """A `.npy` file to which rows are added. It holds no file open, so there may be thousands."""

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.path = path
        self.dtype = np.dtype(dtype)
        self.row_shape = row_shape
        self.length = 0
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


class Spool:
    """A file for columns that must wait. Each is fetched by the place that `put` gave."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def put(self, columns: Iterable[pl.Series]) -> list[Place]:
        places = []
        with self.path.open("ab") as stream:
            for cells in columns:
                # Arrow's own layout, which takes no decoding and no query to read.
                content = cells.to_frame().write_ipc_stream(None).getbuffer()
                places.append((stream.tell(), stream.write(content)))
        return places

    def get(self, place: Place) -> pl.Series:
        with self.path.open("rb") as stream:
            stream.seek(place[0])
            return pl.read_ipc_stream(stream.read(place[1])).to_series()


def map_array(path: Path) -> np.ndarray:
    """A read-only view of a `.npy` file. Its pages belong to the system's cache, and not to the process."""
    return np.ascontiguousarray(npy.open_memmap(path, mode="r"))


def array_pieces(path: Path, rows: int) -> Iterator[np.ndarray]:
    """Some rows at a time, read and not mapped, since Windows cannot delete a file while a view of it lives."""
    with path.open("rb") as stream:
        npy.read_magic(stream)
        (length, *row_shape), _, dtype = npy.read_array_header_1_0(stream)
        for _ in range(0, length, rows):
            yield np.fromfile(stream, dtype, rows * math.prod(row_shape)).reshape(-1, *row_shape)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    stream = io.BytesIO()
    frame.write_parquet(stream, compression="uncompressed")
    path.write_bytes(stream.getbuffer())
