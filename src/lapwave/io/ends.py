"""Find the two columns that hold the ends of edges by their contents, as in triples of subject, relation and object."""

from collections.abc import Sequence
from itertools import combinations

import polars as pl

from lapwave.io.ids import id_keys
from lapwave.io.table import Table

_SAMPLE_ROWS = 50_000
_MOST_COLUMNS = 12
# Fewer numbers than this are shared by chance, as small ids are with ratings and counts.
_SHARED_NUMBERS = 20


def ends_by_contents(table: Table, columns: Sequence[str]) -> tuple[str, str] | None:
    """The two of these columns that draw on one stock of ids, or else those on either side of a relation's name."""
    sample = table.cells.head(_SAMPLE_ROWS)
    stocks = {name: stock for name in columns[:_MOST_COLUMNS] if (stock := _stock(sample[name])) is not None}
    numeric = {name for name, stock in stocks.items() if not stock.cast(pl.Float64, strict=False).has_nulls()}
    shared = {(a, b): int(stocks[a].is_in(stocks[b].implode()).sum()) for a, b in combinations(stocks, 2)}
    # Jaccard's index.
    overlaps = {(a, b): size / (len(stocks[a]) + len(stocks[b]) - size) for (a, b), size in shared.items()}
    if not overlaps:
        return None
    best = start, end = max(overlaps, key=overlaps.__getitem__)
    is_clear = all(overlaps[best] > 2 * overlap for pair, overlap in overlaps.items() if pair != best)
    # A copy of a column overlaps with it fully, and names no second node.
    if is_clear and overlaps[best] and not sample[start].equals(sample[end]):
        between = columns[columns.index(start) + 1 : columns.index(end)]
        if not {start, end} & numeric and max(len(stocks[start]), len(stocks[end])) > 2:
            return best
        are_kinds = all(name in stocks and 4 * len(stocks[name]) < shared[best] for name in between)
        if shared[best] >= _SHARED_NUMBERS and overlaps[best] > 0.5 and (are_kinds or table.has_names):
            return best
    if len(columns) > 2 and all(name in stocks for name in columns[:3]):
        start, relation, end = columns[:3]
        is_apart = relation not in numeric and not shared[start, relation] and not shared[relation, end]
        is_rare = len(stocks[relation]) < min(len(stocks[start]), len(stocks[end]))
        is_rare |= len(stocks[relation]) == 1 < len(sample)
        # In `ann rock 5` the words are the ends, and in `1 cites 5` the numbers.
        are_alike = shared[start, end] > 0 if end in numeric else start not in numeric
        if is_apart and is_rare and are_alike and (shared[start, end] or not table.has_names):
            return start, end
    return None


def _stock(cells: pl.Series) -> pl.Series | None:
    """The distinct values of a column, if they could be ids: none is missing, and they are not mostly fractions."""
    if cells.dtype.is_nested() or cells.has_nulls():
        return None
    stock = id_keys(cells.unique())
    return None if 2 * (stock.cast(pl.Float64, strict=False) % 1 > 0).sum() > len(stock) else stock
