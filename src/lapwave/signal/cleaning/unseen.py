"""Fill sensors that have no reading at all, from where they stand among the others."""

import numpy as np

from lapwave.signal.cleaning.arrays import mean_of, sample
from lapwave.signal.cleaning.blending import Cells, blend
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.signal.cleaning.history import LONG_RECORD
from lapwave.signal.cleaning.kriging import Kriging
from lapwave.signal.cleaning.results import Estimate
from lapwave.signal.cleaning.tikhonov import HARMONIC, SMOOTHERS

_MEAN = "mean of the other sensors"
_KRIGING = "kriging"
# A fold hides 4% of the known sensors, so that the rest are nearly as dense as they really are.
_FOLDS = 25
# Samples of the sensors and of the times, and the radius of a hidden patch in hops, which bound the work.
_HELD = 500
_MOST_TIMES = 256
_DEEPEST = 16
# Fewer sensors cannot choose among the methods.
_FEWEST_KNOWN = 8


def fill_unseen(
    geometry: Geometry, values: np.ndarray, measured: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, Estimate]:
    """The rows `targets` of `(nodes, times)`. Every row is complete or empty; `measured` marks the real readings."""
    known = np.flatnonzero(np.isfinite(values[:, 0]))
    depths = geometry.hops_from(known)[targets]
    folds = _folds(geometry, known, depths) if len(known) > 1 else []
    embeddings = geometry.embeddings() if len(known) >= _FEWEST_KNOWN else []
    smoothers = SMOOTHERS if values.shape[1] < LONG_RECORD or not embeddings else {}
    # Iterative solvers are the dearer, so they are tried on fewer times.
    times = np.flatnonzero(measured.any(0))
    times = times[sample(len(times), 8 if smoothers else _MOST_TIMES)]
    validation = values[:, times]
    errors: dict[str, list[np.ndarray]] = {name: [np.empty((0, len(times)))] for name in (_MEAN, *smoothers)}
    strata = [np.empty(0, int)]
    for fold in folds:
        hidden = validation.copy()
        hidden[fold] = np.nan
        strata.append(_strata(geometry, geometry.hops_from(np.setdiff1d(known, fold))[fold]))
        errors[_MEAN].append(mean_of(hidden, 0) - validation[fold])
        for name, smoother in smoothers.items():
            errors[name].append(smoother(geometry, hidden)[fold] - validation[fold])
    held = np.concatenate([np.empty(0, int), *folds])
    if embeddings:
        kriging = Kriging(embeddings, known, folds, validation)
        errors[_KRIGING] = [kriging.held_out - validation[held]]

    scored = measured[held[:, None], times]
    target_strata = _strata(geometry, depths)
    weights, estimate = blend(
        {name: np.vstack(parts)[scored] for name, parts in errors.items()},
        Cells(np.concatenate(strata)[np.nonzero(scored)[0]], np.ones(scored.sum())),
        Cells(target_strata, np.ones(len(targets))),
        [_MEAN],
        only=HARMONIC if len(known) < _FEWEST_KNOWN else None,
    )

    def run(name: str) -> np.ndarray:
        if name == _KRIGING:
            return kriging(targets, values)
        return mean_of(values, 0) if name == _MEAN else smoothers[name](geometry, values)[targets]

    filled = sum(shares[target_strata, None] * run(name) for name, shares in weights.items())
    filled = np.where(geometry.cut_off(known)[targets, None], mean_of(values, 0), filled)
    return filled, estimate._replace(cells=filled.size)


def _strata(geometry: Geometry, depths: np.ndarray) -> np.ndarray:
    """Sort sensors by their hops to a known one. A small network has too few to learn a blend for each."""
    return np.digitize(depths, (1.5, 2.5, 4.5)) * (len(geometry) >= _HELD)


def _folds(geometry: Geometry, known: np.ndarray, depths: np.ndarray) -> list[np.ndarray]:
    """Sets of known sensors to hide in turn: single ones, or patches where the real ones are deep in a hole."""
    rng = np.random.default_rng(0)
    radii = np.where(np.isfinite(depths), depths.clip(1, _DEEPEST), 1) - 1
    size = max(len(known) // _FOLDS, 1)
    # A few sensors are all tried, and many give enough in one fold.
    seeds = rng.permutation(known)[:_HELD]
    folds = []
    for group in np.array_split(seeds, -(-len(seeds) // size)):
        reach = np.zeros(len(geometry), bool)
        taken = rng.choice(radii, len(group))
        # A patch of radius r holds about 3r² sensors, so fewer are drawn.
        kept = (rng.random(len(group)) < 1 / (1 + 3 * taken**2)) | (np.arange(len(group)) == 0)
        for radius in np.unique(taken[kept]):
            reach |= geometry.hops_from(group[kept & (taken == radius)]) <= radius
        fold = known[reach[known]]
        folds.append(fold if 4 * len(fold) <= len(known) else group)
    return folds
