"""Read how sensors are related: from a table of coordinates, a list of edges or an adjacency matrix."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.edges.edge_list import read_edges
from lapwave.io.edges.edge_tables import listed_edges
from lapwave.notes import collecting, keep, note
from lapwave.signal import Locations
from lapwave.signal.cleaning.weights import from_distances
from lapwave.tables.cells.numbers import parse_numbers, possible_readings
from lapwave.tables.id_column import id_rank, one_row_per_node
from lapwave.tables.ids import caseless_keys, count_among, id_keys, locate
from lapwave.tables.square import Matrix, find_matrix
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, listing

_AXES = {
    "haversine": ("lat|latitude|breite", "lon|lng|long|longitude|länge"),
    "euclidean": ("x|easting", "y|northing"),
}
_HEIGHT = "alt|altitude|elev|elevation|height|z"
_DISTANCE = "distance|dist|length|cost"
_ANGLE = (
    r"(?i)^(\d+(?:\.\d+)?)\s*[°º]?\s*(?:(\d+(?:\.\d+)?)\s*['′’]\s*)?(?:(\d+(?:\.\d+)?)\s*(?:[\"″”]|'')?\s*)?([nsew])$"
)


@dataclass(frozen=True)
class Coordinates:
    table: Table
    ids: pl.Series
    decimal: str | None

    @staticmethod
    def read(table: Table, header: pl.Series, decimal: str | None) -> "Coordinates":
        """The ids are in the column that holds most of the keys in `header`, the signals' column names."""
        table = table.with_header_settled([header], table.columns, fold=True)
        _, axes = _find_axes(table)
        columns = [name for name in table.columns if name not in axes]
        if not columns:
            raise InputError(f"{table.file} has no column of ids. Add one with the names of the signals' columns.")
        found = {name: count_among(header, caseless_keys(table[name])) for name in columns}
        column = min(columns, key=lambda name: (-found[name], id_rank(table, name)))
        table = one_row_per_node(table, column, header)
        return Coordinates(table, table[column].cast(pl.String), decimal)

    def among(self, chosen: np.ndarray) -> Locations:
        """The locations of the sensors at the positions `chosen` in `ids`."""
        table = self.table.take(chosen)
        metric, axes = _find_axes(table)
        points = [self._axis(table, column) for column in axes]
        if metric == "haversine" and (beyond := points[0].abs() > 90).any():
            raise InputError(
                f"{table.first(axes[0], beyond)}, but a latitude lies between −90 and 90. Check that it is not the "
                "longitude, or name the columns x and y if they are not degrees."
            )
        heights = None
        height = _named(table, _HEIGHT)
        if height and not (numbers := parse_numbers(table, height, self.decimal)).has_nulls():
            heights = numbers.to_numpy()
            axes = (*axes, height)
        note(f"Placed {count(len(table), 'sensor')} by {listing(axes)} in {table.file}.")
        return Locations(np.column_stack(points), "haversine" if metric == "haversine" else "euclidean", heights)

    def _axis(self, table: Table, column: str) -> pl.Series:
        degrees, minutes, seconds, side = table[column].cast(pl.String).str.extract_groups(_ANGLE).struct.unnest()
        angles = degrees.cast(float) + minutes.cast(float).fill_null(0) / 60 + seconds.cast(float).fill_null(0) / 3600
        angles *= 1 - 2 * side.str.contains("[swSW]").cast(float)
        numbers = angles.fill_null(parse_numbers(table, column, self.decimal))
        if numbers.has_nulls():
            raise InputError(
                f"{table.first(column, numbers.is_null())}, but a coordinate is a number, or degrees such as "
                "48°51'18N. Correct it."
            )
        return numbers


def _named(table: Table, pattern: str) -> str | None:
    """The column that has such a name, or else such a word in its name."""
    forms = f"({pattern})", rf"(.*[\W_])?({pattern})([\W_].*)?"
    return next((name for form in forms for name in table.columns if re.fullmatch(form, name_key(name))), None)


def _find_axes(table: Table) -> tuple[str, tuple[str, ...]]:
    for metric, patterns in _AXES.items():
        if len(axes := tuple(filter(None, (_named(table, pattern) for pattern in patterns)))) == 2:
            return metric, axes
    if not table.has_names and len(table.columns) == 3:
        return "haversine", tuple(table.columns[1:])
    raise InputError(
        f"{table.file} has the columns {listing(table.columns)}. It needs an id, and either latitude and longitude "
        "or x and y. Name the columns so."
    )


@dataclass(frozen=True)
class Connections:
    """`ids` is None for a bare matrix, whose rows are the signals' columns in order."""

    ids: pl.Series | None
    adjacency: sp.csr_array

    @staticmethod
    def read(table: Table, header: pl.Series, endpoints: tuple[str, str] | None, rules: Rules) -> "Connections":
        if not endpoints and is_square(table) and (matrix := find_matrix(_finite(table), rules.decimal, header)):
            return _of_matrix(table, matrix)
        table = listed_edges(table, rules, bool(endpoints))
        table = table.with_header_settled([header], table.columns[:2], fold=True)
        distance = None if rules.weight or table.find("weight") else _named(table, _DISTANCE)
        nodes = Table("the signals' header", header.to_frame("id"), pl.Series(range(len(header)))) or None
        with collecting() as said:
            edges = read_edges(table, nodes, endpoints, replace(rules, weight=distance or rules.weight), ())
            # Numbers that turn out to mean nothing are dropped again, by the held-out error.
            if edges.weight is None and (spare := _spare_numbers(edges.table, edges.ends)):
                said.clear()
                edges = read_edges(edges.table, nodes, edges.ends, replace(rules, weight=spare), ())
        keep(*said)
        edges.describe_unused(edges.others, rules)
        ids = id_keys(edges.ids).unique(maintain_order=True)
        pairs = edges.positions_in(ids)
        if not distance or edges.weights is None:
            return Connections(ids, Graph.from_edges(pairs[0], pairs[1], edges.weights, len(ids)).to_scipy())
        note(f"Took {distance!r} for distances, so a shorter edge is a stronger one.")
        # A pair that is listed twice is no further apart for that.
        pairs, firsts = np.unique(np.hstack([pairs, pairs[::-1]]), axis=1, return_index=True)
        lengths = sp.coo_array((np.tile(edges.weights, 2)[firsts], tuple(pairs)), (len(ids), len(ids)))
        return Connections(ids, from_distances(lengths))

    def among(self, chosen: np.ndarray) -> Graph:
        """The graph of the sensors at the positions `chosen`. One at −1 has no edges."""
        adjacency = sp.block_diag([self.adjacency, [[0]]], format="csr")
        return Graph.from_adjacency(sp.csr_array(adjacency[chosen][:, chosen]))


def _spare_numbers(table: Table, ends: tuple[str, str]) -> str | None:
    """The one column beside the ends that holds a number of at least 0 for each edge."""
    spare = [cells for cells in table.cells if cells.name not in (*ends, table.index_column)]
    numbers = (possible_readings(cells)[0].values.alias(cells.name) for cells in spare if not cells.dtype.is_nested())
    positive = [cells.name for cells in numbers if (cells >= 0).fill_null(False).all() and cells.n_unique() > 2]
    return positive[0] if len(positive) == 1 else None


def bare_matrix_size(table: Table) -> int:
    """The number of rows of a square table of numbers with no ids, and 0 for any other table."""
    return len(table) if not table.has_names and len(table) == len(table.columns) > 3 else 0


def possible_ids(table: Table) -> pl.Series:
    """The keys of whatever could name a sensor in a table of coordinates or edges, or label a matrix."""
    columns = [cells.cast(pl.String) for cells in table.cells if not cells.dtype.is_nested()]
    if is_square(table) and len(table) > 3:
        columns = [columns[0], pl.Series([cells[0] for cells in columns], dtype=pl.String)]
        columns = [cells for cells in columns if cells.is_unique().all()]
    names = pl.Series(table.columns if table.has_names else [], dtype=pl.String)
    keys = caseless_keys(pl.concat([names, *columns]).drop_nulls().unique())
    return keys.filter(~keys.str.contains(r"^-?\d*[.,]\d+$"))


def is_square(table: Table) -> bool:
    return abs(len(table) - len(table.columns)) <= 1


def _finite(table: Table) -> Table:
    """An infinite distance is no edge."""
    text = pl.col(pl.String).str.replace(r"(?i)^inf(inity)?$", "0")
    return replace(table, cells=table.cells.with_columns(text, pl.col(pl.Float32, pl.Float64).replace(np.inf, 0)))


def _of_matrix(table: Table, matrix: Matrix) -> Connections:
    weights = np.nan_to_num(matrix.values)
    rows, columns = np.nonzero(weights)
    values = weights[rows, columns]
    if (values < 0).any():
        raise InputError(
            f"{table.file}, {table.unit} {matrix.lines[int(rows[values.argmin()])]} holds {values.min():g}, "
            "but a weight is a number of at least 0. Correct it."
        )
    ids = None
    if matrix.rows is not None and matrix.columns is not None:
        ids = id_keys(pl.concat([matrix.columns, matrix.rows])).unique(maintain_order=True)
        rows = locate(matrix.rows, ids)[rows]
        columns = locate(matrix.columns, ids)[columns]
    size = len(weights if ids is None else ids)
    note(f"Read {table.file} as an adjacency matrix of {count(size, 'sensor')}.")
    return Connections(ids, sp.csr_array((values, (rows, columns)), (size, size)))
