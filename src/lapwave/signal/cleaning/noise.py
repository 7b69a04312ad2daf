"""Estimate the white noise in readings. Too low an estimate costs a little, and too high a one does harm."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import comb
from operator import matmul
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave.signal.cleaning.arrays import mean_of, ratio, sample
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.signal.cleaning.history import LONG_RECORD, SHORT_RECORD

# Of the differences over time. A higher order leaves less of a smooth signal.
_ORDERS = 1, 2, 4, 8
# Fewer differences give no scale.
_FEWEST = 20
# Samples of the differences and of the sensors, which bound the work.
_MOST = 100_000
_MOST_ROWS = 5000
# The next three were set on Molène, Los-loop and seeds below 500 of the sweep in benchmarks/accuracy/signals.py.
# A random walk's share is taken off with this margin, since real signals are rougher still.
_WALK_MARGIN = 1.2
# σ falls with this power of the differences' likeness to a Gaussian: by a fifth at a likeness of 0.95.
_GAUSSIAN_POWER = 4
# With fewer differences than this, that likeness is too uncertain to count against them.
_SMALL_SAMPLE = 3000


class _Differences(NamedTuple):
    """Differences of one order, in units of the noise that is expected in them, and a random walk's share in them."""

    values: np.ndarray
    walk: float


class _Floor(NamedTuple):
    """The standard deviation of the finest differences, and of their white, Gaussian part."""

    bound: float
    noise: float


def noise_level(geometry: Geometry, z: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The noise's standard deviation in each sensor of `z`, `(nodes, 1)`, where `z · spread` is in the readings' unit.

    White noise is as strong in the finest differences as anywhere, over time and across the graph alike, so each
    of the two gives an upper bound. With enough times, time is the better guide, unless it breaks the graph's bound.
    """
    series = _over_time(z)
    levels = np.ones((len(z), 1))
    if z.shape[1] >= LONG_RECORD:
        finest = series[-1].values
        # Differences overlap, so about four of them count as one.
        levels = (
            empirical_bayes(_gaussian_scale(finest, 0.2) * spread, np.isfinite(finest).sum(1, keepdims=True) / 4)
            / spread
        )
    over_time = _floor([part._replace(values=ratio(part.values, levels, np.nan)) for part in series], margin=1)
    # On a graph the orders differ little, so only a clear sign of roughness counts.
    across = _floor(list(_across_graph(geometry, z, levels)), margin=-1)
    floors = [over_time] if z.shape[1] >= SHORT_RECORD and over_time.bound < np.inf else [over_time, across]
    bound = 1.1 * min(over_time.bound, across.bound)
    return levels * max((floor.noise for floor in floors if floor.noise <= bound), default=across.noise)


def empirical_bayes(widths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Standard deviations from `counts` independent values each, shrunk toward each other by empirical Bayes."""
    usable = (widths > 0) & (counts > 0)
    shrunk = widths.copy()
    if usable.any():
        logs = np.log(widths[usable])
        sampling = 0.5 / counts[usable]
        between = max(logs.var() - sampling.mean(), 0)
        shrunk[usable] = np.exp(logs.mean() + between / (between + sampling) * (logs - logs.mean()))
    return shrunk


def _over_time(z: np.ndarray) -> list[_Differences]:
    """Between each sensor's successive readings, whatever gaps lie between them."""
    packed = np.take_along_axis(z, np.argsort(np.isnan(z), axis=1, kind="stable"), axis=1)
    series = []
    for order in (order for order in _ORDERS if 2 * order <= z.shape[1]):
        energy = comb(2 * order, order)
        kept = sample(z.shape[1] - order, _MOST // 5)
        values = np.diff(packed, order, axis=1)[:, kept] / np.sqrt(energy)
        series.append(_Differences(values, comb(2 * order - 2, order - 1) / energy))
    return series


def _across_graph(geometry: Geometry, z: np.ndarray, levels: np.ndarray) -> Iterator[_Differences]:
    """The powers of I − P, where P takes the neighbours' mean."""
    z = z[:, sample(z.shape[1], 256)]
    z = z - mean_of(z, 0)
    known = np.isfinite(z)
    rows = np.flatnonzero(known.any(1) & (geometry.neighbors[:, 0] >= 0))
    rows = rows[sample(len(rows), _MOST_ROWS)]
    identity = sp.eye_array(len(z), format="csr")
    # A gap takes its neighbours' mean, which can only lower the estimate.
    complete = np.where(known, z, geometry.neighbor_mean(z))
    for lower, higher in pairwise(accumulate([identity[rows], *[identity - geometry.averaging] * 3], matmul)):
        values = ratio(higher @ complete, np.sqrt(higher**2 @ levels**2) * known[rows], np.nan)
        yield _Differences(values, ratio((higher * lower).sum(), (higher**2).sum()).item())


def _floor(series: Sequence[_Differences], margin: float) -> _Floor:
    """From differences of rising order. `margin`, in standard errors, is added to the signs of a rough signal."""
    samples = [part.values[np.isfinite(part.values)] for part in series]
    samples = [cells[None, sample(len(cells), _MOST)] for cells in samples if len(cells) >= _FEWEST]
    if len(samples) < 2:
        return _Floor(np.inf, 0)
    finest = samples[-1]
    error = samples[-1].size ** -0.5
    *widths, bound = (_gaussian_scale(cells, 0.2).item() for cells in samples)
    if not bound:
        return _Floor(0, 0)
    # A rough signal fades with the order and noise does not, so take off what a random walk would have left.
    # Low orders tell that more surely, but take off too much for a smooth signal.
    walk = series[len(widths)].walk
    left = (
        max((width / bound) ** 2 - 1 + margin * error, 0) * walk / max(part.walk - walk, 0.1 * walk)
        for width, part in zip(widths, series, strict=False)
    )
    white = max(1 - _WALK_MARGIN * min(left), 0)
    # Noise is always there, while a signal has calm spells, which make the middle of its distribution narrow.
    sampling = error * (1 + _SMALL_SAMPLE / finest.size)
    gaussianity = min(_gaussian_scale(finest, 0.1).item() / _gaussian_scale(finest, 0.5).item() + sampling, 1)
    return _Floor(bound, bound * white**0.5 * gaussianity**_GAUSSIAN_POWER)


def _gaussian_scale(rows: np.ndarray, level: float) -> np.ndarray:
    """The σ of the Gaussian whose characteristic function falls to `level` where each row's does; `(rows, 1)`.

    Independent additions only make that function fall sooner, so this bounds the noise from above, the more
    tightly the lower the level. Outliers hardly move it.
    """
    width = mean_of(abs(rows), 1)
    for _ in range(8):
        reached = mean_of(np.cos(ratio(rows, width) * np.sqrt(-2 * np.log(level))), 1).clip(level**2, 1)
        width = width * np.sqrt(np.log(reached) / np.log(level))
    return abs(width)
