"""Read a table that may be larger than memory, some rows at a time. Every piece has the columns of the first."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from lapwave.errors import InputError
from lapwave.io.delimited import describe_short, find_dialect, split_rows
from lapwave.io.layout import frame_table
from lapwave.io.readers import PARQUET, extension, is_delimited, read_table, reading, text_blocks
from lapwave.io.store.arrays import scan_frame
from lapwave.io.table import Table
from lapwave.io.typed import typed_table

PIECE_BYTES = 1 << 25


def read_pieces(path: Path | Table, encoding: str | None, notes: list[str]) -> Iterator[Table]:
    """At least one piece, and none that is empty. Only delimited text and Parquet come in several."""
    if isinstance(path, Path) and path.exists() and extension(path) in PARQUET:
        return _checked(path, _parquet_pieces(path))
    if isinstance(path, Path) and is_delimited(path):
        return _checked(path, _delimited_pieces(str(path), text_blocks(path, encoding, PIECE_BYTES), notes))
    return iter([read_table(path, encoding, notes)])


def named_like(first: Table, pieces: Iterable[Table]) -> Iterator[Table]:
    """`first`, whose header has been settled since it was read, and then the other pieces under its names."""
    yield first
    for piece in pieces:
        cells = piece.cells.rename(dict(zip(piece.columns, first.columns, strict=True)))
        yield replace(first, cells=cells, lines=piece.lines)


def at_least(rows: int, pieces: Iterable[Table]) -> Iterator[Table]:
    """The same rows, in pieces of which all but the last have at least this many."""
    group: list[Table] = []
    for piece in chain(pieces, [None]):
        group += [] if piece is None else [piece]
        if group and (piece is None or sum(map(len, group)) >= rows):
            lines = pl.concat([table.lines for table in group])
            yield replace(group[0], cells=pl.concat([table.cells for table in group]), lines=lines)
            group = []


def _checked(path: Path, pieces: Iterator[Table]) -> Iterator[Table]:
    filled = (replace(piece, is_piece=True) for piece in pieces if len(piece))
    if (first := next(filled, None)) is None:
        raise InputError(f"{path} has no rows of data.")
    return chain([first], filled)


def _parquet_pieces(path: Path) -> Iterator[Table]:
    with reading(path, "Parquet", pl.exceptions.PolarsError):
        frame = scan_frame(path)
        # A cell takes about 16 bytes in memory.
        rows = max(PIECE_BYTES // (16 * max(frame.collect_schema().len(), 1)), 1)
        start = 1
        for piece in frame.collect_batches(chunk_size=rows):
            yield typed_table(str(path), piece, pl.int_range(start, start + piece.height, eager=True))
            start += piece.height


def _delimited_pieces(file: str, blocks: Iterator[str], notes: list[str]) -> Iterator[Table]:
    dialect, body = find_dialect(file, next(blocks), notes)
    short: list[int] = []
    kept: list[int] = []
    skipped = dialect.top
    for text in _whole_rows(chain([body], blocks), dialect.separator):
        # Polars would pass over empty lines at the start without counting them.
        rows, start, skipped = text.lstrip("\n"), skipped, skipped + text.count("\n")
        if not rows:
            continue
        grid, lines = split_rows(dialect, rows, start + len(text) - len(rows), short)
        if not kept:
            kept = [position for position, cells in enumerate(grid) if cells.count()]
            yield frame_table(file, grid, lines, "line", dialect.separator)
            continue
        for position, cells in enumerate(grid):
            if position not in kept and cells.count():
                raise InputError(
                    f"{file}, line {lines[cells.is_not_null().arg_true()[0]]} has a value in column {position + 1}, "
                    "which has no name and is empty in the first rows. Name the column in the header."
                )
        yield Table(file, grid[:, kept], lines)
    notes += describe_short(file, short)


def _whole_rows(blocks: Iterable[str], separator: str) -> Iterator[str]:
    """The same text, cut only between rows, and so not at a line end within quotes."""
    mark = r" \t" if separator == " " else f"\\x{ord(separator):02x}"
    # As the csv module reads it: a quote counts only at the start of a cell, and two within stand for one.
    cell = f' *(?:"(?:[^"]|"")*"(?:[^"{mark}\\n][^{mark}\\n]*)?|[^ "{mark}\\n][^{mark}\\n]*)?'
    rest = ""
    for block in blocks:
        text = rest + block
        end = text.rfind("\n") + 1
        if '"' in text:
            whole = pl.Series([text]).str.extract(f"\\A(?:(?:{cell}[{mark}])*{cell}\\n)*", 0).item()
            # No row is as long as two blocks, so a quote was left open. Splitting the text says where.
            end = len(whole) or (end if len(text) > 2 * PIECE_BYTES else 0)
        if end:
            yield text[:end]
        rest = text[end:]
    if rest:
        yield rest
