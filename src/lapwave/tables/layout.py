"""Find the table among the rows of a text file or a sheet: below any title, with or without a header."""

import re
from collections.abc import Iterable, Sequence
from statistics import median_high

import polars as pl

from lapwave.notes import note
from lapwave.tables.cells.numbers import without_gaps
from lapwave.tables.ids import caseless_keys, count_among
from lapwave.tables.table import HEAD_ROWS, Table, name_key, named_frame
from lapwave.wording import count

Row = Sequence[str]

# Titles and export details end within so many rows.
TITLE_ROWS = 12
FIGURE_START = r"^[-+−(]?[$€£¥]?[.,]?\d"
# A number, an amount, a date or a time, as people write them.
_FIGURE = re.compile(FIGURE_START + r"[\d.,:/\s\-+TZeE]*[)%]?$")
# A number as programs write it.
NUMBER = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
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
    below_gap = (i for i in full if top < i < TITLE_ROWS and not filled[i - 1])
    return next((i for i in below_gap if names_columns(rows[i], rows[i + 1 :])), top)


def note_titles(file: str, above: Iterable[Row], top: int, unit: str) -> None:
    """Say that the rows `above` the table, whose first is at the index `top`, were skipped."""
    if titles := sum(map(any, above)):
        note(f"{file}: skipped {count(titles, unit)} above the table, which starts at {unit} {top + 1}.")


def frame_table(file: str, grid: pl.DataFrame, lines: pl.Series, unit: str, separator: str | None) -> Table:
    """Make a table of a grid of trimmed text that starts at the header or the first row of data."""
    rows = [[cell or "" for cell in row] for row in grid.head(HEAD_ROWS).rows()]
    top = rows[0]
    below = _without_copies(top, rows[1:])
    has_header = names_columns(top, below) or _could_be_names(top, below)
    # A separator at the end of each row, or a margin in a sheet, makes a column of nothing.
    kept = [i for i, cells in enumerate(grid) if cells.count()]
    cells = named_frame((top[i] if has_header else "" for i in kept), map(grid.to_series, kept))
    if not has_header:
        return Table(file, cells, lines, unit, separator)
    above_numbered_rows = all(is_figure(row[kept[0]]) for row in below)
    doubtful = None if above_numbered_rows or any(map(is_usual_name, top)) else ([top[i] for i in kept], lines[0])
    return Table(file, cells[1:], lines[1:], unit, separator, has_names=True, doubtful_header=doubtful)


def is_usual_name(cell: str) -> bool:
    return bool(_USUAL_NAME.fullmatch(name_key(cell)))


def has_usual_names(row: Row) -> bool:
    return sum(map(is_usual_name, row)) > 1


def is_unlike_ids(row: Row, below: Iterable[Iterable[str]]) -> bool:
    """Whether the row is words, none of which recurs in any column below it."""
    return not any(map(is_figure, row)) and all(map(set(row).isdisjoint, below))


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
    is_named = are_words and (is_quoted or (counts_rows and len(labels) > 2) or has_usual_names(row))
    return is_named or (len(row) > 2 and _labels_matrix(["", *row], below))


def _labels_matrix(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has a corner, and then the labels with which the rows of figures below it start."""
    labels = [other[0] for other in below if any(other)]
    if len(labels) < min(len(row) - 1, 3) or len(row) < 3 or is_figure(row[0]) or len(set(row)) < len(row):
        return False
    has_figures = any(is_figure(cell) for other in below for cell in other[1:])
    return len(set(labels) & set(row[1:])) == len(labels) and has_figures


def _without_copies(row: Row, below: Sequence[Row]) -> Sequence[Row]:
    """Files that were joined end to end repeat their header, which is no sign that it is data."""
    return [other for other in below if other != row] or below


def _is_like(row: Row, data: Row) -> bool:
    if len(row) != len(data) or not any(map(is_figure, row)):
        return False
    return all(is_figure(a) == is_figure(b) for a, b in zip(row, data, strict=True) if a and b)


def _is_header_with_gaps(row: Row, below: Sequence[Row]) -> bool:
    if len(row) != len(below[0]) or not any(row[1:]):
        return False
    below = _without_copies(row, below)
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


def holds_figures_or_ids(row: Row, ids: pl.Series) -> bool:
    """Whether most of the row's filled cells are figures, or are among the caseless keys `ids`."""
    cells = _filled(row)
    return 2 * (cells.str.contains(_FIGURE.pattern) | caseless_keys(cells).is_in(ids.implode())).sum() > len(cells)


def has_header_above_figures(table: Table, ids: pl.Series) -> bool:
    """For a table of figures whose columns may be named by numbers, such as the caseless keys `ids`.

    Its first row is a header if it is mostly words, or distinct whole numbers that are ids or are unlike the figures.
    """
    top = _filled(table.first_row)
    numbers = top.filter(top.str.contains(_FIGURE.pattern))
    if 2 * len(numbers) <= len(top):
        return len(top) > 0
    if numbers.n_unique() <= 0.8 * len(numbers):
        return False
    if 2 * count_among(caseless_keys(numbers), ids) > len(numbers):
        return True
    labels = numbers.cast(pl.Int64, strict=False)
    if labels.has_nulls():
        return False
    if len(ids) and len(numbers) < len(top):
        return True
    counts_up = (labels.diff() == 1).all()
    sample = pl.concat(table.head[1:].get_columns()[-len(numbers) :]).str.replace(",", ".", literal=True)
    below = sample.cast(pl.Float64, strict=False).drop_nulls()
    if len(labels) < 3 or not len(below):
        return not len(ids) and counts_up
    is_outside = 2 * labels.cast(pl.Float64).is_between(below.min(), below.max()).sum() < len(labels)
    # A row of the figures is all whole numbers this rarely.
    chance = (below % 1 == 0).to_numpy().mean() ** len(labels)
    return bool(counts_up or is_outside or chance < 1e-3)


def _filled(row: Row) -> pl.Series:
    return without_gaps(pl.Series(list(filter(None, row)), dtype=pl.String)).drop_nulls()
