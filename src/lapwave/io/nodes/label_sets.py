"""Read a target that gives each node several labels: columns of truth values, or one column of lists."""

import json
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.tables.cells.numbers import parse_flags, without_gaps
from lapwave.tables.ids import canonical_order, id_keys, locate
from lapwave.tables.table import Table, column_names
from lapwave.wording import listing, option

MOST_LABELS = 1000
_BRACKETED = r"^(\[.*\]|\{.*\})$"
_GROUPED = r"^[^\d,]*\d{1,3}(,\d\d)*(,\d{3})+(\.\d+)?[^\d,]*$"  # $1,027,237.50, or 10,27,237 as in India
_CODES = r"^[1-9]\d\d(,[1-9]\d\d)*$"
_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|([^,;|\s][^,;|]*)""")


def holds_lists(cells: pl.Series) -> bool:
    """Whether cells are lists: typed, in brackets, or joining values that are labels in their own right."""
    if cells.dtype.is_nested():
        return True
    distinct = cells.cast(pl.String).drop_nulls().unique()
    if distinct.str.contains(r"^\[.*,.*\]$").any():
        return True
    if distinct.str.contains(r"^-?\d+(,\d+)?$").all() or _marks_thousands(distinct):
        return False
    parts = distinct.str.extract_all(r"[^,;|\s]([^,;|]*[^,;|\s])?")
    known = set(distinct)
    has_mark = distinct.str.contains("[;|]")
    # A comma may be part of a name, as in "Paris, Texas" beside "Paris", so there every item must also stand alone.
    rows = zip(parts.to_list(), has_mark, strict=True)
    if sum(len(row) > 1 and (any if marked else all)(item in known for item in row) for row, marked in rows) >= 2:
        return True
    # Where nodes have many labels, none may ever stand alone; but then most cells are new mixtures of a few.
    is_varied = len(distinct) > max(20, cells.count() / 2, parts.explode().n_unique())
    return is_varied and 2 * has_mark.sum() > len(distinct)


def _marks_thousands(cells: pl.Series) -> bool:
    """Whether every comma groups the digits of a number. If all groups are like 101, they are codes in a list."""
    with_commas = cells.filter(cells.str.contains(","))
    if with_commas.is_empty() or cells.str.contains("[;|]").any():
        return False
    return with_commas.str.contains(_GROUPED).all() and not cells.str.contains(_CODES).all()


def read_flags(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """A column of 0, 1 or null for each of `columns`."""
    flags = [parse_flags(table[column]).alias(column) for column in columns]
    for values in flags:
        if (bad := values.is_null() & without_gaps(table[values.name]).is_not_null()).any():
            raise InputError(
                f"{table.first(values.name, bad)}, but each of several labels is yes or no, or 1 or 0. For several "
                f"quantities, pass {option('target_type', 'quantity')}. To predict classes, name one target column."
            )
    return pl.DataFrame(flags)


def read_lists(table: Table, column: str) -> pl.Series:
    """The labels of each row as a list of text, or null where the cell is empty."""
    cells = table[column]
    if isinstance(cells.dtype, pl.List | pl.Array) and not pl.Series(dtype=cells.dtype.inner).dtype.is_nested():
        return cells.cast(pl.List(pl.String))
    if cells.dtype.is_nested():
        raise InputError(f"{table.first(column, cells.is_not_null())}. A target's lists hold words or numbers.")
    cells = without_gaps(cells.cast(pl.String))
    distinct = cells.drop_nulls().unique()
    # Beside semicolons or bars, a comma is part of a label, as in "Arts, crafts;Music".
    separator = "[;|]" if distinct.str.contains("[;|]").any() else ","
    lists = pl.Series(column, [_split(cell, separator) for cell in distinct], pl.List(pl.String))
    return lists.gather(pl.Series(locate(cells, distinct)).replace(-1, None))


def _split(cell: str, separator: str) -> list[str]:
    if not re.match(_BRACKETED, cell, re.DOTALL):
        return re.split(separator, cell)
    try:
        return [str(item) for item in json.loads(cell, parse_int=str, parse_float=str) if item is not None]
    except ValueError:  # As Python, NumPy and PostgreSQL print lists.
        return ["".join(groups) for groups in _ITEM.findall(cell[1:-1])]


def as_flags(lists: pl.Series, labels: pl.Series, file: str) -> pl.DataFrame:
    """A column of 0, 1 or null for each label. `labels` are the items of all `lists`, or null where left out."""
    lengths = lists.list.len().fill_null(0).to_numpy()
    is_unlabelled = lists.is_null().to_numpy()
    widths = np.unique(lengths[~is_unlabelled])
    has_repeats = (lists.list.n_unique() < lists.list.len()).any()
    if len(widths) == 1 and has_repeats and not (values := parse_flags(labels)).has_nulls():
        # Lists such as [0, 1, 0] are flags already.
        names = [f"{lists.name}_{position + 1}" for position in range(widths[0])]
        flags = np.zeros((len(lists), len(names)))
        flags[~is_unlabelled] = values.to_numpy().reshape(-1, len(names))
    else:
        distinct = labels.drop_nulls().unique()
        distinct = (
            distinct.gather(canonical_order(distinct)) if distinct.str.contains(r"^\d+$").all() else distinct.sort()
        )
        names = distinct.to_list()
        if not 0 < len(names) <= MOST_LABELS:
            raise InputError(
                f"{file}: column {lists.name!r} lists {len(names):,} labels ({listing(names, 3)}), and lapwave "
                f"predicts 1 to {MOST_LABELS:,}. Group the rare ones, or choose another target."
            )
        rows = np.repeat(np.arange(len(lists)), lengths)
        columns = locate(labels, distinct)
        flags = np.zeros((len(lists), len(names)))
        flags[rows[columns >= 0], columns[columns >= 0]] = 1
    flags[is_unlabelled] = np.nan
    # Each name on its own, since labels such as `A` and `a` stay apart.
    return pl.DataFrame(flags, [column_names([name])[0] for name in names], orient="row").fill_nan(None)


def list_items(lists: pl.Series) -> pl.Series:
    """The items of all lists in a row, trimmed, and null where empty."""
    items = id_keys(lists.filter(lists.list.len().fill_null(0) > 0).explode().str.strip_chars())
    return items.set(items.eq_missing(""), None)
