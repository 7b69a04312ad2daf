"""From tables with a graph-id column to many graphs, with a target for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.column_types import graph_features
from lapwave.data.dataset import EDGE, NODE, Cases, Dataset, Nodes, Relation, Rows, noted
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.io import graph_ids
from lapwave.io.dating import NO_TIME
from lapwave.io.edges.edge_list import read_edges
from lapwave.io.edges.kinds import ONE_KIND
from lapwave.io.graph_tables import at_rows, read_graph_tables
from lapwave.io.nodes.targets import read_target
from lapwave.io.opened_tables import check_is_table
from lapwave.io.source import Files, Source
from lapwave.notes import collecting, keep, note
from lapwave.tables.cells.parts import read_parts
from lapwave.tables.ids import id_keys, locate, number_ids
from lapwave.tables.readers import read_table
from lapwave.tables.stray_rows import without_stray_rows
from lapwave.tables.table import Table
from lapwave.wording import count, listing, option

_NEED = "each row must name its graph"


@noted
def read_whole_graphs(source: Source) -> Dataset:
    """Read edges, nodes and an optional table of graphs: by open rules for training, or by a run's settled ones.

    The target and the split come from the table of graphs, or else from the nodes. That table's other columns are
    features of all of a graph's nodes. Graphs and their nodes are numbered in the order of their ids.
    """
    files = source.files
    assert files is not None
    union = _Union.open(files, source.rules, source.graph_id, source.ignore)
    table = None
    if source.graphs is not None:
        table = graph_ids.with_header(read_table(source.graphs, files.encodings.get("nodes")), union.column)
    if (learnt := source.rules.graph_columns) and table is None:
        raise InputError(f"This run reads {listing(list(learnt))} from a table of graphs. Pass {option('graphs')}.")
    # A position means a column of the file, so it is resolved before any column is left out.
    named = {name: _find_column(name, table, union.nodes if files.nodes else None) for name in source.named}
    of_nodes = [column for holder, column in named.values() if holder is not table]
    of_table = [column for holder, column in named.values() if holder is table]
    # An ignored name may be a column of the table of graphs alone.
    ignored = [name for name in source.ignore if union.has(name) or table is None or not table.find(name)]
    data, members = union.read(files, source.rules, of_nodes, ignored)
    assert data.rules is not None
    keys, graph_of_node = number_ids(members["graph"])
    order = np.argsort(graph_of_node, kind="stable")
    batch = _batch(data, members, graph_of_node, order, union.edges.file)
    features = [block[order] for block in data.features]
    rules = replace(data.rules, graph_id=union.column)

    nodes = union.nodes.filter(id_keys(union.nodes[union.column]).is_in(keys.implode()))  # Stray rows have no say.
    from_nodes = _GraphRows(graph_ids.one_row_per_graph(nodes, union.column, of_nodes), keys)
    from_table = None if table is None else _GraphRows.of_table(table, union.column, keys, of_table)
    columns = {
        name: (from_table if from_table and holder is table else from_nodes, column)
        for name, (holder, column) in named.items()
    }
    cases = _read_cases(source, columns)
    if from_table:
        taken = {*of_table, *map(from_table.table.find, source.ignore)}
        frame, rules = graph_features(from_table.table, set(from_table.table.columns[1:]) - taken, rules)
        if frame.width:
            features.append(from_table.by_graph(frame)[graph_of_node[order]])

    ids = from_nodes.table[union.column].cast(pl.String)
    ids = pl.concat([ids, keys.filter(~keys.is_in(id_keys(ids).implode()))])
    kinds = {NODE: Nodes(members["id"].gather(order), tuple(features))}
    rules = replace(rules, graph_columns=rules.graph_columns or {})
    relations = {EDGE: Relation(columns=data.relations[EDGE].columns)}
    return Dataset(batch, kinds, relations, cases, rows=Rows(ids, locate(ids, keys)), rules=rules)


def _read_cases(source: Source, columns: Mapping[str, tuple["_GraphRows", str]]) -> Cases:
    """`columns` has the table and the column that each of the source's names means."""
    for rows, column in columns.values():
        if column == rows.table.columns[0]:
            raise InputError(f"Column {column!r} names the graphs, so it cannot also be the target or the split.")
    cases = Cases("graph")
    if source.target:
        rows = columns[source.target[0]][0]
        if any(columns[name][0] is not rows for name in source.target):
            raise InputError(f"The targets {listing(source.target)} are spread over two tables. Put them in one.")
        target = list(dict.fromkeys(columns[name][1] for name in source.target))
        labels, target_type, _ = read_target(rows.table, target, source.target_type, source.rules, "graph")
        cases = Cases("graph", rows.by_graph(labels), target_type, target=target)
    if source.split:
        rows, column = columns[source.split]
        cases = replace(cases, split=rows.by_graph(read_parts(rows.table, column)), split_column=column)
    return cases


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
        edges = read(files.edges, "edges")
        nodes = None if files.nodes is None else read(files.nodes, "nodes")
        main = edges if nodes is None else nodes
        column = main.require(name, "the graph's id") if name else graph_ids.find_graph_column(main, rules.graph_id)
        if column is None:
            raise InputError(
                f"{main.file} has the columns {listing(main.columns)}. "
                f"Name the one that says which graph a row belongs to with {option('graph_id')}."
            )
        edge_column = graph_ids.find_graph_column(edges, column)
        edges = without_stray_rows(edges, edge_column)
        skipped = [name for name in (*ignore, edge_column) if name and edges.find(name)]
        with collecting():  # The edges are described when they are read.
            ends = read_edges(edges, None, files.endpoints, rules, skipped).ends
        if edge_column:
            edges.check_filled(edge_column, _NEED)
        if nodes is None:
            named = pl.concat(
                [edges.cells.select(id_keys(edges[column]), id_keys(edges[end]).alias("")) for end in ends]
            )
            nodes = replace(edges, cells=named.rename({"": ends[0]}), lines=pl.concat([edges.lines] * 2))
            nodes = nodes.filter(named.select(pl.struct(pl.all()).is_first_distinct()).to_series())
        return cls(edges, without_stray_rows(nodes, column), ends, column, edge_column)

    def has(self, name: str) -> bool:
        return bool(self.nodes.find(name) or self.edges.find(name))

    def read(
        self, files: Files, rules: Rules, taken: Sequence[str], ignore: Sequence[str]
    ) -> tuple[Dataset, pl.DataFrame]:
        """The union of the graphs, and the `id` and the `graph` of each of its nodes."""
        edges = self.edges
        nodes = self.nodes
        column = self.ends[0] if files.nodes is None else files.id_column(nodes, rules)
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
        ignore = [self.column, *filter(None, [self.edge_column]), *taken, *names, *ignore]
        joined = replace(files, edges=edges, nodes=nodes, id=column, endpoints=self.ends)
        data = read_graph_tables(Source(joined, replace(rules, kinds=ONE_KIND), ignore=ignore, time=[NO_TIME]), "graph")
        keep(*(each for each in data.notes if each.topic != "graph"))
        if names:
            note(f"Left out (a name for each graph): {listing(names, 8)}.", topic="columns")

        assert data.rules and data.rules.id
        column = data.rules.id
        mentions = [(nodes[column], self.nodes[column], nodes[self.column])]
        if self.edge_column and rules.unknown_ids == "add":
            mentions += [(edges[end], self.edges[end], edges[self.edge_column]) for end in self.ends]
        members = pl.concat(
            pl.DataFrame(dict(zip(("key", "id", "graph"), map(id_keys, each), strict=True))) for each in mentions
        )
        members = members.unique("key", keep="first", maintain_order=True)
        keys = pl.Series(data.nodes[NODE].ids)
        if ((rows := locate(keys, members["key"])) < 0).any():
            raise InputError(f"The graph of node {keys[int(rows.argmin())]!r} is unknown. Add it to {nodes.file}.")
        nodes.filter(id_keys(nodes[column]).is_in(keys.implode())).check_filled(self.column, _NEED)
        return data, members[rows]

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
class _GraphRows:
    """A table with a row for some of the graphs, whose first column is their id."""

    table: Table
    keys: pl.Series  # of all graphs

    @classmethod
    def of_table(cls, table: Table, name: str, keys: pl.Series, named: Sequence[str]) -> "_GraphRows":
        column = graph_ids.find_key_column(table, name, keys)
        table = without_stray_rows(table, column)
        is_known = id_keys(table[column]).is_in(keys.implode()).fill_null(False)
        if not is_known.any():
            raise InputError(f"Column {column!r} of {table.file} has none of the graphs' ids, such as {keys[0]!r}.")
        if not is_known.all():
            skipped = count((~is_known).sum(), "such row")
            note(f"{table.first(column, ~is_known)}, which is no graph with nodes; skipped {skipped}.")
        unused = {column, table.index_column} - set(named)
        others = [other for other in table.columns if other not in unused]
        table = graph_ids.one_row_per_graph(table.filter(is_known), column, others)
        note(f"Read {count(len(table), 'graph')} from {table.file}, with ids in {column!r}.")
        if len(table) < len(keys):
            note(f"{table.file} has no row for {count(len(keys) - len(table), 'graph')}, whose cells are gaps.")
        return cls(table, keys)

    def by_graph(self, cells: pl.Series | pl.DataFrame) -> Any:
        """A column as an array, or a frame, with a row for each graph. Those without one here get gaps."""
        places = locate(self.keys, id_keys(self.table.cells.to_series()))
        return at_rows(cells, pl.Series(places).replace(-1, None))


def _find_column(name: str, graphs: Table | None, nodes: Table | None) -> tuple[Table, str]:
    """The table and the column of the target or the split that has this name or position."""
    tables = [table for table in (graphs, nodes) if table is not None]
    if not tables:
        raise InputError(
            f"The column {name!r} must come from a table of graphs or of nodes. "
            f"Pass {option('graphs')} or {option('nodes')}."
        )
    holder = next((table for table in tables if table.find(name)), tables[0])
    return holder, holder.require(name, "the target or the split")


def _batch(union: Dataset, members: pl.DataFrame, owners: np.ndarray, order: np.ndarray, file: str) -> GraphBatch:
    edges = union.relations[EDGE]
    assert edges.ends is not None
    if (crossing := owners[edges.ends[0]] != owners[edges.ends[1]]).any():
        ends = members[edges.ends[:, crossing.argmax()]].select("id", "graph").rows()
        start, end = (f"node {id!r} of graph {graph!r}" for id, graph in ends)
        raise InputError(f"{file}: an edge joins {start} to {end}. Each edge must lie within one graph.")
    source, target = np.argsort(order)[edges.ends]
    graph = Graph.from_edges(source, target, edges.weights, len(order), union.graph.directed)
    return GraphBatch.from_sizes(graph, np.bincount(owners))
