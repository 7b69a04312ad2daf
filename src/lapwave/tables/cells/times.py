"""Know a column of times, and read it: dates, months, years, Unix times or plain numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.tables.cells.dates import parse_dates
from lapwave.tables.cells.numbers import parse_numbers, without_gaps
from lapwave.tables.ids import locate
from lapwave.tables.table import HEAD_ROWS, Table, name_key

_TIME_WORD = r"(date|datum|day|time|zeit|datetime|timestamp|epoch|hour|minute|month|year|step)"
TIME_NAME = re.compile(rf"(.*_)?{_TIME_WORD}s?(_.*)?|ts?|index")
YEARS = 1900, 2100
# A spreadsheet's numbers for the days from 1970 to 2100.
_SERIAL_DAYS = 25_569, 73_051
# Seconds to nanoseconds since 1970, from 1973 to 2100.
UNIX_TIMES = {unit: (1e8 * unit, 4.1e9 * unit) for unit in (1, 1e3, 1e6, 1e9)}
# From 1990 to 2038. A column of amounts or sizes seldom keeps within so narrow a range.
_RECENT_SECONDS = 6.3e8, 2**31
_COMPACT_CLOCK = r"^([01]\d|2[0-3])[0-5]\d$"  # such as 0830
# Such as 20240131 and 202401311200.
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)([0-2]\d)([0-5]\d)([0-5]\d)\d*$"
# Such as 2024-01, 202401, 2024M01 and 1/2024. Most would pass for numbers, with other gaps or in another order.
_MONTHS = (
    r"^(?<year>(?:19|20)\d\d)[-/.M]?(?<month>0[1-9]|1[0-2])$",
    r"^(?<month>0?[1-9]|1[0-2])[-/.](?<year>(?:19|20)\d\d)$",
)


def has_time_name(column: str, alone: bool = False) -> bool:
    """Whether the name has a word for a time. With `alone` it has no other, and so no word for another event."""
    key = name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column))
    return bool(re.fullmatch(rf"{_TIME_WORD}|ts", key) if alone else TIME_NAME.fullmatch(key) and key != "index")


def may_hold_times(table: Table, column: str) -> bool:
    """By its first cells: dates, numbers under a time's name, or Unix times under none."""
    cells = table.head[column].drop_nulls()
    if cells.dtype.is_nested() or not len(cells):
        return False
    if has_time_name(column) or _are_days_or_months(without_gaps(cells).drop_nulls().cast(pl.String)):
        return True
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        head = replace(table, cells=table.head, lines=table.lines.head(len(table.head)))
        return 2 * parse_dates(head, column, "day-first").count() > len(cells)
    return not table.has_names and _unix_unit(numbers.to_numpy()) is not None


def _are_days_or_months(cells: pl.Series) -> bool:
    """Whether all are written like 20240131, 20240131083000 or 2024-01."""
    if not len(cells):
        return False
    if cells.str.contains(r"^(19|20)\d{6}(\d{6})?$").all():
        return not cells.str.head(8).str.to_date("%Y%m%d", strict=False).has_nulls()
    is_marked = cells.str.contains(r"[-/M]").all()
    return is_marked and any(cells.str.contains(month).all() for month in _MONTHS)


def may_hold_unix_times(cells: pl.Series) -> bool:
    """Whether all are numbers that, as Unix times, are recent and span a day or more. Phone numbers may pass too."""
    if cells.dtype.is_nested() or cells.head(HEAD_ROWS).cast(pl.Float64, strict=False).fill_null(0).lt(1e8).any():
        return False
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if not len(numbers) or not (unit := _unix_unit(numbers)):
        return False
    first = numbers.min() / unit
    last = numbers.max() / unit
    return bool(_RECENT_SECONDS[0] <= first <= last - 86_400 and last <= _RECENT_SECONDS[1])


def read_moments(table: Table, column: str, order: str | None, decimal: str | None) -> np.ndarray:
    """Each row's time: `datetime64` for dates, years and Unix times, and float64 for other numbers.

    An empty cell gives NaT or NaN, and any other that is no time is an error.
    """
    cells = table[column]
    if cells.dtype.is_nested():
        raise InputError(f"{table.file}: column {column!r} holds lists, not times.")
    # Rows share their times, and reading a date is slow.
    text = cells.cast(pl.String)
    distinct = replace(table, cells=text.to_frame()).filter(text.is_first_distinct())
    times, are_dates = parse_times(distinct, column, (), order, decimal)
    if (strays := pl.Series(np.isnan(times)) & without_gaps(distinct[column]).is_not_null()).any():
        raise InputError(f"{distinct.first(column, strays)}, which is no date and no number. Correct or empty it.")
    known = times[~np.isnan(times)]
    if are_dates:
        times = (1000 * times).astype("datetime64[us]")
    elif epoch := find_epoch(column, known):
        times = epoch.dates(times)
    elif YEARS[0] <= known.min() and known.max() <= YEARS[1] and not (known % 1).any():
        times = (times - 1970).astype("datetime64[Y]").astype("datetime64[us]")
    return times[locate(text.fill_null(""), distinct[column].fill_null(""))]


class Epoch(NamedTuple):
    """Numbers that count from the date `zero`. Each is so many `ticks`, which are as fine as that date."""

    zero: np.datetime64
    ticks: float

    def dates(self, numbers: np.ndarray) -> np.ndarray:
        return (self.zero + (numbers * self.ticks).round().astype("timedelta64")).astype("datetime64[us]")

    def numbers(self, dates: np.ndarray) -> np.ndarray:
        return (dates.astype(self.zero.dtype) - self.zero).astype(float) / self.ticks


def find_epoch(column: str, numbers: np.ndarray) -> Epoch | None:
    """That of Unix times, or of a spreadsheet's days."""
    if unit := _unix_unit(numbers):
        return Epoch(np.datetime64(0, "us"), 1e6 / unit)
    if "date" in name_key(column) and _SERIAL_DAYS[0] <= numbers.min() and numbers.max() <= _SERIAL_DAYS[1]:
        return Epoch(np.datetime64("1899-12-30", "s"), 86_400)
    return None


def _unix_unit(numbers: np.ndarray) -> float | None:
    return next(
        (unit for unit, (low, high) in UNIX_TIMES.items() if low <= numbers.min() <= numbers.max() <= high), None
    )


def parse_times(
    table: Table, column: str, clocks: Sequence[str], order: str | None, decimal: str | None
) -> tuple[np.ndarray, bool]:
    """The times, and whether they are dates: then they are milliseconds since 1970.

    Dates with no time of day take it from the first of the columns `clocks`.
    """
    cells = without_gaps(table[column])
    if (cells.str.contains(r"^(\d\d){4,7}$") & (padded := cells + "000000").str.contains(_COMPACT)).all():
        cells = padded.str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6")
    if cells.str.contains(_COMPACT_CLOCK).all() and cells.str.starts_with("0").any():
        return (60 * cells.str.head(2).cast(pl.Float64) + cells.str.tail(2).cast(pl.Float64)).to_numpy(), False
    for month in _MONTHS:
        if cells.str.contains(month).all():
            cells = cells.str.replace(month, "$year-$month-01")
    if clocks and not cells.str.contains(":").any():
        cells = cells + " " + table[clocks[0]]
    moments = parse_dates(replace(table, cells=cells.alias(column).to_frame()), column, order).dt.epoch("ms")
    numbers = parse_numbers(table, column, decimal)
    are_dates = moments.count() >= numbers.count()
    return (moments if are_dates else numbers).cast(pl.Float64).to_numpy(), are_dates
