"""Simple forecasts, which need no fitting: the last value, means, drifts, and what followed in earlier seasons.

Arrays are `(times, sensors)`, with NaN for gaps. Nothing here reads a time after its origin.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lapwave.signal.cleaning.arrays import ratio

MEANS = (3, 10, 40)
_DRIFTS = (8, 64)
_LEAST_REACH = 1024
_SEASONS = 8
_RECENT_SEASONS = 3
_MOST_SEASONS = 32
_MOST_GROWTH = 4
# The place of the first period's last season among the forecasts, and how many each period has.
LAST_SEASON = 2 + len(MEANS) + len(_DRIFTS)
_PER_PERIOD = 10


def how_many(periods: Sequence[float]) -> int:
    return LAST_SEASON + _PER_PERIOD * len(periods)


def reach(periods: Sequence[float], horizon: int) -> int:
    """The most times that a forecast reads."""
    return max([_LEAST_REACH, *(int(_lags(period)[-1]) + horizon + 3 * math.ceil(period) for period in periods)])


class Past:
    """Readings, with their means over any window in constant time. Before the first time, all is a gap."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        known = ~np.isnan(values)
        # Totals of the distances from the first reading keep their digits under a large offset.
        self.first = np.take_along_axis(values, known.argmax(0)[None], 0)[0]
        self._totals = np.pad(np.where(known, values - self.first, 0).cumsum(0), ((1, 0), (0, 0)))
        self._counts = np.pad(known.cumsum(0, np.int32), ((1, 0), (0, 0)))

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.where(times[..., None] >= 0, self.values[times.clip(0)], np.nan)

    def mean(self, times: np.ndarray, length: int) -> np.ndarray:
        """Over the `length` steps that end at each of the `times`."""
        ends = (times + 1).clip(0)
        starts = (ends - length).clip(0)
        counts = self._counts[ends] - self._counts[starts]
        return self.first + ratio(self._totals[ends] - self._totals[starts], counts, np.nan)


def simple_forecasts(
    past: Past, held: np.ndarray, origins: np.ndarray, periods: Sequence[float], horizon: int
) -> list[np.ndarray]:
    """Each is `(origins, horizon or 1, sensors)`, with NaN where it lacks its readings. The first is the last value.

    `held` has each sensor's latest reading at every time.
    """
    leads = np.arange(1, horizon + 1)[:, None]
    origins = origins[:, None]
    last = held[origins]
    forecasts = [last, *(past.mean(origins, length) for length in (*MEANS, reach(periods, horizon)))]
    for length in _DRIFTS:
        # The line through the means of a window's halves.
        halves = np.minimum(length, (origins + 1) // 2).clip(1)
        recent = past.mean(origins, halves)
        slope = (recent - past.mean(origins - halves, halves)) / halves[..., None]
        forecasts.append(last + leads * slope)
    for period in periods:
        forecasts += _seasonal(past, origins, period, horizon)
    return forecasts


def _lags(period: float) -> np.ndarray:
    seasons = int(np.clip(_LEAST_REACH / period, _SEASONS, _MOST_SEASONS))
    return (period * np.arange(1, seasons + 1)).round().astype(int)


def _seasonal(past: Past, origins: np.ndarray, period: float, horizon: int) -> Iterator[np.ndarray]:
    leads = np.arange(1, horizon + 1)
    lags = _lags(period)[:, None]
    near = lags[:_SEASONS]
    length = int(lags[0, 0])

    def anchors(blur: int) -> np.ndarray:
        """Where a lead is longer than the period, its seasons start whole periods before the origin."""
        skipped = np.ceil((leads + blur - length) / period).clip(0)
        return origins - (period * skipped).round().astype(int)

    # Many origins share a target, so each time's seasons are gathered once.
    times, places = np.unique(anchors(0) + leads, return_inverse=True)
    exact = past.at(times - near)
    ranks = (~np.isnan(exact)).cumsum(0)
    latest = _mean(exact, ranks == 1)[places]
    yield latest
    middle = np.stack([(ranks[-1] - 1) // 2, ranks[-1] // 2]).clip(0)
    yield np.take_along_axis(np.sort(exact, 0), middle, 0).mean(0)[places]

    # A long season's readings are averaged with those around them.
    blur = length // 64
    times, places = np.unique(anchors(blur) + leads, return_inverse=True)
    seasons = past.mean(times + blur - lags, 2 * blur + 1)
    yield _mean(seasons)[places]
    yield _mean(seasons[:_RECENT_SEASONS])[places]
    yield _like_this_one(past, origins, near[:, 0], seasons, places)

    # The seasons' course, from the level that the readings have now.
    usual = _mean(seasons[:_SEASONS])[places]
    times, places = np.unique(anchors(blur), return_inverse=True)
    for span in (1, length):
        level = past.mean(origins, span)
        usual_level = _mean(past.mean(times - near, span))[places]
        yield usual + (level - usual_level)
    yield usual * ratio(level, usual_level, 1.0).clip(1 / _MOST_GROWTH, _MOST_GROWTH)
    yield latest + (level - past.mean(anchors(0) - length, length))

    # Peaks that come early in one season and late in the next call for a wider average.
    blur = max(length // 16, 1)
    times, places = np.unique(anchors(blur) + leads, return_inverse=True)
    yield _mean(past.mean(times + blur - near, 2 * blur + 1))[places]


def _like_this_one(
    past: Past, origins: np.ndarray, lags: np.ndarray, seasons: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """The mean in which seasons count by how like the present one they began, as weekends do on a weekend."""
    times = np.arange(len(past.values))
    stretch = max(lags[0] // 3, 3)
    lags = lags[: 1 + np.count_nonzero(lags < len(times))]
    distances = np.stack([Past((past.values - past.at(times - lag)) ** 2).mean(origins, stretch) for lag in lags])
    likeness = np.where(np.isnan(distances), 0.25, ratio(np.fmin.reduce(distances), distances, 1.0) ** 2)
    totals, weights = np.zeros((2, *places.shape, seasons.shape[-1]))
    for weight, season in zip(likeness, seasons, strict=False):
        totals += weight * np.nan_to_num(season)[places]
        weights += weight * ~np.isnan(season)[places]
    return ratio(totals, weights, np.nan)


def _mean(seasons: np.ndarray, is_chosen: np.ndarray | bool = True) -> np.ndarray:
    known = ~np.isnan(seasons) & is_chosen
    return ratio(seasons.sum(0, where=known), known.sum(0), np.nan)
