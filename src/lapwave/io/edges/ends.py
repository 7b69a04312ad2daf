"""Find the two columns that hold the ends of edges by their contents, as in triples of subject, relation and object."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import polars as pl

from lapwave.tables.ids import id_keys
from lapwave.tables.table import Table

_SAMPLE_ROWS = 50_000
_MOST_COLUMNS = 12
# Fewer numbers than this are shared by chance, as small ids are with ratings and counts.
_SHARED_NUMBERS = 20
# A kind of relation recurs: there are at least so many nodes for each.
_NODES_A_KIND = 4
# More words than this, between ends that share no id, could as well be the items of users.
_FEW_KINDS = 3
_DATE_OR_TIME = r"^\d{1,4}([-/.]\d\d?[-/.]\d|:\d\d)"

Stocks = dict[str, pl.Series]  # the distinct values of each column that could hold ids


def ends_by_contents(table: Table, columns: Sequence[str]) -> tuple[str, str] | None:
    """The two of these columns that draw on one stock of ids, or else those on either side of a relation's name."""
    sample = replace(table, cells=table.cells.head(_SAMPLE_ROWS))
    stocks = {name: stock for name in columns[:_MOST_COLUMNS] if (stock := _stock(sample[name])) is not None}
    if len(stocks) < 2:
        return None
    return _sharing_ids(sample, stocks) or _around_relation(sample, stocks, columns[:3])


def _sharing_ids(sample: Table, stocks: Stocks) -> tuple[str, str] | None:
    overlaps = {(a, b): _jaccard(stocks[a], stocks[b]) for a, b in combinations(stocks, 2)}
    best = start, end = max(overlaps, key=overlaps.__getitem__)
    is_clear = all(overlaps[best] > 2 * overlap for pair, overlap in overlaps.items() if pair != best)
    # A copy of a column overlaps with it fully, and names no second node.
    if not is_clear or not overlaps[best] or sample[start].equals(sample[end]):
        return None
    size = max(len(stocks[start]), len(stocks[end]))
    # The cities of both ends share values too, but are fewer than the ends, which recur unlike a row's own id.
    if size < 3 or any(size < len(stock) < len(sample) and not _are_numbers(stock) for stock in stocks.values()):
        return None
    if not _are_numbers(stocks[start]) and not _are_numbers(stocks[end]):
        return best
    shared = _shared(stocks[start], stocks[end])
    between = sample.columns[sample.columns.index(start) + 1 : sample.columns.index(end)]
    are_kinds = all(name in stocks and _NODES_A_KIND * len(stocks[name]) < shared for name in between)
    return best if shared >= _SHARED_NUMBERS and overlaps[best] > 0.5 and (are_kinds or sample.has_names) else None


def _around_relation(sample: Table, stocks: Stocks, columns: Sequence[str]) -> tuple[str, str] | None:
    if len(columns) < 3 or not all(name in stocks for name in columns):
        return None
    starts, relations, ends = (stocks[name] for name in columns)
    if _are_numbers(relations) or _shared(starts, relations) or _shared(relations, ends):
        return None
    nodes = min(len(starts), len(ends))
    is_constant = len(relations) == 1 < len(sample)
    if _shared(starts, ends):
        is_triple = is_constant or len(relations) < nodes
    else:
        # In `ann rock 5` the words are the ends.
        are_words = not _are_numbers(starts) and not _are_numbers(ends)
        is_rare = is_constant or len(relations) <= min(_FEW_KINDS, nodes // _NODES_A_KIND)
        is_triple = are_words and is_rare and not sample.has_names
    return (columns[0], columns[2]) if is_triple else None


def _stock(cells: pl.Series) -> pl.Series | None:
    """The distinct values of a column, if they could be ids: none is missing, and few are fractions or times."""
    if cells.dtype.is_nested() or cells.has_nulls():
        return None
    stock = id_keys(cells.unique())
    are_measures = (stock.cast(pl.Float64, strict=False) % 1 > 0).fill_null(False) | stock.str.contains(_DATE_OR_TIME)
    return None if 2 * are_measures.sum() > len(stock) else stock


def _are_numbers(stock: pl.Series) -> bool:
    return not stock.cast(pl.Float64, strict=False).has_nulls()


def _shared(first: pl.Series, second: pl.Series) -> int:
    return int(first.is_in(second.implode()).sum())


def _jaccard(first: pl.Series, second: pl.Series) -> float:
    shared = _shared(first, second)
    return shared / (len(first) + len(second) - shared)
