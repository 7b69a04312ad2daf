"""Estimate the white noise in readings. Too low an estimate costs a little, and too high a one does harm."""

from itertools import pairwise
from math import comb
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave.signal.history import LONG_RECORD, mean_of
from lapwave.signal.network import Network, ratio, sample

_ORDERS = 3, 8
_FEWEST = 20
_MOST = 200_000


class _Floor(NamedTuple):
    """The standard deviation of the finest differences, and of their white, Gaussian part."""

    bound: float
    noise: float


def noise_level(network: Network, z: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The noise's standard deviation in each sensor of `z`, `(nodes, 1)`, where `z · spread` is in the readings' unit.

    White noise is as strong in the finest differences as anywhere, over time and across the graph alike, so each
    of the two gives an upper bound. The estimate comes from the tighter one.
    """
    low, high = _differences(z)
    levels = np.ones((len(z), 1))
    if z.shape[1] >= LONG_RECORD:
        levels = _own_levels(high * spread) / spread
    # A random walk's share in a difference of order k, relative to white noise's.
    walks = [comb(2 * order - 2, order - 1) / comb(2 * order, order) for order in _ORDERS]
    over_time = _floor(ratio(low, levels, np.nan), ratio(high, levels, np.nan), *walks)
    return levels * min(over_time, _graph_floor(network, z, levels)).noise


def _differences(z: np.ndarray) -> list[np.ndarray]:
    """Differences between each sensor's successive readings, scaled so that white noise keeps its size."""
    packed = np.take_along_axis(z, np.argsort(np.isnan(z), axis=1, kind="stable"), axis=1)
    return [np.diff(packed, order, axis=1) / np.sqrt(comb(2 * order, order)) for order in _ORDERS]


def _own_levels(differences: np.ndarray) -> np.ndarray:
    """Each sensor's width, drawn toward the common one as far as chance explains how they differ."""
    widths, counts = (
        _width(differences[:, sample(differences.shape[1], _MOST // 10)], 0.2),
        np.isfinite(differences).sum(1),
    )
    usable = (widths[:, 0] > 0) & (counts > 0)
    if not usable.any():
        return np.zeros_like(widths)
    logs, chance = np.log(widths[usable, 0]), 2 / counts[usable]
    real = max(logs.var() - chance.mean(), 0)
    widths[usable, 0] = np.exp(logs.mean() + real / (real + chance) * (logs - logs.mean()))
    return widths


def _graph_floor(network: Network, z: np.ndarray, levels: np.ndarray) -> _Floor:
    """As over time, with powers of I − P for differences."""
    known = np.isfinite(z)
    z = z[:, sample(z.shape[1], 256)]
    z = z - mean_of(z, 0)
    rows = np.flatnonzero(known.any(1) & (network.neighbors[:, 0] >= 0))
    rows = rows[sample(len(rows), 5000)]
    step = sp.eye_array(len(z), format="csr") - network.averaging
    filters = [step[rows]]
    for _ in range(2):
        filters.append(filters[-1] @ step)
    # A gap takes its neighbours' mean, which can only lower the estimate.
    complete = np.where(np.isfinite(z), z, network.neighbor_mean(z))
    contrasts, walks = [], []
    for lower, higher in pairwise(filters):
        sizes = np.sqrt(higher**2 @ levels**2) * np.isfinite(z[rows])
        contrasts.append(ratio(higher @ complete, sizes, np.nan))
        walks.append(ratio((higher * lower).sum(), (higher**2).sum()).item())
    return _floor(contrasts[0], contrasts[1], *walks)


def _floor(low: np.ndarray, high: np.ndarray, walk_low: float, walk_high: float) -> _Floor:
    """From differences of a `low` and a `high` order, and a random walk's share in each."""
    low, high = (cells[np.isfinite(cells)] for cells in (low, high))
    count = len(high)
    if count < _FEWEST:
        return _Floor(np.inf, 0)
    low, high = (cells[None, sample(len(cells), _MOST)] for cells in (low, high))
    width = _width(high, 0.2).item()
    if not width:
        return _Floor(0, 0)
    # A rough signal fades with the order and noise does not. Take off what a random walk would have left.
    excess = max((_width(low, 0.2).item() / width) ** 2 - 1 - count**-0.5, 0)
    white = max(1 - excess * walk_high / max(walk_low - walk_high, 0.1 * walk_high), 0)
    # Noise is always there, while a signal has calm spells, which make the middle of its distribution narrow.
    steady = min(_width(high, 0.1).item() / _width(high, 0.5).item() + 1.5 / count**0.5, 1) ** 3 if count >= 500 else 1
    return _Floor(width, width * steady * white**0.5)


def _width(rows: np.ndarray, level: float) -> np.ndarray:
    """The σ of the Gaussian whose characteristic function falls to `level` where each row's does; `(rows, 1)`.

    Independent additions only make that function fall sooner, so this bounds the noise from above, the more
    tightly the lower the level (Matias 2002). Outliers hardly move it.
    """
    width = mean_of(abs(rows), 1)
    for _ in range(8):
        reached = mean_of(np.cos(ratio(rows, width) * np.sqrt(-2 * np.log(level))), 1).clip(level**2, 1)
        width = width * np.sqrt(np.log(reached) / np.log(level))
    return abs(width)
