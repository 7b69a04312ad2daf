"""Read a Parquet file, or a folder of them as Spark, Hive and pandas write it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import polars.selectors as cs

from lapwave.errors import InputError
from lapwave.tables.formats.damage import reading
from lapwave.tables.formats.typed import typed_table
from lapwave.tables.table import Table

_SUFFIXES = (".parquet", ".pq")
# Without this, Polars panics at a time zone that is an offset of part of an hour, such as India's +05:30.
_ANY_TIME_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_OFFSETS = ("+", "-")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(path: Path) -> bool:
    """Whether the path names a Parquet file, or a folder that has some."""
    return bool(parquet_parts(path)) if path.is_dir() else path.suffix.lower() in _SUFFIXES


def read_parquet(path: Path) -> Table:
    with _opening(path) as frame:
        return typed_table(str(path), frame.collect())


def parquet_shape(path: Path) -> tuple[int, int]:
    """The numbers of rows and columns. No cell is read."""
    with _opening(path) as frame:
        return frame.select(pl.len()).collect().item(), frame.collect_schema().len()


def read_stored(path: Path) -> pl.DataFrame:
    """The cells in the types that they were stored in."""
    with _opening(path) as frame:
        return frame.collect() if path.is_dir() else pl.read_parquet(path, glob=False)


def parquet_pieces(path: Path, size: int) -> Iterator[Table]:
    """The rows of `read_parquet`, in pieces of about `size` bytes."""
    with _opening(path) as frame:
        # A cell takes about 16 bytes in memory.
        rows = max(size // (16 * max(frame.collect_schema().len(), 1)), 1)
        start = 1
        for piece in frame.collect_batches(chunk_size=rows):
            yield typed_table(str(path), piece, pl.int_range(start, start + piece.height, eager=True))
            start += piece.height


@contextmanager
def _opening(path: Path) -> Iterator[pl.LazyFrame]:
    # It stays set, since several tables are read in turns.
    os.environ[_ANY_TIME_ZONE] = "1"
    with reading(path, "Parquet", pl.exceptions.PolarsError):
        yield _scan(path)


def parquet_parts(folder: Path) -> list[Path]:
    """The folder's files and those of its partitions, such as `year=2024`. Spark hides its own under `_` and `.`."""
    with reading(folder, "a folder"):
        paths = sorted(folder.iterdir())
    parts = []
    for path in paths:
        if path.is_dir():
            parts += parquet_parts(path) if "=" in path.name else []
        elif path.suffix.lower() in _SUFFIXES and not path.name.startswith(("_", ".")):
            parts.append(path)
    return parts


def _scan(path: Path) -> pl.LazyFrame:
    if not path.is_dir():
        return _scan_file(path)
    if (path / "_delta_log").exists():
        raise InputError(f"{path} is a Delta table, whose files also hold deleted rows. Export it as plain Parquet.")
    parts = parquet_parts(path)
    frames = [_with_partition(_scan_file(part), part.relative_to(path).parent) for part in parts]
    first = set(frames[0].collect_schema())
    for part, frame in zip(parts, frames, strict=True):
        # Later parts may have gained a column, but a table with others altogether is none of them.
        if not (first <= (columns := set(frame.collect_schema())) or columns <= first):
            raise InputError(f"{parts[0]} and {part} have different columns. Name a folder that holds one table.")
    return pl.concat(frames, how="diagonal_relaxed")


def _with_partition(frame: pl.LazyFrame, partition: Path) -> pl.LazyFrame:
    """Add the columns that the folders' names hold. They stay text, so that an id keeps its leading zeros."""
    for name, _, value in (folder.partition("=") for folder in partition.parts):
        if unquote(name) not in frame.collect_schema():
            cell = None if value == _HIVE_NULL else unquote(value)
            frame = frame.with_columns(pl.lit(cell, pl.String).alias(unquote(name)))
    return frame


def _scan_file(path: Path) -> pl.LazyFrame:
    with path.open("rb") as stream:
        pandas = json.loads(pl.read_parquet_metadata(stream).get("pandas", "{}"))
    frame = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    schema = frame.collect_schema()
    for position, dtype in enumerate(schema.dtypes()):
        if isinstance(dtype, pl.Datetime) and (zone := dtype.time_zone or "").startswith(_OFFSETS):
            frame = frame.with_columns(_at_offset(cs.by_index(position), dtype, zone))
    for index in pandas.get("index_columns", ()):
        # Of an index of evenly spaced numbers, pandas saves only the ends. With a name, it is likely the ids.
        if isinstance(index, dict) and index["name"] and (name := str(index["name"])) not in schema:
            labels = pl.int_range(index["start"], index["stop"], index["step"], eager=True)
            # Each part of a partitioned table repeats the ends of the whole.
            if len(labels) == frame.select(pl.len()).collect().item():
                frame = frame.with_columns(labels.alias(name))
    return frame


def _at_offset(moments: pl.Expr, dtype: pl.Datetime, offset: str) -> pl.Expr:
    """The moments as text, in the local time of an offset such as `+05:30`."""
    minutes = int(offset[:3]) * 60 + int(offset[0] + offset[-2:])
    local = moments.to_physical().cast(pl.Datetime(dtype.time_unit)) + pl.duration(minutes=minutes)
    return local.cast(pl.String) + offset
