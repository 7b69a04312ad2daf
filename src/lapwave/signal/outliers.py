"""Find readings that depart both from their neighbours and from their own history."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from lapwave.signal.history import Timeline, window_mean
from lapwave.signal.network import Network, blocks, ratio, sample

_FEWEST_TIMES = 8
_COMPARED = 5
# In robust standard deviations.
_FROM_HISTORY, _FROM_NEIGHBORS = 4, 6


def find_outliers(network: Network, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Mark spikes, which leave a running median, and stretches that leave the sensor's usual range.

    The two masks `(2, nodes, times)` are of all such readings, and of those too far out to be real events.
    """
    known = np.isfinite(values)
    if values.shape[1] < _FEWEST_TIMES:
        return np.zeros((2, *known.shape), bool)
    complete = np.where(known, values, Timeline(known, times).interpolate(values))
    # One long row is filtered far faster than many, and the padding keeps the sensors apart.
    padded = np.pad(complete, ((0, 0), (3, 3)), mode="reflect")
    running = median_filter(padded.ravel(), 7).reshape(padded.shape)[:, 3:-3]
    spikes = _departures(network, values - running, 3)
    return spikes | _departures(network, values - _quantile(values, 0.5), 0)


def _departures(network: Network, change: np.ndarray, window: int) -> np.ndarray:
    """Where a `change` is large for its sensor, and the neighbours neither share it nor are restless themselves."""
    z = ratio(change, _scale(change), np.nan)
    others = np.vstack([np.nan_to_num(z), np.zeros(z.shape[1])])
    shared, unrest = np.empty_like(z), np.empty_like(z)
    for block in blocks(len(z), _COMPARED * z.shape[1]):
        around = others[network.neighbors[block, :_COMPARED]]
        shared[block], unrest[block] = np.median(around, axis=1), np.sort(abs(around), axis=1)[:, -2]
    unrest = maximum_filter1d(unrest, 2 * window + 1) / 2
    if window:
        unrest = np.maximum(unrest, 1.5 * window_mean(abs(z).clip(0, _FROM_HISTORY), window + 3, 2))
    apart = z - shared
    size = ratio(abs(apart), _scale(apart))
    flagged = (abs(z) > _FROM_HISTORY) & (size > _FROM_NEIGHBORS) & (abs(apart) > _FROM_NEIGHBORS * unrest)
    # Jams and showers give a long tail. Continue it as a power law, which for a Gaussian ends near 7 again.
    sizes = size.reshape(1, -1)[:, sample(size.size, 1 << 17)]
    inner, outer = _quantile(sizes, 0.8), _quantile(sizes, 0.95)
    return np.stack([flagged, flagged & (size > outer * ratio(outer, inner, 4) ** 3.2)])


def _scale(change: np.ndarray) -> np.ndarray:
    """Each row's standard deviation, were it Gaussian below its 90th percentile; no less than the median row's."""
    scales = _quantile(abs(change), 0.9) / 1.645
    # Rain, say, is the same for nine tenths of the time. Then only its rare values tell what is normal.
    scales = np.where(scales > 0, scales, _quantile(np.where(change != 0, abs(change), np.nan), 0.5))
    return np.fmax(scales, _quantile(scales.T, 0.5))


def _quantile(rows: np.ndarray, share: float) -> np.ndarray:
    """Of each row's finite values, as a column; NaN if it has none. `np.nanquantile` would loop in Python."""
    ordered = np.sort(rows[:, sample(rows.shape[1], 1 << 17)], axis=1)
    places = (share * (np.isfinite(ordered).sum(1, keepdims=True) - 1)).round().astype(int)
    return np.take_along_axis(ordered, places, axis=1)
