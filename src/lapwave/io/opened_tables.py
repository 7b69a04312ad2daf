"""Open what the user named as edges and nodes: two tables, one table, or a graph file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lapwave.data.rules import Files, Rules
from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.edges.edge_tables import read_edge_table, with_named_weights
from lapwave.io.edges.ends import ends_by_contents
from lapwave.io.graph_files.graph_file import GraphFile, from_arrays, is_graph_file, read_graph_file
from lapwave.io.graph_files.matrices import Arrays
from lapwave.io.graph_files.node_table import match_nodes, namings, own_nodes
from lapwave.tables.id_column import id_candidates
from lapwave.tables.readers import read_table
from lapwave.tables.table import Table
from lapwave.wording import either, option


@dataclass(frozen=True)
class Sources:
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


def open_sources(files: Files, rules: Rules, named: Sequence[str]) -> Sources:
    """`named` are the names of the node columns that are known not to hold ids, the target first."""
    known_name = named[0] if named else rules.id
    if not isinstance(files.edges, Table) and is_graph_file(files.edges):
        graph = read_graph_file(files.edges, files.encodings.get("edges"))
        return _from_graph_file(graph, files, rules, named)
    has_endpoints = bool(files.endpoints)
    edges = read_edge_table(files.edges, files.encodings.get("edges"), rules, has_endpoints)
    if files.nodes is None:
        if wanted := [*named, *filter(None, [files.id]), *(rules.columns or ())]:
            raise InputError(f"The column {wanted[0]!r} must come from a node table. Name one with {option('nodes')}.")
        if edges.doubtful_header and any(_is_like_ids(cell, _ends(edges)) for cell in _doubtful_ends(edges)):
            edges = edges.with_header_as_data()
        return Sources(with_named_weights(edges, rules, has_endpoints), None, files.endpoints, None)
    if isinstance(edges, EdgeTable) and edges.is_numbered:
        return _from_graph_file(_numbered_graph(edges), files, rules, named)
    nodes = read_table(files.nodes, files.encodings.get("nodes"))
    if edges.doubtful_header:
        # A first row that could be a header is data after all if the other table uses its cells as ids. An id may
        # also be missing from the node table, but then other edges are likely to name it.
        known = [*id_candidates(nodes), pl.Series(nodes.columns[:1] if nodes.doubtful_header else []), *_ends(edges)]
        if all(_occurs(cell, known) for cell in _doubtful_ends(edges)):
            edges = edges.with_header_as_data()
    if nodes.doubtful_header:
        listed = edges.listed if isinstance(edges, EdgeTable) else None
        ids = [*_ends(edges), *([] if listed is None else [listed])]
    else:
        ids = []
    nodes = _with_settled_header(nodes, ids, known_name)
    edges = with_named_weights(edges, rules, has_endpoints)
    return Sources(edges, nodes, files.endpoints, _given_id(nodes, files, rules))


def check_is_table(edges: Path | Table) -> None:
    if isinstance(edges, Path) and is_graph_file(edges):
        raise InputError(
            f"{edges} is a graph file, and such files are not read as tables. Save its edges as CSV, "
            f"or give it to {either('lapwave train --edges', '`read_graph`')} as one graph."
        )


def _from_graph_file(graph: GraphFile, files: Files, rules: Rules, named: Sequence[str]) -> Sources:
    if files.endpoints:
        raise InputError(
            f"{graph.nodes.file} says itself which nodes each edge joins. Leave out {option('endpoints')}."
        )
    known = list(rules.columns or ())
    if files.nodes is None:
        nodes, column, ids = own_nodes(graph, _given_id(graph.nodes, files, rules), [*named, *known])
    else:
        nodes = read_table(files.nodes, files.encodings.get("nodes"))
        nodes = _with_settled_header(nodes, namings(graph), named[0] if named else rules.id)
        nodes, column, ids = match_nodes(graph, nodes, _given_id(nodes, files, rules), named, known)
    edges = graph.edge_table(ids, rules.directed)
    return Sources(edges, nodes, edges.columns[:2], column, graph, ids)


def _with_settled_header(nodes: Table, ids: Sequence[pl.Series], known_name: str | None) -> Table:
    if nodes.doubtful_header and _occurs(nodes.doubtful_header[0][0], ids):
        nodes = nodes.with_header_as_data()
    return nodes.with_header_that_has(known_name) if known_name else nodes


def _given_id(nodes: Table, files: Files, rules: Rules) -> str | None:
    return nodes.require(files.id, "the id") if files.id else nodes.find(rules.id) if rules.id else None


def _numbered_graph(edges: EdgeTable) -> GraphFile:
    """A matrix with no labels meets a node table as one from any other file does."""
    assert edges.listed is not None
    pairs = edges.cells[:, :2].cast(pl.Int64).to_numpy().T
    weights = edges["weight"].to_numpy() if edges.find("weight") else None
    return from_arrays(edges.file, Arrays(len(edges.listed), pairs, weights), first_id=0)


def _end_names(edges: Table) -> Sequence[str]:
    rows = edges.with_header_as_data() if edges.doubtful_header else edges
    by_contents = ends_by_contents(rows, rows.columns) if len(rows.columns) > 2 else None
    return [edges.columns[rows.columns.index(name)] for name in by_contents or rows.columns[:2]]


def _ends(edges: Table) -> list[pl.Series]:
    """The likely ends, without the copies of a doubtful header that joining files leaves."""
    ends = [edges[name] for name in _end_names(edges)]
    if edges.doubtful_header and len(ends) == 2:
        first, second = _doubtful_ends(edges)
        is_other = ends[0].ne_missing(first) | ends[1].ne_missing(second)
        # Among a few rows, a copy is as likely a repeated edge.
        if is_other.sum() > 2:
            return [cells.filter(is_other) for cells in ends]
    return ends


def _doubtful_ends(edges: Table) -> list[str]:
    assert edges.doubtful_header is not None
    return [edges.doubtful_header[0][edges.columns.index(name)] for name in _end_names(edges)]


def _is_like_ids(cell: str, columns: Sequence[pl.Series]) -> bool:
    """Whether the cell is one of these ids, or differs from the first of them only in digits, as g1 does from g2."""
    shape = re.sub(r"\d+", "0", cell)
    return _occurs(cell, columns) or any(re.sub(r"\d+", "0", str(column[0])) == shape for column in columns)


def _occurs(cell: str, columns: Sequence[pl.Series]) -> bool:
    return any(cell in column for column in columns if column.dtype == pl.String)
