"""A node table that lies on disk, from which a column is read when it is asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.io.store.arrays import Place, Spool
from lapwave.tables.id_column import id_candidates, one_row_per_node
from lapwave.tables.ids import id_keys, locate
from lapwave.tables.table import HEAD_ROWS, Table

_SAMPLE_ROWS = 256  # of each piece
_MOST_CANDIDATES = 6


@dataclass(frozen=True)
class SpooledCells:
    """A table in a spool. Each of its `pieces` is the lines of some rows, and the place of each column."""

    spool: Spool
    pieces: Sequence[tuple[pl.Series, dict[str, Place]]]

    def read(self, columns: Sequence[str], lines: pl.Series) -> pl.DataFrame:
        """These columns of the rows on these lines, which rise."""
        frames = []
        for own, places in self.pieces:
            wanted = lines[lines.search_sorted(own[0]) : lines.search_sorted(own[-1], "right")]
            if len(wanted):
                frame = pl.DataFrame([self.spool.get(places[column]) for column in columns])
                frames.append(frame if len(wanted) == len(own) else frame[own.search_sorted(wanted)])
        return pl.concat(frames, rechunk=True)


@dataclass(frozen=True, kw_only=True)
class SpilledTable(Table):
    """`cells` has only the columns that could hold ids, and `spooled` has them all."""

    spooled: SpooledCells
    # Readers ask for one column several times in a row.
    _latest: dict[str, pl.Series] = field(default_factory=dict, init=False)

    @property
    def columns(self) -> list[str]:
        return list(self.spooled.pieces[0][1])

    @cached_property
    def head(self) -> pl.DataFrame:
        return self.spooled.read(self.columns, self.lines.head(HEAD_ROWS))

    def __getitem__(self, column: str) -> pl.Series:
        if column in self.cells:
            return self.cells.get_column(column)
        if column not in self._latest:
            self._latest.clear()
            self._latest[column] = self.spooled.read([column], self.lines).to_series()
        return self._latest[column]

    def one_row_per_node(self, column: str, ends: pl.Series) -> Table:
        """As the function of that name, which needs whole rows, and so is given only those that it could object to."""
        keys = id_keys(self[column])
        lines = self.lines.filter(
            keys.is_null() | keys.is_duplicated() | (keys == column) | (self.lines == self.lines[-1])
        )
        rows = Table(
            self.file, self.spooled.read(self.columns, lines), lines, self.unit, self.separator, self.has_names
        )
        dropped = lines.filter(~lines.is_in(one_row_per_node(rows, column, ends).lines.implode()))
        return self.filter(~self.lines.is_in(dropped.implode()))


def spill(pieces: Iterable[Table], edges: Table, folder: Path) -> SpilledTable:
    """Write the pieces into `folder`. `edges` has some of the edges, by which the likely id columns are known."""
    spool = Spool(folder / "nodes")
    written = []
    samples = []
    for piece in pieces:
        written.append((piece.lines, dict(zip(piece.columns, spool.put(piece.cells), strict=True))))
        # Spooled too, since a selection of long texts would keep those of the whole piece in memory.
        samples.append(spool.put(piece.cells.gather_every(len(piece) // _SAMPLE_ROWS + 1)))
    spooled = SpooledCells(spool, written)
    lines = pl.concat([lines for lines, _ in written], rechunk=True)
    sample = pl.concat([pl.DataFrame(list(map(spool.get, places))) for places in samples])
    resident = _likely_ids(replace(piece, cells=sample), edges) if len(written) > 1 else piece.columns
    cells = spooled.read(resident, lines)
    return SpilledTable(piece.file, cells, lines, piece.unit, piece.separator, piece.has_names, spooled=spooled)


def _likely_ids(sample: Table, edges: Table) -> list[str]:
    """The first column, one named id, and the few whose cells the edges name most often."""
    named = id_keys(pl.concat([cells.cast(pl.String) for cells in edges.cells if not cells.dtype.is_nested()]))
    candidates = [cells.drop_nulls().unique().cast(pl.String) for cells in id_candidates(sample)]
    likely = {sample.columns[0], sample.find("id")}
    if candidates:
        is_named = locate(pl.concat(candidates), named) >= 0
        hits = np.array([part.sum() for part in np.split(is_named, np.cumsum(list(map(len, candidates)))[:-1])])
        best = np.argsort(-hits, kind="stable")[:_MOST_CANDIDATES]
        likely |= {candidates[index].name for index in best if hits[index] or not hits.any()}
    return [column for column in sample.columns if column in likely]
