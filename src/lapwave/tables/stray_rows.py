"""Rows that are no data: the headers that joining files leaves, and a last row of totals."""

import re
from collections.abc import Sequence

import polars as pl

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.layout import is_figure
from lapwave.tables.table import Table
from lapwave.wording import count

_TOTALS = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
# So many columns are proof enough, and a wide table costs no more.
_COMPARED = 30


def without_stray_rows(table: Table, column: str | None, ids: pl.Series | None = None) -> Table:
    """Drop repeated headers and totals. `column` says what each row is about, and a row about one of `ids` stays."""
    if column is None:
        return table
    # The quickest to rule a row out comes first.
    columns = [column, *(name for name in table.columns if name != column)]
    is_header = repeated_headers(table, columns)
    if ids is not None and is_header.any():
        is_header &= ~table[column].is_in(ids.implode()).fill_null(False)
    return without_totals(without_headers(table, columns, is_header), column, ids)


def without_totals(table: Table, column: str, ids: pl.Series | None = None) -> Table:
    """Drop a last row that is labelled as totals: in `column`, or in its first filled cell if that one is empty."""
    if not len(table):
        return table
    label = table[column][-1]
    word = next((cell for cell in table.cells.row(-1) if cell is not None), "") if label is None else label
    if not _TOTALS.fullmatch(str(word)):
        return table
    if label is not None and (label in table[column][:-1] or (ids is not None and label in ids)):
        return table
    note(f"{table.where(-1)}: skipped a row of totals.")
    return table.take(slice(-1))


def without_units(table: Table) -> Table:
    """Drop a first row that has no first cell, and no digit in any cell, each of which stands above a figure."""
    if len(table) < 2 or table.cells[0, 0] is not None:
        return table
    pairs = [
        (str(cell), str(below)) for cell, below in zip(*table.cells.head(2).rows(), strict=True) if cell is not None
    ]
    if all(not re.search(r"\d", cell) and is_figure(below) for cell, below in pairs):
        return skip(table, pl.int_range(len(table), eager=True) == 0, "row of units")
    return table


def repeated_headers(table: Table, columns: Sequence[str], synonyms: Sequence[str] = ()) -> pl.Series:
    """True at the rows in which each of `columns` holds a name from the header, or one of the `synonyms`."""
    words = [name for name in (*table.columns, *synonyms) if not is_figure(name)]
    spellings = [form for word in words for form in (word, word.lower(), word.upper(), word.title())]
    found = pl.repeat(table.has_names, len(table), eager=True)
    for column in columns[:_COMPARED]:
        if not found.any() or table[column].dtype != pl.String:
            return found & False
        # A figure may be data, so it counts only under itself.
        names = [column] if is_figure(column) else [*spellings, _as_typed(column)]
        found &= table[column].is_in(names).fill_null(table.is_unnamed(column))
    return found


def without_headers(table: Table, columns: Sequence[str], is_header: pl.Series) -> Table:
    """Drop these rows, unless one shows that the rows below it have their `columns` in another order."""
    if not is_header.any():
        return table
    headers = table.filter(is_header)
    names = {_as_typed(name).lower() for name in table.columns}
    for column in columns[:_COMPARED]:
        others = list(names - {_as_typed(column).lower()})
        if (is_moved := headers[column].str.to_lowercase().is_in(others)).any():
            raise InputError(
                f"{headers.where(is_moved.arg_true()[0])} is a second header, with the columns in another order. "
                "Give the files that were joined one order."
            )
    return skip(table, is_header, "repeated header")


def skip(table: Table, chosen: pl.Series, kind: str) -> Table:
    """Drop the chosen rows, and say that they were of this kind."""
    if not chosen.any():
        return table
    note(f"{table.where(chosen.arg_true()[0])}: skipped {count(chosen.sum(), kind)}.")
    return table.filter(~chosen)


def _as_typed(column: str) -> str:
    """A name without the position that tells it from an earlier one."""
    return re.sub(r" \(\d+\)$", "", column)
