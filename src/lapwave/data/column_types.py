"""Decide what each column of features holds, and read it as that."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from lapwave import scratch
from lapwave.data.encoders import is_prose
from lapwave.data.profiles import Profile
from lapwave.data.quantities import find_codes, learn_profile, read_as_learnt, without_codes
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.cells.dates import date_order, parse_dates
from lapwave.tables.cells.numbers import Reading, parse_truths, read_numbers, without_gaps
from lapwave.tables.cells.parts import holds_split
from lapwave.tables.frames import MOSTLY, counts_rows, has_id_name, is_nearly_unique
from lapwave.tables.ids import id_keys
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, listing, option

_VECTOR = r"^\[[\s\"]*-?\d+\.\d[-+\d.eE\s,\"]*\]$"


def node_features(table: Table, columns: Iterable[str], rules: Rules) -> tuple[pl.DataFrame, Rules]:
    """All that a `FeatureReader` yields, and the rules that read a later table in the same way.

    Categories are declared so, since an estimator would read text such as `101`, `102` and `A3` anew.
    """
    reader = FeatureReader(table, columns, rules)
    typed = (values.cast(pl.Categorical) if kind == "category" else values for kind, values in reader)
    return pl.DataFrame(list(map(scratch.kept, typed))), reader.rules


def graph_features(table: Table, columns: Iterable[str], rules: Rules) -> tuple[pl.DataFrame, Rules]:
    """As `node_features`, for a table of graphs, whose columns may share their names with those of the nodes."""
    own = replace(rules, columns=rules.graph_columns, profiles=rules.graph_profiles)
    frame, own = node_features(table, columns, own)
    own = replace(own, graph_columns=own.columns, graph_profiles=own.profiles)
    return frame, replace(own, columns=rules.columns, profiles=rules.profiles)


def edge_features(table: Table, columns: Iterable[str], rules: Rules) -> tuple[pl.DataFrame, Rules]:
    """As `node_features`, for an edge table. Not every task needs them, so any that cannot be read are left out."""
    if rules.settled and rules.edge_columns is None:
        return pl.DataFrame(), rules
    read: list[pl.Series] = []
    for column in sorted(columns, key=name_key):
        key = name_key(column)
        learnt = rules.edge_columns or {}
        if rules.settled and key not in learnt:
            continue
        own = replace(rules, columns={key: learnt[key]} if rules.settled else None, profiles=rules.edge_profiles)
        try:
            frame, own = node_features(table, [column], own)
        except InputError as error:
            note(f"Left out the edges' {column!r}. {error}")
            continue
        read += frame.get_columns()
        types = {**learnt, **(own.columns or {})}
        profiles = {**rules.edge_profiles, **own.profiles}
        rules = replace(
            rules, edge_columns=types, edge_profiles=profiles, decimals=own.decimals, date_orders=own.date_orders
        )
    return pl.DataFrame(read), rules


def describe_unlearnt(categories: Mapping[str, list[str]]) -> list[str]:
    return [
        f"In {column!r}, the run has not learnt {listing(values, 3)}; such cells count as empty."
        for column, values in categories.items()
    ]


class FeatureReader:
    """Yields the kind and the values of one column at a time, named and sorted by `name_key`.

    Open rules choose the useful ones among `columns`, and `rules` are settled after the last. Settled rules read
    the columns that they name, as in training.
    """

    def __init__(self, table: Table, columns: Iterable[str], rules: Rules) -> None:
        self.table = table
        self.columns = sorted(columns, key=name_key)
        self.rules = rules
        self._gaps: dict[str, int] = {}  # the cells that are empty or unreadable, by column
        self._decimals = dict(rules.decimals)
        self._date_orders = dict(rules.date_orders)
        self._profiles: dict[str, Any] = {}

    def __iter__(self) -> Iterator[tuple[str, pl.Series]]:
        yield from self._infer_all() if self.rules.columns is None else self._read_all(self.rules.columns)
        if self._gaps:
            places = listing(list(self._gaps)) if len(self._gaps) <= 8 else count(len(self._gaps), "column")
            note(f"Imputed {count(sum(self._gaps.values()), 'missing cell')} in {places}.", topic="gaps")

    def _read_all(self, kinds: Mapping[str, str]) -> Iterator[tuple[str, pl.Series]]:
        columns = {name_key(column): column for column in self.table.columns}
        if missing := [key for key in kinds if key not in columns]:
            raise InputError(f"{self.table.file} lacks columns that the run was trained on: {listing(missing)}.")
        for key, kind in kinds.items():
            yield kind, self._read(columns[key], kind).alias(key)

    def _read(self, column: str, kind: str) -> pl.Series:
        table = self.table
        rules = self.rules
        key = name_key(column)
        if kind == "date":
            values = written = parse_dates(table, column, rules.date_orders.get(key, rules.date_order))
        elif kind in ("number", "boolean"):
            profile = Profile.from_state(rules.profiles.get(key, {}))
            values, written = read_as_learnt(table, column, profile, rules)
            values, written = (_with_truths(numbers, table[column]) for numbers in (values, written))
        else:
            values = written = id_keys(table[column])
        if written.has_nulls() and 2 * (is_stray := strays(table[column], written)).sum() > len(written):
            raise InputError(
                f"{table.first(column, is_stray)}, but in training it held a {kind}. Write it as it was then."
            )
        self._count_gaps(column, kind, values, written)
        return values

    def _infer_all(self) -> Iterator[tuple[str, pl.Series]]:
        kinds = {}
        uses = {}
        by_kind: dict[str, list[str]] = {}
        by_reason: dict[str, list[str]] = {}
        for column in self.columns:
            kind, values = self._infer(column)
            if values is None:
                by_reason.setdefault(kind, []).append(column)
                uses[column] = f"left out: {kind}"
                continue
            by_kind.setdefault(kind, []).append(column)
            key = name_key(column)
            unit = self._profiles.get(key, {}).get("unit")
            uses[column] = f"{kind}, in {unit}" if unit else kind
            if values.has_nulls():
                uses[column] += f", with {count(values.null_count(), 'gap')}"
            kinds[key] = kind
            yield kind, values.alias(key)
        for kind, columns in by_kind.items():
            note(f"Columns read as {kind}: {listing(columns, 8)}.", topic="columns")
        for reason, columns in by_reason.items():
            note(f"Left out ({reason}): {listing(columns, 8)}.", topic="columns")
        in_order = {column: uses[column] for column in self.table.columns if column in uses}
        self.rules = replace(
            self.rules,
            columns=kinds,
            decimals=self._decimals,
            date_orders=self._date_orders,
            profiles=self._profiles,
            column_uses={**self.rules.column_uses, **in_order},
        )

    def _infer(self, column: str) -> tuple[str, pl.Series | None]:
        """The column's kind and values, or the reason to leave it out and None."""
        table = self.table
        cells = self.table[column]
        if not (cells.dtype == pl.String or cells.dtype.is_numeric()):
            return "neither numbers nor text", None
        if cells.eq_missing(cells.head(1)).all():
            return "the same in every row", None
        if column == table.index_column and not cells.cast(pl.UInt64, strict=False).has_nulls():
            return "row numbers", None
        if has_id_name(column):
            return ("like an id", None) if is_nearly_unique(cells) else ("category", self._read(column, "category"))
        reading = read_numbers(table, column, self.rules.decimal)
        numbers = _with_truths(reading.values, cells)
        filled = without_gaps(cells).count() if numbers.has_nulls() else len(cells)
        if not filled:
            return "no values", None
        # F and M, or yes, no and maybe, are categories, however rare the other words are.
        is_category = numbers.count() < filled < 2 * parse_truths(cells).count()
        if numbers.count() >= MOSTLY * filled and not is_category:
            if counts_rows(numbers):
                return "like an id", None
            return self._learn_numbers(column, replace(reading, values=numbers))
        dates = parse_dates(table, column, self.rules.date_order)
        if dates.count() >= MOSTLY * filled:
            if order := date_order(table, column, self.rules.date_order):
                self._date_orders.setdefault(name_key(column), order)
            self._count_gaps(column, "date", dates, dates)
            return "date", dates
        text = id_keys(cells)
        if holds_split(text):
            return f"a split, which is used only if named with {option('split')}", None
        if text.str.contains(_VECTOR).sum() >= MOSTLY * filled:
            return "vectors; give each number a column", None
        kind = "text" if is_prose(text) else "category"
        if kind == "category" and is_nearly_unique(cells):
            return "like an id", None
        self._count_gaps(column, kind, text, text)
        return kind, text

    def _learn_numbers(self, column: str, reading: Reading) -> tuple[str, pl.Series]:
        """Record how the column is written and how large it is, which the few rows of a later table may not show."""
        key = name_key(column)
        codes = [] if _are_flags(reading.values) else find_codes(reading.values, self.rules.as_given)
        values = without_codes(self.table, column, reading.values, codes, "treated as a gap")
        kind = "boolean" if _are_flags(values) else "number"
        if kind == "number" or codes:
            self._profiles[key] = learn_profile(values, reading.unit, codes, self.rules)
        if kind == "number" and (mark := reading.mark or self.rules.decimal):
            self._decimals.setdefault(key, mark)
        self._count_gaps(column, kind, values, reading.values)
        return kind, values

    def _count_gaps(self, column: str, kind: str, values: pl.Series, written: pl.Series) -> None:
        """`written` is `values` with any codes for a missing value still in it."""
        if not values.has_nulls():
            return
        self._gaps[column] = values.null_count()
        if (is_stray := strays(self.table[column], written)).any():
            note(
                f"{self.table.first(column, is_stray)}, which is not a {kind}; "
                f"treated as a gap ({count(int(is_stray.sum()), 'such cell')})."
            )


def _with_truths(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    return numbers.fill_null(parse_truths(cells)) if numbers.has_nulls() else numbers


def _are_flags(numbers: pl.Series) -> bool:
    # The first cell spares most columns the search.
    return numbers[0] in (0, 1, None) and numbers.is_in([0.0, 1.0]).all()


def strays(cells: pl.Series, values: pl.Series) -> pl.Series:
    return values.is_null() & without_gaps(cells).is_not_null()
