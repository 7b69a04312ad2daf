"""Find the table among the rows of a text file or a sheet: below any title, with or without a header."""

import re
from collections.abc import Sequence
from statistics import median_high

import polars as pl

from lapwave.tables.table import Table, column_names, name_key

Row = Sequence[str]

SAMPLE_ROWS = 200
_TITLE_ROWS = 12
_FIGURE = re.compile(r"[-+−(]?[$€£¥]?\.?\d[\d.,:/\s\-+TZeE]*[)%]?")
END_NAMES = ("source", "target", "src", "dst", "from", "to")
_USUAL_NAME = re.compile(r"(.*[_:])?id(\(.*\))?|node|weight|name|label|class|split|" + "|".join(END_NAMES))


def find_top(rows: Sequence[Row]) -> int:
    """The index of the header, or of the first row of data where there is none."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return 0
    usual = max(median_high(filter(None, filled)), min(max(filled), 2))
    full = [index for index, size in enumerate(filled) if size >= usual]
    top = full[0]
    if not names_columns(rows[top], rows[top + 1 :]):
        # The first rows of data may merely have gaps, and so may the header.
        while top and rows[top - 1][:1] != [""] and _is_like(rows[top - 1], rows[top]):
            top -= 1
        if top and _is_header_with_gaps(rows[top - 1], rows[top:]):
            top -= 1
    if any(map(is_usual_name, rows[top])):
        return top
    # Export details can be as wide as a narrow table; an empty row sets them apart.
    below_gap = (i for i in full if top < i < _TITLE_ROWS and not filled[i - 1])
    return next((i for i in below_gap if names_columns(rows[i], rows[i + 1 :])), top)


def frame_table(file: str, grid: pl.DataFrame, lines: pl.Series, unit: str, separator: str | None) -> Table:
    """Make a table of a grid of trimmed text that starts at the header or the first row of data."""
    rows = [[cell or "" for cell in row] for row in grid.head(SAMPLE_ROWS).rows()]
    top = rows[0]
    # Files that were joined end to end repeat their header, which is no sign that it is data.
    rows = [top, *([row for row in rows[1:] if row != top] or rows[1:])]
    has_header = names_columns(top, rows[1:]) or _could_be_names(top, rows[1:])
    # A separator at the end of each row, or a margin in a sheet, makes a column of nothing.
    kept = [i for i, cells in enumerate(grid) if cells.count()]
    names = column_names(top[i] if has_header else "" for i in kept)
    cells = pl.DataFrame([grid.to_series(i).alias(name) for i, name in zip(kept, names, strict=True)])
    if not has_header:
        return Table(file, cells, lines, unit, separator)
    above_numbered_rows = all(is_figure(row[kept[0]]) for row in rows[1:])
    doubtful = None if above_numbered_rows or any(map(is_usual_name, top)) else ([top[i] for i in kept], lines[0])
    return Table(file, cells[1:], lines[1:], unit, separator, has_names=True, doubtful_header=doubtful)


def is_usual_name(cell: str) -> bool:
    return bool(_USUAL_NAME.fullmatch(name_key(cell)))


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def is_short_header(row: Row, below: Sequence[Row], is_quoted: bool) -> bool:
    """Whether the row names all columns but a first one of row labels, as R's `write.table` leaves it."""
    if len(row) < 2 or not all(row) or any(len(other) != len(row) + 1 for other in below):
        return False
    labels = [other[0] for other in below]
    if len(set(labels)) < len(labels) or names_columns(below[0], below[1:]):
        return False
    counts_rows = labels == [str(number + 1) for number in range(len(labels))]
    are_words = not any(map(is_figure, row))
    is_named = are_words and (is_quoted or (counts_rows and len(labels) > 2) or sum(map(is_usual_name, row)) > 1)
    return is_named or (len(row) > 2 and _labels_matrix(["", *row], below))


def _labels_matrix(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has a corner, and then the labels with which the rows of figures below it start."""
    labels = [other[0] for other in below if any(other)]
    if len(labels) < min(len(row) - 1, 3) or len(row) < 3 or is_figure(row[0]) or len(set(row)) < len(row):
        return False
    has_figures = any(is_figure(cell) for other in below for cell in other[1:])
    return len(set(labels) & set(row[1:])) == len(labels) and has_figures


def _is_like(row: Row, data: Row) -> bool:
    if len(row) != len(data) or not any(map(is_figure, row)):
        return False
    return all(is_figure(a) == is_figure(b) for a, b in zip(row, data, strict=True) if a and b)


def _is_header_with_gaps(row: Row, below: Sequence[Row]) -> bool:
    if len(row) != len(below[0]) or not any(row[1:]):
        return False
    return names_columns(row, below) or (not row[0] and _could_be_names(row, below))


def names_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row is plainly a header: it has a usual name, or no figures and a word above figures."""
    if _labels_matrix(row, below):
        return True
    has_figures = any(map(is_figure, row))
    for position, cell in enumerate(row):
        if cell and not is_figure(cell):
            column = [other[position] for other in below[:50] if position < len(other) and other[position]]
            above_figures = bool(column) and all(map(is_figure, column))
            if cell not in column and (is_usual_name(cell) or (above_figures and not has_figures)):
                return True
    return False


def _could_be_names(row: Row, below: Sequence[Row]) -> bool:
    """Whether no cell recurs below it, and any figures stand beside words and count up, as years do."""
    if any(cell and cell == other for data in below for cell, other in zip(row, data, strict=False)):
        return False
    figures = [cell for cell in row if is_figure(cell)]
    if not 2 <= len(figures) < len(row) or not figures[0].isdecimal():
        return not figures
    return figures == [str(int(figures[0]) + step) for step in range(len(figures))]
