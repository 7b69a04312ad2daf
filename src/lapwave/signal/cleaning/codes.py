"""Find the cells that hold a code for a gap in place of a reading: a sentinel such as −999, or the 0 of an outage."""

import numpy as np

from lapwave.signal.cleaning.arrays import mean_of, ratio
from lapwave.signal.cleaning.geometry import MOST_DENSE, Geometry
from lapwave.signal.cleaning.history import LONG_RECORD, SHORT_RECORD, Timeline, dominant_period
from lapwave.tables.cells.sentinels import sentinel_codes

# With more zeros than this, being off is a normal state, as for rain, sunshine or a pump.
_MOST_OUTAGE = 0.3
# A reading that reaches 0 from this many of its usual steps away has jumped there.
_JUMP = 3
# Fewer distinct values are the settings of a switch, or small counts.
_FEWEST_LEVELS = 20
# The mean step over the mean distance from the level. For white jitter it is √2.
_JITTER = 1.25


def find_sentinels(readings: np.ndarray) -> np.ndarray:
    """True at the sentinel codes in `(nodes, times)`."""
    found = np.isin(readings, sentinel_codes(readings))
    if readings.shape[1] >= LONG_RECORD and len(readings) <= MOST_DENSE:
        # One sensor's code may lie within the range of another's unit. One record is less evidence, so it must repeat.
        for row, marks in zip(readings, found, strict=True):
            for code in sentinel_codes(row):
                if np.count_nonzero(row == code) >= 3:
                    marks |= row == code
    return found


def find_outages(geometry: Geometry, readings: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, bool]:
    """True at the zeros that stand for gaps; and whether zeros were kept although the readings jump to them.

    Rain, counts and sunshine come down to 0. An outage cuts into a signal that goes on as if nothing had happened.
    """
    zeros = readings == 0
    nowhere = np.zeros_like(zeros)
    if not 0 < zeros.sum() <= _MOST_OUTAGE * np.isfinite(readings).sum():
        return nowhere, False
    others = np.where(zeros, np.nan, readings)
    known = np.isfinite(others)
    if len(np.unique(others[known])) < _FEWEST_LEVELS:
        return nowhere, False

    if readings.shape[1] >= SHORT_RECORD:
        axis = 1
        before, after = Timeline(known, times).sides(others)
    else:
        axis = None
        before = after = geometry.neighbor_mean(others)
    step = mean_of(abs(others - before), axis)
    # Where the readings come within a step of 0, a few zeros are merely the end of their range.
    nearest = np.nanmin(abs(others))
    if nearest < np.median(step) and zeros.sum() <= 2 * np.count_nonzero(abs(others) == nearest):
        return nowhere, False
    height = ratio(np.maximum(abs(before), abs(after)), step, np.nan)
    judged = height[zeros & np.isfinite(height) & (before != 0)]
    if not len(judged) or np.median(judged) < _JUMP:
        return nowhere, False

    # A machine that is switched off jumps too, from a level that only jitters.
    roughness = ratio(step, mean_of(abs(others - mean_of(others, axis)), axis), np.nan)
    is_steady = np.nanmedian(roughness) > _JITTER
    if is_steady or _is_scheduled(zeros, times) or _is_shared(geometry, zeros, others):
        return nowhere, True
    # A temperature may still pass through 0 between two outages.
    passing = (height < _JUMP) & (before * after <= 0) & (before != 0)
    return zeros & ~passing, False


def _is_scheduled(zeros: np.ndarray, times: np.ndarray) -> bool:
    """Whether most zeros come back a period later, as nights and Sundays do."""
    period = dominant_period(zeros - zeros.mean(1, keepdims=True), times)
    if period is None or period >= len(times):
        return False
    return bool(2 * (zeros[:, period:] & zeros[:, :-period]).sum() > zeros[:, period:].sum())


def _is_shared(geometry: Geometry, zeros: np.ndarray, others: np.ndarray) -> bool:
    """Whether the zeros are events: they cover regions, or they are holidays on which nothing at all was counted."""
    everywhere = ~np.isfinite(others).any(0)
    local = zeros & ~everywhere
    if not local.any():
        return bool((others[np.isfinite(others)] % 1 == 0).all())
    nearby = (geometry.averaging @ local)[local].mean()
    anywhere = np.broadcast_to(local.mean(0), local.shape)[local].mean()
    return bool(nearby - anywhere > 0.5 * (1 - anywhere))
