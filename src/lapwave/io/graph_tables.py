"""From an edge table and a node table to numbered nodes, edges, features and labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.errors import InputError
from lapwave.io.columns import infer_columns, read_columns, with_spellings
from lapwave.io.edges import EdgeList, number_edges, read_edges
from lapwave.io.ids import canonical_order, id_keys
from lapwave.io.nodes import find_id_column, id_candidates, one_row_per_node
from lapwave.io.readers import read_table
from lapwave.io.rules import Files, Rules
from lapwave.io.sparse_features import read_sparse_features
from lapwave.io.table import Table, count
from lapwave.io.targets import read_parts, read_target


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


def read_graph_tables(
    files: Files,
    rules: Rules,
    *,
    target: str | Sequence[str] | None = None,
    target_type: str | None = None,
    split: str | None = None,
    ignore: Sequence[str] = (),
) -> GraphTables:
    """Read and join the tables: by open rules for training, or by a run's settled rules for prediction."""
    _check_features_file(files, rules)
    notes: list[str] = []
    edge_table, nodes = _settle_headers(
        read_table(files.edges, files.encodings.get("edges"), notes),
        read_table(files.nodes, files.encodings.get("nodes"), notes),
    )
    targets = [target] if isinstance(target, str) else list(target or ())
    if known_name := targets[0] if targets else rules.id:
        nodes = nodes.with_header_that_has(known_name)
    targets = list(dict.fromkeys(nodes.require(name, "the target") for name in targets))
    split = nodes.require(split, "the split") if split else None
    ignored = [nodes.require(name, "to ignore") for name in ignore if nodes.find(name) or not edge_table.find(name)]
    edges = read_edges(edge_table, nodes, files.endpoints, rules, ignore, notes)
    id_column = _id_column(nodes, edges, files.id, rules, (*targets, split))
    if id_column in targets:
        raise InputError(f"Column {id_column!r} cannot be both the id and the target. Check --id and --target.")
    nodes = one_row_per_node(nodes, id_column, edges.ids, notes)
    notes.append(f"Read {count(len(nodes), 'node')} from {nodes.file}, with ids in {id_column!r}.")

    ids, pairs, weights = number_edges(edges, nodes[id_column].cast(pl.String), nodes.file, rules, notes)
    keys = id_keys(ids)
    order = canonical_order(keys)
    keys, numbers = keys.gather(order), np.argsort(order)
    # Each node's row in the node table. A node that only the edges name has none, and so gaps everywhere.
    rows = pl.Series(order).set(pl.Series(order >= len(nodes)), None)

    if rules.columns is None:
        frame, kinds = infer_columns(nodes, set(nodes.columns) - {id_column, *targets, split, *ignored}, rules, notes)
        rules = with_spellings(rules, nodes, kinds)
    else:
        frame, kinds = read_columns(nodes, rules.columns, rules, notes), dict(rules.columns)
    features: list[pl.DataFrame | sp.csr_array] = [frame.select(pl.all().gather(rows))] if kinds else []
    names = None
    if files.features:
        matrix, names = read_sparse_features(files.features, files.encodings.get("features"), keys, rules, notes)
        features.append(matrix)
    labels = None
    if targets:
        values, target_type = read_target(nodes, targets, target_type, rules.decimal, notes)
        labels = (
            values.gather(rows).to_numpy() if isinstance(values, pl.Series) else values.select(pl.all().gather(rows))
        )
    return GraphTables(
        ids=ids,
        numbers=numbers,
        keys=keys.to_list(),
        edges=numbers[pairs],
        weights=weights,
        features=tuple(features),
        labels=labels,
        parts=read_parts(nodes, split).gather(rows).to_numpy() if split else None,
        rules=replace(
            rules,
            weight=edges.weight,
            id=id_column,
            endpoints=edges.ends,
            columns=kinds,
            sparse_features=names,
        ),
        notes=notes,
        target_type=target_type if targets else None,
    )


def _check_features_file(files: Files, rules: Rules) -> None:
    if rules.sparse_features is not None and not files.features:
        raise InputError("This run was trained with a file of sparse features. Pass one with --features.")
    if rules.settled and rules.sparse_features is None and files.features:
        raise InputError("This run was trained without sparse features. Leave out --features, or train again.")


def _settle_headers(edges: Table, nodes: Table) -> tuple[Table, Table]:
    """A first row that could be a header is data after all if the other table uses its cells as ids."""
    if edges.doubtful_header:
        known = [*id_candidates(nodes), pl.Series(nodes.columns[:1] if nodes.doubtful_header else [])]
        # An id may also be missing from the node table, but then other edges are likely to name it.
        known += edges.cells.get_columns()[:2]
        if all(_occurs(cell, known) for cell in edges.doubtful_header[0][:2]):
            edges = edges.with_header_as_data()
    if nodes.doubtful_header and _occurs(nodes.doubtful_header[0][0], edges.cells.get_columns()[:2]):
        nodes = nodes.with_header_as_data()
    return edges, nodes


def _occurs(cell: str, columns: Sequence[pl.Series]) -> bool:
    return any(cell in column for column in columns if column.dtype == pl.String)


def _id_column(nodes: Table, edges: EdgeList, name: str | None, rules: Rules, taken: Collection[str | None]) -> str:
    if name:
        return nodes.require(name, "the id")
    return (rules.id and nodes.find(rules.id)) or find_id_column(nodes, edges.ids, taken)
