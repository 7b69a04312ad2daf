"""From an edge table and a node table to a `Dataset`. A store's import takes the same steps with tables on disk.

Nodes are numbered in the order of their ids, so no result depends on the order of rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.column_types import node_features
from lapwave.data.dataset import EDGE, NODE, Cases, Dataset, Nodes, Relation, Rows, Unit, noted
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.counts import Counts, describe_graph
from lapwave.io.edges.edge_list import EdgeList, number_edges, read_edges
from lapwave.io.edges.ends import kinds_of
from lapwave.io.nodes.sparse_features import check_features_file, sparse_features
from lapwave.io.nodes.targets import read_target
from lapwave.io.opened_tables import OpenedTables, open_tables
from lapwave.io.source import Source
from lapwave.notes import collecting, keep, note, warn
from lapwave.tables.cells.parts import read_parts
from lapwave.tables.id_column import find_id_column, one_row_per_node
from lapwave.tables.ids import canonical_order, id_keys, locate, number_ids
from lapwave.tables.table import Table
from lapwave.wording import count, option


@dataclass(frozen=True)
class Roles:
    """The edges, the table with one row for each node, and what each of its columns is for."""

    edges: EdgeList
    nodes: Table
    id: str
    target: list[str]
    split: str | None
    features: set[str]

    def settled(self, rules: Rules) -> Rules:
        columns = rules.node_columns or len(self.nodes.columns)
        return replace(self.edges.settled(rules), id=self.id, node_columns=columns)


@noted
def read_graph_tables(source: Source, unit: Unit = "node") -> Dataset:
    """Read and join the tables: by open rules for training, or by a run's settled rules for prediction.

    To predict edges, ends that are named like users and items are two kinds of node, with ids of their own. That
    takes no other table that describes the nodes: there, one id is one node.
    """
    check_features_file(source)
    tables = open_tables(source)
    data = _edges_alone(tables, source, unit) if tables.nodes is None else _joined(tables, source)
    assert data.rules and data.rules.endpoints
    ends = data.relations[EDGE].ends
    assert ends is not None
    if unit == "edge" and not data.kinds and kinds_of(data.rules.endpoints) and len(shared := np.intersect1d(*ends)):
        start, end = data.rules.endpoints
        warn(
            f"{start!r} and {end!r} share {count(len(shared), 'id')}, such as {data.ids[shared[0]]!r}, and each is "
            "read as one node. If they are different things, give them prefixes in all tables."
        )
    describe_graph(data.graph, Counts.of(ends, data.graph.num_nodes), data.rows.ids)
    return replace(data, cases=replace(data.cases, unit=unit))


def _joined(tables: OpenedTables, source: Source) -> Dataset:
    roles = find_roles(tables, source)
    nodes = roles.nodes
    ids, pairs, weights = number_edges(roles.edges, nodes[roles.id].cast(pl.String), nodes.file, source.rules)
    keys, numbers, rows = number_nodes(ids, len(nodes))

    frame, rules = node_features(nodes, roles.features, source.rules)
    features: list[pl.DataFrame | sp.csr_array] = [at_rows(frame, rows)] if frame.width else []
    if (graph := tables.graph) and graph.features is not None and tables.graph_ids is not None:
        features.append(graph.features_at(locate(keys, id_keys(tables.graph_ids))))
        note(f"Read a matrix of {count(graph.features.shape[1], 'feature')} from {graph.nodes.file}.")
    sparse, rules = sparse_features(source, keys, rules)
    cases, rules = read_cases(roles, source, rules)
    cases = replace(cases, labels=at_rows(cases.labels, rows), split=at_rows(cases.split, rows))
    relation = Relation(ends=numbers[pairs], weights=weights)
    kinds = {NODE: Nodes(keys, (*features, *sparse))}
    return _dataset(kinds, relation, cases, Rows(ids, numbers), roles.settled(rules))


def _edges_alone(tables: OpenedTables, source: Source, unit: Unit) -> Dataset:
    for name in source.ignore:
        tables.edges.require(name, "to ignore")
    edges = read_edges(tables.edges, None, tables.endpoints, source.rules, source.ignore)
    keys, numbers = number_ids(pl.concat([edges.ids, edges.listed]) if len(edges.listed) else edges.ids)
    note("With no node table, the nodes are those that the edges' file names.")
    features, rules = sparse_features(source, keys, source.rules)
    kinds = {NODE: Nodes(keys, features)}
    relation = Relation(ends=numbers[: len(edges.ids)].reshape(2, -1), weights=edges.weights)
    if unit == "edge" and not features and kinds_of(edges.ends):
        kinds, relation = _kinds_apart(keys, relation, edges.ends)
    ids = pl.concat([pl.Series(nodes.ids) for nodes in kinds.values()]).alias("id")
    return _dataset(kinds, relation, Cases(), Rows.in_order(ids), replace(edges.settled(rules), columns={}))


def _kinds_apart(keys: pl.Series, relation: Relation, columns: tuple[str, str]) -> tuple[dict[str, Nodes], Relation]:
    """Make user 1 and item 1 two nodes."""
    assert relation.ends is not None
    sender, receiver = kinds_of(columns).values()
    senders, source = np.unique(relation.ends[0], return_inverse=True)
    receivers, target = np.unique(relation.ends[1], return_inverse=True)
    note(
        f"Read {columns[0]!r} and {columns[1]!r} as two kinds of node, each with ids of its own: "
        f"{count(len(senders), sender)} and {count(len(receivers), receiver)}."
    )
    kinds = {sender: Nodes(keys.gather(senders)), receiver: Nodes(keys.gather(receivers))}
    return kinds, Relation(sender, receiver, np.stack([source, target + len(senders)]), relation.weights)


def _dataset(kinds: Mapping[str, Nodes], relation: Relation, cases: Cases, rows: Rows, rules: Rules) -> Dataset:
    assert relation.ends is not None
    source, target = relation.ends
    graph = Graph.from_edges(source, target, relation.weights, len(rows.ids), rules.directed)
    return Dataset(graph, kinds, {EDGE: relation}, cases, rows=rows, rules=rules)


def find_roles(
    tables: OpenedTables, source: Source, tidy: Callable[[Any, str, pl.Series], Table] = one_row_per_node
) -> Roles:
    """`tidy` is `one_row_per_node` for the kind of table that holds the nodes."""
    nodes = tables.nodes
    assert nodes is not None
    target = _find_target(nodes, source)
    split = nodes.require(source.split, "the split") if source.split else None
    of_nodes = [name for name in source.ignore if nodes.find(name) or not tables.edges.find(name)]
    ignored = [nodes.require(name, "to ignore") for name in of_nodes]
    edges = read_edges(tables.edges, nodes, tables.endpoints, source.rules, source.ignore, tables.weight)
    id_column = tables.id or find_id_column(nodes, edges.ids, (*target, split))
    if id_column in target:
        if source.needs_target:
            raise InputError(
                f"Column {id_column!r} cannot be both the id and the target. "
                f"Check {option('id')} and {option('target')}."
            )
        target = []
    nodes = tidy(nodes, id_column, edges.ids)
    note(f"Read {count(len(nodes), 'node')} from {nodes.file}, with ids in {id_column!r}.")
    return Roles(edges, nodes, id_column, target, split, set(nodes.columns) - {id_column, *target, split, *ignored})


def _find_target(nodes: Table, source: Source) -> list[str]:
    if source.needs_target:
        return list(dict.fromkeys(nodes.require(name, "the target") for name in source.target))
    # Another column may stand where the target stood, so a later table's is found by name and never by position.
    # A column with no name goes by its position, which means the same only in a table of the same width.
    found = [column for name in source.target if (column := nodes.find(name))]
    has_moved = len(nodes.columns) != source.rules.node_columns and any(name.startswith("column ") for name in found)
    return [] if has_moved or len(found) < len(source.target) else list(dict.fromkeys(found))


def number_nodes(ids: pl.Series, listed: int) -> tuple[pl.Series, np.ndarray, pl.Series]:
    """The key of each node, the node that each of `ids` names, and each node's row in the node table.

    That table has the first `listed` ids. A node that only the edges name has no row, and so gaps everywhere.
    """
    keys = id_keys(ids)
    order = canonical_order(keys)
    return keys.gather(order), np.argsort(order), pl.Series(order).set(pl.Series(order >= listed), None)


def read_cases(roles: Roles, source: Source, rules: Rules) -> tuple[Cases, Rules]:
    """The labels and the split, as columns in the order of the node table."""
    cases = Cases(split=read_parts(roles.nodes, roles.split) if roles.split else None, split_column=roles.split)
    if not roles.target:
        return cases, rules
    try:
        with collecting() as notes:
            labels, target_type, rules = read_target(roles.nodes, roles.target, source.target_type, rules)
    except InputError as error:
        if source.needs_target:
            raise
        note(f"The labels are not used. {error}")
        return cases, rules
    keep(*notes)
    return replace(cases, labels=labels, target_type=target_type, target=roles.target), rules


def at_rows(cells: pl.Series | pl.DataFrame | None, rows: pl.Series) -> Any:
    """A column as an array, or a frame, with these rows. A null row gives gaps."""
    if isinstance(cells, pl.Series):
        return cells.gather(rows).to_numpy()
    return None if cells is None else cells.select(pl.all().gather(rows))
