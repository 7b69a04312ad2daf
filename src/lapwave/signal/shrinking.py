"""Denoise by moving each reading toward what all the others predict for it.

If the prediction μ misses the reading y with variance v, and the noise has variance σ², the best estimate is
y − (σ²/v)(y − μ) (Laine et al. 2019). For a Gaussian signal this is the Wiener filter over graph and time. Since
μ and v are learnt without the reading itself, the noisy data suffice to learn them.
"""

from collections.abc import Sequence

import numpy as np

from lapwave.signal.history import LONG_RECORD, Timeline, cycle, mean_of, standardize, window_mean
from lapwave.signal.network import Network, blocks, ratio, sample
from lapwave.signal.noise import noise_level
from lapwave.signal.regression import Ridge, linear_design, regress, related_sensors
from lapwave.signal.results import Estimate

_RINGS = (2, 2), (3, 4), (5, 8), (9, 16), (17, 48)
_HOPS = 2, 4, 8, 16
_GROUPS = 8
_MOST_FITTED = 100_000
_FEWEST_FOR_CURVES = 4000
_CURVES = 64


def shrink(
    network: Network, values: np.ndarray, times: np.ndarray, noise: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, Estimate]:
    """The denoised `(nodes, times)` with its gaps left, each sensor's noise as `(nodes, 1)`, and the error."""
    z, _, spread = standardize(values)
    known = np.isfinite(z)
    timeline = Timeline(known, times)
    prediction, variance = _predict(network, z, times, timeline)
    if noise is None:
        # Where nothing is predictable, noise cannot be told from signal, and the readings stay as they are.
        explained = 1 - ratio(mean_of((z - prediction) ** 2, None), mean_of(z**2, None), 1)
        belief = np.clip((explained - 0.01 - 6 / known.sum()) / 0.05, 0, 1) * (known.sum() >= 8)
        misses = np.sqrt(mean_of((z - prediction) ** 2, 1 if z.shape[1] >= LONG_RECORD else None))
        noise = np.minimum(noise_level(network, z, spread), misses) * belief * spread
    gain = np.minimum(ratio((noise / spread) ** 2, variance), 1)

    def risk(guess: np.ndarray, gain: np.ndarray | float) -> float:
        """Stein's unbiased estimate of the error of moving by `gain` toward `guess`."""
        return float(np.sqrt(max(np.nanmean((gain * (z - guess) * spread) ** 2 + (1 - 2 * gain) * noise**2), 0)))

    baselines = {"left alone": risk(z, 0)}
    if z.shape[1] >= 3:
        baselines["3-point average in time"] = risk(timeline.interpolate(z), 2 / 3)
    share = float(np.broadcast_to(gain, z.shape)[known].mean())
    methods = {"prediction from neighbours and history": share, "the reading itself": 1 - share}
    estimate = Estimate(int(known.sum()), risk(prediction, gain), baselines, methods)
    return values - gain * (z - prediction) * spread, noise, estimate


def _predict(network: Network, z: np.ndarray, times: np.ndarray, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """Predict each cell from the others, and give the variance of the miss."""
    length, known = z.shape[1], np.isfinite(z)
    nearby = network.neighbor_mean(z)
    own = _own_contexts(z, timeline)
    contexts = [*own, nearby, *_own_contexts(nearby, Timeline(np.ones_like(known), times))[:4]]
    if length < 8 * LONG_RECORD:
        contexts += _wider_means(network, z)
    prediction = _shared_regression(contexts, z)
    if length >= LONG_RECORD:
        complete = np.where(known, z, timeline.interpolate(z))
        inputs = [3 * series for series in own] + [prediction, cycle(z, times)]
        design = linear_design(complete, related_sensors(network, complete, known, known), inputs)
        prediction = prediction + regress(design, z - prediction, np.flatnonzero(known.any(1)), leave_out=True)
    squares = (z - prediction) ** 2
    variance = mean_of(squares, 1 if length >= LONG_RECORD else None)
    if known.sum() < _FEWEST_FOR_CURVES:
        return prediction, variance

    before, after = timeline.sides(z)
    step = abs(before - after)
    activity = np.where(known, abs(z - own[0]), np.nan) if own else z * np.nan
    roughness = np.sqrt((network.neighbor_mean(z**2) - nearby**2).clip(0))
    unrest = [
        step,
        roughness,
        network.neighbor_mean(activity),
        window_mean(activity, 12, 2),
        window_mean(activity, 3, 2),
    ]
    offsets = [series - prediction for series in (np.minimum(before, after), np.maximum(before, after), *own[1:4])]
    offsets += [series - prediction for series in (nearby, contexts[-1])]
    scale = np.broadcast_to(np.sqrt(variance), z.shape)
    clues = [ratio(series, scale) for series in (*unrest, *offsets, prediction)]
    clues += [np.log1p(timeline.distance.clip(0, 100)), 1 / (scale + 0.1)]
    shift, factor = _curves(clues, ratio(z - prediction, scale, np.nan))
    return prediction + shift * scale, variance * factor


def _own_contexts(z: np.ndarray, timeline: Timeline) -> list[np.ndarray]:
    """Means over ever wider rings of time. A ring that spanned a centred record would give its cell away."""
    length = z.shape[1]
    contexts = [timeline.interpolate(z)] if length > 1 else []
    for near, far in _RINGS:
        if near < length and (length < LONG_RECORD or 8 * far <= length):
            contexts.append(window_mean(z, far, near, otherwise=contexts[-1]))
    return contexts


def _wider_means(network: Network, z: np.ndarray) -> list[np.ndarray]:
    """Means over ever more hops. A walk returns to where it began, so each group of sensors is hidden from itself."""
    groups, means = np.random.default_rng(0).permutation(len(z)) % _GROUPS, [np.zeros_like(z) for _ in _HOPS]
    known = np.isfinite(z)
    known = known[:, :1] if (known == known[:, :1]).all() else known
    for group in range(_GROUPS):
        inside = groups == group
        total, weight = np.nan_to_num(z) * ~inside[:, None], 1.0 * (known & ~inside[:, None])
        for hop in range(1, _HOPS[-1] + 1):
            total, weight = (series + network.averaging @ series for series in (total, weight))
            if hop in _HOPS:
                means[_HOPS.index(hop)][inside] = ratio(total[inside], weight[inside])
    return means


def _fitted_cells(z: np.ndarray) -> np.ndarray:
    cells = np.flatnonzero(np.isfinite(z))
    return cells[sample(len(cells), _MOST_FITTED)]


def _shared_regression(contexts: Sequence[np.ndarray], z: np.ndarray) -> np.ndarray:
    """The best mix of the contexts for all sensors at once: one filter over graph and time."""
    cells = _fitted_cells(z)
    inputs = np.column_stack([series.ravel()[cells] for series in contexts])
    ridge = Ridge(inputs)
    weights, leverage = ridge.weights(z.ravel()[cells]), ridge.leverage(z.ravel()[cells])
    prediction = np.asarray(sum(weight * series for weight, series in zip(weights, contexts, strict=True)))
    prediction.flat[cells] = (inputs @ weights - leverage * z.ravel()[cells]) / (1 - leverage)
    return prediction


def _curves(clues: Sequence[np.ndarray], misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the misses as smooth functions of the clues, by regression on random features.

    This keeps edges: where the clues show a front or a jam, the variance is high and the reading is trusted.
    """
    cells, rng = _fitted_cells(misses), np.random.default_rng(0)
    if not len(cells):
        return np.zeros_like(misses), np.ones_like(misses)

    def squeezed(where: np.ndarray | slice) -> np.ndarray:
        return np.arcsinh(np.column_stack([clue.ravel()[where] for clue in clues]))

    usual = squeezed(cells)
    centre, spread = usual.mean(0), usual.std(0) + 1e-3
    directions, bends = rng.normal(size=(len(clues), _CURVES)) / np.sqrt(len(clues)), rng.normal(size=_CURVES) / 2

    def features(where: np.ndarray | slice) -> np.ndarray:
        plain = ((squeezed(where) - centre) / spread).clip(-5, 5)
        return np.column_stack([np.full(len(plain), 100), plain, abs(plain), abs(plain @ directions + bends)])

    inputs, truth = features(cells), misses.ravel()[cells]
    ridge = Ridge(inputs)
    for_mean, leverage = ridge.weights(truth), ridge.leverage(truth)
    squares = ((truth - inputs @ for_mean) / (1 - leverage)) ** 2
    # Fisher scoring of a gamma regression with a log link, in which each step is a plain ridge regression.
    for_variance = np.zeros_like(for_mean)
    for _ in range(6):
        logs = inputs @ for_variance
        for_variance = ridge.weights(logs + np.minimum(squares * np.exp(-logs), 30) - 1)
    both = np.column_stack([for_mean, for_variance])
    shift, logs = np.vstack([features(block) @ both for block in blocks(misses.size, len(both))]).T
    return shift.reshape(misses.shape), np.exp(logs.reshape(misses.shape))
