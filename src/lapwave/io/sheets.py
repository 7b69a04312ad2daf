"""Find the sheets of edges and of nodes, where one workbook is given for both."""

import math
from itertools import permutations
from pathlib import Path
from typing import Any

import polars as pl

from lapwave.errors import InputError
from lapwave.notes import collecting
from lapwave.tables.formats.workbooks import is_workbook, read_sheets, sheet_path, sheet_table, split_sheet
from lapwave.tables.frames import MOSTLY
from lapwave.tables.ids import count_among, id_keys, jaccard
from lapwave.tables.table import Table
from lapwave.wording import listing

# Most nodes may lack an edge, but small counts also fall among ids from 1 by chance.
_LEAST_MATCH = 0.1


def find_sheets(*given: Path | Table | None) -> dict[str, Any]:
    """By role, the sheets of the `given` edges, nodes and features, if the first two are one workbook of several."""
    paths = [path for path in given[:2] if isinstance(path, Path) and is_workbook(path)]
    if len(paths) < 2:
        return {}
    (book, edges), (other, nodes) = map(split_sheet, paths)
    if book.resolve() != other.resolve() or (edges and nodes) or len(sheets := read_sheets(book)) == 1:
        return {}
    with collecting():  # The chosen sheets are described when they are read.
        ids = {title: _Ids(sheet_table(book, rows)) for title, rows in sheets.items()}
    edge_titles = list(read_sheets(paths[0])) if edges else list(sheets)
    node_titles = list(read_sheets(paths[1])) if nodes else list(sheets)
    # A sheet of staff with a column of managers is both, but then no other sheet names its ids.
    for pairs in permutations(sheets, 2), zip(sheets, sheets, strict=True):
        matches = {
            pair: ids[pair[0]].match(ids[pair[1]])
            for pair in pairs
            if pair[0] in edge_titles and pair[1] in node_titles
        }
        if (best := max(matches.values(), default=0)) >= _LEAST_MATCH:
            break
    # Two sheets that share ids may also match a little the wrong way round.
    chosen = [
        pair for pair, match in matches.items() if match >= max(best / 2, _LEAST_MATCH, matches.get(pair[::-1], 0))
    ]
    if len(chosen) != 1:
        example = chosen[0] if chosen else tuple(sheets)
        raise InputError(
            f"{book} has the sheets {listing(list(sheets))}, and their ids do not show which two hold the edges and "
            f"the nodes. Name them after the file, as in {sheet_path(book, example[0])}."
        )
    titles = dict(zip(("edges", "nodes"), chosen[0], strict=True))
    if given[2] == book and len(rest := [title for title in sheets if title not in chosen[0]]) == 1:
        titles["features"] = rest[0]
    return {role: sheet_path(book, title) for role, title in titles.items()}


class _Ids:
    """The distinct cells of each column of a sheet."""

    def __init__(self, table: Table) -> None:
        self.rows = len(table)
        self.columns = [id_keys(cells).drop_nulls().unique() for cells in table.cells]

    def match(self, nodes: "_Ids") -> float:
        """How well two of these columns agree with one that has a value for each row of `nodes`: 0 to 1."""
        keys = [cells for cells in nodes.columns if len(cells) > 0.9 * nodes.rows]
        return max((self._match(cells) for cells in keys), default=0) if len(self.columns) > 1 else 0

    def _match(self, keys: pl.Series) -> float:
        """The geometric mean of the two best Jaccard indices, among the columns that hold little but keys."""
        indices = [0.0, 0.0]
        indices += [
            jaccard(cells, keys) for cells in self.columns if count_among(cells, keys) >= MOSTLY * len(cells) > 0
        ]
        return math.sqrt(math.prod(sorted(indices)[-2:]))
