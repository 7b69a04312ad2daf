"""Read files or frames in Python, as the command does."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.rules import Files, Rules
from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.io.graph_tables import GraphTables, read_graph_tables
from lapwave.io.sheets import with_sheets
from lapwave.tables.formats.typed import typed_table
from lapwave.tables.frames import as_polars
from lapwave.tables.table import Table

_MARKS = {None: None, "point": ".", "comma": ","}


@dataclass(frozen=True)
class GraphData:
    """What an estimator takes. Every part has a row for each node, in the order of `ids`, which are sorted."""

    graph: Graph
    x: tuple[pl.DataFrame | np.ndarray | sp.csr_array, ...]
    y: np.ndarray | pl.DataFrame | None
    split: np.ndarray | None
    ids: list[str]
    target_type: str | None  # "classes" and "labels" suit a classifier, and "quantity" a regressor
    rules: dict[str, Any]  # by which to read later tables, as plain JSON
    notes: list[str]  # what was read and cleaned, a sentence each

    @classmethod
    def from_tables(cls, tables: GraphTables) -> Self:
        graph, rules = tables.build_graph(), asdict(tables.rules)
        return cls(
            graph, tables.features, tables.labels, tables.parts, tables.keys, tables.target_type, rules, tables.notes
        )

    def __repr__(self) -> str:
        return "\n".join([f"GraphData of {self.graph!r}", *self.notes])


def read_graph(
    edges: Any,
    nodes: Any = None,
    *,
    target: str | Sequence[str] | None = None,
    target_type: str | None = None,
    features: Any = None,
    split: str | None = None,
    ignore: str | Sequence[str] = (),
    id: str | None = None,
    endpoints: tuple[str, str] | None = None,
    weight: str | None = None,
    directed: bool | None = None,
    unknown_ids: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    scale: Mapping[str, float] | None = None,
    rules: Mapping[str, Any] | None = None,
) -> GraphData:
    """A graph with its features and labels, from paths or from pandas or Polars frames.

    The arguments are the options of `lapwave train`, and an estimator fitted to the result is the command's.
    To read new data for a fitted model, pass the `rules` of the data that it was fitted to, or a saved run's
    `tables_`; `scale` then maps columns to the factors that restore their units.
    A pandas index counts as a column, unless it holds numbers and has no name.

    >>> edges = pl.DataFrame({"from": ["ann", "bob"], "to": ["bob", "eve"]})
    >>> nodes = pl.DataFrame({"user": ["eve", "ann", "bob"], "age": [31, 45, 22], "plan": ["pro", "free", None]})
    >>> data = read_graph(edges, nodes, target="plan")
    >>> data.graph, data.ids, data.y.tolist()
    (Graph(nodes=3, edges=2, directed=False), ['ann', 'bob', 'eve'], ['free', None, 'pro'])
    """
    check_choice("unknown_ids", unknown_ids, [None, "error", "add", "drop"])
    check_choice("decimal", decimal, _MARKS)
    check_choice("dates", dates, [None, "day-first", "month-first"])
    given = {
        "weight": weight,
        "directed": directed,
        "unknown_ids": unknown_ids,
        "decimal": _MARKS[decimal],
        "date_order": dates,
        "scales": scale,
    }
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    files = Files(
        _source(edges, "edges"),
        None if nodes is None else _source(nodes, "nodes"),
        None if features is None else _source(features, "features"),
        id,
        endpoints,
        dict.fromkeys(("edges", "nodes", "features"), encoding) if encoding else {},
    )
    ignore = [ignore] if isinstance(ignore, str) else ignore
    tables = read_graph_tables(
        with_sheets(files),
        Rules(**rules or {}).changed(changes),
        target=target,
        target_type=target_type,
        split=split,
        ignore=ignore,
    )
    return GraphData.from_tables(tables)


def _source(value: Any, role: str) -> Path | Table:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if hasattr(value, "iloc") and value.ndim == 2:
        has_ids = any(value.index.names) or value.index.dtype.kind not in "iu"
        is_matrix = len(value) == value.shape[1] and set(value.index) == set(value.columns)
        value = (
            value.reset_index() if (has_ids or is_matrix) and not set(value.index.names) & set(value.columns) else value
        )
    elif not isinstance(value, pl.DataFrame):
        raise InputError(f"`{role}` must be a path, or a pandas or Polars frame, but is a {type(value).__name__}.")
    frame = as_polars(value)
    table = typed_table(f"`{role}`", frame, pl.int_range(frame.height, eager=True))
    if not len(table):
        raise InputError(f"`{role}` has no rows of data.")
    return table
