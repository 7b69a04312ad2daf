"""How well edges that were held out rank above unlinked pairs, and whether simple counts do as well."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lapwave.learn.metrics import Score, interval, roc_auc, score_interval

_HITS = (10, 50)
_RESAMPLES = 2000


class Ranking(NamedTuple):
    """The scores that the model and the baselines give to the pairs of one part of a split."""

    is_edge: np.ndarray
    model: np.ndarray
    baselines: Mapping[str, np.ndarray]
    is_attached: np.ndarray  # whether both nodes have a training edge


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


def judge(validation: Ranking, test: Ranking) -> dict[str, Any]:
    """The part of a summary that holds the scores, their 95% intervals, the baselines and the verdict."""
    parts = {"validation": validation, "test": test}

    def measure(method: str | None) -> dict[str, Any]:
        scores = {
            name: _scores(part.baselines[method] if method else part.model, part.is_edge)
            for name, part in parts.items()
        }
        return {name: scores[name]["roc_auc"] for name in parts} | {"scores": scores}

    baselines = {method: measure(method) for method in test.baselines}
    auc_interval = score_interval(lambda cases: roc_auc(test.model[cases], test.is_edge[cases]), len(test.is_edge))
    return {
        "metric": "roc_auc",
        **measure(None),
        "interval": auc_interval,
        "hits_intervals": {f"hits@{k}": hits_interval(test.model, test.is_edge, k) for k in _HITS},
        "test_attached": roc_auc(test.model[test.is_attached], test.is_edge[test.is_attached]),
        "baselines": baselines,
        "verdict": _verdict(test, max(baselines, key=lambda method: baselines[method]["validation"])),
    }


def _scores(scores: np.ndarray, is_edge: np.ndarray) -> dict[str, Score]:
    return {"roc_auc": roc_auc(scores, is_edge), **{f"hits@{k}": hits(scores, is_edge, k) for k in _HITS}}


def _verdict(test: Ranking, rival: str) -> str:
    def lead(cases: np.ndarray) -> Score:
        ours, theirs = (roc_auc(scores[cases], test.is_edge[cases]) for scores in (test.model, test.baselines[rival]))
        return None if ours is None or theirs is None else ours - theirs

    count = len(test.is_edge)
    low, high = interval(lead, count) or (0, 0)
    finding = "beats" if low > 0 else "does worse than" if high < 0 else "cannot be told from"
    return (
        f"The model {finding} the best simple count, {rival}: the difference in test ROC AUC is "
        f"{lead(np.arange(count)):+.3f} (95% interval {low:+.3f} to {high:+.3f})."
    )
