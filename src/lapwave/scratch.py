"""Columns and arrays that wait on disk, for work on tables that memory cannot hold.

Within `using_disk`, what is `kept` goes to a nameless file in `TMPDIR` and is mapped back. It is read as before, and
the system may give its pages up. Outside, nothing is written, so one piece of code serves both.
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import IO, Any, TypeVar

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.errors import InputError

CELLS_AT_ONCE = 1 << 23
# A smaller value is not worth a file.
FEWEST_BYTES = 1 << 20
_UNKNOWN_TO_ARROW = {pl.Int128(), pl.UInt128()}

Value = TypeVar("Value")
_uses_disk: ContextVar[bool] = ContextVar("uses_disk", default=False)


@contextmanager
def using_disk(is_wanted: bool = True) -> Iterator[None]:
    token = _uses_disk.set(is_wanted)
    try:
        yield
    finally:
        _uses_disk.reset(token)


def uses_disk() -> bool:
    return _uses_disk.get()


def kept(value: Value) -> Value:
    """The same array, sparse matrix, column or frame. Anything else, and what is small, stays where it is.

    >>> with using_disk():
    ...     kept(np.arange(1_000_000)).flags.owndata
    False
    """
    moved: Any = value
    if not uses_disk():
        return value
    if isinstance(value, np.ndarray) and value.nbytes >= FEWEST_BYTES and value.dtype != object:
        moved = _mapped_array([value], value.shape, value.dtype)
    elif isinstance(value, pl.DataFrame) and value.estimated_size() >= FEWEST_BYTES:
        moved = value if _UNKNOWN_TO_ARROW & set(value.dtypes) else _mapped_frame(value)
    elif isinstance(value, sp.csr_array):
        moved = sp.csr_array((kept(value.data), kept(value.indices), kept(value.indptr)), value.shape)
    elif isinstance(value, pl.Series):
        moved = kept(value.to_frame("cells")).to_series().alias(value.name)
    return moved


def by_column(frame: pl.DataFrame, change: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """A `change` that treats each column alone, such as taking rows. On disk, memory holds one column at a time."""
    if not uses_disk() or not frame.width:
        return change(frame)
    return pl.DataFrame([kept(change(cells.to_frame())).to_series() for cells in frame])


def taken(values: Any, rows: np.ndarray | slice) -> Any:
    """`values[rows]`, of a frame, an array or a sparse matrix."""
    if isinstance(values, pl.DataFrame):
        return by_column(values, lambda frame: frame[rows])
    if not uses_disk() or not isinstance(values, np.ndarray) or isinstance(rows, slice) or values.dtype == object:
        return values[rows]
    assert rows.dtype != bool
    return by_rows((len(rows), *values.shape[1:]), lambda run: values[rows[run]])


def runs(size: int, width: int) -> list[slice]:
    """Runs of so many rows of this width, each small enough for memory. There is at least one."""
    step = max(CELLS_AT_ONCE // max(width, 1), 1)
    return [slice(start, min(start + step, size)) for start in range(0, max(size, 1), step)]


def by_rows(read: tuple[int, ...], make: Callable[[slice], Any]) -> Any:
    """The matrix of which `make` gives any run of rows. It is dense or sparse as the first run is.

    `read` is the shape of what the rows are made from, or about that.
    """
    size = read[0]
    first_run, *later_runs = runs(size, math.prod(read[1:]))
    first = make(first_run)
    if sp.issparse(first):
        return kept(sp.vstack([first, *(kept(sp.csr_array(make(run))) for run in later_runs)], format="csr"))
    later = (piece.toarray() if sp.issparse(piece) else piece for piece in map(make, later_runs))
    shape = size, *first.shape[1:]
    if uses_disk() and math.prod(shape) * first.itemsize >= FEWEST_BYTES:
        return _mapped_array(chain([first], later), shape, first.dtype)
    whole = np.empty(shape, first.dtype)
    for run, piece in zip([first_run, *later_runs], chain([first], later), strict=True):
        whole[run] = piece
    return whole


class _Mapping:
    """Lends NumPy the address of a mapped file. Arrow would declare it read-only, of which torch warns."""

    def __init__(self, buffer: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._buffer = buffer
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": dtype.str, "data": (buffer.address, False)}


def _mapped_array(pieces: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    def write(file: IO[bytes]) -> None:
        for piece in pieces:
            file.write(np.ascontiguousarray(piece, dtype).view(np.uint8).data)

    return np.asarray(_Mapping(_mapped(write), shape, dtype))


def _mapped_frame(frame: pl.DataFrame) -> pl.DataFrame:
    import pyarrow as pa

    newest = pl.CompatLevel.newest()
    buffer = _mapped(lambda file: frame.write_ipc(file, compat_level=newest, record_batch_size=len(frame)))
    return pl.DataFrame(pa.ipc.open_file(buffer).read_all())


def _mapped(write: Callable[[IO[bytes]], object]) -> Any:
    """Polars maps no file, and Python's own mapping would hold each one open."""
    import pyarrow as pa  # Only work on disk needs it.

    try:
        with tempfile.TemporaryFile() as file:
            write(file)
            file.flush()
            with pa.memory_map(f"/dev/fd/{file.fileno()}", "r+") as mapping:
                return mapping.read_buffer()
    except OSError as error:
        raise InputError(
            f"The tables are worked on in {tempfile.gettempdir()}, which failed: {error.strerror or error}. "
            "Set TMPDIR to a folder on a disk with more room, and lift any `ulimit -v`, which counts mapped files."
        ) from None
