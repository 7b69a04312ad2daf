"""Tables of pairs of nodes: those to be scored, and edges from users to items that are numbered separately."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.io.edges.edge_list import EdgeList, kinds_of, read_edges
from lapwave.io.edges.edge_tables import read_edge_table
from lapwave.io.graph_tables import GraphTables
from lapwave.notes import collecting, note
from lapwave.wording import count


def read_pairs(path: Path, encoding: str | None, ids: pl.Series, endpoints: Sequence[str] | None) -> EdgeList:
    """The two columns of ids in a table that is laid out like the edges: under their `endpoints`, or as found."""
    table = read_edge_table(path, encoding, Rules(endpoints=endpoints), False)
    if table.doubtful_header and any(cell in ids for cell in table.doubtful_header[0][:2]):
        table = table.with_header_as_data()
    with collecting():  # These are no edges.
        pairs = read_edges(table, None, None, Rules(endpoints=endpoints, columns={}), ())
    note(f"Read {count(len(pairs.table), 'pair')} from {table.file}: {pairs.ends[0]!r} to {pairs.ends[1]!r}.")
    return pairs


def with_kinds_apart(tables: GraphTables) -> tuple[GraphTables, list[str]]:
    """The graph in which user 1 and item 1 are two nodes, with the keys "user:1" and "item:1", and the ends' kinds.

    That takes ends which are named so, and no other table that describes the nodes: there, one id is one node.
    """
    columns = tables.rules.endpoints or ()
    if not (kinds := list(kinds_of(columns).values())):
        return tables, []
    if tables.rules.id or tables.features:
        if len(shared := np.intersect1d(*tables.edges)):
            warning = (
                f"Warning: {columns[0]!r} and {columns[1]!r} share {count(len(shared), 'id')}, such as "
                f"{tables.keys[shared[0]]!r}, and each is read as one node. If they are different things, give them "
                "prefixes in all tables."
            )
            tables = replace(tables, notes=[*tables.notes, warning])
        return tables, []
    (starts, source), (ends, target) = (np.unique(nodes, return_inverse=True) for nodes in tables.edges)
    ids = tables.ids.gather(np.concatenate([starts, ends]))
    text = (
        f"Read {columns[0]!r} and {columns[1]!r} as two kinds of node, each with ids of its own: "
        f"{count(len(starts), kinds[0])} and {count(len(ends), kinds[1])}."
    )
    apart = replace(
        tables,
        ids=ids,
        numbers=np.arange(len(ids)),
        keys=[
            f"{kind}:{tables.keys[node]}" for kind, nodes in zip(kinds, [starts, ends], strict=True) for node in nodes
        ],
        edges=np.stack([source, target + len(starts)]),
        notes=[*tables.notes, text],
    )
    return apart, kinds
