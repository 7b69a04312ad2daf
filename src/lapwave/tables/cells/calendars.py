"""Dates of a signals table that name a week, a month or a quarter, or are spread over several columns."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from lapwave.tables.cells.dates import parse_dates
from lapwave.tables.table import Table, name_key

_YEAR = r"(?<year>(?:19|20)\d\d)"
_MONTH_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
# Such as 2024-W05, 2024Q1, Q1 2024 and Jan 2024.
SPANS = (
    rf"(?i)^{_YEAR}[- ]?W(?<week>\d\d?)$",
    rf"(?i)^{_YEAR}[- ]?Q(?<quarter>[1-4])$",
    rf"(?i)^Q(?<quarter>[1-4])[-/ ]{_YEAR}$",
    rf"(?i)^(?<month>{_MONTH_NAME})[- ]{_YEAR}$",
)
# Only the column's name tells these from months.
YEAR_AND_WEEK = rf"^{_YEAR}[-/.]?(?<week>[0-4]\d|5[0-3])$"
_UNIT = re.compile(r"(?:iso|epi|year)?_?(year|quarter|month|week|day|hour|minute)")


def unit_of(column: str) -> str | None:
    """The part of a date after which the column is named.

    >>> unit_of("ISO week"), unit_of("day_of_week")
    ('week', None)
    """
    return match[1] if (match := _UNIT.fullmatch(name_key(column))) else None


def with_whole_dates(table: Table, columns: Sequence[str], order: str | None) -> Table:
    """The table with a date in the first of `columns`, if that holds part of one and the others hold the rest."""
    first = columns[0]
    cells = table[first]
    parts = {unit: table[name] for name in reversed(columns) if (unit := unit_of(name))}
    forms = (*SPANS, YEAR_AND_WEEK) if unit_of(first) == "week" else SPANS
    if form := next((form for form in forms if cells.count() and cells.str.contains(form).all()), None):
        dates = _first_days(cells.str.extract_groups(form).struct.unnest().to_dict())
    elif "hour" in parts and (days := parse_dates(table, first, order)).count():
        dates = days if days.equals(days.dt.truncate("1d")) else None
    else:
        dates = _first_days(parts) if unit_of(first) else None
    if dates is None or not dates.count():
        return table
    if "hour" in parts and dates.dtype.is_temporal():
        hours, minutes = (pl.lit(_whole(parts[unit])) if unit in parts else pl.lit(0) for unit in ("hour", "minute"))
        later = pl.select(pl.lit(dates).cast(pl.Datetime) + pl.duration(hours=hours, minutes=minutes)).to_series()
        if (later.is_null() | (_whole(parts["hour"]) > 24)).sum() > dates.null_count():
            return table
        dates = later.dt.to_string("%F %H:%M")
    return replace(table, cells=table.cells.with_columns(dates.cast(pl.String).alias(first)))


def _first_days(parts: dict[str, pl.Series]) -> pl.Series | None:
    """Weeks are ISO's. If they cannot be, as with a week 0, each is a number such as 202400."""
    if "year" not in parts:
        return None
    year = _whole(parts["year"])
    if "week" in parts and not {"month", "day"} <= parts.keys():
        weeks = (100 * year + _whole(parts["week"])).cast(pl.String)
        mondays = (weeks + "1").str.to_date("%G%V%u", strict=False)
        return mondays if mondays.count() == weeks.count() else weeks
    if "month" in parts:
        named = (parts["month"].cast(pl.String).str.head(3) + " 1 2000").str.to_date("%b %d %Y", strict=False)
        month = _whole(parts["month"]).fill_null(named.dt.month())
    elif "quarter" in parts:
        month = 3 * _whole(parts["quarter"].str.strip_chars_start("qQ")) - 2
    else:
        return None
    day = _whole(parts["day"]) if "day" in parts else 1
    return (10_000 * year + 100 * month + day).cast(pl.String).str.to_date("%Y%m%d", strict=False)


def _whole(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set((numbers % 1 != 0).fill_null(False), None).cast(pl.Int64, strict=False)
