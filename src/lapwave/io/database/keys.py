"""Find each table's id, and the columns that name the rows of other tables, from their names and their contents."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from lapwave import scratch
from lapwave.errors import InputError
from lapwave.notes import warn
from lapwave.tables.cells.numbers import without_gaps
from lapwave.tables.cells.times import may_hold_times, may_hold_unix_times
from lapwave.tables.frames import has_id_name
from lapwave.tables.ids import count_among, id_keys, locate_loosely
from lapwave.tables.several import DeclaredKey
from lapwave.tables.table import Table, name_key
from lapwave.wording import listing, option

# The share of a key's values that its table must have: where the names agree, and where only the contents speak.
_NAMED_SHARE = 0.3
_UNNAMED_SHARE = 0.9
# Counts and codes also lie among ids from 1 on. Under no telling name, a key must use this share of so many ids.
_COVERED = 0.8
_FEWEST_NUMBERS = 30
# So many values do not end just where the ids do by chance, even if they are a small share of them.
_MANY = 200
# An id with no table and fewer values than this is a category.
_FEWEST_VALUES = 20
# A column with this share of distinct values was meant to name each row once.
_NEARLY_UNIQUE = 0.9


@dataclass(frozen=True, eq=False)
class Column:
    table: str
    name: str
    cells: pl.Series

    @cached_property
    def values(self) -> pl.Series:
        return scratch.kept(key_cells(self.cells.unique()).drop_nulls().unique())

    @cached_property
    def is_unique(self) -> bool:
        filled = self.cells.count()
        return len(self.values) == filled >= min(0.99 * len(self.cells), len(self.cells) - 1)

    @cached_property
    def is_nearly_unique(self) -> bool:
        return len(self.values) > _NEARLY_UNIQUE * len(self.cells)

    @cached_property
    def words(self) -> list[str]:
        return _words(self.name)

    @cached_property
    def is_like_an_id(self) -> bool:
        return is_like_an_id(self.name)

    @cached_property
    def stem(self) -> str:
        """The name without its word for an id."""
        return "".join(self.words[:-1] if self.is_like_an_id and len(self.words) > 1 else self.words)

    @cached_property
    def are_counts(self) -> bool:
        """Whether the values are whole numbers that lie so close together that others could match them by chance."""
        numbers = self.values.cast(pl.Int64, strict=False).cast(pl.Float64).to_numpy()
        return bool(numbers.max() - numbers.min() < 20 * len(numbers))


def is_like_an_id(name: str) -> bool:
    return has_id_name(name) or _words(name)[-1] in ("key", "code", "no", "number", "ref")


def key_cells(cells: pl.Series) -> pl.Series:
    return without_gaps(id_keys(cells))


def find_keys(
    tables: Mapping[str, Table],
    labels: str | None,
    taken: Collection[tuple[str, str]],
    declared: Collection[DeclaredKey],
) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """By table, its id column and its keys. No row of the table `labels` is named by another.

    `taken` has the table and name of each column that has another role.
    """
    columns = [
        Column(name, cells.name, cells)
        for name, table in tables.items()
        for cells in table.cells
        if (name, cells.name) not in taken and _could_name_rows(table, cells.name)
    ]
    columns = [column for column in columns if len(column.values)]
    stated = _stated(tables, declared)
    ids = {}
    for name in tables:
        own = [column for column in columns if column.table == name and column.is_unique]
        others = [column for column in columns if column.table != name]
        if name != labels and (id := _find_id(own, others, stated.values(), tables)):
            ids[name] = id

    keys: dict[str, dict[str, str]] = {name: {} for name in tables}
    open_columns = []
    for column in sorted(columns, key=lambda column: column.table == labels):
        # Where another table has the labels' key too, both name the same rows, whatever ids the numbers lie among.
        twins = [each for each in columns if column.table == labels and _is_twin(column, each, ids)]
        of_twins = [keys[each.table][each.name] for each in twins if each.name in keys[each.table]]
        must_name_rows = column.table == labels and not twins
        parent, by = stated.get((column.table, column.name), ("", None))
        if parent in ids and by in (None, ids[parent].name):
            keys[column.table][column.name] = parent
        elif of_twins:
            keys[column.table][column.name] = of_twins[0]
        elif found := _find_parent(column, ids, _namesakes(column, columns), must_name_rows):
            keys[column.table][column.name] = found
        elif column is not ids.get(column.table):
            open_columns.append(column)
    for column in open_columns:
        for name in sorted(_namesakes(column, columns) - {*keys[column.table].values(), labels}):
            _refuse_broken_key(column, [each for each in columns if each.table == name], ids.get(name), tables)
    for column, kind in _kinds_without_a_table(open_columns, tables, labels).items():
        keys[column.table][column.name] = kind
    return {name: column.name for name, column in ids.items()}, keys


def _could_name_rows(table: Table, name: str) -> bool:
    if table[name].dtype.is_nested() or name == table.index_column:
        return False
    head = id_keys(table.head[name].drop_nulls())
    if head.str.contains(r"^-?\d*[.,]\d+$").any():
        return False
    return has_id_name(name) or not may_hold_times(table, name)


def _stated(
    tables: Mapping[str, Table], declared: Collection[DeclaredKey]
) -> dict[tuple[str, str], tuple[str, str | None]]:
    """SQL does not mind letter case."""
    names = {name.casefold(): name for name in tables}
    stated = {}
    for key in declared:
        if key.table in tables and (parent := names.get(key.parent.casefold())):
            by = tables[parent].find(key.parent_column) if key.parent_column else None
            stated[key.table, tables[key.table].find(key.column) or ""] = parent, by
    return stated


def _words(name: str) -> list[str]:
    """Without the endings of plurals.

    >>> _words("ProductCategories"), _words("order_itemID"), _words("statuses") == _words("status")
    (['product', 'category'], ['order', 'item', 'id'], True)
    """
    words = name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).split("_")
    return [re.sub(r"(?<=..)(s?e?s|s?e)$", "", re.sub("ies$", "y", word)) for word in words]


def _mentions(column: Column, table: str) -> bool:
    """Whether the column is called after the table, as `buyer_customer_id` is after `dim_customers`."""
    own = column.words[:-1] if column.is_like_an_id and len(column.words) > 1 else column.words
    theirs = _words(table)
    return own[-1] in (theirs[-1], "".join(theirs), f"{theirs[-1]}id") or "".join(own) == "".join(theirs)


def _is_twin(column: Column, other: Column, ids: Mapping[str, Column]) -> bool:
    """Whether a column of another table, which is not its id, has the same name and values."""
    is_alike = other.table != column.table and other is not ids.get(other.table) and other.words == column.words
    return is_alike and column.words != ["id"] and _share(column, other) >= _NAMED_SHARE


def _namesakes(column: Column, columns: list[Column]) -> set[str]:
    """The other tables that a column is plainly called after, as `item_id` is after `items` but not `order_items`."""
    return {
        other.table
        for other in columns
        if other.table != column.table
        and _mentions(column, other.table)
        and (column.stem == "".join(_words(other.table)) or (other.words == column.words and other.is_nearly_unique))
    }


def _refuse_broken_key(column: Column, theirs: list[Column], id: Column | None, tables: Mapping[str, Table]) -> None:
    """Say why a column names no rows of the table that it is called after, whose columns are `theirs`."""
    twins = [each for each in theirs if each.words == column.words] or [each for each in theirs if each.words == ["id"]]
    if not twins or not column.is_like_an_id:
        return
    twin = twins[0]
    if _share(column, twin) < _NAMED_SHARE and twin.is_nearly_unique and has_id_name(column.name):
        raise InputError(
            f"{tables[column.table].first(column.name, column.cells.is_not_null())}, and few or none of its values are "
            f"in {twin.name!r} of {twin.table!r}, which has ids such as {twin.values.min()!r}. Spell the ids alike. "
            f"If it is no key, pass {option('ignore', f'{column.table}.{column.name}')}."
        )
    if twin.is_nearly_unique and not (id and id.is_like_an_id):
        cells = key_cells(twin.cells)
        if (repeats := ~cells.is_first_distinct() & cells.is_not_null()).any():
            raise InputError(
                f"{tables[twin.table].first(twin.name, repeats)}, as another row does, so {column.name!r} of "
                f"{column.table!r} could name either. Keep one row for each id."
            )


def _find_id(
    unique: list[Column], others: list[Column], stated: Collection[tuple[str, str | None]], tables: Mapping[str, Table]
) -> Column | None:
    def is_named_by(column: Column, other: Column) -> bool:
        is_alike = other.words == column.words or _mentions(other, column.table) or not column.are_counts
        return is_alike and not other.is_unique and _share(other, column) >= _UNNAMED_SHARE

    def merits(column: Column) -> tuple[bool, ...]:
        is_foreign = not _mentions(column, column.table) and any(_mentions(column, table) for table in tables)
        is_shared = any(other.words == column.words for other in others if other.is_unique)
        return (
            (column.table, column.name) in stated,
            any(is_named_by(column, other) for other in others),
            column.words == ["id"] or (column.is_like_an_id and _mentions(column, column.table)),
            column.is_like_an_id and not is_foreign,
            column.is_like_an_id or (is_shared and not may_hold_unix_times(column.cells)),
            column.name == tables[column.table].columns[0] and not may_hold_unix_times(column.cells),
        )

    found = {column: merits(column) for column in unique}
    best = max(found, key=found.__getitem__, default=None)
    return best if best and any(found[best]) else None


def _share(column: Column, id: Column) -> float:
    """Where the names agree, the ids may be spelt in two ways."""
    if _mentions(column, id.table) or ["id"] != column.words == id.words:
        return float((locate_loosely(column.values, id.values) >= 0).mean())
    return count_among(column.values, id.values) / len(column.values)


def _find_parent(
    column: Column, ids: Mapping[str, Column], namesakes: Collection[str], must_name_rows: bool
) -> str | None:
    is_id = column is ids.get(column.table)
    if is_id and column.words == ["id"]:
        return None
    if is_id and _mentions(column, column.table):
        # As `territory_id` is in `employee_territories`. Row numbers could lie among another table's by chance.
        exact = [name for name in namesakes if name in ids and column.stem == "".join(_words(name))]
        return next((name for name in exact if not column.are_counts and _share(column, ids[name]) == 1), None)
    # Of two tables with the same ids, the one that is called after them or has more of them is named by the other.
    possible = {
        name: id
        for name, id in ids.items()
        if not is_id or _mentions(column, name) or (_rank(id) > _rank(column) and id.words == column.words)
    }
    shares = {name: _share(column, id) for name, id in possible.items() if id is not column}
    named = [
        name
        for name, share in shares.items()
        if share >= _NAMED_SHARE and (_mentions(column, name) or ["id"] != column.words == ids[name].words)
    ]
    if namesakes and not is_id:
        # That table may list only some of the ids. Another must have them under the same name, and nearly all.
        own = [name for name in namesakes if name in named or (name in shares and _is_sample(ids[name], column))]
        named = own or [name for name in named if ids[name].words == column.words and shares[name] >= _UNNAMED_SHARE]
    if named:
        return max(named, key=lambda name: (_words(name) == column.words[:-1], _rank(ids[name])))
    if namesakes:
        return None

    covered = {
        name: share * len(column.values) / len(ids[name].values)
        for name, share in shares.items()
        if share >= _UNNAMED_SHARE
    }
    if telling := [name for name in covered if not ids[name].are_counts]:
        return max(telling, key=covered.__getitem__)
    if not has_id_name(column.name) and not must_name_rows:
        covered = {name: share for name, share in covered.items() if _spans(column, ids[name])}
    if not covered:
        return None
    best, *rest = sorted(covered, key=covered.__getitem__, reverse=True)
    is_clear = all(2 * covered[name] <= covered[best] for name in rest)
    if is_clear and (covered[best] >= _COVERED or _spans(column, ids[best]) or (must_name_rows and not rest)):
        return best
    warn(
        f"{column.name!r} of {column.table!r} could name rows of {listing([best, *rest])}, and the numbers do not "
        f"show it. If it does, add that key to the schema and pass it with {option('schema')}."
    )
    return None


def _is_sample(id: Column, column: Column) -> bool:
    return has_id_name(column.name) and _share(id, column) >= _NAMED_SHARE


def _rank(id: Column) -> tuple[bool, int, str]:
    return _mentions(id, id.table), len(id.values), id.table


def _spans(column: Column, id: Column) -> bool:
    """Whether the numbers are all ids, and reach from about the first of those to about the last."""
    if len(column.values) < _FEWEST_NUMBERS or _share(column, id) < 1:
        return False
    own, all_ids = (each.values.cast(pl.Int64).sort() for each in (column, id))
    # Drawn evenly, n values leave about 1/n of the range free at each end.
    margin = max(5 / len(own), 0.01) * (all_ids[-1] - all_ids[0])
    is_full = has_id_name(column.name) or len(own) >= min(_COVERED * len(all_ids), 0.4 * len(column.cells), _MANY)
    return is_full and own[0] - all_ids[0] <= margin and all_ids[-1] - own[-1] <= margin


def _kinds_without_a_table(columns: list[Column], tables: Collection[str], labels: str | None) -> dict[Column, str]:
    """Ids that recur, such as a device's, are nodes even if no table lists them. Columns of one name share a kind."""
    by_name: dict[str, list[Column]] = {}
    for column in columns:
        by_name.setdefault("_".join(column.words), []).append(column)
    kinds: dict[Column, str] = {}
    for group in by_name.values():
        first, *rest = sorted(group, key=lambda column: column.table != labels)
        is_shared = first.table == labels and any(_share(first, other) >= _NAMED_SHARE for other in rest)
        recurs = any(len(each.values) >= _FEWEST_VALUES and not each.is_unique for each in group)
        is_named = has_id_name(first.name) and first.words != ["id"]
        if recurs and (is_named or (is_shared and not may_hold_unix_times(first.cells))):
            kinds |= dict.fromkeys(group, f"{first.name} (values)" if first.name in tables else first.name)
    return kinds
