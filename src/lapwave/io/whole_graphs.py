"""From tables with a graph-id column to many graphs, with a target for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.column_types import graph_features
from lapwave.data.rules import Files, Rules
from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.io import graph_ids
from lapwave.io.edges.edge_list import read_edges
from lapwave.io.graph_tables import GraphTables, read_graph_tables
from lapwave.io.nodes.targets import read_parts, read_target
from lapwave.io.opened_tables import check_is_table
from lapwave.notes import collecting, note
from lapwave.tables.ids import id_keys, locate, number_ids
from lapwave.tables.readers import read_table
from lapwave.tables.table import Table
from lapwave.wording import count, listing, option


@dataclass(frozen=True)
class WholeGraphs:
    """Graphs and their nodes are numbered in the order of their ids, so no result depends on the order of rows."""

    graphs: GraphBatch
    features: tuple[Any, ...]  # each with a row for every node
    labels: np.ndarray | pl.DataFrame | None  # as in `GraphTables`, for each graph
    target_type: str | None
    parts: np.ndarray | None
    ids: pl.Series  # of the graphs, as the user wrote them and in the user's order
    numbers: np.ndarray  # the graph that each of `ids` names
    rules: Rules | None
    notes: list[str]


def read_whole_graphs(files: Files, rules: Rules, **columns: Any) -> WholeGraphs:
    with collecting() as said:
        graphs = _read(files, rules, **columns)
    return replace(graphs, notes=list(map(str, said)))


def _read(
    files: Files,
    rules: Rules,
    *,
    graph_id: str | None = None,
    graphs: Path | None = None,
    target: Sequence[str] = (),
    target_type: str | None = None,
    split: str | None = None,
    ignore: Sequence[str] = (),
) -> WholeGraphs:
    """Read edges, nodes and an optional table of `graphs`: by open rules for training, or by a run's settled ones.

    The target and the split come from the table of graphs, or else from the nodes. That table's other columns are
    features of all of a graph's nodes.
    """
    union = _Union.open(files, rules, graph_id, ignore)
    table = None if graphs is None else read_table(graphs, files.encodings.get("nodes"))
    if rules.graph_columns and table is None:
        raise InputError(
            f"This run reads {listing(list(rules.graph_columns))} from a table of graphs. Pass {option('graphs')}."
        )
    wanted = [*target, *filter(None, [split])]
    holders = [_holder(name, table, union.nodes if files.nodes else None) for name in wanted]
    of_nodes = [holder.require(name, "") for name, holder in zip(wanted, holders, strict=True) if holder is not table]
    # An ignored name may be a column of the table of graphs alone.
    ignored = [name for name in ignore if union.has(name) or table is None or not table.find(name)]
    tables, owners = union.read(files, rules, of_nodes, ignored)
    keys, graph_of_node = number_ids(owners)
    order = np.argsort(graph_of_node, kind="stable")
    batch = _batch(tables, keys, graph_of_node, order, union.edges.file)
    features = [block[order] for block in tables.features]
    rules = replace(tables.rules, graph_id=union.column)

    from_nodes = _Rows(union.rows_of(keys, of_nodes), keys)
    from_table = None if table is None else _Rows.of_table(table, union.column, keys)
    sources = [from_table if from_table and holder is table else from_nodes for holder in holders]
    if len({id(source) for source in sources[: len(target)]}) > 1:
        raise InputError(f"The targets {listing(target)} are spread over two tables. Put them in one.")
    labels = parts = None
    if target:
        columns = list(dict.fromkeys(sources[0].table.require(name, "the target") for name in target))
        values, target_type = read_target(sources[0].table, columns, target_type, rules.decimal, unit="graph")
        labels = sources[0].by_graph(values)
    if split:
        parts = sources[-1].by_graph(read_parts(sources[-1].table, sources[-1].table.require(split, "the split")))
    if from_table:
        taken = {from_table.table.find(name) for name in (*wanted, *ignore)}
        frame, rules = graph_features(from_table.table, set(from_table.table.columns[1:]) - taken, rules)
        features += [from_table.by_graph(frame)[graph_of_node[order]]] if frame.width else []

    ids = from_nodes.table[union.column].cast(pl.String)
    if len(unlisted := keys.filter(~keys.is_in(id_keys(ids).implode()))):
        ids = pl.concat([ids, unlisted])
    rules = replace(rules, graph_columns=rules.graph_columns or {})
    return WholeGraphs(batch, tuple(features), labels, target_type, parts, ids, locate(ids, keys), rules, [])


@dataclass(frozen=True)
class _Union:
    """The edge and node tables of all graphs, which are read as those of one graph."""

    edges: Table
    nodes: Table
    ends: tuple[str, str]
    column: str  # the graph of each node
    edge_column: str | None  # and of each edge

    @classmethod
    def open(cls, files: Files, rules: Rules, name: str | None, ignore: Sequence[str]) -> "_Union":
        def read(path: Path | Table, role: str) -> Table:
            return graph_ids.with_header(read_table(path, files.encodings.get(role)), name or rules.graph_id)

        check_is_table(files.edges)
        edges, nodes = read(files.edges, "edges"), None if files.nodes is None else read(files.nodes, "nodes")
        main = edges if nodes is None else nodes
        column = main.require(name, "the graph's id") if name else graph_ids.find_graph_column(main, rules.graph_id)
        if column is None:
            raise InputError(
                f"{main.file} has the columns {listing(main.columns)}. "
                f"Name the one that says which graph a row belongs to with {option('graph_id')}."
            )
        edge_column = graph_ids.find_graph_column(edges, column)
        edges = graph_ids.without_stray_rows(edges, edge_column)
        skipped = [*ignore, *filter(None, [edge_column])]
        with collecting():  # The edges are described when they are read.
            ends = read_edges(edges, None, files.endpoints, rules, skipped).ends
        if edge_column:
            graph_ids.check_filled(edges, edge_column)
        if nodes is None:
            named = pl.concat(
                [edges.cells.select(id_keys(edges[column]), id_keys(edges[end]).alias("")) for end in ends]
            )
            nodes = replace(edges, cells=named.rename({"": ends[0]}), lines=pl.concat([edges.lines] * 2))
            nodes = nodes.filter(named.select(pl.struct(pl.all()).is_first_distinct()).to_series())
        return cls(edges, graph_ids.without_stray_rows(nodes, column), ends, column, edge_column)

    def has(self, name: str) -> bool:
        return bool(self.nodes.find(name) or self.edges.find(name))

    def read(
        self, files: Files, rules: Rules, taken: Sequence[str], ignore: Sequence[str]
    ) -> tuple[GraphTables, pl.Series]:
        """The union of the graphs, and the id of the graph of each of its nodes."""
        edges, nodes, column = self.edges, self.nodes, self._given_id(files, rules)
        if self.edge_column and files.features is None:
            column = column or graph_ids.find_local_id_column(
                nodes, self.column, edges, self.edge_column, self.ends, taken
            )
            edges = graph_ids.qualified(edges, self.ends, self.edge_column)
            nodes = graph_ids.qualified(nodes, [column], self.column)
        else:
            way_out = f"Give {edges.file} a column {self.column!r} too."
            way_out = f"With {option('features')}, give each node an id of its own." if files.features else way_out
            graph_ids.check_global_ids(nodes, pl.concat([edges[end].cast(pl.String) for end in self.ends]), way_out)
        names = [] if rules.settled else self._names([self.column, *taken, *filter(None, [column])])
        tables = read_graph_tables(
            replace(files, edges=edges, nodes=nodes, id=column, endpoints=self.ends),
            rules,
            ignore=[self.column, *filter(None, [self.edge_column]), *taken, *names, *ignore],
        )
        note(*tables.notes)
        if names:
            note(f"Left out (a name for each graph): {listing(names, 8)}.")

        assert tables.rules.id is not None
        ids, owners = [nodes[tables.rules.id]], [nodes[self.column]]
        if self.edge_column and rules.unknown_ids == "add":
            ids, owners = ids + [edges[end] for end in self.ends], owners + [edges[self.edge_column]] * 2
        known = pl.DataFrame({"id": pl.concat(map(id_keys, ids)), "graph": pl.concat(map(id_keys, owners))})
        known = known.unique("id", keep="first", maintain_order=True)
        rows = locate(pl.Series(tables.keys), known["id"])
        if (rows < 0).any():
            raise InputError(f"The graph of node {tables.keys[rows.argmin()]!r} is unknown. Add it to {nodes.file}.")
        graph_ids.check_filled(nodes.filter(id_keys(ids[0]).is_in(tables.keys)), self.column)
        return tables, known["graph"].gather(rows)

    def rows_of(self, keys: pl.Series, columns: Sequence[str]) -> Table:
        """What the node table says of each graph as a whole. Rows that were not read as nodes have no say."""
        nodes = self.nodes.filter(id_keys(self.nodes[self.column]).is_in(keys.implode()))
        if self.column in columns:
            raise InputError(f"Column {self.column!r} names the graphs, so it cannot also be the target or the split.")
        return graph_ids.one_row_per_graph(nodes, self.column, columns)

    def _given_id(self, files: Files, rules: Rules) -> str | None:
        if files.nodes is None:
            return self.ends[0]
        return self.nodes.require(files.id, "the id") if files.id else rules.id and self.nodes.find(rules.id)

    def _names(self, taken: Sequence[str]) -> list[str]:
        """The columns of text that single out each graph, such as a molecule's name. They could only be memorised."""
        graphs = self.nodes[self.column].n_unique()
        return [
            cells.name
            for cells in self.nodes.cells
            if cells.name not in taken
            and cells.dtype == pl.String
            and cells.n_unique() == graphs == self.nodes.cells.n_unique([self.column, cells.name])
            and cells.str.contains(r"^\p{L}").all()
        ]


@dataclass(frozen=True)
class _Rows:
    """A table with a row for some of the graphs, whose first column is their id."""

    table: Table
    keys: pl.Series  # of all graphs

    @classmethod
    def of_table(cls, table: Table, name: str, keys: pl.Series) -> "_Rows":
        table = graph_ids.with_header(table, name)
        column = graph_ids.find_key_column(table, name, keys)
        table = graph_ids.without_stray_rows(table, column)
        is_known = id_keys(table[column]).is_in(keys.implode()).fill_null(False)
        if not is_known.any():
            raise InputError(f"Column {column!r} of {table.file} has none of the graphs' ids, such as {keys[0]!r}.")
        if not is_known.all():
            skipped = count((~is_known).sum(), "such row")
            note(f"{table.first(column, ~is_known)}, which is no graph with nodes; skipped {skipped}.")
        others = [other for other in table.columns if other not in (column, table.index_column)]
        table = graph_ids.one_row_per_graph(table.filter(is_known), column, others)
        note(f"Read {count(len(table), 'graph')} from {table.file}, with ids in {column!r}.")
        if len(table) < len(keys):
            note(f"{table.file} has no row for {count(len(keys) - len(table), 'graph')}, whose cells are gaps.")
        return cls(table, keys)

    def by_graph(self, cells: pl.Series | pl.DataFrame) -> Any:
        """A column as an array, or a frame, with a row for each graph. Those without one here get gaps."""
        places = locate(self.keys, id_keys(self.table.cells.to_series()))
        rows = pl.Series(places).set(pl.Series(places < 0), None)
        return cells.gather(rows).to_numpy() if isinstance(cells, pl.Series) else cells.select(pl.all().gather(rows))


def _holder(name: str, graphs: Table | None, nodes: Table | None) -> Table:
    """The table that has the target or the split of this name."""
    tables = [table for table in (graphs, nodes) if table is not None]
    if not tables:
        raise InputError(
            f"The column {name!r} must come from a table of graphs or of nodes. "
            f"Pass {option('graphs')} or {option('nodes')}."
        )
    holder = next((table for table in tables if table.find(name)), tables[0])
    holder.require(name, "the target or the split")
    return holder


def _batch(tables: GraphTables, keys: pl.Series, owners: np.ndarray, order: np.ndarray, file: str) -> GraphBatch:
    if (crossing := owners[tables.edges[0]] != owners[tables.edges[1]]).any():
        start, end = tables.edges[:, crossing.argmax()].tolist()
        raise InputError(
            f"{file}: an edge joins node {tables.keys[start]!r} of graph {keys[int(owners[start])]!r} to node "
            f"{tables.keys[end]!r} of graph {keys[int(owners[end])]!r}. Each edge must lie within one graph."
        )
    source, target = np.argsort(order)[tables.edges]
    union = Graph.from_edges(source, target, tables.weights, len(order), tables.rules.directed)
    return GraphBatch.from_sizes(union, np.bincount(owners))
