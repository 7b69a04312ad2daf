"""Know an adjacency matrix among tables: with labels above it, beside it, both or neither."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.tables.cells.numbers import parse_numbers, parse_truths, without_gaps
from lapwave.tables.ids import caseless_keys, count_among, id_keys
from lapwave.tables.layout import has_usual_names
from lapwave.tables.table import Table

# Edge tables with no header have up to five columns, such as two ends, a kind, a weight and a time.
_WIDEST_EDGES = 5


@dataclass(frozen=True)
class Matrix:
    values: np.ndarray  # in float64, with NaN for gaps
    rows: pl.Series | None  # the labels, if there are any
    columns: pl.Series | None
    lines: pl.Series  # of the rows


def find_matrix(table: Table, decimal: str | None, ids: pl.Series | None = None) -> Matrix | None:
    """The matrix that the table holds, or None if it is not one. A few edges make a square table too.

    A caller that knows the nodes gives their caseless keys as `ids`. Then any numbers will do, such as distances.
    """
    if ids is not None and not table.has_names and _is_corner_of(table, ids):
        table = table.with_first_row_as_header()
    height = len(table)
    width = len(table.columns)
    if not 1 < height < 2 * width or any(cells.dtype.is_nested() for cells in table.cells):
        return None
    beside = table.cells.to_series().cast(pl.String)
    has_labels_beside = not beside.has_nulls() and beside.is_unique().all()
    if table.has_names and has_labels_beside:
        above = _names_as_typed(table, beside)[1:]
        # A cross table of senders and receivers lacks the rows and columns of those who are only the other.
        shared = count_among(id_keys(beside), id_keys(above))
        is_labelled = shared > 1 and 2 * shared > min(height, width - 1)
        if is_labelled and (values := _values(table, 1, decimal, is_certain=shared > 2)) is not None:
            return _without_totals(values, beside, above, table.lines)
    if table.has_names and has_usual_names(table.columns):
        return None

    labels: pl.Series | None
    if width == height + 1 and has_labels_beside:
        # Any names above differ from the labels, as R's V1 and V2 do, and may be those of other things.
        labels = beside
        values = _values(table, 1, decimal)
        is_numbered = _names_as_typed(table, beside)[1:].str.contains(r"^(\D*\d+|X.*)$").all()
        if table.has_names and not is_numbered and not (values is not None and _is_symmetric(values)):
            return None
    elif width == height:
        labels = _names_as_typed(table, beside) if table.has_names else None
        values = _values(table, 0, decimal)
    elif width == height - 1 and not table.has_names:
        labels = pl.Series(table.first_row)
        table = table.take(slice(1, None))
        values = _values(table, 0, decimal) if labels.is_unique().all() else None
    else:
        return None
    if values is None:
        return None
    if ids is None:
        is_matrix = _is_like_adjacency(values, is_bare_triple=labels is None and len(table) == 3)
    else:
        is_matrix = (labels is None or _are_ids(labels, ids)) and (width > 3 or _is_symmetric(values))
    return Matrix(values, labels, labels, table.lines) if is_matrix else None


def _are_ids(labels: pl.Series, ids: pl.Series) -> bool:
    return labels.is_unique().all() and 2 * count_among(caseless_keys(labels), ids) > len(labels)


def _is_corner_of(table: Table, ids: pl.Series) -> bool:
    """Whether the first row and the first column list the same ids, whatever stands in the cell that they share."""
    above = pl.Series(table.first_row[1:], dtype=pl.String)
    is_square = len(table) == len(table.columns) > 2
    return is_square and _are_ids(above, ids) and set(above) == set(table.cells.to_series()[1:])


def _names_as_typed(table: Table, labels: pl.Series) -> pl.Series:
    """The header, without what `column_names` adds to tell `Ann` from `ann`."""
    known = set(labels)
    names = (name if name in known else name.removesuffix(f" ({at})") for at, name in enumerate(table.columns, 1))
    return pl.Series(list(names))


def _values(table: Table, left: int, decimal: str | None, is_certain: bool = False) -> np.ndarray | None:
    """The cells after the `left` columns, if all are numbers, truth values or gaps. They share one decimal mark."""
    columns = table.cells.get_columns()[left:]
    common = pl.Float64 if all(cells.dtype.is_numeric() for cells in columns) else pl.String
    stacked = table.stacked((cells.cast(common) for cells in columns), "weight")
    cells = without_gaps(stacked["weight"])
    stacked = replace(stacked, cells=cells.to_frame())
    numbers = parse_numbers(stacked, "weight", decimal)
    if numbers.count() < cells.count():
        numbers = numbers.fill_null(parse_truths(cells))
    if is_certain and (bad := numbers.is_null() & cells.is_not_null()).any():
        column, row = divmod(bad.arg_true()[0], len(table))
        where = table.first(columns[column].name, table.lines == table.lines[row])
        raise InputError(f"{where}, but the cells of an adjacency matrix are numbers. Correct it.")
    if numbers.count() < cells.count() or not cells.count():
        return None
    return numbers.to_numpy().reshape(len(columns), -1).T


def _without_totals(values: np.ndarray, rows: pl.Series, columns: pl.Series, lines: pl.Series) -> Matrix:
    """Drop a pivot table's margins: a last row or column that sums the others, and is not a node on the other side."""
    filled = np.nan_to_num(values)
    below, beside = (side[-1].any() and np.allclose(side[:-1].sum(0), side[-1], atol=0) for side in (filled, filled.T))
    has_both = below and beside and filled[-1, -1]
    height = len(rows) - 1 if has_both or (below and rows[-1] not in columns) else len(rows)
    width = len(columns) - 1 if has_both or (beside and columns[-1] not in rows) else len(columns)
    return Matrix(values[:height, :width], rows[:height], columns[:width], lines[:height])


def _is_symmetric(values: np.ndarray) -> bool:
    return np.allclose(values, values.T, atol=0, equal_nan=True)


def _is_like_adjacency(values: np.ndarray, is_bare_triple: bool) -> bool:
    values = np.nan_to_num(values)
    size = len(values)
    if size < 3:
        return False
    has_no_loops = not values.diagonal().any()
    # Neither fractions nor a mere 0 and 1 would be the ids in the first two columns of edges.
    if np.isin(values, (0, 1)).all() or (values[:, :2] % 1).any():
        return True
    if size == 3:
        return has_no_loops and (is_bare_triple or _is_symmetric(values))
    return has_no_loops or _is_symmetric(values) or (size > _WIDEST_EDGES and (values == 0).sum() >= size)
