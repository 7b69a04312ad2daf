"""Fill the gaps in sensors' records, from their neighbours and their own past and future."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lapwave.signal.cleaning.arrays import mean_of, ratio
from lapwave.signal.cleaning.blending import Cells, blend
from lapwave.signal.cleaning.covariance import MOST_SENSORS, gaussian_predictions
from lapwave.signal.cleaning.geometry import MOST_DENSE, Geometry
from lapwave.signal.cleaning.history import LONG_RECORD, Timeline, cycle, standardize, window_mean
from lapwave.signal.cleaning.regression import kernel_design, linear_design, regress, related_sensors
from lapwave.signal.cleaning.results import Estimate
from lapwave.signal.cleaning.tikhonov import SMOOTHERS

_INTERPOLATION = "interpolation in time"
_MEAN = "each sensor's mean"
# Enough to weigh the methods by, while the rest is still like the real record.
_HELD_SHARE = 0.1
# Rounds of holding out go on until gaps have begun at this many times, or this many cells were gone through.
_ENOUGH_STARTS = 100
_CELL_BUDGET = 500_000
_MOST_ROUNDS = 6
# Fewer held-out cells cannot choose among the methods.
_FEWEST_HELD = 8
# In steps from the nearest reading: the bounds of the strata, and the distance at which interpolation has faded.
_DISTANCES = 1.5, 3.5, 10, 40
_FADING = 6
# The strata of blackouts start so far on that they borrow from each other first.
_BLACKOUT_STRATA = 10


def fill_gaps(
    geometry: Geometry, values: np.ndarray, times: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, Estimate]:
    """Values for the cells `gaps` of `(nodes, times)`, each in a sensor that has a reading."""
    known = np.isfinite(values)
    rng = np.random.default_rng(0)
    spreads = np.broadcast_to(standardize(values)[2], values.shape)
    errors = defaultdict(list)
    held_cells = []
    starts = 0
    for _ in range(np.clip(round(_CELL_BUDGET / values.size + 0.5), 1, _MOST_ROUNDS)):
        held = hold_out(known, gaps, rng)
        held_cells.append(Cells(_strata(known & ~held, times)[held], spreads[held]))
        for name, prediction in _predictions(geometry, np.where(held, np.nan, values), times, held):
            errors[name].append(prediction - values[held])
        if (starts := starts + (held[:, 1:] & known[:, :-1] & ~held[:, :-1]).any(0).sum()) >= _ENOUGH_STARTS:
            break
    validation = Cells(*map(np.concatenate, zip(*held_cells, strict=True)))
    cells = Cells(_strata(known, times)[gaps], spreads[gaps])
    weights, estimate = blend(
        {name: np.concatenate(parts) for name, parts in errors.items()},
        validation,
        cells,
        (_INTERPOLATION, _MEAN),
        only=_INTERPOLATION if len(validation.strata) < _FEWEST_HELD else None,
    )
    predictions = _predictions(geometry, values, times, gaps)
    return np.asarray(
        sum(weights[name][cells.strata] * prediction for name, prediction in predictions if name in weights)
    ), estimate


def hold_out(known: np.ndarray, gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hide about a tenth of the readings in copies of the real gaps, moved to other sensors and times."""
    length = known.shape[1]
    sensors = np.flatnonzero(known.any(1))
    blackouts = _blackouts(known)
    held = np.zeros_like(known)
    if (gaps & blackouts).any():
        starts, sizes = _draw_runs(blackouts[None], _HELD_SHARE / 2 * (~blackouts).sum(), rng)
        held |= _covered((1, length), np.zeros_like(sizes), rng.integers(0, length - sizes + 1), sizes)
    if (own := gaps & ~blackouts).any():
        starts, sizes = _draw_runs(own, min(_HELD_SHARE * known.sum(), _CELL_BUDGET), rng)
        # A gap at an end of the record is harder than one inside, so its copies stay there, in a few sensors.
        at_end = (starts == 0) | (starts + sizes == length)
        stays = at_end & (at_end.cumsum() <= len(sensors) / 8 + 1)
        starts = np.where(stays, starts, rng.integers(0, length - sizes + 1))
        readings = known.sum(1) ** 4.0  # A copy that falls on another gap tests nothing.
        held |= _covered(known.shape, rng.choice(len(known), len(sizes), p=readings / readings.sum()), starts, sizes)
    return held & known & (known & ~held).any(1, keepdims=True)


def _draw_runs(gaps: np.ndarray, cells: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The starts and sizes of some runs of `gaps`, with about `cells` in all. Long runs are sure of their share."""
    edges = np.nonzero(np.diff(gaps, axis=1, prepend=False, append=False))[1]
    starts = edges[::2]
    sizes = edges[1::2] - edges[::2]
    count = max(round(cells / sizes.mean()), 1)
    drawn = np.argsort(sizes, kind="stable")[((np.arange(count) + rng.random()) * len(sizes) / count).astype(int)]
    drawn = rng.permutation(drawn)
    return starts[drawn], sizes[drawn]


def _covered(shape: tuple[int, ...], rows: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    changes = np.zeros((shape[0], shape[1] + 1), np.int32)
    np.add.at(changes, (rows, starts), 1)
    np.add.at(changes, (rows, starts + sizes), -1)
    return changes.cumsum(1)[:, :-1] > 0


def _blackouts(known: np.ndarray) -> np.ndarray:
    """The times at which nearly all of the usual readings are missing."""
    counts = known.sum(0)
    return counts <= 0.1 * np.median(counts[counts > 0])


def _strata(known: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Sort cells by the distance to their sensor's nearest reading, and by whether other sensors can help."""
    return np.digitize(Timeline(known, times).distance, _DISTANCES) + _BLACKOUT_STRATA * _blackouts(known)


def _predictions(
    geometry: Geometry, values: np.ndarray, times: np.ndarray, wanted: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Each method's name, and its values for the `wanted` cells."""
    z, level, spread = standardize(values)
    timeline = Timeline(np.isfinite(z), times)
    rows = np.nonzero(wanted)[0]

    def restored(prediction: np.ndarray) -> np.ndarray:
        return np.broadcast_to(prediction, z.shape)[wanted] * spread[rows, 0] + level[rows, 0]

    # What a model misses before and after a gap, it is likely to miss inside too.
    for names, model in _models(geometry, z, times, timeline, wanted):
        residuals = z - model
        corrections = (
            mean_of(residuals, 1),
            timeline.interpolate(residuals),
            timeline.interpolate(window_mean(residuals, 4)),
        )
        yield from ((name, restored(model + change)) for name, change in zip(names, corrections, strict=True))
    if z.shape[1] < LONG_RECORD:
        yield from ((name, restored(smoother(geometry, z))) for name, smoother in SMOOTHERS.items())


def _models(
    geometry: Geometry, z: np.ndarray, times: np.ndarray, timeline: Timeline, wanted: np.ndarray
) -> Iterator[tuple[tuple[str, str, str], np.ndarray]]:
    """Predictions of every cell that do without the sensor's nearby readings.

    Each has three names, one for each way in which `_predictions` corrects it by its residuals around a gap.
    """

    def names(model: str) -> tuple[str, str, str]:
        return model, f"{model}, joined to the readings", f"{model}, joined to the smoothed readings"

    yield (_MEAN, _INTERPOLATION, "smoothing in time"), np.zeros_like(z)
    nearby = geometry.neighbor_mean(z)
    yield names("neighbours' mean"), nearby
    if z.shape[1] < LONG_RECORD:
        return
    usual = cycle(z, times)
    yield names("usual cycle"), usual
    if len(geometry) <= MOST_SENSORS:
        yield from zip(map(names, ("shrunk covariance", "covariance")), gaussian_predictions(geometry, z), strict=True)
    # Regressions need complete inputs: a gap starts as an interpolation, and fades into the neighbours' mean.
    known = np.isfinite(z)
    baseline = nearby + mean_of(z - nearby, 1)
    departure = timeline.interpolate(z) - baseline
    slope = ratio(np.nansum((z - baseline) * departure), (departure**2)[known].sum()).clip(0, 1)
    complete = np.where(known, z, baseline + slope * np.exp(-((timeline.distance / _FADING) ** 2)) * departure)
    related = related_sensors(geometry, complete, known | (timeline.distance < 5), wanted & ~_blackouts(known))
    linear = linear_design(complete, related, [usual])
    sensors = np.flatnonzero(wanted.any(1))
    designs = {"regression on related sensors": linear}
    if len(geometry) <= MOST_DENSE:
        designs["kernel regression on related sensors"] = kernel_design(linear, z.shape[1])
    yield from ((names(name), regress(design, z, sensors)) for name, design in designs.items())
