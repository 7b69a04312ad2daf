"""Find and check the id column of a node table."""

import re
from collections.abc import Collection

import polars as pl

from lapwave.errors import InputError
from lapwave.tables.ids import count_among, id_keys
from lapwave.tables.stray_rows import skip, without_stray_rows
from lapwave.tables.table import Table, name_key
from lapwave.wording import listing, option

_SAMPLE_SIZE = 200_000
_FRACTION = re.compile(r"^-?\d*[.,]\d*[1-9]\d*$")
_FIRST_CELLS = 8
_ID_NAMES = ("id", "node", "node_id")


def id_candidates(table: Table) -> list[pl.Series]:
    """The columns with enough distinct values to hold ids, even if some rows are repeated."""
    return list(filter(_could_hold_ids, table.cells))


def _could_hold_ids(cells: pl.Series) -> bool:
    return not cells.dtype.is_nested() and 4 * cells.n_unique() > cells.count()


def _starts_with_fractions(cells: pl.Series) -> bool:
    return 2 * sum(bool(_FRACTION.match(str(cell))) for cell in cells.head(_FIRST_CELLS).to_list()) > _FIRST_CELLS


def id_rank(table: Table, column: str) -> tuple[bool, ...]:
    """Of columns that match the ids equally well, the least is the likeliest: `id`, `sensor_id`, then any name."""
    key = name_key(column)
    return key not in _ID_NAMES, table.is_unnamed(column), not key.endswith("_id")


def find_id_column(table: Table, ends: pl.Series, taken: Collection[str | None]) -> str:
    """The column that holds most of the ids in `ends`, the ids that the edges name."""
    # Neo4j marks the column in its header.
    if len(marked := [name for name in table.columns if re.fullmatch(r".*:ID(\(.*\))?", name)]) == 1:
        return marked[0]
    wanted = id_keys(ends.gather_every(len(ends) // _SAMPLE_SIZE + 1).unique()).unique()
    columns = [cells for cells in table.cells if cells.name not in taken]
    if not wanted.str.contains(_FRACTION.pattern).any():
        # Matching costs most in a wide table of measurements, whose first cells rule them out.
        columns = [cells for cells in columns if not _starts_with_fractions(cells)]
    candidates = filter(_could_hold_ids, columns)
    overlaps = {cells.name: count_among(wanted, id_keys(cells)) for cells in candidates}
    if not (best := max(overlaps.values(), default=0)):
        raise InputError(
            f"No column of {table.file} holds the ids that the edges use, such as "
            f"{', '.join(map(table.quote, ends.head(3)))}. Check that the two files belong together."
        )
    tied = [column for column in overlaps if overlaps[column] == best]
    distinct = {column for column in overlaps if table[column].n_unique() > 0.9 * len(table)}
    if tied == [table.index_column]:
        # Row numbers have no gaps, so they can outdo true ids of which the table lacks a few.
        tied = [column for column in overlaps if column in tied or (column in distinct and 2 * overlaps[column] > best)]
    # Two copies of the ids are no dilemma. A row counter beside ids in another order is one.
    if all(id_keys(table[column]).equals(id_keys(table[tied[0]])) for column in tied[1:]):
        return min(tied, key=lambda column: id_rank(table, column))
    named = [column for column in tied if name_key(column) in _ID_NAMES]
    # A feature with repeated values can hold all the ids of a few edges by chance.
    serious = [column for column in tied if column in named or (column in distinct and not table.is_unnamed(column))]
    if len(named) == 1 and serious == named:
        return named[0]
    raise InputError(
        f"In {table.file}, the columns {listing(tied)} match the ids in the edges equally well. "
        f"Name the id column with {option('id')}."
    )


def one_row_per_node(table: Table, column: str, ends: pl.Series) -> Table:
    """Drop totals, copies of the header and copies of rows; refuse a missing id or two rows for one id."""
    table = without_stray_rows(table, column, ends)
    table.check_filled(column, "each node needs an id")
    if id_keys(table[column]).is_unique().all():
        return table
    table = skip(table, ~table.cells.select(pl.struct(pl.all()).is_first_distinct()).to_series(), "repeated row")
    keys = id_keys(table[column])
    if (repeats := ~keys.is_first_distinct()).any():
        earlier = table.lines[(keys == keys.filter(repeats)[0]).arg_true()[0]]
        raise InputError(
            f"{table.first(column, repeats)}, as {table.unit} {earlier} does. "
            f"Give each node one row, or name another id column with {option('id')}."
        )
    return table
