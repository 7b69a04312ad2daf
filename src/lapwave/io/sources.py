"""Open what the user named as edges and nodes: two tables, one table, or a graph file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from lapwave.errors import InputError
from lapwave.io.graph_files import EXTENSIONS, GraphFile, match_nodes, read_graph_file
from lapwave.io.nodes import id_candidates
from lapwave.io.readers import extension, read_table
from lapwave.io.rules import Files, Rules
from lapwave.io.table import Table


@dataclass(frozen=True)
class Sources:
    """The tables, with their headers settled, and the columns that are known to hold ids."""

    edges: Table
    nodes: Table | None
    endpoints: Sequence[str] | None
    id: str | None
    graph: GraphFile | None = None
    graph_ids: pl.Series | None = None  # the id in `nodes` of each of the graph file's nodes


def open_sources(files: Files, rules: Rules, named: Sequence[str], notes: list[str]) -> Sources:
    """`named` are the names of the node columns that are known not to hold ids, the target first."""
    known_name = named[0] if named else rules.id
    if not isinstance(files.edges, Table) and extension(files.edges) in EXTENSIONS:
        graph = read_graph_file(files.edges, files.encodings.get("edges"))
        return _from_graph_file(graph, files, rules, named, notes)
    edges = read_table(files.edges, files.encodings.get("edges"), notes)
    if files.nodes is None:
        if wanted := [*named, *filter(None, [files.id]), *(rules.columns or ())]:
            raise InputError(f"The column {wanted[0]!r} must come from a node table. Name one with --nodes.")
        if edges.doubtful_header and any(_occurs(cell, _ends(edges)) for cell in edges.doubtful_header[0][:2]):
            edges = edges.with_header_as_data()
        return Sources(edges, None, files.endpoints, None)
    nodes = read_table(files.nodes, files.encodings.get("nodes"), notes)
    if edges.doubtful_header:
        # A first row that could be a header is data after all if the other table uses its cells as ids. An id may
        # also be missing from the node table, but then other edges are likely to name it.
        known = [*id_candidates(nodes), pl.Series(nodes.columns[:1] if nodes.doubtful_header else []), *_ends(edges)]
        if all(_occurs(cell, known) for cell in edges.doubtful_header[0][:2]):
            edges = edges.with_header_as_data()
    nodes = _with_settled_header(nodes, _ends(edges), known_name)
    return Sources(edges, nodes, files.endpoints, _given_id(nodes, files, rules))


def _from_graph_file(graph: GraphFile, files: Files, rules: Rules, named: Sequence[str], notes: list[str]) -> Sources:
    if files.endpoints:
        raise InputError(f"{graph.nodes.file} says itself which nodes each edge joins. Leave out --endpoints.")
    if files.nodes is None:
        nodes = graph.nodes
        column = _given_id(nodes, files, rules) or graph.ids.name
        ids = nodes[column].cast(pl.String)
    else:
        nodes = read_table(files.nodes, files.encodings.get("nodes"), notes)
        namings = [ids for ids in (graph.ids, graph.other_ids) if ids is not None]
        nodes = _with_settled_header(nodes, namings, named[0] if named else rules.id)
        taken = _found(nodes, named)
        nodes, column, ids = match_nodes(graph, nodes, _given_id(nodes, files, rules), taken, notes)
    edges = graph.edge_table(ids, rules.directed, notes)
    return Sources(edges, nodes, edges.columns[:2], column, graph, ids)


def _with_settled_header(nodes: Table, ids: Sequence[pl.Series], known_name: str | None) -> Table:
    if nodes.doubtful_header and _occurs(nodes.doubtful_header[0][0], ids):
        nodes = nodes.with_header_as_data()
    return nodes.with_header_that_has(known_name) if known_name else nodes


def _given_id(nodes: Table, files: Files, rules: Rules) -> str | None:
    return nodes.require(files.id, "the id") if files.id else nodes.find(rules.id) if rules.id else None


def _found(nodes: Table, names: Sequence[str]) -> Collection[str | None]:
    return {nodes.find(name) or nodes.at(name) for name in names}


def _ends(edges: Table) -> list[pl.Series]:
    return edges.cells.get_columns()[:2]


def _occurs(cell: str, columns: Sequence[pl.Series]) -> bool:
    return any(cell in column for column in columns if column.dtype == pl.String)
