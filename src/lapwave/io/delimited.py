"""Split comma-, semicolon-, tab-, bar- and space-separated text into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import polars as pl

from lapwave.errors import InputError
from lapwave.io.layout import SAMPLE_ROWS, find_top, frame_table
from lapwave.io.table import Table, count

# In order of preference: a semicolon file may have a decimal comma on each line, but not the reverse.
_SEPARATORS = "\t;|, "
_REMARK = re.compile(r"[#%]([\s#%]|$)|```|sep=.$")
_SAMPLE_CHARACTERS = 1 << 21

Grid = tuple[pl.DataFrame, pl.Series]


@dataclass(frozen=True)
class Dialect:
    file: str
    separator: str
    width: int
    top: int  # the number of lines above the table


def read_delimited(file: str, text: str, notes: list[str]) -> Table:
    """Read a table from text whose lines end in a line feed."""
    dialect, body = find_dialect(file, text, notes)
    short: list[int] = []
    grid = split_rows(dialect, body, dialect.top, short)
    notes += describe_short(file, short)
    return frame_table(file, *grid, "line", dialect.separator)


def find_dialect(file: str, text: str, notes: list[str]) -> tuple[Dialect, str]:
    """How the table at the start of `text` is written, and the text from its first row on."""
    sample = text[:_SAMPLE_CHARACTERS].split("\n")[:SAMPLE_ROWS]
    separator = _find_separator(sample)
    if separator == " ":
        sample = [line.replace("\t", " ") for line in sample]
    rows = _sample_rows(sample, separator)
    if not any(map(any, rows.values())):
        raise InputError(f"{file} is empty.")
    top = list(rows)[find_top(list(rows.values()))]
    if titles := sum(any(row) for start, row in rows.items() if start < top):
        notes.append(f"{file}: skipped {count(titles, 'line')} above the table, which starts at line {top + 1}.")
    return Dialect(file, separator, len(rows[top]), top), text[sum(len(line) + 1 for line in sample[:top]) :]


def split_rows(dialect: Dialect, text: str, skipped: int, short: list[int]) -> Grid:
    """The cells of whole rows that follow `skipped` lines. Lines with too few cells are added to `short`."""
    text = text.replace("\t", " ") if dialect.separator == " " else text
    return _split_plain(text, dialect.separator, dialect.width, skipped) or _split_any(dialect, text, skipped, short)


def describe_short(file: str, lines: list[int]) -> list[str]:
    note = "{}, line {} has too few cells ({} in all); the last cells count as empty."
    return [note.format(file, lines[0], count(len(lines), "line"))] if lines else []


def _sample_rows(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Each row's cells, by the index of its first line: a quoted cell may span several. Remarks have no cells."""
    lines = ["" if _REMARK.match(line) else line.strip() if separator == " " else line for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = {}, 0
    # With the wrong separator, a long line is one cell, too long for the csv module.
    with suppress(csv.Error):
        for row in reader:
            rows[start], start = [cell.strip() for cell in row], reader.line_num
    return rows or {0: lines[:1]}


def _find_separator(lines: list[str]) -> str:
    """The separator that cuts the largest share of rows into the same number of cells."""

    def agreement(separator: str) -> float:
        rows = list(filter(any, _sample_rows(lines, separator).values()))
        # The sample may end inside its last row.
        rows = rows[: -1 if len(lines) == SAMPLE_ROWS else None][:50] or rows
        if separator == " " and any(row[0].endswith(tuple(_SEPARATORS)) for row in rows[-1:]):
            return 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values()) / len(rows) if widths and 2 * widths.total() >= len(rows) else 0

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def _split_plain(text: str, separator: str, width: int, skipped: int) -> Grid | None:
    """Split on all cores. Returns None unless each line is blank or one whole row, with no stray quotes."""
    if '"' in text:
        mark = f"\\x{ord(separator):02x}"
        cell = f'(?:(?:"[^"{mark}\\n]*")+|[^"{mark}\\n]*)'
        if not pl.Series([text]).str.contains(f"\\A(?:{cell}[{mark}\\n])*{cell}\\z").item():
            return None
    try:
        grid = pl.read_csv(text.encode(), has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.ComputeError:
        return None
    # Searching the text takes a tenth of the time of stripping each cell.
    is_bare = text.isascii() and not any(mark in text for mark in ' \t\v\f"' if mark != separator)
    lines = pl.int_range(skipped + 1, skipped + 1 + grid.height, eager=True)
    cells, lines = _without_empty_rows(grid, lines) if is_bare else trim(grid, lines)
    is_whole = grid.width == width and text.count(separator) >= (width - 1) * cells.height
    has_remarks = cells.to_series().str.starts_with("# ").any()
    return (cells, lines) if is_whole and not has_remarks else None


def _split_any(dialect: Dialect, text: str, skipped: int, short: list[int]) -> Grid:
    """Split row by row, which copes with loose quoting and can name the line at fault."""
    file, separator, width = dialect.file, dialect.separator, dialect.width
    lines: list[int] = []

    def rows() -> Iterator[list[str]]:
        for line, row in _numbered_rows(file, text, separator, skipped):
            if len(row) != width:
                if not "".join(row).strip() or _REMARK.match(row[0]):
                    continue
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"{file}, line {line} has {len(row)} cells, but line {dialect.top + 1} has {width}. "
                        f"Put quotes around a cell that contains {separator!r}, or remove the extra cells."
                    )
                if len(row) < width:
                    short.append(line)
                row = (row + [""] * width)[:width]
            lines.append(line)
            yield row

    # In batches, because Python's strings take many times the memory of a frame.
    stream, schema = rows(), {str(position): pl.String for position in range(width)}
    batches = iter(lambda: list(islice(stream, 50_000)), [])
    frames = [pl.DataFrame(batch, schema, orient="row") for batch in batches]
    return trim(pl.concat(frames or [pl.DataFrame(schema=schema)]), pl.Series(lines, dtype=pl.Int64))


def _numbered_rows(file: str, text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    # The empty line at the end is a row of its own, unless a quote that is never closed swallows it.
    line, start, row = skipped + 1, skipped + 1, []
    try:
        for row in csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True):
            start, line = line, line + 1 + "".join(row).count("\n")
            yield start, row
    except csv.Error as error:
        raise InputError(f"{file}, line {line}: {error}. Check that each quote there is closed.") from None
    if row:
        raise InputError(f'{file}, line {start} opens a quote (") that is never closed. Close or remove it.')


def trim(grid: pl.DataFrame, lines: pl.Series) -> Grid:
    """Strip padding from text, turn empty cells into nulls and drop empty rows."""
    text = pl.col(pl.String).str.strip_chars()
    return _without_empty_rows(grid.with_columns(pl.when(text != "").then(text)), lines)


def _without_empty_rows(grid: pl.DataFrame, lines: pl.Series) -> Grid:
    if not all(column.has_nulls() for column in grid):
        return grid, lines
    filled = grid.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return grid.filter(filled), lines.filter(filled)
