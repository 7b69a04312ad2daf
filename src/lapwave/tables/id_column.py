"""Find and check the id column of a node table."""

import re
from collections.abc import Collection

import polars as pl

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.ids import id_keys
from lapwave.tables.table import Table, name_key
from lapwave.wording import listing, option

_SAMPLE_SIZE = 200_000
_ID_NAMES = ("id", "node", "node_id")


def id_candidates(table: Table) -> list[pl.Series]:
    """The columns with enough distinct values to hold ids, even if some rows are repeated."""
    return [cells for cells in table.cells if not cells.dtype.is_nested() and 4 * cells.n_unique() > cells.count()]


def find_id_column(table: Table, ends: pl.Series, taken: Collection[str | None]) -> str:
    """The column that holds most of the ids in `ends`, the ids that the edges name."""
    # Neo4j marks the column in its header.
    if len(marked := [name for name in table.columns if re.fullmatch(r".*:ID(\(.*\))?", name)]) == 1:
        return marked[0]
    wanted = id_keys(ends.gather_every(len(ends) // _SAMPLE_SIZE + 1).unique()).unique()
    candidates = (cells for cells in id_candidates(table) if cells.name not in taken)
    overlaps = {cells.name: int(wanted.is_in(id_keys(cells).implode()).sum()) for cells in candidates}
    if not (best := max(overlaps.values(), default=0)):
        raise InputError(
            f"No column of {table.file} holds the ids that the edges use, such as "
            f"{listing(ends.head(3).to_list())}. Check that the two files belong together."
        )
    rivals = [column for column in overlaps if overlaps[column] == best]
    distinct = {column for column in overlaps if table[column].n_unique() > 0.9 * len(table)}
    if rivals == [table.index_column]:
        # Row numbers have no gaps, so they can outdo true ids of which the table lacks a few.
        rivals = [
            column for column in overlaps if column in rivals or (column in distinct and 2 * overlaps[column] > best)
        ]
    # Two copies of the ids are no dilemma. A row counter beside ids in another order is one.
    if all(id_keys(table[column]).equals(id_keys(table[rivals[0]])) for column in rivals[1:]):
        return min(rivals, key=lambda column: (name_key(column) not in _ID_NAMES, _has_no_name(table, column)))
    named = [column for column in rivals if name_key(column) in _ID_NAMES]
    # A feature with repeated values can hold all the ids of a few edges by chance.
    serious = [
        column for column in rivals if column in named or (column in distinct and not _has_no_name(table, column))
    ]
    if len(named) == 1 and serious == named:
        return named[0]
    raise InputError(
        f"In {table.file}, the columns {listing(rivals)} match the ids in the edges equally well. "
        f"Name the id column with {option('id')}."
    )


def _has_no_name(table: Table, column: str) -> bool:
    return column == table.index_column or column.startswith(("column ", "Unnamed: "))


def one_row_per_node(table: Table, column: str, ends: pl.Series) -> Table:
    """Drop totals, copies of the header and copies of rows; refuse a missing id or two rows for one id."""
    last = [str(cell) for cell in table.cells.row(-1) if cell is not None]
    if last[0].casefold().rstrip(":") in ("total", "totals", "grand total", "sum") and (
        table[column][-1] is None or (table[column][-1] == last[0] and last[0] not in ends)
    ):
        note(f"{table.where(-1)}: skipped a row of totals.")
        table = table.filter(table.lines != table.lines[-1])
    if table.separator and column in table[column] and column not in ends:
        is_header = table.cells.select(
            pl.all_horizontal(cells.eq_missing(cells.name) for cells in table.cells)
        ).to_series()
        if is_header.any():
            note(f"{table.where(is_header.arg_true()[0])}: skipped this and any other copy of the header.")
            table = table.filter(~is_header)
    if table[column].has_nulls():
        where = table.first(column, table[column].is_null())
        raise InputError(f"{where}, but each node needs an id. Fill the cell or remove the row.")
    if id_keys(table[column]).is_unique().all():
        return table
    is_original = table.cells.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    if not is_original.all():
        note(f"{table.where((~is_original).arg_true()[0])}: skipped this and any other repeated row.")
    table = table.filter(is_original)
    keys = id_keys(table[column])
    if (repeats := ~keys.is_first_distinct()).any():
        earlier = table.lines[(keys == keys.filter(repeats)[0]).arg_true()[0]]
        raise InputError(
            f"{table.first(column, repeats)}, as {table.unit} {earlier} does. "
            f"Give each node one row, or name another id column with {option('id')}."
        )
    return table
