"""From an edge table and a node table to numbered nodes, edges, features and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.edges.edge_list import EdgeList, number_edges, read_edges
from lapwave.data.column_types import node_features
from lapwave.io.nodes.sparse_features import read_sparse_features
from lapwave.io.nodes.targets import read_node_target, read_parts
from lapwave.data.rules import Files, Rules
from lapwave.io.opened_tables import Sources, open_sources
from lapwave.notes import collecting, note
from lapwave.tables.id_column import find_id_column, one_row_per_node
from lapwave.tables.ids import canonical_order, id_keys, locate, number_ids
from lapwave.tables.table import Table
from lapwave.wording import count, option


@dataclass(frozen=True)
class GraphTables:
    """Nodes are numbered in the order of their ids, so no result depends on the order of rows."""

    ids: pl.Series  # as the user wrote them, in the user's order
    numbers: np.ndarray  # the node that each of `ids` names
    keys: list[str]  # the id of each node
    edges: np.ndarray  # (2, edges)
    weights: np.ndarray | None
    features: tuple[pl.DataFrame | sp.csr_array, ...]
    # Classes as text or None; a quantity as float64 with NaN; or a frame with 0, 1 or null for each label.
    labels: np.ndarray | pl.DataFrame | None
    parts: np.ndarray | None
    rules: Rules
    notes: list[str]  # what was read and cleaned, a sentence each
    target_type: str | None = None  # "classes", "labels" or "quantity"

    def build_graph(self) -> Graph:
        source, target = self.edges
        return Graph.from_edges(source, target, self.weights, len(self.keys), self.rules.directed)


@dataclass(frozen=True)
class Roles:
    """What each column of the edge table and of the node table is for."""

    edges: EdgeList
    id: str
    targets: list[str]
    split: str | None
    features: set[str]

    def settled(self, rules: Rules) -> Rules:
        return replace(self.edges.settled(rules), id=self.id)

    def describe(self, nodes: Table) -> str:
        return f"Read {count(len(nodes), 'node')} from {nodes.file}, with ids in {self.id!r}."


def read_graph_tables(files: Files, rules: Rules, **columns: Any) -> GraphTables:
    with collecting() as said:
        tables = _read(files, rules, **columns)
    return replace(tables, notes=list(map(str, said)))


def _read(
    files: Files,
    rules: Rules,
    *,
    target: str | Sequence[str] | None = None,
    target_type: str | None = None,
    split: str | None = None,
    ignore: Sequence[str] = (),
) -> GraphTables:
    """Read and join the tables: by open rules for training, or by a run's settled rules for prediction."""
    check_features_file(files, rules)
    targets = [target] if isinstance(target, str) else list(target or ())
    sources = open_sources(files, rules, [*targets, *filter(None, [split])])
    if sources.nodes is None:
        return _without_node_table(sources, files, rules, ignore)
    roles = find_roles(sources, rules, targets, split, ignore)
    nodes = one_row_per_node(sources.nodes, roles.id, roles.edges.ids)
    note(roles.describe(nodes))

    ids, pairs, weights = number_edges(roles.edges, nodes[roles.id].cast(pl.String), nodes.file, rules)
    keys, numbers, rows = number_nodes(ids, len(nodes))

    frame, rules = node_features(nodes, roles.features, rules)
    features: list[pl.DataFrame | sp.csr_array] = [frame.select(pl.all().gather(rows))] if frame.width else []
    if (graph := sources.graph) and graph.features is not None and sources.graph_ids is not None:
        features.append(graph.features_at(locate(keys, id_keys(sources.graph_ids))))
        note(f"Read a matrix of {count(graph.features.shape[1], 'feature')} from {graph.nodes.file}.")
    sparse, rules = sparse_features(files, keys, rules)
    labels = None
    if targets:
        values, target_type, rules = read_node_target(nodes, roles.targets, target_type, rules)
        labels = (
            values.gather(rows).to_numpy() if isinstance(values, pl.Series) else values.select(pl.all().gather(rows))
        )
    return GraphTables(
        ids=ids,
        numbers=numbers,
        keys=keys.to_list(),
        edges=numbers[pairs],
        weights=weights,
        features=(*features, *sparse),
        labels=labels,
        parts=read_parts(nodes, roles.split).gather(rows).to_numpy() if roles.split else None,
        rules=roles.settled(rules),
        notes=[],
        target_type=target_type if targets else None,
    )


def find_roles(
    sources: Sources, rules: Rules, targets: Sequence[str], split: str | None, ignore: Sequence[str]
) -> Roles:
    nodes = sources.nodes
    assert nodes is not None
    targets = list(dict.fromkeys(nodes.require(name, "the target") for name in targets))
    split = nodes.require(split, "the split") if split else None
    ignored = [nodes.require(name, "to ignore") for name in ignore if nodes.find(name) or not sources.edges.find(name)]
    edges = read_edges(sources.edges, nodes, sources.endpoints, rules, ignore, sources.weight)
    id_column = sources.id or find_id_column(nodes, edges.ids, (*targets, split))
    if id_column in targets:
        raise InputError(
            f"Column {id_column!r} cannot be both the id and the target. Check {option('id')} and {option('target')}."
        )
    return Roles(edges, id_column, targets, split, set(nodes.columns) - {id_column, *targets, split, *ignored})


def number_nodes(ids: pl.Series, listed: int) -> tuple[pl.Series, np.ndarray, pl.Series]:
    """The key of each node, the node that each of `ids` names, and each node's row in the node table.

    That table has the first `listed` ids. A node that only the edges name has no row, and so gaps everywhere.
    """
    keys = id_keys(ids)
    order = canonical_order(keys)
    return keys.gather(order), np.argsort(order), pl.Series(order).set(pl.Series(order >= listed), None)


def _without_node_table(sources: Sources, files: Files, rules: Rules, ignore: Sequence[str]) -> GraphTables:
    for name in ignore:
        sources.edges.require(name, "to ignore")
    edges = read_edges(sources.edges, None, sources.endpoints, rules, ignore)
    keys, numbers = number_ids(pl.concat([edges.ids, edges.listed]) if len(edges.listed) else edges.ids)
    note("With no node table, the nodes are those that the edges' file names.")
    features, rules = sparse_features(files, keys, rules)
    rules = replace(edges.settled(rules), columns={})
    ids, pairs = keys.alias("id"), numbers[: len(edges.ids)].reshape(2, -1)
    return GraphTables(ids, np.arange(len(ids)), ids.to_list(), pairs, edges.weights, features, None, None, rules, [])


def sparse_features(files: Files, keys: pl.Series, rules: Rules) -> tuple[tuple[sp.csr_array, ...], Rules]:
    if files.features is None:
        return (), rules
    matrix, rules = read_sparse_features(files.features, files.encodings.get("features"), keys, rules)
    return (matrix,), rules


def check_features_file(files: Files, rules: Rules) -> None:
    if rules.sparse_features is not None and files.features is None:
        raise InputError(f"This run was trained with a file of sparse features. Pass one with {option('features')}.")
    if rules.settled and rules.sparse_features is None and files.features is not None:
        raise InputError(
            f"This run was trained without sparse features. Leave out {option('features')}, or train again."
        )
