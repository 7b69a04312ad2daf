"""Find the two columns that hold the ends of edges: by their names, by the node table, or by their contents."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import polars as pl

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.tables.frames import has_id_name
from lapwave.tables.id_column import id_candidates
from lapwave.tables.ids import are_numbers, count_among, id_keys, jaccard, mostly_among
from lapwave.tables.table import Table, name_key
from lapwave.wording import either, listing

# Patterns for the names of the two ends, the most telling first.
_END_NAMES = (
    (r".*:start_id(\(.*\))?", r".*:end_id(\(.*\))?"),  # Neo4j's, with any space of ids in brackets
    (r"(source|src|from|sender|origin)(_?(node|id))*", r"(target|dst|dest|destination|to|receiver)(_?(node|id))*"),
    (r"(source|src|from)_.*|.*_(source|src|from)", r"(target|dst|to)_.*|.*_(target|dst|to)"),
    (r"(?!column)\D+1|(.*_)?[au]", r"(?!column)\D+2|(.*_)?[bv]"),
)
_KINDS = {
    "user": r"(user|customer|client|member|buyer|viewer|reader|listener|reviewer|visitor)(_?id)?",
    "item": r"(item|product|movie|film|book|song|track|artist|article|video|game|business)(_?id)?",
}
# Such small whole numbers are also the ids of some nodes, by chance.
_MEASURE = r"(rating|score|star|count|quantity)s?"
_CHECKED_ROWS = 1000
_SAMPLE_ROWS = 50_000
_MOST_COLUMNS = 12
# Fewer numbers than this are shared by chance, as small ids are with ratings and counts.
_SHARED_NUMBERS = 20
# A kind of relation recurs: there are at least so many nodes for each.
_NODES_A_KIND = 4
# More words than this, between ends that share no id, could as well be the items of users.
_FEW_KINDS = 3
_DATE_OR_TIME = r"^\d{1,4}([-/.]\d\d?[-/.]\d|:\d\d)"

Values = dict[str, pl.Series]  # the distinct values of each column that could hold ids


def kinds_of(columns: Sequence[str]) -> dict[str, str]:
    """The kind of the column that is named like a "user" and of that named like an "item", if there is one of each.

    >>> kinds_of(["movieId", "userId", "rating"]), kinds_of(["user", "friend"])
    ({'movieId': 'item', 'userId': 'user'}, {})
    """
    found = {name: kind for name in columns for kind, form in _KINDS.items() if re.fullmatch(form, name_key(name))}
    return found if sorted(found.values()) == sorted(_KINDS) else {}


def ends_by_name(columns: Sequence[str]) -> tuple[str, str] | None:
    for patterns in _END_NAMES:
        starts, ends = ([c for c in columns if re.fullmatch(pattern, name_key(c))] for pattern in patterns)
        if len(starts) == len(ends) == 1:
            return starts[0], ends[0]
    return None


def find_ends(table: Table, nodes: Table | None, columns: list[str], rules: Rules) -> tuple[str, str]:
    if rules.endpoints and (start := table.find(rules.endpoints[0])) and (end := table.find(rules.endpoints[1])):
        return start, end
    if len(columns) < 2:
        raise InputError(
            f"{table.file} needs two columns of node ids, but has only {listing(table.columns)}. "
            "Separate the columns with commas, semicolons, tabs or spaces."
        )
    if named := ends_by_name(columns):
        return named
    if len(columns) == len(table) > 5 and not table.has_names:
        raise InputError(
            f"{table.file} is square, but does not hold the weights of an adjacency matrix. Correct its cells, "
            f"or name two columns of ids with {_endpoints_option()}."
        )
    first_two = columns[0], columns[1]
    if len(columns) == 2:
        return first_two
    if not table.has_names:
        found = ends_by_contents(table, columns) or first_two
        return found if nodes is None or found == first_two or len(_naming(nodes, table, found)) == 2 else first_two
    possible = columns
    if nodes is not None:
        possible = [name for name in _naming(nodes, table, columns) if not re.fullmatch(_MEASURE, name_key(name))]
    if len(possible) == 3:
        possible = [name for name in possible if name != table.index_column]
    # A row's own id does not recur. Counts and amounts may be among the ids by chance, and words are not.
    keys = [name for name in columns if has_id_name(name) and table[name].n_unique() < len(table)]
    are_keys = len(keys) == 2 and columns.index(keys[1]) == columns.index(keys[0]) + 1
    if len(possible) == 2:
        few, many = sorted(table[name].n_unique() for name in possible)
        is_doubtful = are_keys and _NODES_A_KIND * few < many and are_numbers(table.head[possible[0]])
        return (keys[0], keys[1]) if is_doubtful else (possible[0], possible[1])
    if user_and_item := list(kinds_of(columns)):
        return user_and_item[0], user_and_item[1]
    by_contents = ends_by_contents(table, [name for name in columns if name != table.index_column])
    if by_contents and not (are_keys and are_numbers(table.head[by_contents[0]])):
        return by_contents
    if len(keys) == 2:
        return keys[0], keys[1]
    raise InputError(
        f"{table.file} has the columns {listing(table.columns)}. "
        f"Name the two that hold node ids with {_endpoints_option()}."
    )


def _endpoints_option() -> str:
    return either("--endpoints FROM TO", "`endpoints`")


def _naming(nodes: Table, table: Table, columns: Sequence[str]) -> list[str]:
    """Those of the columns of `table` that name little but the ids in some column of `nodes`."""
    ids = [id_keys(cells) for cells in id_candidates(nodes)]
    filled = [name for name in columns if not table[name].dtype.is_nested() and not table[name].has_nulls()]
    named = {name: id_keys(table[name].unique()) for name in filled}
    return [name for name in filled if any(mostly_among(named[name], keys) for keys in ids)]


def check_ends(table: Table, ends: tuple[str, str]) -> None:
    """Refuse columns that were found by their names or places, but would give another graph than the file's."""
    start, end = (table[column].head(_CHECKED_ROWS) for column in ends)
    if start.dtype.is_nested() or end.dtype.is_nested():
        return
    start, end = (cells.cast(pl.Float64, strict=False) for cells in (start, end))
    are_flags = pl.concat([start, end]).is_in([0.0, 1.0]).fill_null(False).all()
    are_zero = (start == 0) & (end == 0)
    if len(table.columns) > 4 and len(table) > 4 and (are_flags or 2 * are_zero.sum() > len(start)):
        raise InputError(
            f"{table.file} looks like a matrix, but not an adjacency matrix: its rows and columns differ. "
            f"Give each edge a row, or name two columns of ids with {_endpoints_option()}."
        )
    spaces = [space[1] for column in ends if (space := re.search(r"(?i):(?:start|end)_id\((.*)\)", column))]
    if len(set(spaces)) == 2 and table[ends[0]].is_in(table[ends[1]].implode()).any():
        raise InputError(
            f"In {table.file}, {spaces[0]!r} and {spaces[1]!r} have ids of their own, and some are alike. "
            f"Give them prefixes in all tables, or read each id as one node with {_endpoints_option()}."
        )


def ends_by_contents(table: Table, columns: Sequence[str]) -> tuple[str, str] | None:
    """The two of these columns that draw on one set of ids, or else those on either side of a relation's name."""
    sample = replace(table, cells=table.cells.head(_SAMPLE_ROWS))
    distinct = {name: _distinct_ids(sample[name]) for name in columns[:_MOST_COLUMNS]}
    values = {name: ids for name, ids in distinct.items() if ids is not None}
    if len(values) < 2:
        return None
    return _sharing_ids(sample, values) or _around_relation(sample, values, columns[:3])


def _sharing_ids(sample: Table, values: Values) -> tuple[str, str] | None:
    overlaps = {(a, b): jaccard(values[a], values[b]) for a, b in combinations(values, 2)}
    best = start, end = max(overlaps, key=overlaps.__getitem__)
    is_clear = all(overlaps[best] > 2 * overlap for pair, overlap in overlaps.items() if pair != best)
    # A copy of a column overlaps with it fully, and names no second node.
    if not is_clear or not overlaps[best] or sample[start].equals(sample[end]):
        return None
    size = max(len(values[start]), len(values[end]))
    # The cities of both ends share values too, but are fewer than the ends, which recur unlike a row's own id.
    if size < 3 or any(size < len(ids) < len(sample) and not are_numbers(ids) for ids in values.values()):
        return None
    if not are_numbers(values[start]) and not are_numbers(values[end]):
        return best
    shared = count_among(values[start], values[end])
    between = sample.columns[sample.columns.index(start) + 1 : sample.columns.index(end)]
    are_kinds = all(name in values and _NODES_A_KIND * len(values[name]) < shared for name in between)
    return best if shared >= _SHARED_NUMBERS and overlaps[best] > 0.5 and (are_kinds or sample.has_names) else None


def _around_relation(sample: Table, values: Values, columns: Sequence[str]) -> tuple[str, str] | None:
    if len(columns) < 3 or not all(name in values for name in columns):
        return None
    starts, relations, ends = (values[name] for name in columns)
    if are_numbers(relations) or count_among(starts, relations) or count_among(relations, ends):
        return None
    nodes = min(len(starts), len(ends))
    is_constant = len(relations) == 1 < len(sample)
    if count_among(starts, ends):
        is_triple = is_constant or len(relations) < nodes
    else:
        # In `ann rock 5` the words are the ends.
        are_words = not are_numbers(starts) and not are_numbers(ends)
        is_rare = is_constant or len(relations) <= min(_FEW_KINDS, nodes // _NODES_A_KIND)
        is_triple = are_words and is_rare and not sample.has_names
    return (columns[0], columns[2]) if is_triple else None


def _distinct_ids(cells: pl.Series) -> pl.Series | None:
    """The distinct values of a column, if they could be ids: none is missing, and few are fractions or times."""
    if cells.dtype.is_nested() or cells.has_nulls():
        return None
    distinct = id_keys(cells.unique())
    are_fractions = (distinct.cast(pl.Float64, strict=False) % 1 > 0).fill_null(False)
    return None if 2 * (are_fractions | distinct.str.contains(_DATE_OR_TIME)).sum() > len(distinct) else distinct
