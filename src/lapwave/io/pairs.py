"""Tables of pairs of nodes: those to be scored, and edges from users to items that are numbered separately."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.io.edges import EdgeList, read_edges
from lapwave.io.graph_tables import GraphTables
from lapwave.io.readers import read_table
from lapwave.io.rules import Rules
from lapwave.io.table import count, name_key

_KINDS = {
    "user": re.compile(r"(user|customer|client|member|buyer|viewer|reader|listener|reviewer|visitor)(_?id)?"),
    "item": re.compile(r"(item|product|movie|film|book|song|track|artist|article|video|game|business)(_?id)?"),
}


def read_pairs(
    path: Path, encoding: str | None, ids: pl.Series, endpoints: Sequence[str] | None, notes: list[str]
) -> EdgeList:
    """The two columns of ids in a table that is laid out like the edges: under their `endpoints`, or as found."""
    table = read_table(path, encoding, notes)
    if table.doubtful_header and any(cell in ids for cell in table.doubtful_header[0][:2]):
        table = table.with_header_as_data()
    pairs = read_edges(table, None, None, Rules(endpoints=endpoints, columns={}), (), [])
    notes.append(f"Read {count(len(table), 'pair')} from {table.file}: {pairs.ends[0]!r} to {pairs.ends[1]!r}.")
    return pairs


def kinds_of_ends(tables: GraphTables) -> list[str]:
    """Which end of the edges is the "user" and which the "item", if their names say so and they share ids.

    Otherwise none, and also where another table describes the nodes: there, one id is one node.
    """
    names = map(name_key, tables.rules.endpoints or ())
    kinds = [kind for name in names for kind, pattern in _KINDS.items() if pattern.fullmatch(name)]
    is_described = tables.rules.id or tables.features
    return kinds if set(kinds) == set(_KINDS) and not is_described and len(np.intersect1d(*tables.edges)) else []


def with_kinds_apart(tables: GraphTables, kinds: Sequence[str]) -> GraphTables:
    """The graph in which user 1 and item 1 are two nodes, with the keys "user:1" and "item:1"."""
    (starts, source), (ends, target) = (np.unique(nodes, return_inverse=True) for nodes in tables.edges)
    ids = tables.ids.gather(np.concatenate([starts, ends]))
    note = "Read {!r} and {!r} as two kinds of node, each with ids of its own.".format(*tables.rules.endpoints or ())
    return replace(
        tables,
        ids=ids,
        numbers=np.arange(len(ids)),
        keys=[
            f"{kind}:{tables.keys[node]}" for kind, nodes in zip(kinds, [starts, ends], strict=True) for node in nodes
        ],
        edges=np.stack([source, target + len(starts)]),
        notes=[*tables.notes, note],
    )
