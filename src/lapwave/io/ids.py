"""Match the user's ids across tables."""

import numpy as np
import polars as pl

# An id recurs in many edges, and a small table stays in the cache.
_HASHES_A_SLOT = 6
# Odd, so that multiplying by it keeps different hashes different.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def id_keys(ids: pl.Series) -> pl.Series:
    """The text by which ids are matched: as typed, except that a spreadsheet's `12.0` is `12`.

    >>> id_keys(pl.Series(["007", "NA", "12.0", "1.5", "12,000"])).to_list()
    ['007', 'NA', '12', '1.5', '12,000']
    """
    ids = ids.cast(pl.String)
    if not ids.str.contains(r"[.,[:^ascii:]]").any():
        return ids
    return ids.str.normalize("NFC").str.replace(r"^(-?\d+)[.,](00?|0{4,})$", "$1")


def canonical_order(keys: pl.Series) -> np.ndarray:
    """Sort by length and then by text, which puts whole numbers in numerical order."""
    by_text = keys.arg_sort().to_numpy()
    return by_text[np.argsort(keys.str.len_bytes().to_numpy()[by_text], kind="stable")]


def number_ids(ids: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct keys of `ids` in canonical order, and the position of each id among them."""
    spellings, codes = _factorize(ids.cast(pl.String))
    keys = id_keys(spellings)
    if not keys.equals(spellings):
        keys, merged = _factorize(keys)
        codes = merged[codes]
    order = canonical_order(keys)
    positions = np.empty(len(order), np.int64)
    positions[order] = np.arange(len(order))
    return keys.gather(order), positions[codes]


def locate(ids: pl.Series, keys: pl.Series) -> np.ndarray:
    """The position in `keys` of each id, or -1."""
    ids = ids.cast(pl.String)
    positions = _look_up(ids, keys)
    # Most files spell their ids one way, so only the misses pay for normalising.
    if len(missed := np.flatnonzero(positions < 0)):
        positions[missed] = _look_up(id_keys(ids.gather(missed)), keys)
    return positions


def _look_up(ids: pl.Series, keys: pl.Series) -> np.ndarray:
    distinct, codes = _factorize(pl.concat([keys, ids]))
    positions = np.full(len(distinct), -1)
    positions[codes[: len(keys)]] = np.arange(len(keys))
    positions[distinct.is_null().to_numpy()] = -1
    return positions[codes[len(keys) :]]


def _factorize(texts: pl.Series, seed: int = 0) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts, in no order, and the position of each text among them.

    Grouping hashes and then comparing the texts once is several times faster than a join of the texts.
    """
    slots = _slots(texts.hash(seed).to_numpy())
    rows = np.full(slots.max(initial=0) + 1, -1)
    rows[slots] = np.arange(len(slots))
    codes = (np.cumsum(rows >= 0, dtype=np.uint32) - 1)[slots]
    distinct = texts.gather(rows[rows >= 0]).rechunk()
    # Two texts with one hash are a chance in millions, and with another seed they part.
    return (distinct, codes) if distinct.gather(codes).equals(texts) else _factorize(texts, seed + 1)


def _slots(hashes: np.ndarray) -> np.ndarray:
    """Small numbers that are equal where the hashes are: places in a table, or in the next for those crowded out."""
    bits = max(len(hashes) // _HASHES_A_SLOT, 1024).bit_length()
    slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.uint64)
    table[slots] = hashes
    if len(crowded := np.flatnonzero(table[slots] != hashes)):
        slots[crowded] = len(table) + _slots(hashes[crowded] * _SCRAMBLE)
    return slots
