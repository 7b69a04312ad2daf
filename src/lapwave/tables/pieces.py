"""Read a table that may be larger than memory, some rows at a time. Every piece has the columns of the first."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from lapwave import scratch
from lapwave.errors import InputError
from lapwave.tables.formats.delimited import Dialect, find_dialect, note_short, split_rows
from lapwave.tables.formats.parquet import is_parquet, parquet_pieces
from lapwave.tables.formats.quotes import escape_stray_quotes, whole_rows_end
from lapwave.tables.layout import frame_table
from lapwave.tables.readers import is_delimited, read_table, text_blocks
from lapwave.tables.table import Table, concat_tables

PIECE_BYTES = 1 << 25
# No row is this long, so a quote that stays open for longer is never closed.
_LONGEST_ROW = 1 << 26


def read_pieces(path: Path | Table, encoding: str | None) -> Iterator[Table]:
    """At least one piece, and none that is empty. Only delimited text and Parquet come in several."""
    if isinstance(path, Path) and is_parquet(path):
        return _checked(path, parquet_pieces(path, PIECE_BYTES))
    if isinstance(path, Path) and is_delimited(path):
        return text_pieces(path, read_blocks(path, encoding))
    return iter([read_table(path, encoding)])


def read_whole(path: Path | Table, encoding: str | None) -> Table:
    """As `read_table`. On disk, memory holds one piece at a time."""
    if not scratch.uses_disk():
        return read_table(path, encoding)
    return joined(read_pieces(path, encoding))


def joined(pieces: Iterator[Table]) -> Table:
    """One table, of which each piece is `kept` as it comes."""
    named = named_like(next(pieces), pieces)
    kept = [replace(each, cells=scratch.kept(each.cells), lines=scratch.kept(each.lines)) for each in named]
    return replace(concat_tables(kept), is_piece=False)


def read_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    return text_blocks(path, encoding, PIECE_BYTES)


def text_pieces(path: Path, blocks: Iterator[str]) -> Iterator[Table]:
    return _checked(path, _delimited_pieces(str(path), blocks))


def named_like(first: Table, pieces: Iterable[Table]) -> Iterator[Table]:
    """`first`, whose header has been settled since it was read, and then the other pieces under its names."""
    yield first
    for piece in pieces:
        cells = piece.cells.rename(dict(zip(piece.columns, first.columns, strict=True)))
        yield replace(first, cells=cells, lines=piece.lines)


def at_least(rows: int, pieces: Iterable[Table]) -> Iterator[Table]:
    """The same rows, in pieces of which all but the last have at least this many."""
    group: list[Table] = []
    for piece in pieces:
        group.append(piece)
        if sum(map(len, group)) >= rows:
            yield concat_tables(group)
            group = []
    if group:
        yield concat_tables(group)


def _checked(path: Path, pieces: Iterator[Table]) -> Iterator[Table]:
    filled = (replace(piece, is_piece=True) for piece in pieces if len(piece))
    if (first := next(filled, None)) is None:
        raise InputError(f"{path} has no rows of data.")
    return chain([first], filled)


def _delimited_pieces(file: str, blocks: Iterator[str]) -> Iterator[Table]:
    dialect, body = find_dialect(file, next(blocks))
    short: list[int] = []
    kept: list[int] = []
    skipped = dialect.top
    for text in _whole_rows(chain([body], blocks), dialect):
        # Polars would pass over empty lines at the start without counting them.
        rows = text.lstrip("\n")
        start = skipped
        skipped = skipped + text.count("\n")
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
    note_short(file, short)


def _whole_rows(blocks: Iterable[str], dialect: Dialect) -> Iterator[str]:
    """The same text, cut only between rows, and so not at a line end within quotes."""
    separator = dialect.separator
    rest = ""
    for block in blocks:
        text = rest + (block.replace("\t", " ") if separator == " " else block)
        end = text.rfind("\n") + 1
        if '"' in text:
            lines = escape_stray_quotes(text[:end], separator, dialect.width, is_complete=False)
            text = lines + text[end:]
            end = whole_rows_end(text, separator) or (len(lines) if len(text) > _LONGEST_ROW else 0)
        if end:
            yield text[:end]
        rest = text[end:]
    if rest:
        yield rest
