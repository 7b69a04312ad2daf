"""Open what the user named as edges and nodes: two tables, one table, or a graph file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.edges.edge_tables import read_edge_table, with_named_weights
from lapwave.io.edges.first_row import named_ids, with_first_edge
from lapwave.io.graph_files.graph_file import GraphFile, from_arrays, is_graph_file, read_graph_file
from lapwave.io.graph_files.matrices import Arrays
from lapwave.io.graph_files.node_table import match_nodes, namings, own_nodes
from lapwave.io.source import Files, Source
from lapwave.tables.readers import read_table
from lapwave.tables.table import Table
from lapwave.wording import either, option


@dataclass(frozen=True)
class OpenedTables:
    """The tables, with their headers settled, and the columns that are known to hold ids."""

    edges: Table
    nodes: Table | None
    endpoints: Sequence[str] | None
    id: str | None
    graph: GraphFile | None = None
    graph_ids: pl.Series | None = None  # the id in `nodes` of each of the graph file's nodes

    @property
    def weight(self) -> str | None:
        """The column in which a graph file's format keeps weights."""
        return self.graph.weight if self.graph else None


def open_tables(source: Source) -> OpenedTables:
    files = source.files
    assert files is not None
    rules = source.rules
    if not isinstance(files.edges, Table) and is_graph_file(files.edges):
        graph = read_graph_file(files.edges, files.encodings.get("edges"))
        return _from_graph_file(graph, files, source)
    has_endpoints = bool(files.endpoints)
    edges = read_edge_table(files.edges, files.encodings.get("edges"), rules, has_endpoints)
    # A third column that is named as the time holds no weights.
    is_told = has_endpoints or edges.at("3") in [edges.at(name) for name in source.time]
    if files.nodes is None:
        named = source.named if source.needs_target else []
        if wanted := [*named, *filter(None, [files.id]), *(rules.columns or ())]:
            raise InputError(f"The column {wanted[0]!r} must come from a node table. Name one with {option('nodes')}.")
        edges = with_first_edge(edges, None)
        return OpenedTables(with_named_weights(edges, rules, is_told), None, files.endpoints, None)
    if isinstance(edges, EdgeTable) and edges.is_numbered:
        return _from_graph_file(_numbered_graph(edges), files, source)
    nodes = read_table(files.nodes, files.encodings.get("nodes"))
    edges = with_first_edge(edges, nodes)
    nodes = _with_settled_header(nodes, named_ids(edges) if nodes.doubtful_header else [], source)
    edges = with_named_weights(edges, rules, is_told)
    return OpenedTables(edges, nodes, files.endpoints, files.id_column(nodes, rules))


def check_is_table(edges: Path | Table) -> None:
    if isinstance(edges, Path) and is_graph_file(edges):
        raise InputError(
            f"{edges} is a graph file, and such files are not read as tables. Save its edges as CSV, "
            f"or give it to {either('lapwave train --edges', '`read_graph`')} as one graph."
        )


def _from_graph_file(graph: GraphFile, files: Files, source: Source) -> OpenedTables:
    rules = source.rules
    named = source.named
    if files.endpoints:
        raise InputError(
            f"{graph.nodes.file} says itself which nodes each edge joins. Leave out {option('endpoints')}."
        )
    known = list(rules.columns or ())
    if files.nodes is None:
        nodes, column, ids = own_nodes(graph, files.id_column(graph.nodes, rules), [*named, *known])
    else:
        nodes = read_table(files.nodes, files.encodings.get("nodes"))
        nodes = _with_settled_header(nodes, namings(graph), source)
        nodes, column, ids = match_nodes(graph, nodes, files.id_column(nodes, rules), named, known)
    edges = graph.edge_table(ids, rules.directed)
    return OpenedTables(edges, nodes, edges.columns[:2], column, graph, ids)


def _with_settled_header(nodes: Table, ids: Sequence[pl.Series], source: Source) -> Table:
    nodes = nodes.with_header_settled(ids, nodes.columns[:1])
    for name in filter(None, [*source.named[:1], source.rules.id]):
        nodes = nodes.with_header_that_has(name)
    return nodes


def _numbered_graph(edges: EdgeTable) -> GraphFile:
    """A matrix with no labels meets a node table as one from any other file does."""
    assert edges.listed is not None
    pairs = edges.cells[:, :2].cast(pl.Int64).to_numpy().T
    weights = edges["weight"].to_numpy() if edges.find("weight") else None
    return from_arrays(edges.file, Arrays(len(edges.listed), pairs, weights), first_id=0)
