"""Read a table with a column for each sensor and a row for each time."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.signal.cleaning.limits import check_size
from lapwave.tables.cells.numbers import read_numbers, without_gaps
from lapwave.tables.formats.delimited import find_dialect, split_all
from lapwave.tables.formats.parquet import is_parquet, parquet_shape
from lapwave.tables.layout import FIGURE_START, has_header_above_figures, holds_figures_or_ids
from lapwave.tables.readers import is_delimited, read_table, read_text
from lapwave.tables.table import Table
from lapwave.wording import count, listing, option

# Growth of the peak address space while a table is read: 0.5 GB was measured on 6 million cells.
_BYTES_PER_CELL = 85
# A table this narrow may have a row for each reading, and so fewer readings than cells.
_NARROW = 8


@dataclass(frozen=True)
class Signals:
    """A table of text with no empty column or row of gaps left out, and its header as typed, if it has one."""

    table: Table
    header: list[str] | None


def read_signals(path: Path, encoding: str | None, ids: pl.Series) -> Signals:
    """Read a signals table. Sensors are often named by numbers, so the keys `ids` help to tell a header from data."""
    table = _read_text_grid(path, encoding, ids) if is_delimited(path) else _read_other(path, encoding)
    header = None
    if table.has_names:
        header = ["" if name == f"column {place}" else name for place, name in enumerate(table.columns, 1)]
    elif has_header_above_figures(table, ids):
        header = table.first_row
        table = table.with_first_row_as_header()
    else:
        table = table.renamed([""] * len(table.columns))
    table = table.nonempty()
    if header is None:
        return Signals(table, None)
    # A separator at the end of each row makes a column of nothing.
    kept = [place for place, cells in enumerate(table.cells) if header[place] or cells.count()]
    return Signals(replace(table, cells=table.cells[:, kept]), [header[place] for place in kept])


def _read_text_grid(path: Path, encoding: str | None, ids: pl.Series) -> Table:
    text = read_text(path, encoding)
    # Numeric ids under an empty corner, and first rows with many gaps, can look like titles.
    dialect, body = find_dialect(str(path), text, is_row=lambda row: holds_figures_or_ids(row, ids))
    _check_room(path, text.count("\n"), dialect.width)
    if dialect.separator != " ":
        # A row of separators is a time with no readings, which must keep its place.
        mark = re.escape(dialect.separator)
        body = re.sub(rf'(?m)^(?:""| )*(?:{mark}(?:""| )*)+$', "NA" + dialect.separator * (dialect.width - 1), body)
    return Table(str(path), *split_all(dialect, body), separator=dialect.separator)


def _read_other(path: Path, encoding: str | None) -> Table:
    """Any other format, with the empty rows that `read_table` drops put back."""
    if is_parquet(path):
        _check_room(path, *parquet_shape(path))
    table = read_table(path, encoding)
    if nested := [cells.name for cells in table.cells if cells.dtype.is_nested()]:
        raise InputError(f"{path}: column {nested[0]!r} holds lists. Give each sensor a column of its own.")
    lines = (
        pl.int_range(table.lines[0], table.lines[-1] + 1, eager=True) if table.all_lines is None else table.all_lines
    )
    rows = pl.repeat(None, len(lines), dtype=pl.Int64, eager=True)
    rows.scatter(lines.search_sorted(table.lines), range(len(table)))
    cells = table.cells.select(pl.all().gather(rows))
    return replace(table, cells=cells.cast({pl.Float32: pl.Float64}).cast(pl.String), lines=lines)


def _check_room(path: Path, rows: int, columns: int) -> None:
    """Polars aborts the process when memory runs out, so this comes before the cells are split."""
    readings = rows * (columns - 1) if columns > _NARROW else rows
    check_size(str(path), readings, _BYTES_PER_CELL * rows * columns)


def holds_words(cells: pl.Series) -> bool:
    filled = without_gaps(cells).drop_nulls()
    return 2 * filled.str.contains(FIGURE_START).sum() < len(filled)


def read_readings(table: Table, columns: Sequence[str], missing: Collection[str], decimal: str | None) -> np.ndarray:
    """`(columns, rows)` in float64, with NaN for gaps. All columns are read at once, so they share a decimal mark."""
    stacked = table.stacked((table[column] for column in columns), "readings")
    cells = stacked["readings"].set(stacked["readings"].is_in(list(missing)).fill_null(False), None)
    stacked = replace(stacked, cells=cells.to_frame())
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
    codes = pl.Series(list(missing), dtype=pl.String).cast(pl.Float64, strict=False)
    values[np.isin(values, codes.to_numpy())] = np.nan
    if np.isnan(values).all():
        raise InputError(f"{table.file} has no readings in the columns {listing(columns, 4)}.")
    return values.reshape(len(columns), len(table))
