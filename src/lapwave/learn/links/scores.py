"""How well edges that were held out rank above unlinked pairs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from lapwave.data.metrics import Score, roc_auc
from lapwave.data.targets import LabelSets

HITS = (10, 50)
_RESAMPLES = 2000


@dataclass(frozen=True)
class Links(LabelSets):
    """The one label of a pair: that it is linked. Only the order of its predictions counts."""

    @property
    def metrics(self) -> list[str]:
        return ["roc_auc"]

    def activate(self, outputs: Tensor) -> Tensor:
        # In float32, sure links would tie at 1.
        return outputs.cpu().double().sigmoid()

    def tuned(self, predictions: np.ndarray, truth: np.ndarray) -> Self:
        return self

    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        chances = predictions[:, 0]
        is_edge = truth[:, 0] == 1
        return {"roc_auc": roc_auc(chances, is_edge), **{f"hits@{k}": hits(chances, is_edge, k) for k in HITS}}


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
