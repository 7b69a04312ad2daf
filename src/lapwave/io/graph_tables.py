"""From an edge table and a node table to a `Dataset`. A store's import takes the same steps with tables on disk.

Nodes are numbered in the order of their ids, so no result depends on the order of rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave import scratch
from lapwave.data.column_types import node_features
from lapwave.data.dataset import EDGE, NODE, Cases, Dataset, Nodes, Relation, Rows, Unit, noted, without_edges
from lapwave.data.rules import Rules
from lapwave.data.subjects import has_rich_edges
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.counts import Counts, describe_graph
from lapwave.io.dating import dated_by, named_times, node_dates, with_date_order
from lapwave.io.edges.edge_list import EdgeList, number_edges, read_edges
from lapwave.io.edges.kinds import ONE_KIND, described_kind, find_kinds, spelt_kinds
from lapwave.io.edges.relation import read_relation
from lapwave.io.nodes.sparse_features import check_features_file, sparse_features
from lapwave.io.nodes.targets import read_target
from lapwave.io.opened_tables import OpenedTables, open_tables
from lapwave.io.source import Source
from lapwave.notes import collecting, keep, note
from lapwave.tables.cells.parts import read_parts
from lapwave.tables.id_column import find_id_column, one_row_per_node
from lapwave.tables.ids import canonical_order, group_numbers, id_keys, locate, number_ids
from lapwave.tables.table import Table
from lapwave.wording import count, listing, option


@dataclass(frozen=True)
class Roles:
    """The edges, the table with one row for each node, and what each of its columns is for."""

    edges: EdgeList
    nodes: Table
    id: str
    target: list[str]
    split: str | None
    features: set[str]
    group: str | None = None

    def settled(self, rules: Rules) -> Rules:
        columns = rules.node_columns or len(self.nodes.columns)
        return replace(self.edges.settled(rules), id=self.id, node_columns=columns)


@noted
def read_graph_tables(source: Source, unit: Unit = "node", tables: OpenedTables | None = None) -> Dataset:
    """Read and join the tables: by open rules for training, or by a run's settled rules for prediction."""
    check_features_file(source)
    tables = tables or open_tables(source)
    source = with_named_times(source, tables)
    data = _edges_alone(tables, source, unit) if tables.nodes is None else _joined(tables, source, unit)
    ends = data.relations[EDGE].ends
    assert ends is not None and data.rules and data.rules.endpoints
    if data.kinds:
        sizes = " and ".join(count(len(nodes.ids), kind) for kind, nodes in data.nodes.items())
        start, end = data.rules.endpoints
        advice = (
            ""
            if source.rules.kinds or source.rules.settled
            else f" To read them as one, pass {spelt_kinds(*ONE_KIND)}."
        )
        note(f"Read {start!r} and {end!r} as two kinds of node, each with ids of its own: {sizes}.{advice}")
    data = replace(data, cases=replace(data.cases, unit=unit))
    if scratch.uses_disk() and (unit == "row" or has_rich_edges(data)):
        return data
    assert data.rules is not None
    weights = data.relations[EDGE].weights
    graph = Graph.from_edges(ends[0], ends[1], weights, data.graph.num_nodes, data.rules.directed)
    describe_graph(graph, Counts.of(ends, graph.num_nodes), data.rows.ids)
    return replace(data, graph=graph)


def with_named_times(source: Source, tables: OpenedTables) -> Source:
    if not source.time or source.rules.settled:
        return source
    edge_time, node_time = named_times(source.time, tables.edges, tables.nodes)
    return replace(source, rules=replace(source.rules, edge_time=edge_time, node_time=node_time))


def _joined(tables: OpenedTables, source: Source, unit: Unit) -> Dataset:
    roles = find_roles(tables, source)
    nodes = roles.nodes
    edges = roles.edges
    listed = nodes[roles.id].cast(pl.String)
    kinds = find_kinds(edges.table, edges.sides, listed, source.rules, unit == "edge")
    kind = NODE if kinds == ONE_KIND else described_kind(kinds, edges.sides, listed, nodes.file, source.rules)
    relation, rules = _relation(edges, source, unit, None if roles.group else source.group)
    own = edges if kinds == ONE_KIND else edges.at_one_end(kinds.index(kind))
    ids, pairs, kept = number_edges(own, listed, nodes.file, rules)
    keys, numbers, rows = number_nodes(ids, len(nodes))

    cases, rules = read_cases(roles, source, rules)
    if unit == "node":
        cases, rules = dated_cases(cases, roles, pairs, source, rules)
    frame, rules = node_features(nodes, roles.features - {rules.node_time}, rules)
    features: list[pl.DataFrame | sp.csr_array] = [at_rows(frame, rows)] if frame.width else []
    if (graph := tables.graph) and graph.features is not None and tables.graph_ids is not None:
        features.append(graph.features_at(locate(keys, id_keys(tables.graph_ids))))
        note(f"Read a matrix of {count(graph.features.shape[1], 'feature')} from {graph.nodes.file}.")
    sparse, rules = sparse_features(source, keys, rules)
    by_kind = {
        kind: Nodes(keys, (*features, *sparse), None if cases.times is None else at_rows(pl.Series(cases.times), rows))
    }
    ends = numbers[pairs]
    user_rows = Rows(ids, numbers)
    if kinds != ONE_KIND:
        side = kinds.index(kind)
        named = edges.at_one_end(1 - side).ids.head(len(edges.ids) // 2)
        other_keys, ends[1 - side] = number_ids(named if kept is None else named.gather(kept))
        by_kind = {name: by_kind.get(name) or Nodes(other_keys, ()) for name in kinds}
        ends[1] += len(by_kind[kinds[0]].ids)
        rows = pl.concat([rows, rows.clear(len(other_keys))][:: -1 if side else 1])
        user_rows = Rows(ids, numbers + side * len(other_keys))
        if unit == "edge":  # Links and vectors are for both kinds.
            user_rows = Rows.in_order(_all_ids(by_kind))
        rules = replace(rules, node_kind=kind)
    relation = replace(relation.take(kept), sender=kinds[0], receiver=kinds[1], ends=ends)
    return _dataset(by_kind, relation, cases_at(cases, rows), user_rows, roles.settled(rules))


def _edges_alone(tables: OpenedTables, source: Source, unit: Unit) -> Dataset:
    for name in source.ignore:
        tables.edges.require(name, "to ignore")
    edges = read_edges(tables.edges, None, tables.endpoints, source.rules, source.ignore)
    # Sparse features alone do not show which kind they describe.
    has_features = source.files is not None and source.files.features is not None
    kinds = find_kinds(edges.table, edges.sides, None, source.rules, unit == "edge" and not has_features)
    relation, rules = _relation(edges, source, unit, source.group)
    note("With no node table, the nodes are those that the edges' file names.")
    if kinds == ONE_KIND:
        keys, numbers = number_ids(pl.concat([edges.ids, edges.listed]) if len(edges.listed) else edges.ids)
        features, rules = sparse_features(source, keys, rules)
        by_kind = {NODE: Nodes(keys, features)}
        ends = numbers[: len(edges.ids)].reshape(2, -1)
    elif has_features:
        raise InputError(
            f"{edges.table.file} joins two kinds of node, {listing(kinds)}. To say which of them the features "
            f"describe, list that kind's ids in {option('nodes')}."
        )
    else:
        half = len(edges.ids) // 2
        (senders, starts), (receivers, stops) = number_ids(edges.ids[:half]), number_ids(edges.ids[half:])
        by_kind = {kinds[0]: Nodes(senders), kinds[1]: Nodes(receivers)}
        ends = np.stack([starts, stops + len(senders)])
    relation = replace(relation, sender=kinds[0], receiver=kinds[1], ends=ends)
    rules = replace(edges.settled(rules), columns={})
    return _dataset(by_kind, relation, Cases(), Rows.in_order(_all_ids(by_kind)), rules)


def _relation(edges: EdgeList, source: Source, unit: Unit, group: str | None) -> tuple[Relation, Rules]:
    column = edges.table.require(group, "the group") if group else None
    with_columns = unit != "edge" or source.needs_edge_columns or bool(source.target)
    relation, rules = read_relation(edges, source.rules, column, finds_time=not source.time, with_columns=with_columns)
    return relation if unit == "row" or source.needs_edge_columns else replace(relation, table=None), rules


def _all_ids(kinds: Mapping[str, Nodes]) -> pl.Series:
    return pl.concat([pl.Series(nodes.ids) for nodes in kinds.values()]).alias("id")


def _dataset(kinds: Mapping[str, Nodes], relation: Relation, cases: Cases, rows: Rows, rules: Rules) -> Dataset:
    """With a graph that has no edges yet."""
    rules = replace(rules, kinds=(relation.sender, relation.receiver))
    return Dataset(without_edges(kinds), kinds, {EDGE: relation}, cases, rows=rows, rules=rules)


def find_roles(
    tables: OpenedTables, source: Source, tidy: Callable[[Any, str, pl.Series], Table] = one_row_per_node
) -> Roles:
    """`tidy` is `one_row_per_node` for the kind of table that holds the nodes."""
    nodes = tables.nodes
    assert nodes is not None
    target = _find_target(nodes, source)
    split = nodes.require(source.split, "the split") if source.split else None
    group = None
    if source.group and (target or nodes.find(source.group) or not tables.edges.find(source.group)):
        group = nodes.require(source.group, "the group")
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
    features = set(nodes.columns) - {id_column, *target, split, group, *ignored}
    return Roles(edges, nodes, id_column, target, split, features, group)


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
    if roles.group:
        cases = replace(cases, groups=group_numbers(roles.nodes[roles.group]), group_column=roles.group)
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


def dated_cases(cases: Cases, roles: Roles, links: np.ndarray, source: Source, rules: Rules) -> tuple[Cases, Rules]:
    """The cases with their times, if the node table has any. `links` are `(2, edges)` rows of it, or beyond."""
    nodes = roles.nodes
    if rules.node_time:
        column, times = dated_by(nodes, nodes.require(rules.node_time, "the time"), rules, "node")
    elif cases.labels is None or source.time or rules.settled:
        return cases, rules
    else:
        column, times = node_dates(nodes, sorted(roles.features), links, labelled_rows(cases).to_numpy(), rules)
    if not rules.settled:
        rules = replace(with_date_order(rules, nodes, column), node_time=column)
    return replace(cases, times=times), rules


def labelled_rows(cases: Cases) -> pl.Series:
    """For labels as `read_cases` gives them."""
    return pl.DataFrame(cases.labels).select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def cases_at(cases: Cases, rows: pl.Series) -> Cases:
    """From the order of the node table to that of the nodes."""
    times, groups = (None if each is None else pl.Series(each) for each in (cases.times, cases.groups))
    return replace(
        cases,
        labels=at_rows(cases.labels, rows),
        split=at_rows(cases.split, rows),
        times=at_rows(times, rows),
        groups=None if groups is None else group_numbers(groups.gather(rows)),
    )


def at_rows(cells: pl.Series | pl.DataFrame | None, rows: pl.Series) -> Any:
    """A column as an array, or a frame, with these rows. A null row gives gaps."""
    if isinstance(cells, pl.Series):
        return cells.gather(rows).to_numpy()
    return None if cells is None else scratch.by_column(cells, lambda frame: frame.select(pl.all().gather(rows)))
