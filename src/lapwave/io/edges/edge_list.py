"""Find the ends and weights in an edge table, and turn its ids into node numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.quantities import read_values
from lapwave.data.rules import UNUSED_EDGE_COLUMN, Rules
from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.edges.ends import check_ends, find_ends
from lapwave.io.edges.first_row import warn_of_doubtful_header
from lapwave.io.edges.stray_rows import without_stray_edges
from lapwave.notes import note
from lapwave.tables.ids import id_keys, locate, loose_keys
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, listing, option

# Enough rows to show what a column holds.
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class EdgeList:
    table: Table
    ends: tuple[str, str]
    weight: str | None
    ids: pl.Series  # at the starts of all edges, and then at their ends
    weights: np.ndarray | None
    weight_profile: Mapping[str, Any] | None = None
    others: Sequence[str] = ()  # the columns that have no role yet
    rows: np.ndarray | None = None  # each edge's row of the table, if some rows give two

    @property
    def sides(self) -> tuple[pl.Series, pl.Series]:
        """The two columns of ids."""
        return self.table[self.ends[0]], self.table[self.ends[1]]

    @property
    def listed(self) -> pl.Series:
        """Nodes that the file names whether or not they have edges."""
        listed = self.table.listed if isinstance(self.table, EdgeTable) else None
        return self.ids.clear() if listed is None else listed

    def at_one_end(self, side: int) -> "EdgeList":
        """Each edge as a loop at its start (0) or its end (1), for a node table that lists that side alone."""
        half = len(self.ids) // 2
        ids = self.ids.slice(side * half, half)
        table = self.table
        if side and isinstance(table, EdgeTable):
            table = replace(table, listed=None)
        return replace(self, table=table, ends=(self.ends[side],) * 2, ids=pl.concat([ids, ids]))

    def positions_in(self, keys: pl.Series) -> np.ndarray:
        """Each edge as a column of two positions among the `keys`, with −1 for an id that is not there."""
        if isinstance(self.table, EdgeTable) and self.table.numbering:
            ids, pairs = self.table.numbering
            return locate(ids, keys)[pairs]
        return locate(self.ids, keys).reshape(2, -1)

    def settled(self, rules: Rules) -> Rules:
        profiles = dict(rules.value_profiles)
        if self.weight_profile:
            profiles["edges"] = self.weight_profile
        unused = [name for name in self.table.columns if name not in (*self.ends, self.weight, rules.edge_time)]
        # A column of the nodes may have the same name.
        uses = {**dict.fromkeys(unused, UNUSED_EDGE_COLUMN), **rules.column_uses}
        return replace(rules, weight=self.weight, endpoints=self.ends, value_profiles=profiles, column_uses=uses)

    def describe(self, rows: int) -> str:
        weighted = f", weighted by {self.weight!r}" if self.weight else ""
        return f"Read {count(rows, 'edge row')} from {self.table.file}: {self.ends[0]!r} to {self.ends[1]!r}{weighted}."

    def describe_unused(self, columns: Sequence[str], rules: Rules) -> None:
        if columns:
            advice = "" if self.weight or rules.settled else f" If one holds weights, name it with {option('weight')}."
            note(f"Edge columns not used: {listing(columns)}.{advice}", topic="edge columns")


def read_edges(
    table: Table,
    nodes: Table | None,
    endpoints: Sequence[str] | None,
    rules: Rules,
    ignore: Sequence[str],
    usual_weight: str | None = None,
) -> EdgeList:
    """Pick out the ids and the weights. Training uses the column `usual_weight`, or else `weight`, unless ignored."""
    ignored = {table.find(name) or (None if nodes else table.at(name)) for name in ignore}
    weight = table.require(rules.weight, "the edge weight") if rules.weight else None
    # Neo4j gives a column's type after its name.
    typed = (column for column in table.columns if re.fullmatch(r"weight:(float|double|int|long)", name_key(column)))
    usual_weight = usual_weight or table.find("weight") or next(typed, None)
    if weight is None and not rules.settled and usual_weight not in ignored:
        weight = usual_weight
    if endpoints:
        ends = table.require(endpoints[0], "the start of an edge"), table.require(endpoints[1], "the end of an edge")
    else:
        taken = weight, rules.edge_time, *ignored
        ends = find_ends(table, nodes, [column for column in table.columns if column not in taken], rules)
    table = without_stray_edges(table, ends, nodes)
    if not endpoints:
        check_ends(table, ends)
        if (nodes is None or rules.unknown_ids == "add") and ends != tuple(rules.endpoints or ()):
            warn_of_doubtful_header(table, ends)
    for column in ends:
        table.check_filled(column, "an edge needs two ends")
        if table[column].dtype.is_nested():
            raise InputError(f"{table.file}: column {column!r} holds lists. Give each edge a row of its own.")
    if ends[0] == ends[1]:
        raise InputError(f"Both ends of each edge would be column {ends[0]!r}. Name two different columns.")

    start, end = (table[column].cast(pl.String) for column in ends)
    weights, learnt = _read_weights(table, weight, rules) if weight else (None, rules)
    direction = _direction_column(table)
    rows = None
    if rules.directed and (both_ways := _are_undirected(table, direction)) is not None:
        both_ways &= id_keys(start) != id_keys(end)
        start, end = pl.concat([start, end.filter(both_ways)]), pl.concat([end, start.filter(both_ways)])
        rows = np.concatenate([np.arange(len(table)), np.flatnonzero(both_ways)])
        weights = None if weights is None else weights[rows]
    used = {*ends, weight, *ignored, direction if rules.directed else None}
    others = [column for column in table.columns if column not in used]
    profile = learnt.value_profiles.get("edges")
    edges = EdgeList(table, ends, weight, pl.concat([start, end]), weights, profile, others, rows)
    note(edges.describe(len(table)), topic="edge rows")
    if direction and rules.directed:
        note(f"Edges whose {direction!r} is Undirected run both ways.")
    return edges


def number_edges(
    edges: EdgeList, ids: pl.Series, nodes_file: str, rules: Rules
) -> tuple[pl.Series, np.ndarray, np.ndarray | None]:
    """The ids of all nodes, each edge as a column of two positions among them, and which were kept, unless all."""
    keys = id_keys(ids)
    pairs = edges.positions_in(keys)
    lone = id_keys(edges.listed.filter(locate(edges.listed, keys) < 0)) if len(edges.listed) else edges.listed
    if not (unknown := pairs < 0).any() and not (len(lone) and rules.unknown_ids == "add"):
        return ids, pairs, None
    if rules.unknown_ids == "error":
        raise _unknown_id(edges, unknown, keys, nodes_file)
    if rules.unknown_ids == "drop":
        kept = ~unknown.any(axis=0)
        note(*describe_unknown(dropped=int((~kept).sum())))
        return ids, pairs[:, kept], np.flatnonzero(kept)
    strangers = id_keys(edges.ids.filter(unknown.ravel()))
    added = pl.concat([strangers, lone]).unique().sort()
    pairs[unknown] = len(ids) + locate(strangers, added)
    note(*describe_unknown(added=len(added)))
    return pl.concat([ids, added]), pairs, None


def describe_unknown(dropped: int = 0, added: int = 0) -> list[str]:
    if added:
        return [f"Added {count(added, 'node')} that only the edges name."]
    return [f"Dropped {count(dropped, 'edge')} with an unknown id."] if dropped else []


def _direction_column(table: Table) -> str | None:
    """Gephi's column `Type`. A graph file's directions have been applied when its table was made."""
    column = table.find("type")
    if column is None or table.unit == "edge" or table[column].dtype != pl.String:
        return None
    kinds = table[column].head(_SAMPLE_ROWS).drop_nulls().str.to_lowercase()
    return column if kinds.is_in(["directed", "undirected"]).all() else None


def _are_undirected(table: Table, direction: str | None) -> pl.Series | None:
    if direction:
        return table[direction].str.to_lowercase().eq_missing("undirected")
    return pl.repeat(True, len(table), eager=True) if isinstance(table, EdgeTable) and table.is_undirected else None


def _read_weights(table: Table, column: str, rules: Rules) -> tuple[np.ndarray, Rules]:
    weights, rules = read_values(table, column, "edges", rules)
    if (bad := (weights < 0).fill_null(True)).any():
        raise InputError(
            f"{table.first(column, bad)}, but a weight is a number of at least 0. Correct it, or train without weights."
        )
    return weights.to_numpy(), rules


def _unknown_id(edges: EdgeList, unknown: np.ndarray, keys: pl.Series, nodes_file: str) -> InputError:
    # Any edges beyond the table's rows are the reverses of some of them.
    faulty = np.flatnonzero(unknown[:, : len(edges.table)].any(axis=0))
    row = int(faulty[0])
    name = str(edges.table[edges.ends[unknown[:, row].argmax()]][row])
    near = keys.filter(loose_keys(keys) == loose_keys(pl.Series([name])))
    return InputError(
        f"{edges.table.where(row)}: node {edges.table.quote(name)} is not in {nodes_file}"
        + (f", though {edges.table.quote(near[0])} is" if len(near) else "")
        + f" ({'at least ' if edges.table.is_piece else ''}{count(len(faulty), 'edge')} with an unknown id). "
        f"Correct the ids, or pass {option('unknown_ids', 'add')} or {option('unknown_ids', 'drop')}."
    )
