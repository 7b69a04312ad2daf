"""Match the user's ids across tables."""

import numpy as np
import polars as pl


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
    key = pl.col("key")
    return keys.to_frame("key").select(pl.arg_sort_by(key.str.len_bytes(), key)).to_series().to_numpy()


def number_ids(ids: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct keys of `ids` in canonical order, and the position of each id among them."""
    keys = id_keys(ids.unique()).unique()
    keys = keys.gather(canonical_order(keys))
    return keys, locate(ids, keys)


def locate(ids: pl.Series, keys: pl.Series) -> np.ndarray:
    """The position in `keys` of each id, or -1."""
    ids = ids.cast(pl.String)
    positions = _look_up(ids, keys)
    # Most files spell their ids one way, so only the misses pay for normalising.
    if len(missed := np.flatnonzero(positions < 0)):
        positions[missed] = _look_up(id_keys(ids.gather(missed)), keys)
    return positions


def _look_up(ids: pl.Series, keys: pl.Series) -> np.ndarray:
    index = keys.to_frame("key").with_row_index("position").lazy()
    # A join that is free to reorder its rows, and then a scatter, takes half the time of an ordered join.
    joined = ids.to_frame("key").with_row_index("row").lazy().join(index, on="key").select("row", "position")
    rows, found = joined.collect(engine="streaming")
    positions = np.full(len(ids), -1)
    positions[rows.to_numpy()] = found.to_numpy()
    return positions
