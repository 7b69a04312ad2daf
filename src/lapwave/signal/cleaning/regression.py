"""Learn the graph from history: predict each sensor from the few others that have moved with it."""

from collections.abc import Callable, Sequence

import numpy as np

from lapwave.signal.cleaning.arrays import blocks, ratio, sample
from lapwave.signal.cleaning.geometry import MOST_DENSE, NEIGHBORS, Geometry
from lapwave.signal.cleaning.history import window_mean
from lapwave.signal.cleaning.ridge import Ridge, cross_validated_strength

# Gives the inputs `(sensors, inputs, times)` of some sensors at some times.
Design = Callable[[np.ndarray, np.ndarray], np.ndarray]

# A sample of the times that bounds the work, and still has forty for each weight.
_MOST_TIMES = 4096
_LANDMARKS = 64
# The penalty is chosen for all sensors by this many of them.
_PROBES = 16
# A sensor that is present in this share of another's gaps serves as well as a complete one.
_ENOUGH_PRESENT = 0.7
# A large constant input is hardly shrunk, and so serves as an intercept.
_INTERCEPT = 10.0


def related_sensors(geometry: Geometry, z: np.ndarray, usable: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each sensor, the best correlated others that are `usable` where it is `wanted`, as `geometry.neighbors`.

    The graph breaks ties that a short record cannot, and in a large network it alone decides.
    """
    if len(geometry) > MOST_DENSE:
        return geometry.neighbors
    times = sample(z.shape[1], _MOST_TIMES)
    series = z[:, times] - z[:, times].mean(1, keepdims=True)
    series = ratio(series, np.linalg.norm(series, axis=1, keepdims=True))
    scores = abs(series @ series.T) + (geometry.averaging > 0).toarray() / np.sqrt(len(times))
    times = np.flatnonzero(wanted.any(0))
    times = times[sample(len(times), _MOST_TIMES)]
    present = ratio(wanted[:, times].astype(float) @ usable[:, times].T, wanted[:, times].sum(1, keepdims=True), 1)
    scores *= np.minimum(present / _ENOUGH_PRESENT, 1) * usable.any(1)
    np.fill_diagonal(scores, 0)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :NEIGHBORS]
    return np.where(np.take_along_axis(scores, best, axis=1) > 0, best, -1)


def linear_design(z: np.ndarray, related: np.ndarray, own: Sequence[np.ndarray]) -> Design:
    """A constant, the sensor's `own` series, and its related sensors as they are and smoothed over time."""
    # Ridge regression shrinks a smaller input more, so the best related sensors have the most say.
    gains = (related >= 0) / np.sqrt(1 + np.arange(related.shape[1]))
    views = z, window_mean(z, 2), window_mean(z, 9)

    def design(sensors: np.ndarray, times: np.ndarray) -> np.ndarray:
        others = [view[related[sensors, :, None], times] * gains[sensors, :, None] for view in views]
        mine = [series[sensors[:, None, None], times] for series in own]
        return np.concatenate([np.full((len(sensors), 1, len(times)), _INTERCEPT), *mine, *others], axis=1)

    return design


def kernel_design(linear: Design, length: int) -> Design:
    """The linear inputs, and how like they are to those at some landmark times: a jam resembles earlier jams."""
    landmarks = sample(length, min(_LANDMARKS, length // 4))

    def design(sensors: np.ndarray, times: np.ndarray) -> np.ndarray:
        inputs = linear(sensors, times)
        marks = linear(sensors, landmarks)
        squares = -2 * marks.mT @ inputs
        squares += (inputs**2).sum(1)[:, None]
        squares += (marks**2).sum(1)[..., None]
        squares *= 1 / (4 * marks.var(2).sum(1)[:, None, None] + 1e-12)
        return np.concatenate([inputs, 3 * np.exp(-np.sqrt(abs(squares)))], axis=1)

    return design


def regress(design: Design, z: np.ndarray, sensors: np.ndarray, leave_out: bool = False) -> np.ndarray:
    """Each of `sensors` by a ridge regression of its own, and the others as 0.

    With `leave_out`, each cell gets the prediction of a fit that lacked it.
    """
    length = z.shape[1]
    times = sample(length, _MOST_TIMES)
    fitted = np.zeros_like(z)
    rest = np.setdiff1d(np.arange(length), times)
    probes = sensors[sample(len(sensors), _PROBES)]
    strength = cross_validated_strength(design(probes, times).mT, z[probes[:, None], times])
    width = design(probes, times[:1]).shape[1]
    for block in blocks(len(sensors), max(len(times), width) * width):
        rows = sensors[block]
        inputs = design(rows, times)
        known = np.isfinite(z[rows[:, None], times])
        targets = np.nan_to_num(z[rows[:, None], times])
        ridge = Ridge((inputs * known[:, None]).mT)
        penalty = strength * known.sum(1, keepdims=True).clip(1)
        weights = ridge.weights(targets, penalty)[:, None]
        fit = (weights @ inputs)[:, 0]
        fitted[rows[:, None], times] = ridge.leave_one_out(fit, targets, penalty) if leave_out else fit
        for part in blocks(len(rest), len(rows) * width):
            fitted[rows[:, None], rest[part]] = (weights @ design(rows, rest[part]))[:, 0]
    return fitted
