"""Match the user's ids across tables."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap, takewhile
from operator import eq
from typing import Any

import numpy as np
import polars as pl

# An id recurs in many edges, and a small table stays in the cache.
_TEXTS_A_SLOT = 6
_PIECE = 1 << 17
# The most that one byte can say of a length.
_LONG = 255


def id_keys(ids: pl.Series) -> pl.Series:
    """The text by which ids are matched: as typed, except that a spreadsheet's `12.0` is `12`.

    >>> id_keys(pl.Series(["007", "NA", "12.0", "1.5", "12,000"])).to_list()
    ['007', 'NA', '12', '1.5', '12,000']
    """
    ids = ids.cast(pl.String)
    if not ids.str.contains(r"[.,[:^ascii:]]").any():
        return ids
    return ids.str.normalize("NFC").str.replace(r"^(-?\d+)[.,](00?|0{4,})$", "$1")


def caseless_keys(names: Iterable[str] | pl.Series) -> pl.Series:
    """The text by which a column's name is matched with an id. As for any column, letter case does not count."""
    names = names if isinstance(names, pl.Series) else pl.Series(list(names), dtype=pl.String)
    return id_keys(names).str.to_lowercase()


def occurs(cell: str, columns: Iterable[pl.Series]) -> bool:
    return any(cell in column for column in columns if column.dtype == pl.String)


def count_among(keys: pl.Series, others: pl.Series) -> int:
    """How many of the `keys` are among the `others`."""
    return int(keys.is_in(others.implode()).sum())


def mostly_among(keys: pl.Series, others: pl.Series) -> bool:
    """Whether the `others` have all the `keys`, but for such few as any two tables disagree on."""
    return count_among(keys, others) > 0.9 * len(keys)


def jaccard(first: pl.Series, second: pl.Series) -> float:
    """The share of the keys in two sets that both have."""
    shared = count_among(first, second)
    return shared / (len(first) + len(second) - shared)


def are_numbers(cells: pl.Series) -> bool:
    return not cells.cast(pl.Float64, strict=False).has_nulls()


def canonical_order(keys: pl.Series) -> np.ndarray:
    """Sort by length and then by text, which puts whole numbers in numerical order."""
    if len(keys) < _PIECE or keys.has_nulls():
        return _by_length_and_text(keys)
    # NumPy sorts numbers many times faster than Polars sorts texts, which then need only break the ties.
    ranks = _leading_bytes(keys)
    order = np.argsort(ranks).astype(np.uint32)
    is_same = np.diff(ranks[order]) == 0
    places = np.flatnonzero(np.pad(is_same, (1, 0)) | np.pad(is_same, (0, 1)))
    tied = np.sort(order[places])
    order[places] = tied[_by_length_and_text(keys.gather(tied))]
    return order


def _by_length_and_text(keys: pl.Series) -> np.ndarray:
    key = pl.col("key")
    return keys.to_frame("key").select(pl.arg_sort_by(key.str.len_bytes(), key)).to_series().to_numpy()


def _leading_bytes(keys: pl.Series) -> np.ndarray:
    """Numbers that never fall in canonical order: a key's length, and seven bytes after those that all start with."""
    extremes = zip(str(keys.min()).encode(), str(keys.max()).encode(), strict=False)
    shared = sum(takewhile(bool, starmap(eq, extremes)))
    key = pl.col("key")
    length = key.str.len_bytes().clip(upper_bound=_LONG).cast(pl.UInt64)
    leading = (key + "\0" * 8).cast(pl.Binary).bin.slice(shared, 8).bin.reinterpret(dtype=pl.UInt64, endianness="big")
    ranks = length * 2**56 + pl.when(length < _LONG).then(leading // 256).otherwise(0)
    return keys.to_frame("key").select(ranks).to_series().to_numpy()


def row_order(columns: Iterable[pl.Series]) -> np.ndarray:
    """Sort rows by these columns. Equal rows keep their order."""
    frame = pl.DataFrame({str(place): cells for place, cells in enumerate(columns)})
    return frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()


def number_ids(ids: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct keys of `ids` in canonical order, and the position of each id among them."""
    spellings, codes = _factorize(ids.cast(pl.String))
    keys = id_keys(spellings)
    if not keys.equals(spellings):
        keys, merged = _factorize(keys)
        codes = merged[codes]
    order = canonical_order(keys)
    positions = np.empty(len(order), np.uint32)
    positions[order] = np.arange(len(order))
    numbers = np.empty(len(codes), np.int64)
    _in_pieces(lambda piece: np.copyto(numbers[piece], positions.take(codes[piece])), len(codes))
    return keys.gather(order), numbers


def group_numbers(cells: pl.Series) -> np.ndarray:
    """A number for each distinct id, and one of its own for each empty cell.

    >>> group_numbers(pl.Series(["b", None, "a", "b", None])).tolist()
    [1, 2, 0, 1, 3]
    """
    keys, numbers = number_ids(cells.drop_nulls())
    is_empty = cells.is_null().to_numpy()
    groups = len(keys) - 1 + is_empty.cumsum()
    groups[~is_empty] = numbers
    return groups


def locate(ids: pl.Series, keys: pl.Series) -> np.ndarray:
    """The position in `keys` of each id, or -1."""
    ids = ids.cast(pl.String)
    positions = _look_up(ids, keys)
    # Most files spell their ids one way, so only the misses pay for normalising.
    if len(missed := np.flatnonzero(positions < 0)):
        positions[missed] = _look_up(id_keys(ids.gather(missed)), keys)
    return positions


def loose_keys(ids: pl.Series) -> pl.Series:
    """What is left of ids after an export has changed their letter case or dropped their leading zeros.

    >>> loose_keys(pl.Series(["007", "C01", "100", "0"])).to_list()
    ['7', 'c1', '100', '0']
    """
    return caseless_keys(ids).str.replace(r"^(\D*)0+(\d)", "$1$2")


def locate_loosely(ids: pl.Series, keys: pl.Series) -> np.ndarray:
    """As `locate`, but letter case and leading zeros do not count, unless they tell two of the `keys` apart."""
    positions = locate(ids, keys)
    if len(missed := np.flatnonzero((positions < 0) & ids.is_not_null().to_numpy())):
        loose = loose_keys(keys)
        if loose.n_unique() == keys.n_unique():
            positions[missed] = _look_up(loose_keys(ids.gather(missed)), loose)
    return positions


def _look_up(ids: pl.Series, keys: pl.Series) -> np.ndarray:
    distinct, codes = _factorize(pl.concat([keys, ids]))
    positions = np.full(len(distinct), -1)
    positions[codes[: len(keys)]] = np.arange(len(keys))
    positions[distinct.is_null().to_numpy()] = -1
    return positions.take(codes[len(keys) :])


def _factorize(texts: pl.Series, seed: int = 0) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts, in no order, and the position of each text among them.

    Each text hashes to a slot, which one of them wins. Those that differ from their slot's winner try again with
    another seed. With no probing, these are a few passes over arrays, several times faster than a join.
    """
    bits = max(len(texts) // _TEXTS_A_SLOT, 1024).bit_length()
    codes = np.empty(len(texts), np.uint32)
    _in_pieces(lambda piece: np.copyto(codes[piece], texts[piece].hash(seed).to_numpy() >> (64 - bits)), len(texts))
    rows = np.zeros(1 << bits, np.uint32)
    for start in range(0, len(texts), _PIECE):
        slots = codes[start : start + _PIECE]
        rows.put(slots, np.arange(start + 1, start + 1 + len(slots), dtype=np.uint32))
    is_won = rows > 0
    winners = texts.gather(rows[is_won] - 1)
    places = np.cumsum(is_won, dtype=np.uint32) - 1
    has_lost = np.empty(len(texts), bool)

    def compare(piece: slice) -> pl.Series:
        codes[piece] = places.take(codes[piece])
        differs = winners.gather(codes[piece]).ne_missing(texts[piece])
        has_lost[piece] = differs.to_numpy()
        return texts[piece].filter(differs)

    lost = _in_pieces(compare, len(texts))
    if not any(map(len, lost)):
        return winners, codes
    losers, later = _factorize(pl.concat(lost), seed + 1)
    codes[np.flatnonzero(has_lost)] = later + len(winners)
    return pl.concat([winners, losers], rechunk=True), codes


def _in_pieces(work: Callable[[slice], Any], size: int) -> list[Any]:
    """On all cores, and with temporary arrays so small that they need no fresh pages."""
    pieces = [slice(start, start + _PIECE) for start in range(0, size, _PIECE)]
    if len(pieces) < 2:
        return list(map(work, pieces))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, pieces))
