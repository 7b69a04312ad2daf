"""Denoise by moving each reading toward what all the others predict for it.

If the prediction μ misses the reading y with variance v, and the noise has variance σ², the best estimate is
y − (σ²/v)(y − μ) (Laine et al. 2019). For a Gaussian signal this is the Wiener filter over graph and time. Since
μ and v are learnt without the reading itself, the noisy data suffice to learn them.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from lapwave.signal.cleaning.arrays import blocks, mean_of, ratio, sample
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.signal.cleaning.history import LONG_RECORD, Timeline, cycle, standardize, window_mean
from lapwave.signal.cleaning.noise import empirical_bayes, noise_level
from lapwave.signal.cleaning.regression import linear_design, regress, related_sensors
from lapwave.signal.cleaning.results import Estimate
from lapwave.signal.cleaning.ridge import Ridge
from lapwave.signal.cleaning.whiteness import noise_share

# The nearest and furthest step of each window in time, and the reach of each mean on the graph. Both double.
_WINDOWS = (2, 2), (3, 4), (5, 8), (9, 16), (17, 48)
_HOPS = 2, 4, 8, 16
# More groups hide fewer of a sensor's neighbours with it, and each costs a pass over the graph.
_GROUPS = 8
# A sample of the cells that bounds the work.
_MOST_FITTED = 100_000
# The model of the residuals has about a hundred weights, so it gets forty cells for each.
_FEWEST_FOR_RESIDUALS = 4000
_RANDOM_FEATURES = 64
_SCORING_STEPS = 6
# No squared residual counts for more than so many variances.
_LARGEST_SQUARE = 30
# Noise is removed in full once the neighbours explain this share of the variance beyond chance.
_PREDICTABLE = 0.05
# Chance explains about one part in n for each fitted weight, and a little more through the choice of sensors.
_FITTED_WEIGHTS = 6
_CHANCE = 0.01
# Residuals beyond this many standard deviations are the signal's own: a Gaussian has 6 in 100,000.
_OUTLYING = 4


def shrink(
    geometry: Geometry, values: np.ndarray, times: np.ndarray, noise: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, Estimate]:
    """The denoised `(nodes, times)` with its gaps left, each sensor's noise as `(nodes, 1)`, and the error."""
    z, level, spread = standardize(values)
    known = np.isfinite(z)
    timeline = Timeline(known, times)
    prediction = _predict(geometry, z, times, timeline)
    scale = np.sqrt(mean_of((z - prediction) ** 2, 1 if z.shape[1] >= LONG_RECORD else None))
    scale = empirical_bayes(scale * spread, known.sum(1, keepdims=True)) / spread
    is_known = noise is not None
    if noise is None:
        # Where nothing is predictable, noise cannot be told from signal, and the readings stay as they are.
        explained = 1 - ratio(mean_of((z - prediction) ** 2, None), mean_of(z**2, None), 1)
        predictability = np.clip((explained - _CHANCE - _FITTED_WEIGHTS / known.sum()) / _PREDICTABLE, 0, 1).item()
        white = np.minimum(noise_level(geometry, z, spread), scale) * spread
        additive = noise_share(values, prediction * spread + level, white)
        noise = white * predictability * np.sqrt(additive)
        is_known = predictability == additive == 1
    variance = scale**2
    if known.sum() >= _FEWEST_FOR_RESIDUALS and noise.any() and scale.any():
        covariates = chain(
            (ratio(covariate, scale) for covariate in _covariates(geometry, z, timeline, prediction)),
            [timeline.distance.clip(0, 100), np.broadcast_to(1 / (scale + 0.1), z.shape)],
        )
        shift, factor = _residual_moments(covariates, ratio(z - prediction, scale, np.nan))
        prediction = prediction + shift * scale
        variance = variance * factor
    gain = np.minimum(ratio((noise / spread) ** 2, variance), 1)
    # A burst that nothing foretold must stay, so the move falls back to 0 for a large residual, as an M-estimator's
    # does. `slope` is the derivative of the move by the reading.
    excess = (ratio((z - prediction) ** 2, variance) / _OUTLYING**2).clip(0, 1e6) ** 3
    gain = gain / (1 + excess)
    slope = gain * (1 - 6 * excess / (1 + excess))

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


def _predict(geometry: Geometry, z: np.ndarray, times: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Each cell from the others: by a filter that all sensors share, and then by a regression of its sensor's own."""
    length = z.shape[1]
    known = np.isfinite(z)
    own = list(_window_means(z, timeline))
    nearby = geometry.neighbor_mean(z)
    around = [nearby, *islice(_window_means(nearby, Timeline(np.ones_like(known), times)), 4)]
    shared = _shared_regression(own + around + (_wider_means(geometry, z) if length < 8 * LONG_RECORD else []), z)
    if length < LONG_RECORD:
        return shared
    del around
    complete = np.where(known, z, own[0])
    prediction = shared.copy()
    own = [*(3 * series for series in own), shared, cycle(z, times)]
    # Sensors chosen for their likeness share some noise by chance, so odd times choose for even ones, and back.
    halves = [np.s_[:, 0::2], np.s_[:, 1::2]]
    for half, other in (halves, halves[::-1]):
        design = linear_design(complete, related_sensors(geometry, complete[other], known[other], known[other]), own)
        prediction[half] += regress(design, z - shared, np.flatnonzero(known.any(1)), leave_out=True)[half]
    return prediction


def _covariates(geometry: Geometry, z: np.ndarray, timeline: Timeline, prediction: np.ndarray) -> Iterator[np.ndarray]:
    """How restless each cell's surroundings are, and where they lie from its prediction."""
    before, after = timeline.sides(z)
    nearby = geometry.neighbor_mean(z)
    activity = abs(z - timeline.interpolate(z))
    yield from (abs(before - after), prediction)
    yield np.sqrt((geometry.neighbor_mean(z**2) - nearby**2).clip(0))
    yield geometry.neighbor_mean(activity)
    yield from (window_mean(activity, far, 2) for far in (3, 12))
    yield from (pick(before, after) - prediction for pick in (np.minimum, np.maximum))
    yield from (series - prediction for series in chain([nearby], islice(_window_means(z, timeline), 1, 4)))


def _window_means(z: np.ndarray, timeline: Timeline) -> Iterator[np.ndarray]:
    """Means over ever wider windows of time. A window that spanned a centred record would give its cell away."""
    length = z.shape[1]
    yield (mean := timeline.interpolate(z))
    for near, far in _WINDOWS:
        if near < length and (length < LONG_RECORD or 8 * far <= length):
            yield (mean := window_mean(z, far, near, otherwise=mean))


def _wider_means(geometry: Geometry, z: np.ndarray) -> list[np.ndarray]:
    """Means over ever more hops. A walk returns to where it began, so each group of sensors is hidden from itself."""
    groups = np.random.default_rng(0).permutation(len(z)) % _GROUPS
    means = [np.zeros_like(z) for _ in _HOPS]
    known = np.isfinite(z)
    known = known[:, :1] if (known == known[:, :1]).all() else known
    for group in range(_GROUPS):
        inside = groups == group
        total = np.nan_to_num(z) * ~inside[:, None]
        weight = 1.0 * (known & ~inside[:, None])
        for hop in range(1, _HOPS[-1] + 1):
            total, weight = (series + geometry.averaging @ series for series in (total, weight))
            if hop in _HOPS:
                means[_HOPS.index(hop)][inside] = ratio(total[inside], weight[inside])
    return means


def _fitted_cells(z: np.ndarray) -> np.ndarray:
    cells = np.flatnonzero(np.isfinite(z))
    return cells[sample(len(cells), _MOST_FITTED)]


def _shared_regression(predictors: Sequence[np.ndarray], z: np.ndarray) -> np.ndarray:
    """The best mix of the predictors for all sensors at once: one filter over graph and time."""
    cells = _fitted_cells(z)
    inputs = np.column_stack([series.ravel()[cells] for series in predictors])
    ridge = Ridge(inputs)
    targets = z.ravel()[cells]
    penalty = ridge.gcv_penalty(targets)
    weights = ridge.weights(targets, penalty)
    prediction = np.asarray(sum(weight * series for weight, series in zip(weights, predictors, strict=True)))
    prediction.flat[cells] = ridge.leave_one_out(inputs @ weights, targets, penalty)
    return prediction


def _residual_moments(covariates: Iterable[np.ndarray], residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the residuals as smooth functions of the covariates, by regression on random features.

    This keeps edges: where the covariates show a front or a jam, the variance is high and the reading is trusted.
    """
    cells = _fitted_cells(residuals)
    rng = np.random.default_rng(0)
    # They only steer the fit, so half the memory will do.
    compressed = [np.arcsinh(covariate).astype(np.float32).ravel() for covariate in covariates]
    centre, spread = np.array(
        [(covariate[cells].mean(dtype=float), covariate[cells].std(dtype=float) + 1e-3) for covariate in compressed]
    ).T
    directions = rng.normal(size=(len(centre), _RANDOM_FEATURES)) / np.sqrt(len(centre))
    offsets = rng.normal(size=_RANDOM_FEATURES) / 2

    def features(where: np.ndarray | slice) -> np.ndarray:
        plain = ((np.column_stack([covariate[where] for covariate in compressed]) - centre) / spread).clip(-5, 5)
        return np.column_stack([np.full(len(plain), 100), plain, abs(plain), abs(plain @ directions + offsets)])

    inputs = features(cells)
    targets = residuals.ravel()[cells]
    ridge = Ridge(inputs)
    penalty = ridge.gcv_penalty(targets)
    for_mean = ridge.weights(targets, penalty)
    left_out = targets - ridge.leave_one_out(inputs @ for_mean, targets, penalty)
    # Fisher scoring of a gamma regression with a log link, in which each step is a plain ridge regression.
    for_variance = np.zeros_like(for_mean)
    for _ in range(_SCORING_STEPS):
        logs = inputs @ for_variance
        working = logs + np.minimum(left_out**2 * np.exp(-logs), _LARGEST_SQUARE) - 1
        for_variance = ridge.weights(working, ridge.gcv_penalty(working))
    both = np.column_stack([for_mean, for_variance])
    shift, logs = np.vstack([features(block) @ both for block in blocks(residuals.size, len(both))]).T
    shift[cells] = targets - left_out
    return shift.reshape(residuals.shape), np.exp(logs.reshape(residuals.shape))
