"""Turn a graph file into an edge table and a node table, so that it is read like any tables."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.errors import InputError
from lapwave.io import markup
from lapwave.io.ids import id_keys, locate
from lapwave.io.matrices import DAMAGE, Arrays, read_mat, read_matrix_market, read_npz
from lapwave.io.nodes import id_candidates
from lapwave.io.readers import extension, read_text, reading
from lapwave.io.table import Table, column_names, count, listing
from lapwave.io.typed import cell_text, typed_table

EXTENSIONS = (".mtx", ".npz", ".mat", *markup.EXTENSIONS)


@dataclass(frozen=True)
class GraphFile:
    """A file's nodes, and its edges as positions among them. An undirected edge is listed once."""

    nodes: Table  # The first column holds the ids.
    pairs: np.ndarray  # (2, edges)
    attributes: pl.DataFrame  # of the edges
    directed: bool
    other_ids: pl.Series | None = None  # by which a node table may know the nodes instead
    is_matrix: bool = False
    features: np.ndarray | sp.csr_array | None = None

    @property
    def ids(self) -> pl.Series:
        return self.nodes.cells.to_series()

    def edge_table(self, ids: pl.Series, directed: bool, notes: list[str]) -> Table:
        """The edges by `ids`, in the first two columns. For a `directed` graph, undirected edges run both ways."""
        pairs, rows = self.pairs, np.arange(self.pairs.shape[1])
        if self.directed and not directed:
            notes.append(f"The edges in {self.nodes.file} have a direction, which is used only with --directed.")
        if directed and not self.directed:
            reverses = np.flatnonzero(pairs[0] != pairs[1])
            pairs, rows = np.hstack([pairs, pairs[::-1, reverses]]), np.concatenate([rows, reverses])
        cells = [ids.gather(pairs[0]), ids.gather(pairs[1]), *(values.gather(rows) for values in self.attributes)]
        frame = _frame(["source", "target", *self.attributes.columns], cells)
        return typed_table(self.nodes.file, frame, pl.Series(rows + 1), "edge")

    def features_at(self, positions: np.ndarray) -> pl.DataFrame | sp.csr_array:
        """These nodes' rows of the feature matrix, with gaps at the position −1."""
        assert self.features is not None
        if isinstance(self.features, np.ndarray):
            return pl.DataFrame(np.where(positions[:, None] < 0, np.nan, self.features[positions]), orient="row")
        return sp.csr_array(sp.diags_array((positions >= 0).astype(float)) @ self.features[positions])


def read_graph_file(path: Path, encoding: str | None) -> GraphFile:
    kind = extension(path)
    text = "" if kind in (".npz", ".mat") else read_text(path, encoding)
    with reading(path, "a graph file"):
        path.open("rb").close()
    try:
        if kind in markup.EXTENSIONS:
            graph = _from_networkx(str(path), markup.read_markup(text, kind), named_by_label=kind == ".gml")
        elif kind == ".npz":
            graph = _from_arrays(str(path), read_npz(path), first_id=0)
        else:
            graph = _from_arrays(str(path), read_mat(path) if kind == ".mat" else read_matrix_market(text), first_id=1)
    except DAMAGE as error:
        raise InputError(f"Cannot read {path} as a {kind} file: {' '.join(str(error).split()).rstrip('.')}.") from None
    if not graph.pairs.size:
        raise InputError(f"{path} has no edges.")
    return graph


def _from_networkx(file: str, graph: Any, named_by_label: bool) -> GraphFile:
    number = {node: position for position, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    pairs = np.array([(number[source], number[target]) for source, target, _ in edges], np.int64).reshape(-1, 2).T
    defaults = graph.graph.get("edge_default", {})
    if any("weight" in values for *_, values in edges):
        defaults = {"weight": 1} | defaults
    attributes = _attributes((values for *_, values in edges), defaults).drop("id", strict=False)

    columns = _attributes(graph.nodes.values(), graph.graph.get("node_default", {}))
    ids, labels = pl.Series("id", list(map(cell_text, graph)), pl.String), columns.get_column("label", default=None)
    if labels is not None and (labels.has_nulls() or not labels.is_unique().all()):
        labels = None
    if labels is not None and named_by_label:
        # GML's ids are mere numbers, and the nodes' own names are in their labels.
        ids, labels, columns = labels, ids, columns.drop("label")
    nodes = typed_table(file, _frame([ids.name, *columns.columns], [ids, *columns]), None, "node")
    return GraphFile(nodes, pairs, attributes, graph.is_directed(), labels)


def _attributes(records: Iterable[Mapping[str, Any]], defaults: Mapping[str, Any]) -> pl.DataFrame:
    """Nested attributes say how to draw the graph, and are left out."""
    rows = [{**defaults, **record} for record in records]
    names = list(dict.fromkeys(name for row in rows for name, value in row.items() if not isinstance(value, dict)))
    return _frame(
        names, [pl.Series([cell_text(row.get(name)) or None for row in rows], dtype=pl.String) for name in names]
    )


def _from_arrays(file: str, arrays: Arrays, first_id: int) -> GraphFile:
    pairs, weights = arrays.edges, arrays.weights
    values = np.ones(pairs.shape[1]) if weights is None else weights
    matrix = sp.csr_array((values, tuple(pairs)), shape=(arrays.num_nodes,) * 2)
    # A list of edges that comes with splits is Platonov's, which names each undirected edge once.
    directed = arrays.masks is None and bool((matrix != matrix.T).nnz)
    if arrays.masks is None and not directed:
        once = pairs[0] <= pairs[1]
        pairs, weights = pairs[:, once], None if weights is None else weights[once]
    columns = {name: _column(values) for name, values in arrays.columns.items()}
    if arrays.masks is not None:
        columns["split"] = pl.Series(np.select(list(arrays.masks[0]), ["train", "validation", "test"], ""))
    numbers = pl.int_range(arrays.num_nodes, eager=True)
    ids, other_ids = ((numbers + first).cast(pl.String) for first in (first_id, 1 - first_id))
    nodes = typed_table(file, _frame(["id", *columns], [ids, *columns.values()]), numbers + first_id, "node")
    attributes = pl.DataFrame({} if weights is None else {"weight": weights})
    return GraphFile(nodes, pairs, attributes, directed, other_ids, is_matrix=True, features=arrays.features)


def _column(values: np.ndarray) -> pl.Series:
    if values.ndim == 2:
        return pl.Series([(np.flatnonzero(flags) + 1).tolist() for flags in values], dtype=pl.List(pl.Int64))
    if values.dtype.kind not in "biuf":
        return pl.Series([cell if isinstance(cell, str) else None for cell in values.tolist()], dtype=pl.String)
    cells = pl.Series(values.astype(values.dtype.newbyteorder("=")))
    # In arrays of classes, −1 marks a node that has none.
    return (
        cells.set(cells == -1, None) if values.dtype.kind == "i" and values.min() == -1 and values.max() > 1 else cells
    )


def _frame(names: Sequence[str], columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([cells.alias(name) for name, cells in zip(column_names(names), columns, strict=True)])


def match_nodes(
    graph: GraphFile, table: Table, column: str | None, taken: Collection[str | None], notes: list[str]
) -> tuple[Table, str, pl.Series]:
    """Join a node table to a graph file.

    Returns the table with the file's attributes beside its own columns, its id column, which is `column` if that is
    given, and the id by which the table knows each of the file's nodes.
    """
    candidates = [table[column]] if column else [cells for cells in id_candidates(table) if cells.name not in taken]
    namings = [ids for ids in (graph.ids, graph.other_ids) if ids is not None]
    matches = [
        (int(id_keys(ids).is_in(id_keys(cells).implode()).sum()), cells.name != table.index_column, cells.name, ids)
        for ids in namings
        for cells in candidates
    ]
    found, _, best, ids = max(matches, key=lambda match: match[:2], default=(0, False, "", graph.ids))
    file = graph.nodes.file
    if graph.is_matrix and len(table) == len(graph.ids) and found < 0.9 * len(table):
        table, best = _with_ids(table, column, candidates, graph.ids)
        ids = table[best].cast(pl.String)
        notes.append(f"No column of {table.file} numbers the rows of {file}, so its rows are matched to them in order.")
    elif not found:
        raise InputError(
            f"No column of {table.file} holds the ids of the {count(len(ids), 'node')} in {file}, such as "
            f"{listing(graph.ids.head(3).to_list())}. Check that the two files belong together."
        )
    elif graph.is_matrix:
        notes.append(f"Column {best!r} of {table.file} numbers the rows of {file}, counting from {ids[0]}.")
    positions = pl.Series(locate(table[best], id_keys(ids)))
    positions = positions.set(positions < 0, None)
    added = [cells.gather(positions) for cells in graph.nodes.cells.get_columns()[1:] if not table.find(cells.name)]
    return replace(table, cells=table.cells.hstack(added)), best, ids


def _with_ids(table: Table, column: str | None, candidates: list[pl.Series], numbers: pl.Series) -> tuple[Table, str]:
    """The table and its id column: the one given, else the first that holds names, else a new one of row numbers."""
    for cells in candidates:
        are_names = cells.dtype == pl.String and not cells.str.contains(r"^[-+.,\deE]+$").any()
        if column or ((are_names or cells.name == table.find("id")) and cells.is_unique().all()):
            return table, cells.name
    name = column_names([*table.columns, "id"])[-1]
    return replace(table, cells=table.cells.hstack([numbers.alias(name)])), name
