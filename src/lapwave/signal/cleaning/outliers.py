"""Find readings that depart both from their neighbours and from their own history."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from lapwave.signal.cleaning.arrays import blocks, ratio, sample
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.signal.cleaning.history import SHORT_RECORD, Timeline, window_mean

# The neighbours with which a reading is compared. Their median withstands two faults.
_COMPARED = 5
# The 90th percentile of |x| for a standard Gaussian.
_GAUSSIAN_P90 = 1.645
# In robust standard deviations.
_FROM_HISTORY = 4
_FROM_NEIGHBORS = 6
# In units of the usual range about a sensor's median.
_OUTSIDE = 1.5
# Real events thin out gradually, so what leads them all by this factor is of another kind.
_LEAD = 10
# At most about 60% of an exponential tail that reaches this far lie within a factor √2 of their median. Among this
# many, 85% do so by chance less than one time in thirty.
_REPEATED_FAULTS_BEGIN = 2.5
_ENOUGH_FAULTS = 15
_MOSTLY = 0.85
# Even in a tail as heavy as 1/x, the largest value leads by this factor only once in as many records.
_GROSS = 1000


def find_outliers(geometry: Geometry, values: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two masks `(nodes, times)`: of the suspect readings, and of those among them that cannot be real."""
    gross = _gross_errors(values)
    if values.shape[1] < SHORT_RECORD:
        return gross, gross
    values = np.where(gross, np.nan, values)
    flagged = _flagged(geometry, values, times)
    return flagged | gross, _faults(values, flagged) | gross


def _gross_errors(values: np.ndarray) -> np.ndarray:
    """A few readings that are a thousand times as large as any other."""
    sizes = np.nan_to_num(abs(values))
    few = min(max(sizes.size // 1000, 3), np.count_nonzero(sizes) // 10)
    largest = np.sort(np.partition(sizes.ravel(), -few - 1)[-few - 1 :])
    leaps = np.flatnonzero(largest[1:] > _GROSS * largest[:-1])
    gross = sizes > largest[leaps[0]] if len(leaps) else np.zeros(sizes.shape, bool)
    # A sensor that reads so most of the time has another unit.
    return gross & ((2 * gross.sum(1) < np.isfinite(values).sum(1)) | (values.shape[1] == 1))[:, None]


def _faults(values: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """Flagged readings far outside the range of a signal that varies gradually, with no tail leading up to them."""
    nowhere = np.zeros_like(flagged)
    if not flagged.any():
        return nowhere
    distance = abs(values - _quantile(values, 0.5))
    # Where the median step is as long as the median distance, the signal rests at one level and its events are all
    # that there is to it, as with rain.
    if not np.nanmean(_quantile(abs(np.diff(values, axis=1)), 0.5) < _quantile(distance, 0.5)) > 0.5:
        return nowhere
    usual = _quantile(np.where(flagged, np.nan, distance), 0.99)
    reach = ratio(distance, np.fmax(usual, _quantile(usual.T, 0.5)))
    outside = flagged & (reach > _OUTSIDE)
    if outside.sum() >= _ENOUGH_FAULTS and np.median(reach[outside]) > _REPEATED_FAULTS_BEGIN:
        # Real events come in all sizes, while one fault keeps giving the same jump.
        jump = np.median(distance[outside])
        if (abs(np.log2(distance[outside] / jump)) < 0.5).mean() > _MOSTLY:
            return outside & (distance > jump / 2)
    reaches = np.sort(np.r_[1, reach[reach > 1]])
    leaps = np.flatnonzero(reaches[1:] > _LEAD * reaches[:-1])
    return flagged & (reach > reaches[leaps[0]]) if len(leaps) else nowhere


def _flagged(geometry: Geometry, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Spikes, which leave a running median, and stretches that leave the sensor's usual range."""
    known = np.isfinite(values)
    complete = np.where(known, values, Timeline(known, times).interpolate(values))
    # One long row is filtered far faster than many, and the padding keeps the sensors apart.
    padded = np.pad(complete, ((0, 0), (3, 3)), mode="reflect")
    running = median_filter(padded.ravel(), 7).reshape(padded.shape)[:, 3:-3]
    spikes = _departures(geometry, values - running, 3)
    return spikes | _departures(geometry, values - _quantile(values, 0.5), 0)


def _departures(geometry: Geometry, change: np.ndarray, window: int) -> np.ndarray:
    """Where a `change` is large for its sensor, and the neighbours neither share it nor are volatile themselves."""
    z = ratio(change, _scale(change), np.nan)
    others = np.vstack([np.nan_to_num(z), np.zeros(z.shape[1])])
    shared = np.empty_like(z)
    volatility = np.empty_like(z)
    for block in blocks(len(z), _COMPARED * z.shape[1]):
        around = others[geometry.neighbors[block, :_COMPARED]]
        shared[block] = np.median(around, axis=1)
        volatility[block] = np.sort(abs(around), axis=1)[:, -2]
    volatility = maximum_filter1d(volatility, 2 * window + 1) / 2
    if window:
        volatility = np.maximum(volatility, 1.5 * window_mean(abs(z).clip(0, _FROM_HISTORY), window + 3, 2))
    apart = z - shared
    size = ratio(abs(apart), _scale(apart))
    return (abs(z) > _FROM_HISTORY) & (size > _FROM_NEIGHBORS) & (abs(apart) > _FROM_NEIGHBORS * volatility)


def _scale(change: np.ndarray) -> np.ndarray:
    """Each row's standard deviation, were it Gaussian below its 90th percentile; no less than the median row's."""
    scales = _quantile(abs(change), 0.9) / _GAUSSIAN_P90
    # Rain, say, is the same for nine tenths of the time. Then only its rare values tell what is normal.
    scales = np.where(scales > 0, scales, _quantile(np.where(change != 0, abs(change), np.nan), 0.5))
    return np.fmax(scales, _quantile(scales.T, 0.5))


def _quantile(rows: np.ndarray, share: float) -> np.ndarray:
    """Of each row's finite values, as a column; NaN if it has none. `np.nanquantile` would loop in Python."""
    ordered = np.sort(rows[:, sample(rows.shape[1], 1 << 17)], axis=1)
    places = (share * (np.isfinite(ordered).sum(1, keepdims=True) - 1)).round().astype(int)
    return np.take_along_axis(ordered, places, axis=1)
