"""Read a table with a column for each sensor and a row for each time, and write it again with other values."""

import contextlib
import csv
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.notes import collecting, note
from lapwave.signal.cleaning.limits import check_size
from lapwave.tables.cells.numbers import read_numbers, without_gaps
from lapwave.tables.formats.delimited import describe_short, find_dialect, split_rows
from lapwave.tables.formats.parquet import PARQUET
from lapwave.tables.ids import id_keys
from lapwave.tables.layout import SAMPLE_ROWS
from lapwave.tables.readers import extension, is_delimited, read_table, read_text
from lapwave.tables.table import Table, column_names
from lapwave.wording import count, listing, option

_NUMERIC = r"^[-+−]?[.,]?\d[\d.,:/\s\-+TZeE]*$"
_PLAIN_NUMBER = r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$"
# With a sign in front, a spreadsheet would take it for a formula.
_GROUPED_NUMBER = r"^[1-9][\d, ']*(\.\d+)?$"
FIGURE = r"^[-+−(]?[$€£¥]?[.,]?\d"
# Growth of the peak address space while a table is read: 0.5 GB was measured on 6 million cells.
_BYTES_PER_CELL = 85
# A table this narrow may have a row for each reading, and so fewer readings than cells.
_NARROW = 8


@dataclass(frozen=True)
class Sheet:
    """A table of text with no empty column or row of gaps left out, and its header as typed, if it has one."""

    table: Table
    header: list[str] | None


def sensor_keys(names: Iterable[str] | pl.Series) -> pl.Series:
    """The text by which a column's name is matched with an id. As for any column, letter case does not count."""
    return id_keys(
        pl.Series(list(names), dtype=pl.String) if not isinstance(names, pl.Series) else names
    ).str.to_lowercase()


def read_sheet(path: Path, encoding: str | None, ids: pl.Series) -> Sheet:
    """Read a signals table. Sensors are often named by numbers, so the keys `ids` help to tell a header from data."""
    table = _read_text_grid(path, encoding, ids) if is_delimited(path) else _read_other(path, encoding)
    header = None
    if table.has_names:
        header = ["" if name == f"column {place}" else name for place, name in enumerate(table.columns, 1)]
    elif _is_header(table, ids):
        header = [cell or "" for cell in table.cells.row(0)]
        table = replace(table, cells=table.cells[1:], lines=table.lines[1:], has_names=True)
    # A separator at the end of each row makes a column of nothing.
    names = header or [""] * len(table.columns)
    columns = [cells.alias(name) for cells, name in zip(table.cells, column_names(names), strict=True)]
    kept = [place for place, name in enumerate(names) if name or not header or columns[place].count()]
    table = replace(table, cells=pl.DataFrame([columns[place] for place in kept]))
    if not len(table):
        raise InputError(f"{path} has no rows of data.")
    return Sheet(table, header and [header[place] for place in kept])


def _read_text_grid(path: Path, encoding: str | None, ids: pl.Series) -> Table:
    text = read_text(path, encoding)
    with collecting():  # The titles are found anew below.
        dialect, _ = find_dialect(str(path), text)
    _check_room(path, text.count("\n"), dialect.width)
    *above, body = text.split("\n", dialect.top)
    # Numeric ids under an empty corner, and first rows with many gaps, can look like titles.
    rows = (next(csv.reader([line], delimiter=dialect.separator), []) for line in above)
    top = next((n for n, row in enumerate(rows) if len(row) == dialect.width and _mostly_data(row, ids)), dialect.top)
    if titles := sum(bool(line.strip(f' "{dialect.separator}')) for line in above[:top]):
        note(f"{path}: skipped {count(titles, 'line')} above the table, which starts at line {top + 1}.")
    body = "\n".join([*above[top:], body])
    if dialect.separator != " ":
        # A row of separators is a time with no readings, which must keep its place.
        mark = re.escape(dialect.separator)
        body = re.sub(rf'(?m)^(?:""| )*(?:{mark}(?:""| )*)+$', "NA" + dialect.separator * (dialect.width - 1), body)
    short: list[int] = []
    cells, lines = split_rows(replace(dialect, top=top), body, top, short)
    note(*describe_short(str(path), short))
    return Table(str(path), cells, lines, separator=dialect.separator)


def _read_other(path: Path, encoding: str | None) -> Table:
    """Any other format, with the empty rows that `read_table` drops put back."""
    if extension(path) in PARQUET and path.is_file():
        # A damaged file is for `read_table` to report.
        with contextlib.suppress(pl.exceptions.PolarsError, OSError):
            _check_room(path, _parquet_rows(path), len(pl.read_parquet_schema(path)))
    table = read_table(path, encoding)
    if nested := [cells.name for cells in table.cells if cells.dtype.is_nested()]:
        raise InputError(f"{path}: column {nested[0]!r} holds lists. Give each sensor a column of its own.")
    first, last = table.lines[0], table.lines[-1]
    if extension(path) in PARQUET:
        first, last = 1, _parquet_rows(path)
    lines = pl.int_range(first, last + 1, eager=True) if table.unit == "row" else table.lines
    rows = pl.repeat(None, len(lines), dtype=pl.Int64, eager=True).scatter(
        lines.search_sorted(table.lines), range(len(table))
    )
    cells = table.cells.select(pl.all().gather(rows))
    return replace(table, cells=cells.cast({pl.Float32: pl.Float64}).cast(pl.String), lines=lines)


def _parquet_rows(path: Path) -> int:
    return int(pl.scan_parquet(path, glob=False).select(pl.len()).collect().item())


def _check_room(path: Path, rows: int, columns: int) -> None:
    """Polars aborts the process when memory runs out, so this comes before the cells are split."""
    readings = rows * (columns - 1) if columns > _NARROW else rows
    check_size(str(path), readings, _BYTES_PER_CELL * rows * columns)


def holds_words(cells: pl.Series) -> bool:
    filled = without_gaps(cells).drop_nulls()
    return 2 * filled.str.contains(FIGURE).sum() < len(filled)


def _mostly_data(row: Sequence[str], ids: pl.Series) -> bool:
    cells = without_gaps(pl.Series([cell.strip() or None for cell in row], dtype=pl.String)).drop_nulls()
    return 2 * (cells.str.contains(_NUMERIC) | sensor_keys(cells).is_in(ids.implode())).sum() > len(cells)


def _is_header(table: Table, ids: pl.Series) -> bool:
    """Whether the first row is mostly words, or distinct whole numbers that name sensors or are unlike readings."""
    top = without_gaps(pl.Series(table.cells.row(0), dtype=pl.String)).drop_nulls()
    numbers = top.filter(top.str.contains(_NUMERIC))
    if 2 * len(numbers) <= len(top):
        return len(top) > 0
    if numbers.n_unique() <= 0.8 * len(numbers):
        return False
    if 2 * sensor_keys(numbers).is_in(ids.implode()).sum() > len(numbers):
        return True
    labels = numbers.cast(pl.Int64, strict=False)
    if labels.has_nulls():
        return False
    if len(ids) and len(numbers) < len(top):
        return True
    sample = pl.concat(table.cells[1:SAMPLE_ROWS].get_columns()[-len(numbers) :]).str.replace(",", ".", literal=True)
    below = sample.cast(pl.Float64, strict=False).drop_nulls()
    if len(labels) < 3 or not len(below):
        return not len(ids) and bool((labels.diff() == 1).all())
    is_outside = 2 * labels.cast(pl.Float64).is_between(below.min(), below.max()).sum() < len(labels)
    # A row of readings is all whole numbers this rarely.
    chance = (below % 1 == 0).to_numpy().mean() ** len(labels)
    return bool((labels.diff() == 1).all() or is_outside or chance < 1e-3)


def read_readings(table: Table, columns: Sequence[str], missing: Collection[str], decimal: str | None) -> np.ndarray:
    """`(columns, rows)` in float64, with NaN for gaps. All columns are read at once, so they share a decimal mark."""
    cells = pl.concat([table[column] for column in columns], rechunk=True).alias("readings")
    cells = cells.set(cells.is_in(list(missing)).fill_null(False), None)
    stacked = replace(table, cells=cells.to_frame(), lines=pl.concat([table.lines] * len(columns)))
    reading = read_numbers(stacked, "readings", decimal)
    values = reading.values.to_numpy(writable=True)
    if reading.unit:
        note(f"The readings are in {reading.unit}, and are written as bare numbers in that unit.")
    gaps = np.flatnonzero(np.isnan(values))
    strays = gaps[without_gaps(cells.gather(gaps)).is_not_null().to_numpy()]
    if len(strays):
        column, row = divmod(int(strays[0]), len(table))
        place = f"{table.where(row)}: column {columns[column]!r} holds {cells[int(strays[0])][:60]!r}"
        if 2 * len(strays) > len(values) - len(gaps):
            raise InputError(
                f"{place}, which is not a number, like {count(len(strays), 'cell')} in all. If it marks a gap, say so "
                f"with {option('missing')}. Otherwise leave only numbers in the sensors' columns."
            )
        note(f"{place}, which is not a number; treated as a gap ({count(len(strays), 'such cell')}).")
    values[np.isin(values, pl.Series(list(missing), dtype=pl.String).cast(pl.Float64, strict=False).to_numpy())] = (
        np.nan
    )
    if np.isnan(values).all():
        raise InputError(f"{table.file} has no readings in the columns {listing(columns, 4)}.")
    return values.reshape(len(columns), len(table))


def as_columns(values: np.ndarray, kept: np.ndarray, originals: Sequence[pl.Series], as_text: bool) -> list[pl.Series]:
    """A column for each row of `values`. Estimates are rounded to five digits of their sensor's spread.

    Cells that are `kept` stay as they were typed in `originals`, unless only the reader could make sense of them.
    """
    # The median distance, since one wild reading would round all of its sensor's estimates to 0.
    rows = values if values.shape[1] > 1 else values.T
    distances = np.sort(abs(rows - np.median(rows, axis=1, keepdims=True)), axis=1)
    middles = rows.shape[1] - 1 - np.count_nonzero(distances, axis=1, keepdims=True) // 2
    spreads = np.take_along_axis(distances, middles, axis=1)
    units = 10.0 ** np.clip(4 - np.floor(np.log10(np.where(spreads > 0, spreads, 1e-8))), 0, 22)
    cells = pl.Series(np.where(kept, values, (values * units).round() / units + 0.0).ravel())
    if as_text:
        typed = pl.concat(originals, rechunk=True)
        ungrouped = typed.str.replace_all(r"[, ']", "")
        is_same = typed.str.contains(f"{_PLAIN_NUMBER}|{_GROUPED_NUMBER}") & (
            ungrouped.cast(pl.Float64, strict=False) == cells
        )
        cells = typed.zip_with((is_same & pl.Series(kept.ravel())).fill_null(False), cells.cast(pl.String))
        if len(values) > values.shape[1]:
            cells = cells.cast(pl.Categorical)  # The writer searches each text column for formulas, at 1 ms a column.
    length = values.shape[1]
    return [cells.slice(index * length, length).alias(column.name) for index, column in enumerate(originals)]
