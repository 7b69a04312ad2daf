"""Settle whether a first row of words, which could be a header, is an edge."""

import re

import polars as pl

from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.edges.ends import ends_by_contents, ends_by_name, kinds_of
from lapwave.notes import warn
from lapwave.tables.id_column import id_candidates
from lapwave.tables.ids import occurs
from lapwave.tables.layout import is_figure
from lapwave.tables.table import Table

# Addresses, paths and handles have these, and the names of columns hardly ever.
_ID_MARKS = "@/"


def with_first_edge(edges: Table, nodes: Table | None) -> Table:
    """The edges with a doubtful header as their first row, if its ends are ids."""
    if edges.doubtful_header is None:
        return edges
    cells = edges.doubtful_cells(_likely_ends(edges))
    ids = named_ids(edges)
    if nodes is None:
        is_edge = any(occurs(cell, ids) or _is_formed_like(cell, ids) for cell in cells)
    else:
        # An id may be missing from the node table, but then other edges are likely to name it.
        ids += [*id_candidates(nodes), pl.Series(nodes.columns[:1] if nodes.doubtful_header else [])]
        is_edge = all(occurs(cell, ids) for cell in cells)
    return edges.with_header_as_data() if is_edge else edges


def named_ids(edges: Table) -> list[pl.Series]:
    """The likely ends, without the copies of a doubtful header that joining files leaves, and any listed nodes."""
    ends = [edges[name] for name in _likely_ends(edges)]
    if edges.doubtful_header and len(ends) == 2:
        first, second = edges.doubtful_cells(cells.name for cells in ends)
        is_other = ends[0].ne_missing(first) | ends[1].ne_missing(second)
        # Among a few rows, a copy is as likely a repeated edge.
        if is_other.sum() > 2:
            ends = [cells.filter(is_other) for cells in ends]
    return [*ends, edges.listed] if isinstance(edges, EdgeTable) and edges.listed is not None else ends


def warn_of_doubtful_header(edges: Table, ends: tuple[str, str]) -> None:
    """Say which row was taken for the header, where neither its words nor the rows below show that it is one."""
    if edges.doubtful_header is None or _is_word_above_figures(edges) or ends_by_name(ends) or kinds_of(ends):
        return
    warn(
        f"Took {edges.unit} {edges.doubtful_header[1]} of {edges.file} for the header, since no other edge names "
        f"{ends[0]!r} or {ends[1]!r}. If it is an edge, put a row with the names source and target above it."
    )


def _likely_ends(edges: Table) -> list[str]:
    rows = edges.with_header_as_data()
    by_contents = ends_by_contents(rows, rows.columns) if len(rows.columns) > 2 else None
    return [edges.columns[rows.columns.index(name)] for name in by_contents or rows.columns[:2]]


def _is_formed_like(cell: str, ids: list[pl.Series]) -> bool:
    """Whether the cell differs from a first id only in digits, as g1 does from g2, or shares a mark with it."""
    firsts = [str(cells[0]) for cells in ids if len(cells)]
    shares_mark = any(mark in cell and all(mark in first for first in firsts) for mark in _ID_MARKS)
    return shares_mark or re.sub(r"\d+", "0", cell) in [re.sub(r"\d+", "0", first) for first in firsts]


def _is_word_above_figures(edges: Table) -> bool:
    return any(all(map(is_figure, cells.drop_nulls())) for cells in edges.head)
