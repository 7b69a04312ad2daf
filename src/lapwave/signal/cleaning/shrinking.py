"""Denoise by moving each reading toward what all the others predict for it.

If the prediction μ misses the reading y with variance v, and the noise has variance σ², the best estimate is
y − (σ²/v)(y − μ) (Laine et al. 2019). For a Gaussian signal this is the Wiener filter over graph and time. Since
μ and v are learnt without the reading itself, the noisy data suffice to learn them.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from lapwave.signal.cleaning.geometry import Network, blocks, ratio, sample
from lapwave.signal.cleaning.history import LONG_RECORD, Timeline, cycle, mean_of, standardize, window_mean
from lapwave.signal.cleaning.noise import noise_level, pooled
from lapwave.signal.cleaning.regression import Ridge, linear_design, regress, related_sensors
from lapwave.signal.cleaning.results import Estimate
from lapwave.signal.cleaning.whiteness import noise_share

_RINGS = (2, 2), (3, 4), (5, 8), (9, 16), (17, 48)
_HOPS = 2, 4, 8, 16
_GROUPS = 8
_MOST_FITTED = 100_000
_FEWEST_FOR_CURVES = 4000
_CURVES = 64
# Noise is removed in full once the neighbours explain this share of the variance beyond chance.
_PREDICTABLE = 0.05
# Chance explains about one part in n for each fitted weight, and a little more through the choice of sensors.
_FITTED_WEIGHTS = 6
_CHANCE = 0.01
# Residuals beyond this many standard deviations are the signal's own: a Gaussian has 6 in 100,000.
_SURPRISE = 4


def shrink(
    network: Network, values: np.ndarray, times: np.ndarray, noise: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, Estimate]:
    """The denoised `(nodes, times)` with its gaps left, each sensor's noise as `(nodes, 1)`, and the error."""
    z, level, spread = standardize(values)
    known = np.isfinite(z)
    timeline = Timeline(known, times)
    prediction = _predict(network, z, times, timeline)
    scale = np.sqrt(mean_of((z - prediction) ** 2, 1 if z.shape[1] >= LONG_RECORD else None))
    scale = pooled(scale * spread, known.sum(1, keepdims=True)) / spread
    is_known = noise is not None
    if noise is None:
        # Where nothing is predictable, noise cannot be told from signal, and the readings stay as they are.
        explained = 1 - ratio(mean_of((z - prediction) ** 2, None), mean_of(z**2, None), 1)
        belief = np.clip((explained - _CHANCE - _FITTED_WEIGHTS / known.sum()) / _PREDICTABLE, 0, 1).item()
        white = np.minimum(noise_level(network, z, spread), scale) * spread
        additive = noise_share(values, prediction * spread + level, white)
        noise = white * belief * np.sqrt(additive)
        is_known = belief == additive == 1
    variance = scale**2
    if known.sum() >= _FEWEST_FOR_CURVES and noise.any() and scale.any():
        covariates = chain(
            (ratio(covariate, scale) for covariate in _covariates(network, z, timeline, prediction)),
            [timeline.distance.clip(0, 100), np.broadcast_to(1 / (scale + 0.1), z.shape)],
        )
        shift, factor = _curves(covariates, ratio(z - prediction, scale, np.nan))
        prediction, variance = prediction + shift * scale, variance * factor
    gain = np.minimum(ratio((noise / spread) ** 2, variance), 1)
    # A burst that nothing foretold must stay, so the move falls back to 0 for a large residual, as an M-estimator's
    # does. `slope` is the derivative of the move by the reading.
    surprise = (ratio((z - prediction) ** 2, variance) / _SURPRISE**2).clip(0, 1e6) ** 3
    gain = gain / (1 + surprise)
    slope = gain * (1 - 6 * surprise / (1 + surprise))

    def risk(move: np.ndarray | float, slope: np.ndarray | float) -> float:
        """Stein's unbiased estimate of the error after a `move`. It holds only if the noise is what it is taken for."""
        square = np.broadcast_to((move * spread) ** 2 + (1 - 2 * slope) * noise**2, z.shape)[known].mean()
        return float(np.sqrt(square)) if is_known and square >= 0 else np.nan

    move = gain * (z - prediction)
    baselines = {"left alone": risk(0, 0)}
    if z.shape[1] >= 3:
        baselines["3-point average in time"] = risk(2 / 3 * (z - timeline.interpolate(z)), 2 / 3)
    share = float(gain[known].mean())
    methods = {"prediction from neighbours and history": share, "the reading itself": 1 - share}
    return values - move * spread, noise, Estimate(int(known.sum()), risk(move, slope), baselines, methods)


def _predict(network: Network, z: np.ndarray, times: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Each cell from the others: by a filter that all sensors share, and then by a regression of its sensor's own."""
    length, known = z.shape[1], np.isfinite(z)
    own, nearby = list(_own_contexts(z, timeline)), network.neighbor_mean(z)
    around = [nearby, *islice(_own_contexts(nearby, Timeline(np.ones_like(known), times)), 4)]
    shared = _shared_regression(own + around + (_wider_means(network, z) if length < 8 * LONG_RECORD else []), z)
    if length < LONG_RECORD:
        return shared
    del around
    complete, prediction = np.where(known, z, own[0]), shared.copy()
    own = [*(3 * series for series in own), shared, cycle(z, times)]
    # Sensors chosen for their likeness share some noise by chance, so odd times choose for even ones, and back.
    halves = [np.s_[:, 0::2], np.s_[:, 1::2]]
    for half, other in (halves, halves[::-1]):
        design = linear_design(complete, related_sensors(network, complete[other], known[other], known[other]), own)
        prediction[half] += regress(design, z - shared, np.flatnonzero(known.any(1)), leave_out=True)[half]
    return prediction


def _covariates(network: Network, z: np.ndarray, timeline: Timeline, prediction: np.ndarray) -> Iterator[np.ndarray]:
    """How restless each cell's surroundings are, and where they lie from its prediction."""
    before, after = timeline.sides(z)
    nearby, activity = network.neighbor_mean(z), abs(z - timeline.interpolate(z))
    yield from (abs(before - after), prediction)
    yield np.sqrt((network.neighbor_mean(z**2) - nearby**2).clip(0))
    yield network.neighbor_mean(activity)
    yield from (window_mean(activity, far, 2) for far in (3, 12))
    yield from (pick(before, after) - prediction for pick in (np.minimum, np.maximum))
    yield from (series - prediction for series in chain([nearby], islice(_own_contexts(z, timeline), 1, 4)))


def _own_contexts(z: np.ndarray, timeline: Timeline) -> Iterator[np.ndarray]:
    """Means over ever wider rings of time. A ring that spanned a centred record would give its cell away."""
    length = z.shape[1]
    yield (context := timeline.interpolate(z))
    for near, far in _RINGS:
        if near < length and (length < LONG_RECORD or 8 * far <= length):
            yield (context := window_mean(z, far, near, otherwise=context))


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


def _curves(covariates: Iterable[np.ndarray], misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the misses as smooth functions of the covariates, by regression on random features.

    This keeps edges: where the covariates show a front or a jam, the variance is high and the reading is trusted.
    """
    cells, rng = _fitted_cells(misses), np.random.default_rng(0)
    # They only steer the fit, so half the memory will do.
    squeezed = [np.arcsinh(covariate).astype(np.float32).ravel() for covariate in covariates]
    centre, spread = np.array(
        [(covariate[cells].mean(dtype=float), covariate[cells].std(dtype=float) + 1e-3) for covariate in squeezed]
    ).T
    directions, bends = rng.normal(size=(len(centre), _CURVES)) / np.sqrt(len(centre)), rng.normal(size=_CURVES) / 2

    def features(where: np.ndarray | slice) -> np.ndarray:
        plain = ((np.column_stack([covariate[where] for covariate in squeezed]) - centre) / spread).clip(-5, 5)
        return np.column_stack([np.full(len(plain), 100), plain, abs(plain), abs(plain @ directions + bends)])

    inputs, truth = features(cells), misses.ravel()[cells]
    ridge = Ridge(inputs)
    for_mean, leverage = ridge.weights(truth), ridge.leverage(truth)
    left_out = (truth - inputs @ for_mean) / (1 - leverage)
    # Fisher scoring of a gamma regression with a log link, in which each step is a plain ridge regression.
    for_variance = np.zeros_like(for_mean)
    for _ in range(6):
        logs = inputs @ for_variance
        for_variance = ridge.weights(logs + np.minimum(left_out**2 * np.exp(-logs), 30) - 1)
    both = np.column_stack([for_mean, for_variance])
    shift, logs = np.vstack([features(block) @ both for block in blocks(misses.size, len(both))]).T
    shift[cells] = truth - left_out
    return shift.reshape(misses.shape), np.exp(logs.reshape(misses.shape))
