"""Give each row of a signals table a time of its own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.cells.calendars import SPANS, YEAR_AND_WEEK, unit_of, with_whole_dates
from lapwave.tables.cells.times import TIME_NAME, parse_times
from lapwave.tables.table import Table, name_key
from lapwave.wording import count

# One pattern, since a table may have thousands of columns. Its groups need no names.
_WRITTEN = "|".join(re.sub(r"\?<\w+>", "", f"({form})") for form in (r"\d[-/.]\w+[-/.]\d|\d:\d\d", *SPANS))
_CLOCK = r"^\d\d?:\d\d"


def time_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Those of `columns` that are named or written like times, or number the rows; the most telling first."""
    written = [name for name in columns if table.head[name].str.contains(_WRITTEN).any()]
    named = [name for name in columns if TIME_NAME.fullmatch(name_key(name)) or unit_of(name)]
    counters = [table.index_column] if table.index_column in columns else []
    return list(dict.fromkeys([*written, *named, *filter(None, counters)]))


def has_digits(cells: pl.Series) -> pl.Series:
    """True at the cells that could be times."""
    return cells.str.contains(r"\d").fill_null(False)


class RowTimes(NamedTuple):
    """A distinct number for each row. They are milliseconds since 1970 if they `are_dates`.

    `column` gave them, or is None if they only count the rows.
    """

    values: np.ndarray
    column: str | None = None
    are_dates: bool = False


def read_times(
    table: Table, columns: Sequence[str], order: str | None, decimal: str | None, advice: str = ""
) -> RowTimes:
    """By the first of `columns` that gives each row a time, or else the rows' own order.

    The `advice` is for times that have no row.
    """
    clocks = [name for name in columns if table[name].str.contains(_CLOCK).any()]
    if columns and not clocks:
        table = with_whole_dates(table, columns, order)
    for column in (name for name in columns if name not in clocks):
        times, are_dates = parse_times(table, column, clocks, order, decimal)
        present = times[~np.isnan(times)]
        # An hour of the day, or a day beside a column of hours, comes round again.
        if 2 * len(present) > len(table) and len(np.unique(present)) >= 0.8 * len(present):
            note(f"Took the times from {column!r}.")
            times = _distinct(table, _completed(table, column, times))
            if not are_dates and table[column].str.contains(YEAR_AND_WEEK).all():
                note("They are years with their weeks, so the rows count as one step apart.")
                return RowTimes(times.argsort().argsort().astype(float))
            has_clock = clocks and not table[column].str.contains(":").any()
            labels = table[column] + " " + table[clocks[0]] if has_clock else table[column]
            note(*_describe_absent(table.file, labels, times, advice))
            return RowTimes(times, column, are_dates)
    if len(table) > 1:
        note("Found no column that gives each row its own time, so the rows count as evenly spaced, in order.")
    return RowTimes(np.arange(len(table), dtype=float))


def _describe_absent(file: str, labels: pl.Series, times: np.ndarray, advice: str) -> list[str]:
    """Name the stretches of a regular record for which there is no row."""
    order = times.argsort()
    steps = np.diff(times[order])
    if len(steps) < 3:
        return []
    multiples = steps / np.median(steps)
    # Months differ by up to a tenth. Where fewer steps than this are alike, the record has no step to miss.
    if (abs(multiples - 1) < 0.15).mean() < 0.7 or not len(holes := np.flatnonzero(multiples > 1.5)):
        return []
    shown = [f"{labels[int(order[hole])]} and {labels[int(order[hole + 1])]}" for hole in holes[:5]]
    more = f"; and in {count(len(holes) - len(shown), 'more place')}" if len(holes) > len(shown) else ""
    absent = count((multiples[holes].round() - 1).sum(), "time")
    return [f"{file} has no row for {absent}, between {'; '.join(shown)}{more}.{advice}"]


def _completed(table: Table, column: str, times: np.ndarray) -> np.ndarray:
    """Put rows without a time between the rows around them, if the table is in order."""
    if not (absent := np.isnan(times)).any():
        return times
    rows = np.flatnonzero(~absent)
    steps = np.diff(times[~absent])
    place = table.first(column, pl.Series(absent))
    if (steps > 0).any() and (steps < 0).any():
        raise InputError(
            f"{place}, and the rows are not in order, so its time is unknown. Correct it or remove the row."
        )
    note(f"{place}; placed it by the rows around it ({count(absent.sum(), 'row')} without a time).")
    trend = np.median(steps / np.diff(rows)) * np.arange(len(times))
    return np.where(absent, trend + np.interp(np.arange(len(times)), rows, (times - trend)[rows]), times)


def _distinct(table: Table, times: np.ndarray) -> np.ndarray:
    """Spread the rows of one time, as when clocks go back, over part of the step to the next."""
    moments, firsts, places, repeats = np.unique(times, return_index=True, return_inverse=True, return_counts=True)
    if len(moments) == len(times):
        return times
    row = int(np.setdiff1d(np.arange(len(times)), firsts)[0])
    note(f"{table.where(row)} repeats a time ({count(len(times) - len(moments), 'such row')}); kept them all.")
    ranks = np.argsort(np.argsort(times, kind="stable")) - (repeats.cumsum() - repeats)[places]
    return times + ranks / repeats[places] * np.diff(moments).min()
