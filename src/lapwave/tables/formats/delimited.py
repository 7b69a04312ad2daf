"""Split comma-, semicolon-, tab-, bar- and space-separated text into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import mode

import polars as pl

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.formats.quotes import escape_stray_quotes
from lapwave.tables.layout import SAMPLE_ROWS, find_top, frame_table, is_short_header, names_columns
from lapwave.tables.table import Table
from lapwave.wording import count

# In order of preference: a semicolon file may have a decimal comma on each line, but not the reverse.
_SEPARATORS = "\t;|, "
_REMARK = re.compile(r"[#%]([\s#%]|$)|```|sep=.$")
# A remark may lack the space after its mark, but so does an id such as #hashtag.
MARKS = ("#", "%")
SAMPLE_CHARACTERS = 1 << 21

Grid = tuple[pl.DataFrame, pl.Series]


@dataclass(frozen=True)
class Dialect:
    file: str
    separator: str
    width: int
    top: int  # the number of lines above the table
    lacks_corner: bool = False  # whether the header leaves out the cell above the row labels
    has_marked_ids: bool = False  # whether rows below the first start with one of `MARKS`


def read_delimited(file: str, text: str) -> Table:
    """Read a table from text whose lines end in a line feed."""
    dialect, body = find_dialect(file, text)
    short: list[int] = []
    grid = split_rows(dialect, body, dialect.top, short)
    note(*describe_short(file, short))
    return frame_table(file, *grid, "line", dialect.separator)


def find_dialect(file: str, text: str) -> tuple[Dialect, str]:
    """How the table at the start of `text` is written, and the text from its first row on."""
    sample = sample_lines(text)
    separator = find_separator(sample)
    if separator == " ":
        sample = [line.replace("\t", " ") for line in sample]
    rows = _sample_rows(sample, separator)
    if not any(map(any, rows.values())):
        raise InputError(f"{file} is empty.")
    rows = _without_leading_remarks(rows)
    top = list(rows)[find_top(list(rows.values()))]
    width = len(rows[top])
    body = [row for start, row in rows.items() if start >= top and any(row)]
    # The sample may end inside its last row.
    body = body[:-1] if len(text) > SAMPLE_CHARACTERS and len(body) > 1 else body
    lacks_corner = is_short_header(rows.get(top - 1, []), body, is_quoted=sample[top - 1].startswith('"'))
    top -= lacks_corner
    has_marked_ids = any(len(row) == width and row[0].startswith(MARKS) for row in body[1:])
    if titles := sum(any(row) for start, row in rows.items() if start < top):
        note(f"{file}: skipped {count(titles, 'line')} above the table, which starts at line {top + 1}.")
    dialect = Dialect(file, separator, width, top, lacks_corner, has_marked_ids)
    return dialect, text[sum(len(line) + 1 for line in sample[:top]) :]


def sample_lines(text: str) -> list[str]:
    return text[:SAMPLE_CHARACTERS].split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]


def is_remark(line: str) -> bool:
    return bool(_REMARK.match(line))


def split_rows(dialect: Dialect, text: str, skipped: int, short: list[int]) -> Grid:
    """The cells of whole rows that follow `skipped` lines. Lines with too few cells are added to `short`."""
    text = text.replace("\t", " ") if dialect.separator == " " else text
    # Joining files leaves each one's byte-order mark at the start of a line.
    text = text if text.isascii() else text.replace("\n\ufeff", "\n").removeprefix("\ufeff")
    if dialect.lacks_corner and skipped == dialect.top:
        text = '""' + dialect.separator + text
    return _split_plain(text, dialect.separator, dialect.width, skipped) or _split_any(dialect, text, skipped, short)


def describe_short(file: str, lines: list[int]) -> list[str]:
    note = "{}, line {} has too few cells ({} in all); the last cells count as empty."
    return [note.format(file, lines[0], count(len(lines), "line"))] if lines else []


def _sample_rows(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Each row's cells, by the index of its first line: a quoted cell may span several. Remarks have no cells."""
    lines = ["" if _REMARK.match(line) else line.strip() if separator == " " else line for line in lines]
    split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    rows, start = {}, 0
    # With the wrong separator, a long line is one cell, too long for the csv module.
    with suppress(csv.Error):
        if any('"' in line for line in lines):
            width = mode(len(next(split([line]))) for line in lines if line)
            lines = escape_stray_quotes("\n".join(lines), separator, width).split("\n")
        for row in (reader := split(lines)):
            rows[start], start = [cell.strip() for cell in row], reader.line_num
    return rows or {0: lines[:1]}


def _without_leading_remarks(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Empty the marked rows at the top, down to the last that can be neither the header nor data."""
    plain = {start: row for start, row in rows.items() if any(row) and not row[0].startswith(MARKS)}
    if not plain:
        return rows
    first = min(plain)
    top, *below = plain.values()
    widths = set() if names_columns(top, below) else {len(row) for row in plain.values()}
    last = max((start for start, row in rows.items() if start < first and row and len(row) not in widths), default=-1)
    return {start: row if start > last else [] for start, row in rows.items()}


def find_separator(lines: list[str]) -> str:
    """The separator that cuts the largest share of rows into the same number of cells."""
    unmarked = ["" if line.startswith(MARKS) else line for line in lines]
    lines = unmarked if sum(map(bool, unmarked)) > 1 else lines

    def agreement(separator: str) -> float:
        rows = list(filter(any, _sample_rows(lines, separator).values()))
        # The sample may end inside its last row.
        rows = rows[: -1 if len(lines) == SAMPLE_ROWS else None][:50] or rows
        if separator == " " and any(row[0].endswith(tuple(_SEPARATORS)) for row in rows[-1:]):
            return 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values()) / len(rows) if widths and 2 * widths.total() >= len(rows) else 0

    text = "".join(lines)
    scores = {separator: agreement(separator) if separator in text else 0 for separator in _SEPARATORS}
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
    # A row that is too short ends in a null.
    may_be_short = cells.to_series(-1).has_nulls()
    is_whole = grid.width == width and (not may_be_short or text.count(separator) >= (width - 1) * cells.height)
    has_remarks = cells.to_series().str.starts_with("# ").any()
    return (cells, lines) if is_whole and not has_remarks else None


def _split_any(dialect: Dialect, text: str, skipped: int, short: list[int]) -> Grid:
    """Split row by row, which copes with loose quoting and can name the line at fault."""
    file, separator, width = dialect.file, dialect.separator, dialect.width
    lines: list[int] = []

    def rows() -> Iterator[list[str]]:
        for line, row in _numbered_rows(file, escape_stray_quotes(text, separator, width), separator, skipped):
            if len(row) != width:
                if not "".join(row).strip() or _REMARK.match(row[0]):
                    continue
                is_misfit = len(row) == 1 or "".join(row[width:]).strip()
                if is_misfit and row[0].startswith(MARKS) and not dialect.has_marked_ids:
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
