"""Read dates and times as people write them."""

import polars as pl

from lapwave.errors import InputError
from lapwave.tables.table import Table
from lapwave.wording import option

_TIME = r"[T ,]+(\d{1,2}:\d\d.*)$"
_CLOCKS = ("%H:%M:%S%.f%#z", "%H:%M%#z", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
_PLAIN_DAYS = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y")
_ORDERED_DAYS = {"day-first": ("%d-%m-%Y", "%d-%m-%y"), "month-first": ("%m-%d-%Y", "%m-%d-%y")}
# Other spellings, each with the usual one.
_RESPELT = {
    r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,\s]+": "",
    r"^(\p{L}{3}\s+\d\d?) (\d\d:\d\d.*) (\d{4})$": "$1 $3 $2",  # Jan 31 08:30:00 2024
    r"^(\d\d?)(\p{L}{3})(\d{4}|\d\d)(?:[:\s]|$)": "$1-$2-$3 ",  # 31Jan2024
}


class AmbiguousDateError(InputError):
    """The cells are dates, but do not show whether the day or the month comes first."""


def parse_dates(table: Table, column: str, order: str | None) -> pl.Series:
    """The column as moments in UTC, with nulls for cells that hold no date.

    Day and month are in the order in which most cells are dates. `order`, "day-first" or "month-first",
    settles a tie. A time with no zone is taken for UTC.
    """
    cells = _respelt(table[column])
    readings = _read_days(cells)
    days = readings[_find_order(table, column, readings, order)]
    if not days.count():
        return days.cast(pl.Datetime("us")).alias(column)
    clock = cells.str.extract(_TIME).str.replace_all(" ", "").str.replace(r"(Z|UTC|GMT)$", "+00:00")
    text = pl.lit(days.cast(pl.String) + " " + clock.fill_null("00:00"))
    moments = (text.str.to_datetime(f"%F {form}", time_unit="us", time_zone="UTC", strict=False) for form in _CLOCKS)
    return pl.select(pl.coalesce(moments).dt.replace_time_zone(None).alias(column)).to_series()


def date_order(table: Table, column: str, order: str | None) -> str | None:
    """The order in which `parse_dates` reads the column, or None if both give the same dates."""
    readings = _read_days(_respelt(table[column]))
    are_alike = readings["day-first"].equals(readings["month-first"])
    return None if are_alike else _find_order(table, column, readings, order)


def _respelt(cells: pl.Series) -> pl.Series:
    cells = cells.cast(pl.String)
    if cells.str.contains("|".join(f"(?:{pattern})" for pattern in _RESPELT)).any():
        for pattern, usual in _RESPELT.items():
            cells = cells.str.replace(pattern, usual)
    return cells


def _read_days(cells: pl.Series) -> dict[str, pl.Series]:
    day = cells.str.replace(_TIME, "").str.replace_all(r"[-/.,\s年月]+", "-").str.strip_chars("-日")
    # Without this check, the year 0001 would be found in 01/02/03, and a date in the version 1.2.10.
    is_date = day.str.contains(r"^(\d{4}-\w+-\d\d?|\w+-\w+-\d{4})$")
    is_short_date = cells.str.contains(r"^(\d\d?/\d\d?/|\d\d[.-]\d\d[.-]|\d\d?[- ]\p{L}{3}[- ])\d\d(\s|$)")
    if not (is_date | is_short_date).any():
        return dict.fromkeys(_ORDERED_DAYS, pl.repeat(None, len(cells), dtype=pl.Date, eager=True))
    long = day.set(~is_date.fill_null(False), None)
    short = day.set(~is_short_date.fill_null(False), None)
    return {name: _days(long, short, _PLAIN_DAYS + formats) for name, formats in _ORDERED_DAYS.items()}


def _days(long: pl.Series, short: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    year_first = long.str.contains(r"^\d{4}").fill_null(False)
    by_year = {"%Y-": long.set(~year_first, None), "-%Y": long.set(year_first, None), "-%y": short}
    texts = {form: by_year.get(form[:3], by_year.get(form[-3:])) for form in formats}
    readings = (pl.lit(text).str.to_date(form, strict=False) for form, text in texts.items())
    return pl.select(pl.coalesce(readings)).to_series()


def _find_order(table: Table, column: str, readings: dict[str, pl.Series], order: str | None) -> str:
    day_first = readings["day-first"]
    month_first = readings["month-first"]
    if day_first.count() != month_first.count():
        return "day-first" if day_first.count() > month_first.count() else "month-first"
    if order is None and (differs := (day_first != month_first).fill_null(False)).any():
        raise AmbiguousDateError(
            f"{table.first(column, differs)}, in which the day or the month could come first. "
            f"Say which with {option('dates', 'day-first')} or {option('dates', 'month-first')}."
        )
    return order or "day-first"
