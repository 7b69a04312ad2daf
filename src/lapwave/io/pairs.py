"""Tables of pairs of nodes: those to be scored, and later edges between users and items."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.data.dataset import EDGE, Dataset, Nodes, Rows, noted
from lapwave.data.rules import Rules
from lapwave.graph import Graph
from lapwave.io.edges.edge_list import EdgeList, read_edges
from lapwave.io.edges.edge_tables import read_edge_table
from lapwave.notes import collecting, note
from lapwave.tables.ids import locate, number_ids
from lapwave.wording import count


def read_pairs(path: Path, encoding: str | None, ids: pl.Series, endpoints: Sequence[str] | None) -> EdgeList:
    """The two columns of ids in a table that is laid out like the edges: under their `endpoints`, or as found."""
    table = read_edge_table(path, encoding, Rules(endpoints=endpoints), False)
    table = table.with_header_settled([ids], table.columns[:2])
    with collecting():  # These are no edges.
        pairs = read_edges(table, None, None, Rules(endpoints=endpoints, columns={}), ())
    note(f"Read {count(len(pairs.table), 'pair')} from {table.file}: {pairs.ends[0]!r} to {pairs.ends[1]!r}.")
    return pairs


@noted
def with_known_kinds(data: Dataset, keys: Sequence[str]) -> Dataset:
    """Later data with each id under its kind among the `keys` of training, where a row has it in the other's column.

    If a user and an item shared an id in training, they are numbered separately, and only the column can tell.
    """
    if not data.kinds or not keys or data.features:
        return data
    sender, receiver = data.kinds
    trained = pl.Series(keys)
    known = {
        kind: trained.filter(trained.str.starts_with(f"{kind}:")).str.strip_prefix(f"{kind}:") for kind in data.kinds
    }
    senders, receivers = (pl.Series(nodes.ids) for nodes in data.nodes.values())
    is_misplaced = np.concatenate([locate(senders, known[receiver]), locate(receivers, known[sender])]) >= 0
    if not is_misplaced.any() or (locate(known[sender], known[receiver]) >= 0).any():
        return data

    ids = data.rows.ids
    relation = data.relations[EDGE]
    assert relation.ends is not None
    source, target = relation.ends
    is_stray = is_misplaced[source] != is_misplaced[target]
    is_reversed = is_misplaced[source] & is_misplaced[target]
    for rows, action, fault in (
        (is_stray, "Left out", "within a side"),
        (is_reversed, "Turned round", "written in reverse"),
    ):
        if rows.any():
            start, end = (ids[int(ends[rows.argmax()])] for ends in (source, target))
            edges = count(rows.sum(), "edge")
            note(f"This run links {sender}s to {receiver}s. {action} {edges} {fault}, such as {start!r} to {end!r}.")

    # A misplaced node merges into the rightly placed one of its id.
    is_sender = (np.arange(len(ids)) < len(senders)) != is_misplaced
    senders, of_senders = number_ids(ids.filter(is_sender))
    receivers, of_receivers = number_ids(ids.filter(~is_sender))
    numbers = np.empty(len(ids), np.int64)
    numbers[is_sender] = of_senders
    numbers[~is_sender] = len(senders) + of_receivers
    ends = numbers[np.where(is_reversed, [target, source], [source, target])[:, ~is_stray]]
    relation = replace(relation.take(np.flatnonzero(~is_stray)), ends=ends)
    ids = pl.concat([senders, receivers]).alias(ids.name)
    graph = Graph.from_edges(ends[0], ends[1], relation.weights, len(ids), data.graph.directed)
    nodes = {sender: Nodes(senders), receiver: Nodes(receivers)}
    return replace(data, graph=graph, nodes=nodes, relations={EDGE: relation}, rows=Rows.in_order(ids))
