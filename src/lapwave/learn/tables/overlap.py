"""Labels that are about the time after their date: how long their windows are, and a split that no window crosses."""

from typing import NamedTuple

import numpy as np
import scipy

from lapwave.data.splits import Split

_MOST_CASES = 200_000
_MOST_COLUMNS = 16
_FEWEST_PAIRS = 20
_BINS_PER_OCTAVE = 4
_TRIED_LENGTHS = 120
# Likeness falls linearly for sums over a window, and faster for "any" or "none". This errs on the long side of both.
_CURVATURE = 1.5
_LEAST_FALL = 0.05
_STANDARD_ERRORS = 3
# Labels that stay more alike than this, and yet change with time, are near copies of each other.
_MOST_LASTING = 0.8
_FEWEST_LAGS_FOR_DRIFT = 5
_LEAST_KEPT = 1 / 3
_TESTED_SUBJECTS = 1 / 3
_VALIDATION_SHARE = 0.25


class Likeness(NamedTuple):
    """At rising `lags`, the correlation of one subject's labels, and its standard error."""

    lags: np.ndarray
    values: np.ndarray
    errors: np.ndarray


class Separated(NamedTuple):
    """A split, and which of its held-out parts have subjects of their own, for want of room for a gap."""

    split: Split
    tests_apart: bool
    validates_apart: bool


def window_length(subjects: np.ndarray, times: np.ndarray, values: np.ndarray) -> float:
    """The time within which one subject's labels share their windows: 0 if none do, or infinity if no end shows.

    `values` has a row for each label. Two labels whose windows are nearly the same are nearly equal, and they part as
    the windows do. What remains is the subject's own, and may drift.
    """
    lags, found, errors = _likeness(subjects, times, values)
    if not len(lags):
        return 0.0
    least = max(_LEAST_FALL, _STANDARD_ERRORS * np.linalg.norm(errors[:2]).item())
    if len(lags) == 1:
        return np.inf if least < found[0] < 1 else 0.0
    weights = 1 / np.maximum(errors, np.median(errors)).clip(min=1e-3)
    drift = [-lags / lags[-1]] if len(lags) >= _FEWEST_LAGS_FOR_DRIFT else []
    bounds = [-1.0, 0.0][: 1 + len(drift)], [_MOST_LASTING, 2.0][: 1 + len(drift)]
    fits = []
    for length in np.geomspace(lags[0], 16 * lags[-1], _TRIED_LENGTHS):
        shared = (1 - lags / length).clip(min=0) ** _CURVATURE
        terms = np.column_stack([1 - shared, *drift]) * weights[:, None]
        fit = scipy.optimize.lsq_linear(terms, (found - shared) * weights, bounds, "bvls")
        fits.append((fit.cost, length, (1 - fit.x[0]) * (shared[0] - shared[-1])))
    _, length, fall = min(fits)
    if found[0] - found.min() < least:
        return 0.0
    if fall < least:
        return np.inf if found[0] > _MOST_LASTING else 0.0
    return float(length) if length <= lags[-1] else np.inf


def separate(split: Split, subjects: np.ndarray, times: np.ndarray, gap: float, seed: int) -> Separated:
    """From a split by time, one in which each part's windows have closed before the next part starts.

    Where that would leave too little to learn from, the later part is of other subjects.
    """
    rng = np.random.default_rng([seed, *b"overlap"])

    def closed(cases: np.ndarray, later: np.ndarray) -> np.ndarray:
        return cases[times[cases] + gap <= times[later].min(initial=np.inf)]

    def drawn(cases: np.ndarray, share: float) -> np.ndarray:
        names = np.unique(subjects[cases])
        return rng.permutation(names)[: int(np.ceil(share * len(names)))]

    earlier = np.union1d(split.train, split.validation)
    test = split.test
    kept = closed(earlier, test)
    # Where no subject recurs, there are no others to hold out.
    tests_apart = len(kept) < _LEAST_KEPT * len(earlier) and bool(np.isin(subjects[test], subjects[earlier]).any())
    if tests_apart:
        tested = drawn(test, _TESTED_SUBJECTS)
        test = test[np.isin(subjects[test], tested)]
        kept = earlier[~np.isin(subjects[earlier], tested)]
    if not len(kept):
        return Separated(Split(kept, kept, test), tests_apart, False)
    start = np.quantile(times[kept], 1 - _VALIDATION_SHARE, method="higher")
    validation = kept[times[kept] >= start]
    train = closed(kept, validation)
    # Cases in this gap are never learnt from, so it may cost only as many as the validation has.
    validates_apart = len(train) < (1 - 2 * _VALIDATION_SHARE) * len(kept)
    if validates_apart:
        is_drawn = np.isin(subjects[kept], drawn(kept, _VALIDATION_SHARE))
        train, validation = kept[~is_drawn], kept[is_drawn]
    return Separated(Split(train, validation, test), tests_apart, validates_apart)


def _likeness(subjects: np.ndarray, times: np.ndarray, values: np.ndarray) -> Likeness:
    """From each label and those of its subject that are 1, 2, 3 and then ever more places later."""
    order = np.lexsort((times, subjects))[:_MOST_CASES]
    subjects = subjects[order]
    times = times[order]
    values = values[order][:, np.argsort(-values[order].var(axis=0), kind="stable")[:_MOST_COLUMNS]]
    variance = values.var(axis=0).sum()
    lags = [np.zeros(0)]
    distances = [np.zeros(0)]
    for offset in np.unique(np.rint(2 ** np.arange(0, 8.1, 1 / _BINS_PER_OCTAVE))).astype(int):
        firsts = np.flatnonzero((subjects[offset:] == subjects[:-offset]) & (times[offset:] > times[:-offset]))
        lags.append(times[firsts + offset] - times[firsts])
        distances.append(np.square(values[firsts + offset] - values[firsts]).sum(axis=1))
    lag = np.concatenate(lags)
    if not len(lag) or not variance:
        return Likeness(lags[0], lags[0], lags[0])
    likeness = 1 - np.concatenate(distances) / (2 * variance)
    unit = np.median(lags[1]) if len(lags[1]) else lag.min()
    steps = np.rint(_BINS_PER_OCTAVE * np.log2(lag / unit))
    _, bins, counts = np.unique(steps, return_inverse=True, return_counts=True)
    mean_lag, mean, square = (np.bincount(bins, each) / counts for each in (lag, likeness, likeness**2))
    errors = np.sqrt((square - mean**2).clip(min=0) / counts)
    # The lags that few pairs have would decide the fit by chance.
    is_full = counts >= max(_FEWEST_PAIRS, counts.max() / 20)
    return Likeness(mean_lag[is_full], mean[is_full], errors[is_full])
