"""Split comma-, semicolon-, tab-, bar- and space-separated text into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import mode

import polars as pl

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.formats.quotes import csv_rows, escape_stray_quotes, has_tidy_quotes, split_plainly
from lapwave.tables.layout import (
    TITLE_ROWS,
    Row,
    find_top,
    frame_table,
    is_short_header,
    names_columns,
    note_titles,
)
from lapwave.tables.table import HEAD_ROWS, Table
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
    return frame_table(file, *split_all(dialect, body), "line", dialect.separator)


def find_dialect(file: str, text: str, is_row: Callable[[Row], bool] = lambda row: False) -> tuple[Dialect, str]:
    """How the table at the start of `text` is written, and the text from its first row on.

    A line as wide as the table is no title if the caller knows that it `is_row`.
    """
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
    top = next((start for start, row in rows.items() if start < top and len(row) == width and is_row(row)), top)
    note_titles(file, (row for start, row in rows.items() if start < top), top, "line")
    dialect = Dialect(file, separator, width, top, lacks_corner, has_marked_ids)
    return dialect, text[sum(len(line) + 1 for line in sample[:top]) :]


def sample_lines(text: str) -> list[str]:
    return text[:SAMPLE_CHARACTERS].split("\n", HEAD_ROWS)[:HEAD_ROWS]


def is_remark(line: str) -> bool:
    return bool(_REMARK.match(line))


def has_title(sample: Sequence[str], separator: str) -> bool:
    """Whether the first lines stand above an empty one, and share no cell with the lines below it."""
    rows = [set() if is_remark(line) else set(map(str.strip, split_plainly(line, separator))) - {""} for line in sample]
    start = next(at for at, row in enumerate([*rows, {""}]) if row)
    gap = next((at for at in range(start, min(len(rows), TITLE_ROWS)) if not rows[at]), len(rows))
    title, below = (set().union(*part) for part in (rows[:gap], rows[gap:]))
    return bool(below) and title.isdisjoint(below) and not any(line.startswith(MARKS) for line in sample[:gap])


def has_holes(text: str, separator: str) -> bool:
    """Whether an empty cell stands before a filled one, as it can only in a table."""
    mark = re.escape(separator)
    return separator != " " and bool(re.search(rf"(?m)(^|{mark}) *{mark} *[^\s{mark}]", text))


def split_all(dialect: Dialect, body: str) -> Grid:
    short: list[int] = []
    grid = split_rows(dialect, body, dialect.top, short)
    note_short(dialect.file, short)
    return grid


def split_rows(dialect: Dialect, text: str, skipped: int, short: list[int]) -> Grid:
    """The cells of whole rows that follow `skipped` lines. Lines with too few cells are added to `short`."""
    text = text.replace("\t", " ") if dialect.separator == " " else text
    # Joining files leaves each one's byte-order mark at the start of a line.
    text = text if text.isascii() else text.replace("\n\ufeff", "\n").removeprefix("\ufeff")
    if dialect.lacks_corner and skipped == dialect.top:
        text = '""' + dialect.separator + text
    return _split_plain(text, dialect.separator, dialect.width, skipped) or _split_any(dialect, text, skipped, short)


def note_short(file: str, lines: list[int]) -> None:
    if lines:
        in_all = count(len(lines), "line")
        note(f"{file}, line {lines[0]} has too few cells ({in_all} in all); the last cells count as empty.")


def _sample_rows(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Each row's cells, by the index of its first line: a quoted cell may span several. Remarks have no cells."""
    lines = ["" if _REMARK.match(line) else line.strip() if separator == " " else line for line in lines]
    rows = {}
    start = 0
    # With the wrong separator, a long line is one cell, too long for the csv module.
    with suppress(csv.Error):
        if any('"' in line for line in lines):
            width = mode(len(next(csv_rows([line], separator))) for line in lines if line)
            lines = escape_stray_quotes("\n".join(lines), separator, width).split("\n")
        for row in (reader := csv_rows(lines, separator)):
            rows[start] = list(map(str.strip, row))
            start = reader.line_num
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
        rows = rows[: -1 if len(lines) == HEAD_ROWS else None][:50] or rows
        if separator == " " and any(row[0].endswith(tuple(_SEPARATORS)) for row in rows[-1:]):
            return 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values()) / len(rows) if widths and 2 * widths.total() >= len(rows) else 0

    text = "".join(lines)
    present = [separator for separator in _SEPARATORS if separator in text]
    if present in ([], [","]):
        return ","
    scores = {separator: agreement(separator) for separator in present}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def _split_plain(text: str, separator: str, width: int, skipped: int) -> Grid | None:
    """Split on all cores. Returns None unless each line is blank or one whole row, with no stray quotes."""
    if not has_tidy_quotes(text, separator, may_hold_separator=False):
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
    file = dialect.file
    separator = dialect.separator
    width = dialect.width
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
    stream = rows()
    schema = {str(position): pl.String for position in range(width)}
    batches = iter(lambda: list(islice(stream, 50_000)), [])
    frames = [pl.DataFrame(batch, schema, orient="row") for batch in batches]
    return trim(pl.concat(frames or [pl.DataFrame(schema=schema)]), pl.Series(lines, dtype=pl.Int64))


def _numbered_rows(file: str, text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    # The empty line at the end is a row of its own, unless a quote that is never closed swallows it.
    line = skipped + 1
    start = skipped + 1
    row = []
    try:
        for row in csv_rows(io.StringIO(text + "\n\n"), separator):
            start = line
            line = line + 1 + "".join(row).count("\n")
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
