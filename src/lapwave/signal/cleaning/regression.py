"""Learn the graph from history: predict each sensor from the few others that have moved with it."""

from collections.abc import Callable, Sequence

import numpy as np

from lapwave.signal.cleaning.geometry import MOST_DENSE, NEIGHBORS, Network, blocks, ratio, sample
from lapwave.signal.cleaning.history import window_mean

# Gives the inputs `(sensors, inputs, times)` of some sensors at some times.
Design = Callable[[np.ndarray, np.ndarray], np.ndarray]

_MOST_TIMES = 4096
_STRENGTHS = 10.0 ** np.arange(-6, 1.6, 0.5)
_LANDMARKS = 64
_FOLDS = 4


def related_sensors(network: Network, z: np.ndarray, usable: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each sensor, the best correlated others that are `usable` where it is `wanted`, as `network.neighbors`.

    The graph breaks ties that a short record cannot, and in a large network it alone decides.
    """
    if len(network) > MOST_DENSE:
        return network.neighbors
    times = sample(z.shape[1], _MOST_TIMES)
    series = z[:, times] - z[:, times].mean(1, keepdims=True)
    series = ratio(series, np.linalg.norm(series, axis=1, keepdims=True))
    scores = abs(series @ series.T) + (network.averaging > 0).toarray() / np.sqrt(len(times))
    times = np.flatnonzero(wanted.any(0))
    times = times[sample(len(times), _MOST_TIMES)]
    present = ratio(wanted[:, times].astype(float) @ usable[:, times].T, wanted[:, times].sum(1, keepdims=True), 1)
    scores *= np.minimum(present / 0.7, 1) * usable.any(1)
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
        return np.concatenate([np.full((len(sensors), 1, len(times)), 10.0), *mine, *others], axis=1)

    return design


def kernel_design(linear: Design, length: int) -> Design:
    """The linear inputs, and how like they are to those at some landmark times: a jam resembles earlier jams."""
    landmarks = sample(length, min(_LANDMARKS, length // 4))

    def design(sensors: np.ndarray, times: np.ndarray) -> np.ndarray:
        inputs, marks = linear(sensors, times), linear(sensors, landmarks)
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
    times, fitted = sample(length, _MOST_TIMES), np.zeros_like(z)
    rest = np.setdiff1d(np.arange(length), times)
    probes = sensors[sample(len(sensors), 16)]
    strength = _best_strength(design(probes, times).mT, z[probes[:, None], times])
    width = design(probes, times[:1]).shape[1]
    for block in blocks(len(sensors), max(len(times), width) * width):
        rows = sensors[block]
        inputs, truth = design(rows, times), z[rows[:, None], times]
        known, truth = np.isfinite(truth)[:, None], np.nan_to_num(truth)
        seen = inputs * known
        gram = seen @ seen.mT + strength * known.sum(2, keepdims=True).clip(1) * np.eye(width)
        weights = np.linalg.solve(gram, seen @ truth[..., None]).mT
        leverage = np.einsum("sft,sft->st", np.linalg.inv(gram) @ seen, seen) if leave_out else 0
        fitted[rows[:, None], times] = ((weights @ inputs)[:, 0] - leverage * truth) / (1 - leverage)
        for part in blocks(len(rest), len(rows) * width):
            fitted[rows[:, None], rest[part]] = (weights @ design(rows, rest[part]))[:, 0]
    return fitted


def _best_strength(inputs: np.ndarray, truth: np.ndarray) -> float:
    """Cross-validate on whole stretches of time, since a reading gives the next one away."""
    errors = np.zeros(len(_STRENGTHS))
    for x, y in zip(inputs, truth, strict=True):
        x, y = x[np.isfinite(y)], y[np.isfinite(y)]
        gram, moments = x.T @ x, x.T @ y
        for held_x, held_y in zip(np.array_split(x, _FOLDS), np.array_split(y, _FOLDS), strict=True):
            spreads, axes = np.linalg.eigh(gram - held_x.T @ held_x)
            gains = ((moments - held_y @ held_x) @ axes)[:, None] / (spreads[:, None] + _STRENGTHS * max(len(y), 1))
            errors += ((held_x @ (axes @ gains) - held_y[:, None]) ** 2).sum(0)
    return float(_STRENGTHS[errors.argmin()])


class Ridge:
    """One ridge regression on `(rows, inputs)`, its strength chosen for each target by generalised cross-validation."""

    def __init__(self, inputs: np.ndarray) -> None:
        spreads, self._axes = np.linalg.eigh(inputs.T @ inputs)
        self._inputs, self._spreads = inputs, spreads.clip(0)

    def weights(self, truth: np.ndarray) -> np.ndarray:
        return self._axes @ np.multiply(*self._fit(truth))

    def leverage(self, truth: np.ndarray) -> np.ndarray:
        """How much each row's fit owes to its own target."""
        return (self._inputs @ self._axes) ** 2 @ self._fit(truth)[1]

    def _fit(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moments = truth @ self._inputs @ self._axes
        inverses = 1 / (self._spreads + len(truth) * np.logspace(-9, 2, 23)[:, None])
        squares = truth @ truth - (moments**2 * inverses * (2 - self._spreads * inverses)).sum(1)
        # Plain cross-validation fits small samples too closely; the factor is Kim and Gu's (2004).
        freedom = (len(truth) - 1.4 * inverses @ self._spreads).clip(0)
        return moments, inverses[ratio(squares, freedom**2, np.inf).argmin()]
