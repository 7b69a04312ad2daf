"""Know an adjacency list, in which a line has a node and then its neighbours, and give it a row for each edge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lapwave.io.edges.stray_rows import stated_above
from lapwave.tables.layout import is_figure, is_unlike_ids
from lapwave.tables.table import Table

Line = tuple[int, list[str]]  # its number, and its filled cells
Rows = Sequence[Sequence[str]]

# In fewer lines, small numbers agree by chance.
_TELLING_LINES = 20


@dataclass(frozen=True)
class EdgeTable(Table):
    """The edges of a file that has another `form` than a row for each, and may list nodes that have none."""

    form: str | None = None
    listed: pl.Series | None = None
    is_numbered: bool = False  # whether the ids are merely the positions of a matrix's rows
    is_undirected: bool = False  # whether the file says so
    is_weighted: bool | None = None  # whether it says that a third column holds weights, if it says
    is_bipartite: bool | None = None  # whether it says that each end has ids of its own, if it says
    # The ids of a graph file's nodes, and the ends as positions among them, so that each id is looked up only once.
    numbering: tuple[pl.Series, np.ndarray] | None = None


def could_be_list(rows: Rows) -> bool:
    """Whether these first rows leave it open: no node has two, and the first is not a line of counts."""
    if len({row[0] for row in rows}) < len(rows):
        return False
    has_one_width = len({len(row) for row in rows[1:]}) == 1 and len(rows[1]) > 1
    return not has_one_width or stated_above(rows) < len(rows) - 1


def is_list(rows: Rows) -> bool:
    """Whether all cells after the second are nodes too, and not the weights, times or remarks of edges."""
    if not could_be_list(rows):
        return False
    heads = {row[0] for row in rows}
    widths = set(map(len, rows))
    if is_unlike_ids(rows[0], rows[1:]) and len(rows[0]) == max(widths):
        return False
    seconds = {row[1] for row in rows if len(row) > 1}
    later = [cell for row in rows for cell in row[2:]]
    if not later:
        return seconds <= heads and any(len(row) == 1 for row in rows[1:])
    are_numbered = all(cell.isdecimal() for cell in heads | seconds)
    if are_numbered != all(cell.isdecimal() for cell in later) and (are_numbered or not heads & set(later)):
        return False
    if not are_numbered and 2 * sum(is_figure(cell) and cell not in heads for cell in later) > len(later):
        return False
    if len(widths) > 2:
        return True
    share = len(set(later) & (heads | seconds)) / len(set(later))
    if not are_numbered:
        # Rows of one width may be triples, whose second cells are no nodes.
        return share > 0 and (len(widths) > 1 or bool(seconds & heads))
    if any(len(set(row[1:])) < len(row) - 1 for row in rows):
        return False
    if len(widths) > 1:
        return share >= 0.5 or max(widths) - min(widths) > 1
    # Each node has as many neighbours, as in a ring or among nearest neighbours. So has each edge one weight.
    pairs = {(row[0], cell) for row in rows for cell in row[1:]}
    is_varied = all(2 * len(set(cells)) > len(rows) for cells in zip(*rows, strict=True))
    are_mutual = all((end, start) in pairs for start, end in pairs)
    return share == 1 and (are_mutual or (is_varied and len(rows) >= _TELLING_LINES))


def split_neighbors(rows: Rows) -> list[list[str]] | None:
    """Rows of a node and one cell of neighbours, such as `b;c` or `[2, 3]`, with that cell split.

    None unless many of its parts are nodes, as those of a name such as `Ann Lee` are not.
    """
    heads = {row[0] for row in rows}
    cells = ["".join(row[1:]) for row in rows]
    separator = next((mark for mark in ";|, " if any(mark in cell and cell not in heads for cell in cells)), None)
    if separator is None:
        return None
    lists = [
        [cell] if cell in heads else list(filter(None, (part.strip(" []{}'\"") for part in cell.split(separator))))
        for cell in cells
    ]
    parts = [part for items in lists if len(items) > 1 for part in items]
    if not parts or 2 * sum(part in heads for part in parts) < len(parts):
        return None
    return [[row[0], *items] for row, items in zip(rows, lists, strict=True)]


def list_edges(file: str, lines: Sequence[Line], may_have_kinds: bool) -> EdgeTable:
    table = spread(file, lines, ["source", "target"], "an adjacency list")
    if may_have_kinds and _are_numbered_apart(table):
        return spread(file, lines, ["user", "item"], "a list of each user's items")
    return table


def spread(file: str, lines: Sequence[Line], names: Sequence[str], form: str) -> EdgeTable:
    """A row for each of a line's last cells. Its first cells fill all the named columns but the last."""
    shared = len(names) - 1
    linked = [line for line in lines if len(line[1]) > shared]
    rows = np.repeat(np.arange(len(linked)), [len(cells) - shared for _, cells in linked])
    columns = [pl.Series([cells[at] for _, cells in linked], dtype=pl.String).gather(rows) for at in range(shared)]
    columns.append(pl.Series([cell for _, cells in linked for cell in cells[shared:]], dtype=pl.String))
    numbers = pl.Series([number for number, _ in linked], dtype=pl.Int64).gather(rows)
    lone = pl.Series([cells[0] for _, cells in lines if len(cells) == 1], dtype=pl.String)
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return EdgeTable(file, frame, numbers, has_names=True, form=form, listed=lone)


def _are_numbered_apart(table: Table) -> bool:
    """Whether the lines and their entries count two kinds of thing from the same start, as LightGCN's files do.

    Then the two counts end far apart, and 3 lists 5 no more often than chance if 5 lists 3.
    """
    start, end = (cells.cast(pl.UInt32, strict=False) for cells in table.cells)
    if start.has_nulls() or end.has_nulls() or start.n_unique() < _TELLING_LINES:
        return False
    source, target = (cells.to_numpy().astype(np.uint64) for cells in (start, end))
    smaller, larger = sorted([source.max(), target.max()])
    is_counted = start.n_unique() > 0.9 * source.max()
    # A tree, or any list that names each edge once, runs one way between the numbers that both counts reach.
    shared = np.maximum(source, target) <= smaller
    source = source[shared]
    target = target[shared]
    is_mixed = min((source < target).sum(), (source > target).sum()) > 0.1 * len(source)
    mutual = np.isin(source << 32 | target, target << 32 | source).sum()
    return bool(is_counted and smaller < 0.8 * larger and is_mixed and mutual < 0.3 * len(source))
