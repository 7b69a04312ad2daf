"""Read edges some rows at a time, to the same result as in memory."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.edges.edge_tables import (
    as_konect,
    counts_in,
    describe_counts,
    is_konect,
    may_be_list,
    open_text,
    reshaped,
    without_wide_counts,
)
from lapwave.io.edges.ends import ends_by_name
from lapwave.io.edges.lines import find_reader
from lapwave.io.edges.numbering import MOST_EDGES
from lapwave.io.opened_tables import check_is_table
from lapwave.notes import note
from lapwave.tables.pieces import named_like, read_blocks, read_pieces, text_pieces
from lapwave.tables.readers import extension, is_delimited
from lapwave.tables.table import HEAD_ROWS, Table, concat_tables

_FEW_EDGES = 10_000


class EndSample:
    """The ends of evenly spaced edges. The first piece alone would mislead, since the rows may be sorted."""

    def __init__(self, columns: tuple[str, str]) -> None:
        self._cells = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        # Ends that are named as those of a graph are one kind, and a few show whether they keep to their times.
        self._most = _FEW_EDGES if ends_by_name(columns) else MOST_EDGES
        self._step = 1

    def add(self, piece: Table) -> None:
        self._cells = self._cells.vstack(piece.cells[:: self._step].select(self._cells.columns).cast(pl.String))
        while len(self._cells) > self._most:
            self._cells = self._cells.gather_every(2)
            self._step *= 2

    @property
    def ends(self) -> tuple[pl.Series, pl.Series]:
        return self._cells.to_series(0), self._cells.to_series(1)


def open_edge_pieces(source: Path | Table, encoding: str | None, rules: Rules, has_endpoints: bool) -> Iterator[Table]:
    """What `open_edges` gives, in pieces. A format that only its text shows comes whole."""
    check_is_table(source)
    if isinstance(source, Path) and is_delimited(source):
        blocks = read_blocks(source, encoding)
        head = ""
        while head.count("\n") <= HEAD_ROWS and (block := next(blocks, None)) is not None:
            head += block
        if find_reader(head, extension(source), has_endpoints):
            return iter([open_text(source, "".join([head, *blocks]), rules, has_endpoints)])
        if is_konect(head):
            blocks = (block.replace("\t", " ") for block in chain([head], blocks))
        else:
            blocks = chain([without_wide_counts(str(source), head)], blocks)
        pieces = text_pieces(source, blocks)
    else:
        head = ""
        pieces = read_pieces(source, encoding)
    first = next(pieces)
    return chain([as_konect(first, head, rules) or first], pieces)


def read_edge_pieces(source: Path | Table, encoding: str | None, rules: Rules, has_endpoints: bool) -> Iterator[Table]:
    """Only a table with a row for each edge comes in several pieces. Other forms are known only as a whole."""
    pieces = open_edge_pieces(source, encoding, rules, has_endpoints)
    first = next(pieces)
    if isinstance(first, EdgeTable):
        return chain([replace(first, is_piece=True)], pieces)
    if len(first) < 2 * len(first.columns) or may_be_list(first):
        return iter([_reshaped_whole(first, pieces, rules, has_endpoints)])
    if stated := counts_in(first):
        return _without_counts(first, pieces, stated)
    return chain([first], pieces)


def _reshaped_whole(first: Table, others: Iterator[Table], rules: Rules, has_endpoints: bool) -> Table:
    whole = concat_tables(list(named_like(first, others)))
    edges = reshaped(whole, rules, has_endpoints)
    if isinstance(edges, EdgeTable) and edges.is_numbered:
        raise InputError(
            f"{first.file} is an adjacency matrix with no labels, which a store cannot match to the nodes. "
            "Put the nodes' ids above its columns, or train from the files themselves."
        )
    return replace(edges, is_piece=True)


def _without_counts(first: Table, others: Iterator[Table], stated: set[int]) -> Iterator[Table]:
    """Hold the first row back until the number of the others shows whether it is an edge."""
    is_top = first.lines == first.lines[0]
    rows = 0
    for piece in chain([first.filter(~is_top)], others):
        rows += len(piece)
        yield piece
    if rows in stated:
        note(describe_counts(first.where(0)))
    else:
        yield first.filter(is_top)
