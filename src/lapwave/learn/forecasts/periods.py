"""Find the periods of a record: the lags at which its readings differ least (de Cheveigné and Kawahara 2002)."""

from collections.abc import Iterable

import numpy as np
import scipy  # It loads `stats` on first use, which takes half a second.

from lapwave.signal.cleaning.arrays import ratio, sample
from lapwave.signal.cleaning.history import standardize

_MOST_CELLS = 1 << 21
# Of the record: a longer lag leaves too few pairs of readings to compare.
_LONGEST = 0.7
# In standard deviations.
_CLIPPED = 4
# A dip must be so many standard errors deep, within these bounds.
_CHANCE = 1.5
_LEAST_DEPTH = 0.06
_SURE_DEPTH = 0.5
# Of a dip's depth: what a whole fraction of its lag needs in order to be the period.
_WEAKEST_DIVISOR = 0.4
_FEWEST_REPEATS = 4
_MULTIPLES = 8
# The months, weeks and days of a year, and the hours of a week; a day in steps from an hour down to a minute.
_USUAL = (12, 52, 365, 168, 24, 48, 96, 144, 288, 1440)
_CLEARLY = 1.12
# A period within this share of the calendar's is the calendar's.
_NEAR = 0.06


def find_periods(readings: np.ndarray, known: Iterable[float] = ()) -> list[float]:
    """Up to two periods of `(sensors, times)`, in steps and in rising order. The calendar's `known` ones fill up.

    >>> days = np.arange(1000)
    >>> find_periods(np.sin(2 * np.pi * days / 364)[None] + (days % 7 == 0) + days / 100)
    [7.0, 364.0]
    """
    times = readings.shape[1]
    some = readings[sample(len(readings), max(_MOST_CELLS // times, 1))]
    # Ranks keep a few bursts from deciding, and the values keep a quiet state's jitter from doing so.
    differences = _variogram(some) + _variogram(scipy.stats.rankdata(some, axis=1, nan_policy="omit"))
    pairs = times - np.arange(len(differences))
    cycles = list(known)
    # Readings that stay alike for so many steps are so many times fewer.
    memory = 1 + np.argmax(differences[1:] >= np.nan_to_num(differences).mean() / 2)
    # A period that the calendar does not know needs more evidence.
    chance = _CHANCE * (2 if cycles else 1) * np.sqrt(memory / pairs)
    found = []
    if short := _first_dip(differences, chance, 2):
        found.append(_refined(short, differences, pairs))
        lags = np.arange(0, len(differences) - 0.5, found[0]).round().astype(int)
        if multiple := _first_dip(differences[lags], 2 * chance[lags], _FEWEST_REPEATS):
            found.append(float(lags[multiple]))
    periods = [next((cycle for cycle in cycles if abs(period / cycle - 1) < _NEAR), period) for period in found]
    # Weather has spells that pass for two or three long seasons.
    periods = [each for each in periods if not cycles or each in cycles or _FEWEST_REPEATS * each <= times]
    return sorted(map(float, list(dict.fromkeys([*periods, *cycles]))[:2]))


def _variogram(readings: np.ndarray) -> np.ndarray:
    """The variance of x(t + lag) − x(t) for each lag, over all sensors. A steady trend adds nothing to it."""
    z = standardize(readings)[0].clip(-_CLIPPED, _CLIPPED)
    size = scipy.fft.next_fast_len(2 * z.shape[1], real=True)
    known, values, squares = (scipy.fft.rfft(each, size) for each in (np.isfinite(z), *np.nan_to_num([z, z**2])))

    def by_lag(spectrum: np.ndarray) -> np.ndarray:
        return scipy.fft.irfft(spectrum, size)[:, : int(_LONGEST * z.shape[1]) + 1]

    pairs = by_lag(abs(known) ** 2).round()
    total = by_lag(known.conj() * values - values.conj() * known)
    squared = by_lag(2 * (known.conj() * squares).real - 2 * abs(values) ** 2)
    return ratio((squared - ratio(total**2, pairs)).sum(0).clip(0), pairs.sum(0), np.nan)


def _first_dip(differences: np.ndarray, chance: np.ndarray, shortest: int) -> int | None:
    """The shortest lag at which the differences dip, unless a much deeper dip shows that it is no period."""
    lags = np.arange(len(differences))
    known = np.isfinite(differences) & (lags > 0)
    levels = np.where(known, differences, 0)
    # Readings that bounce back, as changes do, differ most at lag 1. That makes no dip of the lags after it.
    if len(levels) > 3 and known[2:4].all():
        levels[1] = min(levels[1], levels[2:4].max())
    usual = ratio(levels.cumsum(), known.cumsum())
    differences = np.where(known, differences, np.inf)
    # Rounding leaves the differences of a straight line, which are 0, with dips of their own.
    depths = 1 - ratio(differences, usual * (usual > 1e-9), 1.0)
    margins = depths - chance.clip(_LEAST_DEPTH, _SURE_DEPTH)
    is_lowest = differences == scipy.ndimage.minimum_filter1d(differences, 3, mode="constant", cval=-1)
    dips = [
        int(lag)
        for lag in np.flatnonzero(is_lowest & (depths > _LEAST_DEPTH) & (lags >= shortest))
        if differences[lag] <= differences[lag - lag // 4 : lag + lag // 4 + 1].min() + 1e-9
    ]
    best = max(dips, key=margins.__getitem__, default=None)
    if best is None or margins[best] <= 0:
        return None

    def is_period(lag: int) -> bool:
        recurs = 3 * lag < len(lags) and (margins[[lag, 2 * lag, 3 * lag]] > 0).all()
        divides = abs(best / (lag * max(round(best / lag), 1)) - 1) < _NEAR
        return recurs or (divides and depths[lag] >= _WEAKEST_DIVISOR * depths[best])

    return next(filter(is_period, dips))


def _refined(lag: int, differences: np.ndarray, pairs: np.ndarray) -> float:
    """The period near this lag whose multiples do best. A near tie goes to a usual period, or to a whole one."""
    multiples = np.arange(1, np.clip(int((len(differences) - 1) / (lag * (1 + _NEAR))), 1, _MULTIPLES) + 1)
    periods = lag + np.arange(-int(_NEAR * lag * _MULTIPLES), int(_NEAR * lag * _MULTIPLES) + 1) / _MULTIPLES
    lags = (periods[:, None] * multiples).round().astype(int).clip(max=len(differences) - 1)
    totals = np.nan_to_num(differences, nan=np.nanmax(differences))[lags] @ pairs[lag * multiples]
    oddness = np.where(np.isin(periods, _USUAL), 0, 2 + (periods % 1 > 0))
    return float(periods[np.argmin(totals * _CLEARLY**oddness + 1e-9 * abs(periods - lag))])
