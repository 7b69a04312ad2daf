"""Decide whether the two ends of the edges are one kind of node, or two kinds with ids of their own."""

import re
from collections.abc import Sequence

import polars as pl

from lapwave.data.dataset import NODE
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.io.edges.ends import ends_by_name, kinds_of
from lapwave.io.edges.numbering import Numbering, are_nearly_sides
from lapwave.tables.frames import has_id_name
from lapwave.tables.ids import count_among, id_keys, jaccard, mostly_among
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, either

Kinds = tuple[str, str]
Ends = tuple[pl.Series, pl.Series]  # the ids at the starts and at the ends, under their columns' names

ONE_KIND = NODE, NODE
# In fewer rows, one kind of node may leave no trace.
_TELLING_ROWS = 150


def checked_kinds(kinds: Sequence[str] | None) -> Kinds | None:
    if kinds is None:
        return None
    if isinstance(kinds, str) or len(kinds) != 2 or not all(isinstance(kind, str) and kind.strip() for kind in kinds):
        raise InputError(f"Name a kind for each end of the edges, as in {spelt_kinds('user', 'item')}, not {kinds!r}.")
    return ONE_KIND if name_key(kinds[0]) == name_key(kinds[1]) else (kinds[0], kinds[1])


def find_kinds(table: Table, ends: Ends, nodes: pl.Series | None, rules: Rules, is_for_links: bool = False) -> Kinds:
    """The kind of each end: as the user, a saved run or the file's format says, or else as the names and ids show.

    `nodes` are the ids of any node table. Ends that share no id lose nothing as one kind, so they are two only if that
    table lists one end alone, or if links are to be suggested to users.
    """
    columns = ends[0].name, ends[1].name
    by_name = tuple(kinds_of(columns).values())
    if rules.kinds:
        is_turned = rules.settled and columns != tuple(rules.endpoints or ()) and by_name[::-1] == tuple(rules.kinds)
        return (rules.kinds[1], rules.kinds[0]) if is_turned else (rules.kinds[0], rules.kinds[1])
    if rules.settled:  # A run that did not record its kinds knew them by these names alone.
        return _names(table, columns) if by_name and is_for_links and nodes is None else ONE_KIND
    if isinstance(table, EdgeTable) and table.is_bipartite is not None:
        return _names(table, columns) if table.is_bipartite else ONE_KIND
    if ends_by_name(columns):
        return ONE_KIND
    numbering = Numbering.of(*ends)
    if not by_name and not _name_two_things(columns) and numbering and not numbering.ends_apart:
        return ONE_KIND
    if not by_name and nodes is None and numbering is None:
        return ONE_KIND
    return _names(table, columns) if _are_two(table, ends, numbering, nodes, rules, is_for_links) else ONE_KIND


def _are_two(
    table: Table, ends: Ends, numbering: Numbering | None, nodes: pl.Series | None, rules: Rules, is_for_links: bool
) -> bool:
    columns = ends[0].name, ends[1].name
    starts, stops = (id_keys(cells.unique()).unique() for cells in ends)
    listed = None if nodes is None else id_keys(nodes)
    are_listed = [listed is not None and mostly_among(ids, listed) for ids in (starts, stops)]
    shared = starts.filter(starts.is_in(stops.implode()))
    if not len(shared):
        if listed is None:
            return is_for_links and bool(kinds_of(columns))
        is_one_absent = not count_among(starts, listed) or not count_among(stops, listed)
        return any(are_listed) and is_one_absent and rules.unknown_ids == "error"
    are_strays = are_nearly_sides(*ends)
    if all(are_listed) and (numbering is None or are_strays):
        return False
    if kinds_of(columns):
        return True
    # Words do not coincide by chance.
    if numbering is None or numbering.is_shared():
        return False
    if _name_two_things(columns):
        if numbering.is_many_to_many and (numbering.ends_apart or are_strays):
            return True
        if all(are_listed) and not numbering.ends_apart:
            return False
    elif are_strays:
        return False
    elif numbering.is_many_to_many and len(ends[0]) >= _TELLING_ROWS and not all(are_listed):
        return True
    names = _names(table, columns)
    raise InputError(
        f"In {table.file}, {columns[0]!r} and {columns[1]!r} share {count(len(shared), 'id')}, such as "
        f"{shared.min()!r}, and the edges do not show whether such an id names one node or two. If the columns list "
        f"different things, pass {spelt_kinds(*names)}. If not, pass {spelt_kinds(*ONE_KIND)}."
    )


def described_kind(kinds: Kinds, ends: Ends, nodes: pl.Series, file: str, rules: Rules) -> str:
    """The one of two kinds that a node table lists: by the name of its id column, or else by its ids."""
    if rules.node_kind:
        return rules.node_kind
    named = [kind for kind, cells in zip(kinds, ends, strict=True) if _stem(nodes.name) in (kind, _stem(cells.name))]
    if len(named) == 1:
        return named[0]
    keys = id_keys(nodes)
    first, second = (jaccard(id_keys(cells.unique()).unique(), keys) for cells in ends)
    if min(first, second) > 0.9 * max(first, second):
        raise InputError(
            f"The ids in {file} match {ends[0].name!r} and {ends[1].name!r} about equally well. Call their column "
            f"{kinds[0]!r} or {kinds[1]!r}, or read both ends as one kind with {spelt_kinds(*ONE_KIND)}."
        )
    return kinds[second > first]


def _name_two_things(columns: Sequence[str]) -> bool:
    """As `customer_id` and `merchant_id` do, unlike `paper_id` and `cited_paper_id`."""
    first, second = map(_stem, columns)
    return all(map(has_id_name, columns)) and first not in second and second not in first


def _names(table: Table, columns: Sequence[str]) -> Kinds:
    first, second = kinds_of(columns).values() or map(_stem, columns)
    return (first, second) if table.has_names and first and second and first != second else ("user", "item")


def _stem(column: str) -> str:
    return re.sub(r"_?id$", "", name_key(column)) if has_id_name(column) else name_key(column)


def spelt_kinds(first: str, second: str) -> str:
    return either(f"--kinds {first} {second}", f'`kinds=("{first}", "{second}")`')
