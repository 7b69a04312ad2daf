"""Find the ends and weights in an edge table, and turn its ids into node numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.quantities import read_values
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.edges.ends import ends_by_contents
from lapwave.io.edges.stray_rows import without_stray_rows
from lapwave.notes import note
from lapwave.tables.id_column import id_candidates
from lapwave.tables.ids import id_keys, locate
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, either, listing, option

# Patterns for the names of the two ends, the most telling first.
_END_NAMES = (
    (r".*:start_id(\(.*\))?", r".*:end_id(\(.*\))?"),  # Neo4j's, with any space of ids in brackets
    (
        r"(source|src|from|sender|origin)(_?(node|id))*",
        r"(target|dst|dest|destination|to|receiver)(_?(node|id))*",
    ),
    (r"(source|src|from)_.*|.*_(source|src|from)", r"(target|dst|to)_.*|.*_(target|dst|to)"),
    (r"(?!column)\D+1|(.*_)?[au]", r"(?!column)\D+2|(.*_)?[bv]"),
)
_KINDS = {
    "user": r"(user|customer|client|member|buyer|viewer|reader|listener|reviewer|visitor)(_?id)?",
    "item": r"(item|product|movie|film|book|song|track|artist|article|video|game|business)(_?id)?",
}
# Such small whole numbers are also the ids of some nodes, by chance.
_MEASURE = r"(rating|score|star|count|quantity)s?"
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class EdgeList:
    table: Table
    ends: tuple[str, str]
    weight: str | None
    ids: pl.Series  # at the starts of all edges, and then at their ends
    weights: np.ndarray | None
    weight_profile: Mapping[str, Any] | None = None

    @property
    def listed(self) -> pl.Series:
        """Nodes that the file names whether or not they have edges."""
        listed = self.table.listed if isinstance(self.table, EdgeTable) else None
        return self.ids.clear() if listed is None else listed

    def settled(self, rules: Rules) -> Rules:
        profiles = (
            {**rules.value_profiles, "edges": self.weight_profile} if self.weight_profile else rules.value_profiles
        )
        return replace(rules, weight=self.weight, endpoints=self.ends, value_profiles=profiles)

    def describe(self, rows: int) -> str:
        weighted = f", weighted by {self.weight!r}" if self.weight else ""
        return f"Read {count(rows, 'edge row')} from {self.table.file}: {self.ends[0]!r} to {self.ends[1]!r}{weighted}."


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
        ends = (
            table.require(endpoints[0], "the start of an edge"),
            table.require(endpoints[1], "the end of an edge"),
        )
    else:
        ends = _find_ends(table, nodes, [column for column in table.columns if column not in (weight, *ignored)], rules)
    table = without_stray_rows(table, ends, nodes)
    if not endpoints:
        _check_ends(table, ends)
    for column in ends:
        if table[column].has_nulls():
            where = table.first(column, table[column].is_null())
            raise InputError(f"{where}, but an edge needs two ends. Fill the cell or remove the row.")
        if table[column].dtype.is_nested():
            raise InputError(f"{table.file}: column {column!r} holds lists. Give each edge a row of its own.")
    if ends[0] == ends[1]:
        raise InputError(f"Both ends of each edge would be column {ends[0]!r}. Name two different columns.")

    start, end = (table[column].cast(pl.String) for column in ends)
    weights, learnt = _read_weights(table, weight, rules) if weight else (None, rules)
    direction = _direction_column(table)
    if rules.directed and (both_ways := _are_undirected(table, direction)) is not None:
        both_ways &= id_keys(start) != id_keys(end)
        start, end = pl.concat([start, end.filter(both_ways)]), pl.concat([end, start.filter(both_ways)])
        weights = None if weights is None else np.concatenate([weights, weights[both_ways.to_numpy()]])
    edges = EdgeList(table, ends, weight, pl.concat([start, end]), weights, learnt.value_profiles.get("edges"))
    note(edges.describe(len(table)), topic="edge rows")
    if direction and rules.directed:
        note(f"Edges whose {direction!r} is Undirected run both ways.")
        ignored.add(direction)
    if unused := [column for column in table.columns if column not in (*ends, weight, *ignored)]:
        advice = "" if weight or rules.settled else f" If one holds weights, name it with {option('weight')}."
        note(f"Edge columns not used: {listing(unused)}.{advice}")
    return edges


def number_edges(
    edges: EdgeList, ids: pl.Series, nodes_file: str, rules: Rules
) -> tuple[pl.Series, np.ndarray, np.ndarray | None]:
    """The ids of all nodes, each edge as a column of two positions among them, and the edges' weights."""
    keys = id_keys(ids)
    pairs = locate(edges.ids, keys).reshape(2, -1)
    lone = id_keys(edges.listed.filter(locate(edges.listed, keys) < 0)) if len(edges.listed) else edges.listed
    if not (unknown := pairs < 0).any() and not (len(lone) and rules.unknown_ids == "add"):
        return ids, pairs, edges.weights
    if rules.unknown_ids == "error":
        raise _unknown_id(edges, unknown, keys, nodes_file)
    if rules.unknown_ids == "drop":
        kept = ~unknown.any(axis=0)
        note(*describe_unknown(dropped=int((~kept).sum())))
        return ids, pairs[:, kept], None if edges.weights is None else edges.weights[kept]
    strangers = id_keys(edges.ids.filter(unknown.ravel()))
    added = pl.concat([strangers, lone]).unique().sort()
    pairs[unknown] = len(ids) + locate(strangers, added)
    note(*describe_unknown(added=len(added)))
    return pl.concat([ids, added]), pairs, edges.weights


def describe_unknown(dropped: int = 0, added: int = 0) -> list[str]:
    if added:
        return [f"Added {count(added, 'node')} that only the edges name."]
    return [f"Dropped {count(dropped, 'edge')} with an unknown id."] if dropped else []


def kinds_of(columns: Sequence[str]) -> dict[str, str]:
    """The kind of the column that is named like a "user" and of that named like an "item", if there is one of each.

    >>> kinds_of(["movieId", "userId", "rating"]), kinds_of(["user", "friend"])
    ({'movieId': 'item', 'userId': 'user'}, {})
    """
    found = {name: kind for name in columns for kind, form in _KINDS.items() if re.fullmatch(form, name_key(name))}
    return found if sorted(found.values()) == sorted(_KINDS) else {}


def _find_ends(table: Table, nodes: Table | None, columns: list[str], rules: Rules) -> tuple[str, str]:
    if rules.endpoints and (start := table.find(rules.endpoints[0])) and (end := table.find(rules.endpoints[1])):
        return start, end
    if len(columns) < 2:
        raise InputError(
            f"{table.file} needs two columns of node ids, but has only {listing(table.columns)}. "
            "Separate the columns with commas, semicolons, tabs or spaces."
        )
    for patterns in _END_NAMES:
        starts, ends = ([c for c in columns if re.fullmatch(pattern, name_key(c))] for pattern in patterns)
        if len(starts) == len(ends) == 1:
            return starts[0], ends[0]
    if len(columns) == len(table) > 5 and not table.has_names:
        raise InputError(
            f"{table.file} is square, but does not hold the weights of an adjacency matrix. Correct its cells, "
            f"or name two columns of ids with {either('--endpoints FROM TO', '`endpoints`')}."
        )
    if len(columns) > 2 and not table.has_names:
        found = ends_by_contents(table, columns) or (columns[0], columns[1])
        if nodes is None or list(found) == columns[:2]:
            return found
        keys = [id_keys(cells) for cells in id_candidates(nodes)]
        return found if all(_holds_ids(table[end], keys) for end in found) else (columns[0], columns[1])
    if len(columns) > 2:
        by_contents = list(ends_by_contents(table, [c for c in columns if c != table.index_column]) or ())
        user_and_item = list(kinds_of(columns))
        if nodes is not None:
            keys = [id_keys(cells) for cells in id_candidates(nodes)]
            columns = [column for column in columns if _holds_ids(table[column], keys)]
            columns = [column for column in columns if not re.fullmatch(_MEASURE, name_key(column))]
        if len(columns) == 3 and table.index_column in columns:
            columns.remove(table.index_column)
        if len(columns := columns if len(columns) == 2 else user_and_item or by_contents) != 2:
            raise InputError(
                f"{table.file} has the columns {listing(table.columns)}. "
                f"Name the two that hold node ids with {either('--endpoints FROM TO', '`endpoints`')}."
            )
    return columns[0], columns[1]


def _check_ends(table: Table, ends: tuple[str, str]) -> None:
    """Refuse columns that were found by their names or places, but would give another graph than the file's."""
    start, end = (table[column].head(_SAMPLE_ROWS) for column in ends)
    if start.dtype.is_nested() or end.dtype.is_nested():
        return
    are_flags = all(
        cells.cast(pl.Float64, strict=False).is_in([0.0, 1.0]).fill_null(False).all() for cells in (start, end)
    )
    are_zero = (start.cast(pl.Float64, strict=False) == 0) & (end.cast(pl.Float64, strict=False) == 0)
    if len(table.columns) > 4 and len(table) > 4 and (are_flags or 2 * are_zero.sum() > len(start)):
        raise InputError(
            f"{table.file} looks like a matrix, but not an adjacency matrix: its rows and columns differ. "
            f"Give each edge a row, or name two columns of ids with {either('--endpoints FROM TO', '`endpoints`')}."
        )
    spaces = [space[1] for column in ends if (space := re.search(r"(?i):(?:start|end)_id\((.*)\)", column))]
    if len(set(spaces)) == 2 and table[ends[0]].is_in(table[ends[1]].implode()).any():
        raise InputError(
            f"In {table.file}, {spaces[0]!r} and {spaces[1]!r} have ids of their own, and some are alike. "
            "Give them prefixes in all tables, "
            f"or read each id as one node with {either('--endpoints FROM TO', '`endpoints`')}."
        )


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


def _holds_ids(cells: pl.Series, candidates: list[pl.Series]) -> bool:
    if cells.dtype.is_nested() or cells.has_nulls():
        return False
    named = id_keys(cells.unique())
    return any(named.is_in(keys.implode()).sum() > 0.9 * len(named) for keys in candidates)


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
    near = keys.filter(keys.str.to_lowercase().str.strip_chars_start("0") == name.lower().lstrip("0"))
    return InputError(
        f"{edges.table.where(row)}: node {name!r} is not in {nodes_file}"
        + (f", though {near[0]!r} is" if len(near) else "")
        + f" ({'at least ' * edges.table.is_piece}{count(len(faulty), 'edge')} with an unknown id). "
        f"Correct the ids, or pass {option('unknown_ids', 'add')} or {option('unknown_ids', 'drop')}."
    )
