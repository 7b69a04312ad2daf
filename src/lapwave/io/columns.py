"""Decide what each column of a node table holds, and read it as that."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from lapwave.errors import InputError
from lapwave.io.dates import date_order, parse_dates
from lapwave.io.ids import id_keys
from lapwave.io.numbers import MOSTLY, decimal_mark, parse_numbers, parse_truths, without_gaps
from lapwave.io.rules import Rules
from lapwave.io.table import Table, count, listing, name_key
from lapwave.io.targets import holds_split
from lapwave.learn.encoders import is_prose

_ID_NAME = re.compile(r"(.*_)?(id|uuid|guid|zip|zipcode|postcode)|key|index")
_VECTOR = r"^\[[\s\"]*-?\d+\.\d[-+\d.eE\s,\"]*\]$"
_PARSED_KINDS = ("number", "boolean", "date")


def infer_columns(
    table: Table, columns: Iterable[str], rules: Rules, notes: list[str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Read the useful columns, and give the kind of each. Both are named and sorted by `name_key`."""
    frame, kinds = {}, {}
    found: dict[str, list[str]] = {}
    for column in sorted(columns, key=name_key):
        kind, values = _infer(table, column, rules)
        found.setdefault(kind, []).append(column)
        if values is not None:
            frame[name_key(column)], kinds[name_key(column)] = values, kind
    notes += [f"Columns read as {kind}: {listing(found[kind], 8)}." for kind in found if kind in kinds.values()]
    notes += [f"Left out ({why}): {listing(found[why], 8)}." for why in found if why not in kinds.values()]
    notes += _describe_gaps(table, frame, kinds)
    return pl.DataFrame(frame), kinds


def with_spellings(rules: Rules, table: Table, kinds: Mapping[str, str]) -> Rules:
    """Record each column's decimal mark or order of dates, which the few rows of a later table may leave open."""
    decimals, orders = {}, {}
    for column in table.columns:
        key = name_key(column)
        if kinds.get(key) == "number" and (mark := decimal_mark(table, column, rules.decimal)):
            decimals[key] = mark
        if kinds.get(key) == "date" and (order := date_order(table, column, rules.date_order)):
            orders[key] = order
    return replace(rules, decimals=decimals, date_orders=orders)


def read_columns(table: Table, kinds: Mapping[str, str], rules: Rules, notes: list[str]) -> pl.DataFrame:
    """Read the columns that `infer_columns` chose from an earlier table, as the same kinds."""
    columns = {name_key(column): column for column in table.columns}
    if missing := [key for key in kinds if key not in columns]:
        raise InputError(f"{table.file} lacks columns that the run was trained on: {listing(missing)}.")
    frame = {}
    for key, kind in kinds.items():
        frame[key] = values = _parse(table, columns[key], kind, rules)
        if values.has_nulls() and 2 * (strays := _strays(table[columns[key]], values)).sum() > len(values):
            raise InputError(
                f"{table.first(columns[key], strays)}, but in training it held a {kind}. Write it as it was then."
            )
    notes += _describe_gaps(table, frame, kinds)
    return pl.DataFrame(frame)


def _parse(table: Table, column: str, kind: str, rules: Rules) -> pl.Series:
    if kind == "date":
        return parse_dates(table, column, rules.date_orders.get(name_key(column), rules.date_order))
    if kind not in _PARSED_KINDS:
        return id_keys(table[column])
    numbers = parse_numbers(table, column, rules.decimals.get(name_key(column), rules.decimal))
    return numbers.fill_null(parse_truths(table[column])) if numbers.has_nulls() else numbers


def _infer(table: Table, column: str, rules: Rules) -> tuple[str, pl.Series | None]:
    """The column's kind and values, or the reason to leave it out and None."""
    cells = table[column]
    if not (cells.dtype == pl.String or cells.dtype.is_numeric()):
        return "neither numbers nor text", None
    if (distinct := cells.n_unique()) == 1:
        return "the same in every row", None
    if column == table.index_column and not cells.cast(pl.UInt64, strict=False).has_nulls():
        return "row numbers", None
    is_unique = distinct > 0.9 * cells.count()
    if _ID_NAME.fullmatch(name_key(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", column))):
        return ("like an id", None) if is_unique else ("category", id_keys(cells))
    numbers = _parse(table, column, "number", rules)
    filled = without_gaps(cells).count() if numbers.has_nulls() else len(cells)
    if not filled:
        return "no values", None
    # F and M, or yes, no and maybe, are categories, however rare the other words are.
    is_category = numbers.count() < filled < 2 * parse_truths(cells).count()
    if numbers.count() >= MOSTLY * filled and not is_category:
        if is_unique and _counts_rows(numbers):
            return "like an id", None
        return "boolean" if numbers.is_in([0.0, 1.0]).all() else "number", numbers
    dates = _parse(table, column, "date", rules)
    if dates.count() >= MOSTLY * filled:
        return "date", dates
    text = id_keys(cells)
    if holds_split(text):
        return "a split, which is used only if named with --split", None
    if text.str.contains(_VECTOR).sum() >= MOSTLY * filled:
        return "vectors; give each number a column", None
    if is_prose(text):
        return "text", text
    return ("like an id", None) if is_unique else ("category", text)


def _counts_rows(numbers: pl.Series) -> bool:
    """Whether the numbers are a row counter. In a tiny table that could be chance."""
    return len(numbers) >= 10 and not numbers.has_nulls() and bool((numbers.sort().diff() == 1).all())


def _strays(cells: pl.Series, values: pl.Series) -> pl.Series:
    return values.is_null() & without_gaps(cells).is_not_null()


def _describe_gaps(table: Table, frame: Mapping[str, pl.Series], kinds: Mapping[str, str]) -> list[str]:
    columns = {name_key(column): column for column in table.columns}
    gaps = {key: values.null_count() for key, values in frame.items() if values.has_nulls()}
    notes = []
    for key in gaps:
        if (strays := _strays(table[columns[key]], frame[key])).any():
            notes.append(
                f"{table.first(columns[key], strays)}, which is not a {kinds[key]}; "
                f"treated as a gap ({count(int(strays.sum()), 'such cell')})."
            )
    if gaps:
        places = listing([columns[key] for key in gaps], 8)
        notes.append(f"Imputed {count(sum(gaps.values()), 'missing cell')} in {places}.")
    return notes
