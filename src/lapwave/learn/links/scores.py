"""How well held-out links rank: among all candidates of a node, and above unlinked pairs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from lapwave.data.metrics import Score, roc_auc
from lapwave.data.targets import LabelSets
from lapwave.learn.recommendations.ranking import K

NDCG = f"ndcg@{K}"
RECALL = f"recall@{K}"
HITS = (10, 50)
# The truth of a case that is no pair.
QUERY = 2
_RESAMPLES = 2000


@dataclass(frozen=True)
class Links(LabelSets):
    """A case is a pair, whose truth says whether it is linked, or a `QUERY`: a node that has links to find.

    A pair's predictions are its score, twice. A query's are the NDCG and the recall of its list.
    """

    @property
    def metrics(self) -> list[str]:
        return [NDCG, RECALL, "roc_auc"]

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs

    def tuned(self, predictions: np.ndarray, truth: np.ndarray) -> Self:
        return self

    def _score(self, metric: str, predictions: np.ndarray, truth: np.ndarray) -> Score:
        is_query = truth[:, 0] == QUERY
        if metric in (NDCG, RECALL):
            return float(predictions[is_query, int(metric == RECALL)].mean()) if is_query.any() else None
        pairs = predictions[~is_query, 0], truth[~is_query, 0] == 1
        return roc_auc(*pairs) if metric == "roc_auc" else hits(*pairs, int(metric.removeprefix("hits@")))

    def scores(self, predictions: np.ndarray, truth: np.ndarray) -> dict[str, Score]:
        names = self.metric, *self.metrics, *(f"hits@{k}" for k in HITS)
        return {name: self.score(predictions, truth, name) for name in names}


def hits(scores: np.ndarray, is_edge: np.ndarray, k: int) -> Score:
    """Hits@k: the share of edges that score above the k-th best of the other pairs, if there are so many.

    >>> hits(np.array([0.9, 0.5, 0.3, 0.2, 0.7, 0.5, 0.1]), np.arange(7) < 4, k=2)
    0.25
    """
    others = scores[~is_edge]
    if len(others) < k or not is_edge.any():
        return None
    return float(np.mean(scores[is_edge] > np.partition(others, -k)[-k]))


def hits_interval(scores: np.ndarray, is_edge: np.ndarray, k: int) -> list[float] | None:
    """A 95% bootstrap interval for `hits`, drawn without making the samples.

    Each of the best other pairs enters a sample a Poisson number of times, so the k-th to enter has a Gamma rank.
    """
    edges = np.sort(scores[is_edge])
    others = np.sort(scores[~is_edge])[::-1]
    if len(others) < k or not len(edges):
        return None
    rng = np.random.default_rng(0)
    thresholds = others[rng.gamma(k, size=_RESAMPLES).astype(int).clip(max=len(others) - 1)]
    shares = 1 - np.searchsorted(edges, thresholds, side="right") / len(edges)
    return np.quantile(rng.binomial(len(edges), shares) / len(edges), [0.025, 0.975]).tolist()
