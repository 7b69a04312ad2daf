"""Read the types that pandas adds to Arrow's, and so to Parquet: periods and intervals."""

import json

import numpy as np
import polars as pl

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
# NumPy's unit for each frequency, under pandas' present and former names.
_CLOCK_UNITS = {"h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s", "ms": "ms", "us": "us", "ns": "ns"}


def from_extension(cells: pl.Series) -> pl.Series:
    """A period as its first moment, an interval as pandas prints it, and any other type as it is stored."""
    if not isinstance(cells.dtype, pl.BaseExtension):
        return cells
    name = cells.dtype.ext_name()
    stored = cells.ext.storage()
    if name == "pandas.period":
        frequency = json.loads(cells.dtype.ext_metadata() or "")["freq"]
        starts = pl.Series(cells.name, _period_starts(stored.fill_null(0).to_numpy(), frequency))
        return starts.set(stored.is_null(), None)
    if name == "pandas.interval":
        closed = json.loads(cells.dtype.ext_metadata() or "")["closed"]
        opening = "[" if closed in ("left", "both") else "("
        closing = "]" if closed in ("right", "both") else ")"
        ends = stored.struct.unnest().cast(pl.String)
        return (opening + ends["left"] + ", " + ends["right"] + closing).alias(cells.name)
    return stored


def _period_starts(ordinals: np.ndarray, frequency: str) -> np.ndarray:
    """pandas counts periods from 1970. A frequency such as `Q-MAR` or `W-SUN` names where its year or week ends."""
    base, _, end = frequency.lstrip("0123456789").partition("-")
    if base in _CLOCK_UNITS:
        return ordinals.astype(f"M8[{_CLOCK_UNITS[base]}]").astype("M8[us]")
    if base == "D":
        return ordinals.astype("M8[D]")
    if base == "B":
        return np.busday_offset(np.datetime64("1970-01-01"), ordinals)
    if base == "W":
        # Week 1 is the first to end on or after Sunday, 4 January 1970, which is day 3.
        last_day = 3 + (_WEEKDAYS.index(end) + 1) % 7
        return (7 * (ordinals - 1) + last_day - 6).astype("M8[D]")
    months = {"M": 1, "Q": 3}.get(base, 12)
    early = 11 - _MONTHS.index(end or "DEC")
    return (months * ordinals - early).astype("M8[M]").astype("M8[D]")
