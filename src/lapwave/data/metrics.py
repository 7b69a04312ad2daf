"""Scores of predictions, and how sure they are."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # It loads `stats` on first use, which takes half a second.

Score = float | None  # None where the data leave a score undefined

_NAMES = {
    "roc_auc": "ROC AUC",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "ndcg@20": "NDCG@20",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}
_RESAMPLES = 400
_MOST_RESAMPLED = 20_000
# Periods should be long beside the time over which cases stay alike, so they are few.
_PERIODS = 8
_FEWEST_BLOCKS = 4
_SURE_OF_DRIFT = 0.9


def metric_name(metric: str) -> str:
    """The name by which people know a metric."""
    return _NAMES.get(metric, metric.replace("_", " "))


def format_score(metric: str, value: Score) -> str:
    """A score as people write it.

    >>> format_score("accuracy", 0.9517), format_score("roc_auc", 0.9517), format_score("rmse", 12345.6)
    ('95.2%', '0.952', '12,346')
    """
    if value is None:
        return "undefined"
    if metric in ("rmse", "mae"):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return f"{value:.1%}" if "accuracy" in metric or metric.startswith("hits") else f"{value:.3f}"


def format_scores(scores: Mapping[str, Score]) -> str:
    return ", ".join(f"{metric_name(metric)} {format_score(metric, value)}" for metric, value in scores.items())


def roc_auc(scores: np.ndarray, is_positive: np.ndarray) -> Score:
    """The chance that a positive case outranks a negative one; a tie counts half.

    scikit-learn's gives the same, but its checks take longer than an epoch on a small graph.

    >>> roc_auc(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]))
    0.75
    """
    positives = int(is_positive.sum())
    if not 0 < positives < len(scores):
        return None
    if np.isnan(scores).any():
        return math.nan
    # Two sorts and a merge are several times quicker than ranks, and a bootstrap calls this thousands of times.
    negative = np.sort(scores[~is_positive])
    positive = np.sort(scores[is_positive])
    wins = (negative.searchsorted(positive, "left").sum() + negative.searchsorted(positive, "right").sum()) / 2
    return float(wins / (positives * len(negative)))


def f1(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> Score:
    """The mean of 2 hits / (predicted + actual) over the classes that occur, from their counts."""
    occurs = actual > 0
    return float(np.mean(2 * hits[occurs] / (predicted + actual)[occurs])) if occurs.any() else None


def average_precision(scores: np.ndarray, is_positive: np.ndarray) -> Score:
    """The mean, over the positive cases, of the precision among all that score at least as high.

    >>> round(average_precision(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True])), 3)
    0.833
    """
    if not 0 < is_positive.sum() < len(scores):
        return None
    positive = np.sort(scores[is_positive])
    hits = len(positive) - positive.searchsorted(positive)
    return float(np.mean(hits / (len(scores) - np.sort(scores).searchsorted(positive))))


def precision_at(k: int, scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The share of positive cases among the k that score highest. Cases that tie for the last places share them.

    >>> precision_at(2, np.array([0.9, 0.5, 0.5, 0.1]), np.array([True, True, False, False]))
    0.75
    """
    least = np.partition(scores, -k)[-k]
    is_above = scores > least
    return float((is_positive[is_above].sum() + (k - is_above.sum()) * is_positive[scores == least].mean()) / k)


@dataclass(frozen=True)
class Resampling:
    """Cases that vary together, and so are drawn together: those with the same number in `blocks`.

    With `is_forecast`, the blocks are periods, and an interval is to hold the score of the next stretch of time.
    What periods differ by beyond chance is as uncertain there as in the test, so that part of the variance doubles.
    """

    blocks: np.ndarray
    is_forecast: bool = False

    @classmethod
    def by_time(cls, times: np.ndarray) -> Self | None:
        """A few periods with as many cases each; or None if there are too few times to show how periods differ."""
        starts = np.sort(times)[np.arange(1, _PERIODS) * len(times) // _PERIODS] if len(times) else times
        periods = np.searchsorted(starts, times, side="right")
        return cls(periods, is_forecast=True) if len(np.unique(periods)) >= _FEWEST_BLOCKS else None

    def resampled(self, score: Callable[[np.ndarray], Score], center: float) -> np.ndarray | None:
        rng = np.random.default_rng(0)
        cases = rng.permutation(len(self.blocks))[:_MOST_RESAMPLED]
        names, blocks = np.unique(self.blocks[cases], return_inverse=True)
        if (count := len(names)) < _FEWEST_BLOCKS or (own := score(cases)) is None:
            return None
        repeats = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        drawn = np.array([score(cases.repeat(each[blocks])) for each in repeats], float)
        return center + (drawn - own) * _widening(count) * math.sqrt(count / len(np.unique(self.blocks)))

    def with_drift(self, by_cases: np.ndarray, by_periods: np.ndarray, least_error: float) -> np.ndarray:
        """Resamples of a score of up to 1 by single cases, with any drift that whole periods show beyond chance."""
        if np.isnan(by_cases).all() or np.isnan(by_periods).all() or not (spread := np.nanvar(by_periods)):
            return by_cases
        periods = len(np.unique(self.blocks))
        chance = np.nanvar(by_cases) * _widening(periods) ** 2
        if spread <= chance * scipy.stats.chi2.ppf(_SURE_OF_DRIFT, periods - 1) / (periods - 1):
            return by_cases
        drift = math.sqrt(1 - chance / spread) * (by_periods - np.roll(by_periods, 1))
        # Drift multiplies the error, which so stays positive.
        return 1 - (1 - by_cases) * np.exp(drift / max(1 - np.nanmean(by_periods), least_error))


def _widening(blocks: int) -> float:
    """Few blocks understate their own spread, and leave it uncertain."""
    return math.sqrt(blocks / (blocks - 1)) * scipy.stats.t.ppf(0.975, blocks - 1) / scipy.stats.norm.ppf(0.975)


def bootstrap(score: Callable[[np.ndarray], Score], count: int, resampling: Resampling | None = None) -> np.ndarray:
    """A score on 400 resamples of `count` cases, with NaN where it is undefined. `score` takes the cases' numbers.

    The resamples do not depend on the score, so the results of two methods are paired. Beyond 20,000 cases, smaller
    samples are drawn and their spread is scaled by the square root of the sizes.
    """
    if count < 2 or (center := score(np.arange(count))) is None:
        return np.full(_RESAMPLES, np.nan)
    if resampling and (by_blocks := resampling.resampled(score, center)) is not None:
        return by_blocks
    rng = np.random.default_rng(0)
    size = min(count, _MOST_RESAMPLED)
    drawn = np.array([score(rng.integers(count, size=size)) for _ in range(_RESAMPLES)], float)
    return center + (drawn - center) * np.sqrt(size / count)


def middle(resampled: np.ndarray) -> list[float] | None:
    """The middle 95% of what `bootstrap` gave, or of the difference between two such."""
    return None if np.isnan(resampled).all() else np.nanquantile(resampled, [0.025, 0.975]).tolist()


def score_interval(
    score: Callable[[np.ndarray], Score], count: int, resampling: Resampling | None = None
) -> list[float] | None:
    """A 95% bootstrap interval for a score of up to 1. With no mistake all resamples agree, and Wilson's stands in.

    >>> [round(end, 3) for end in score_interval(lambda cases: 1.0, 10)]
    [0.722, 1.0]
    """
    resampled = bootstrap(score, count, resampling)
    if resampling and resampling.is_forecast:
        resampled = resampling.with_drift(bootstrap(score, count), resampled, 1 / count)
    found = middle(resampled.clip(max=1))
    return share_interval(1.0, count) if found == [1, 1] else found


def share_interval(share: float, count: int) -> list[float]:
    """Wilson's 95% interval for a share of `count` cases. Unlike the bootstrap's, it has width at 0 and 1.

    >>> [round(end, 3) for end in share_interval(1.0, 10)]
    [0.722, 1.0]
    """
    return [float(end) for end in scipy.stats.binomtest(round(share * count), count).proportion_ci(method="wilson")]
