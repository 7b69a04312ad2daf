"""How well edges that were held out rank above unlinked pairs, and whether simple counts do as well."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from lapwave.data.metrics import Score, roc_auc, score_interval
from lapwave.data.splits import Split
from lapwave.learn.evaluation.judging import FEWEST_COMPARED, MODEL, assess, find_comparison, outcome

_HITS = (10, 50)
_RESAMPLES = 2000


def hits(scores: np.ndarray, is_edge: np.ndarray, k: int) -> Score:
    """Hits@k: the share of edges that score above the k-th best of the other pairs, if there are so many.

    >>> hits(np.array([0.9, 0.5, 0.3, 0.2, 0.7, 0.5, 0.1]), np.arange(7) < 4, k=2)
    0.25
    """
    others = scores[~is_edge]
    return float(np.mean(scores[is_edge] > np.partition(others, -k)[-k])) if len(others) >= k else None


def hits_interval(scores: np.ndarray, is_edge: np.ndarray, k: int) -> list[float] | None:
    """A 95% bootstrap interval for `hits`, drawn without making the samples.

    Each of the best other pairs enters a sample a Poisson number of times, so the k-th to enter has a Gamma rank.
    """
    edges, others = np.sort(scores[is_edge]), np.sort(scores[~is_edge])[::-1]
    if len(others) < k:
        return None
    rng = np.random.default_rng(0)
    thresholds = others[rng.gamma(k, size=_RESAMPLES).astype(int).clip(max=len(others) - 1)]
    shares = 1 - np.searchsorted(edges, thresholds, side="right") / len(edges)
    return np.quantile(rng.binomial(len(edges), shares) / len(edges), [0.025, 0.975]).tolist()


class Ranking:
    """The `Scoring` of links. Predictions are any numbers that rise with a link's chance, and the truth is a mask."""

    metric = "roc_auc"

    def score(self, predictions: np.ndarray, truth: np.ndarray) -> Score:
        return roc_auc(predictions, truth)

    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        return {"roc_auc": roc_auc(predictions, truth), **{f"hits@{k}": hits(predictions, truth, k) for k in _HITS}}

    def interval(self, predictions: np.ndarray, truth: np.ndarray) -> list[float] | None:
        return score_interval(lambda cases: roc_auc(predictions[cases], truth[cases]), len(truth))

    def tuned(self, predictions: np.ndarray, truth: np.ndarray) -> Self:
        return self


def judge_links(
    predictions: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    is_edge: np.ndarray,
    is_attached: np.ndarray,
    split: Split,
) -> dict[str, Any]:
    """`assess` for held-out pairs, with a verdict. `is_attached` marks those whose nodes both have a training edge."""
    summary = assess(predictions, baselines, is_edge, split, Ranking(), len(split.test) >= FEWEST_COMPARED)
    attached = split.test[is_attached[split.test]]
    return {
        **summary,
        "hits_intervals": {f"hits@{k}": hits_interval(predictions[split.test], is_edge[split.test], k) for k in _HITS},
        "test_attached": roc_auc(predictions[attached], is_edge[attached]),
        "verdict": _verdict(summary),
    }


def _verdict(summary: Mapping[str, Any]) -> str:
    if not summary["comparisons"]:
        return f"It takes {FEWEST_COMPARED} test pairs to tell the model from the simple counts."
    baselines = summary["baselines"]
    rival = max(baselines, key=lambda method: baselines[method]["validation"])
    comparison = find_comparison(summary, MODEL, rival)
    finding = {1: "beats", 0: "cannot be told from", -1: "does worse than"}[outcome(comparison)]
    low, high = comparison["interval"]
    return (
        f"The model {finding} the best simple count, {rival}: the difference in test ROC AUC is "
        f"{comparison['difference']:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
    )
