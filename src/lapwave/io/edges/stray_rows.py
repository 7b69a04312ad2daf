"""Rows of an edge table that are no edges: remarks, totals, the headers of joined files, and a first line of counts."""

from collections.abc import Sequence

import polars as pl

from lapwave.tables.formats.delimited import MARKS
from lapwave.tables.id_column import id_candidates
from lapwave.tables.ids import id_keys
from lapwave.tables.layout import END_NAMES
from lapwave.tables.stray_rows import repeated_headers, skip, without_headers, without_totals
from lapwave.tables.table import Table


def without_stray_edges(table: Table, ends: tuple[str, str], nodes: Table | None) -> Table:
    """Drop remarks, totals and repeated headers. A row stays if the `nodes`, or else the others, bear out its ids."""
    # A node may be called Total, but then its edge has two ends.
    if lacking := [column for column in ends if len(table) and table[column][-1] is None]:
        table = without_totals(table, lacking[0])
    start, end = (table[column] for column in ends)
    if table.unit == "edge" or not start.dtype == end.dtype == pl.String:
        return table
    is_header = repeated_headers(table, ends, END_NAMES)
    # Only text files have remarks, which start a line.
    first = table.cells.to_series() if table.separator else start.clear(len(table))
    is_marked = (first.str.starts_with(MARKS[0]) | first.str.starts_with(MARKS[1])).fill_null(False) & ~is_header
    if not (suspects := is_header | is_marked).any():
        return table

    known = id_candidates(nodes) if nodes else [start.filter(~suspects), end.filter(~suspects)]
    ids = id_keys(pl.concat([cells.cast(pl.String) for cells in known] or [start.clear()]).unique()).drop_nulls()
    is_known = [id_keys(cells).is_in(ids.implode()).fill_null(False) for cells in (start, end)]
    is_header &= ~is_known[0] & ~is_known[1]
    are_numbered = len(ids) > 0 and ids.str.contains(r"^\d+$").all()
    is_usual = 2 * is_marked.sum() > len(table) and not are_numbered
    has_marked_ids = is_usual or pl.concat([ids, end.filter(is_marked)]).str.contains("^[#%]").any()
    # An edge that was struck out, as in `#1 2` or `# ann bob`, names known nodes, but is no edge either.
    is_struck = start.str.contains(r"^[#%]( |$|\d+$)" if are_numbered else r"^[#%]( |$)")
    # Prose has spaces, but hardly ever the one comma or tab of a row.
    is_prose = end.str.contains(r"^\D+$") & (table.separator == " " or are_numbered)
    is_prose &= ~is_known[1] & ~_has_figures(table, ends)
    is_remark = is_marked & ~is_known[0] & (is_struck | is_prose).fill_null(True) & (not has_marked_ids)
    is_remark |= is_marked & end.is_null()
    return skip(without_headers(table, ends, is_header), is_remark.filter(~is_header), "remark")


def _has_figures(table: Table, ends: tuple[str, str]) -> pl.Series:
    """For each row, whether it has a number beside its ends, such as a weight."""
    found = pl.repeat(False, len(table), eager=True)
    for cells in table.cells.drop(ends).select(pl.col(pl.String)):
        found |= cells.cast(pl.Float64, strict=False).is_not_null()
    return found


def stated_above(rows: Sequence[Sequence[str]]) -> int:
    """The most edges that the first of these rows could state, as `stated_edges` finds them, or −1."""
    starts, ends = (pl.Series([row[at].strip() for row in rows[1:]]) for at in (0, 1))
    return max(stated_edges(rows[0], starts, ends), default=-1)


def stated_edges(row: Sequence[str | None], starts: pl.Series, ends: pl.Series) -> set[int]:
    """The numbers of edges that a first row would state if it held counts, as `n m` or `n n m`, above these ends.

    It is a row of counts if one of them is right. There are none unless its other count covers all the nodes.
    """
    cells = [str(cell) for cell in row if cell is not None]
    if not 2 <= len(cells) <= 3 or not all(cell.isdecimal() for cell in cells) or not len(starts):
        return set()
    numbers = list(map(int, cells))

    def nodes_in(rows: int) -> int:
        ids = pl.concat([starts.head(rows), ends.head(rows)])
        whole = ids.cast(pl.Int64, strict=False)
        return ids.n_unique() if whole.has_nulls() else int(whole.max())  # type: ignore[arg-type]

    # Most first rows fail on a sample, which saves reading all ids.
    if max(numbers) < nodes_in(1000):
        return set()
    nodes = nodes_in(len(starts))
    if len(numbers) == 2:
        return {edges for size, edges in (numbers, numbers[::-1]) if size >= nodes}
    return {numbers[2]} if max(numbers[:2]) >= nodes else set()
