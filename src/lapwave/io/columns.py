"""Decide what each column of a node table holds, and read it as that."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from lapwave.errors import InputError
from lapwave.io.dates import date_order, parse_dates
from lapwave.io.ids import id_keys
from lapwave.io.numbers import decimal_mark, parse_numbers, parse_truths, without_gaps
from lapwave.io.rules import Rules
from lapwave.io.table import Table, count, listing, name_key
from lapwave.io.targets import holds_split
from lapwave.learn.encoders import is_prose
from lapwave.learn.frames import MOSTLY, counts_rows, has_id_name, is_nearly_unique

_VECTOR = r"^\[[\s\"]*-?\d+\.\d[-+\d.eE\s,\"]*\]$"
_PARSED_KINDS = ("number", "boolean", "date")


def infer_columns(
    table: Table, columns: Iterable[str], rules: Rules, notes: list[str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Read the useful columns, and give the kind of each. Both are named and sorted by `name_key`."""
    useful = list(each_inferred(table, columns, rules, notes))
    return pl.DataFrame([values for _, values in useful]), {values.name: kind for kind, values in useful}


def each_inferred(
    table: Table, columns: Iterable[str], rules: Rules, notes: list[str]
) -> Iterator[tuple[str, pl.Series]]:
    """As `infer_columns`, a column at a time: its kind and its values. The notes are added after the last."""
    gaps, kinds = _Gaps(table), set()
    found: dict[str, list[str]] = {}
    for column in sorted(columns, key=name_key):
        kind, values = _infer(table, column, rules)
        found.setdefault(kind, []).append(column)
        if values is not None:
            kinds.add(kind)
            gaps.add(column, kind, values)
            yield kind, values.alias(name_key(column))
    notes += [f"Columns read as {kind}: {listing(found[kind], 8)}." for kind in found if kind in kinds]
    notes += [f"Left out ({why}): {listing(found[why], 8)}." for why in found if why not in kinds]
    notes += gaps.describe()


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
    return pl.DataFrame([values for _, values in each_known(table, kinds, rules, notes)])


def each_known(
    table: Table, kinds: Mapping[str, str], rules: Rules, notes: list[str]
) -> Iterator[tuple[str, pl.Series]]:
    """As `read_columns`, in the manner of `each_inferred`."""
    columns = {name_key(column): column for column in table.columns}
    if missing := [key for key in kinds if key not in columns]:
        raise InputError(f"{table.file} lacks columns that the run was trained on: {listing(missing)}.")
    gaps = _Gaps(table)
    for key, kind in kinds.items():
        values = _parse(table, columns[key], kind, rules)
        if values.has_nulls() and 2 * (strays := _strays(table[columns[key]], values)).sum() > len(values):
            raise InputError(
                f"{table.first(columns[key], strays)}, but in training it held a {kind}. Write it as it was then."
            )
        gaps.add(columns[key], kind, values)
        yield kind, values.alias(key)
    notes += gaps.describe()


def describe_unlearnt(categories: Mapping[str, list[str]]) -> list[str]:
    return [
        f"In {column!r}, the run has not learnt {listing(values, 3)}; such cells count as empty."
        for column, values in categories.items()
    ]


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
    if cells.eq_missing(cells.head(1)).all():
        return "the same in every row", None
    if column == table.index_column and not cells.cast(pl.UInt64, strict=False).has_nulls():
        return "row numbers", None
    if has_id_name(column):
        return ("like an id", None) if is_nearly_unique(cells) else ("category", id_keys(cells))
    numbers = _parse(table, column, "number", rules)
    filled = without_gaps(cells).count() if numbers.has_nulls() else len(cells)
    if not filled:
        return "no values", None
    # F and M, or yes, no and maybe, are categories, however rare the other words are.
    is_category = numbers.count() < filled < 2 * parse_truths(cells).count()
    if numbers.count() >= MOSTLY * filled and not is_category:
        if counts_rows(numbers):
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
    return ("like an id", None) if is_nearly_unique(cells) else ("category", text)


def _strays(cells: pl.Series, values: pl.Series) -> pl.Series:
    return values.is_null() & without_gaps(cells).is_not_null()


@dataclass
class _Gaps:
    """A tally of the cells that are empty or unreadable, by column."""

    table: Table
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, column: str, kind: str, values: pl.Series) -> None:
        if not values.has_nulls():
            return
        self.counts[column] = values.null_count()
        if (strays := _strays(self.table[column], values)).any():
            self.notes.append(
                f"{self.table.first(column, strays)}, which is not a {kind}; "
                f"treated as a gap ({count(int(strays.sum()), 'such cell')})."
            )

    def describe(self) -> list[str]:
        total, places = count(sum(self.counts.values()), "missing cell"), listing(list(self.counts), 8)
        return [*self.notes, f"Imputed {total} in {places}."] if self.counts else []
