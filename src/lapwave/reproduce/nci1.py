"""`GraphClassifier` with its defaults on NCI1, by the protocol of Errica et al. (2020).

Each of ten stratified folds is the test set once. A tenth of the other nine chooses epochs and networks.
"""

import functools

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold, train_test_split

from lapwave.io.datasets import load_graphs
from lapwave.learn.graphs.estimators import GraphClassifier
from lapwave.reproduce.experiment import Experiment, Row, current_device

_FOLDS = 10
_loaded = functools.lru_cache(maxsize=1)(load_graphs)


@functools.cache
def fold_scores(name: str, seed: int, device: torch.device | str = "cpu") -> dict[str, float]:
    """The test accuracy in %, with and without edges. Seeds 0 to 9 are the folds of one division, and so on."""
    data = _loaded(name)
    assert data.labels is not None
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed // _FOLDS)
    rest, test = list(folds.split(np.zeros(len(data.labels)), data.labels))[seed % _FOLDS]
    train, validation = train_test_split(rest, test_size=0.1, stratify=data.labels[rest], random_state=seed)
    model = GraphClassifier(metric="accuracy", seed=seed, device=device)
    summary = model.fit(data.graphs, data.features, data.labels, split=(train, validation, test)).summary_
    with_edges = summary["test"]
    without = summary["baselines"]["no edges"]["test"]
    assert with_edges is not None and without is not None
    return {"edges": 100 * with_edges, "no edges": 100 * without}


def _score(kind: str, seed: int) -> float:
    return fold_scores("nci1", seed, current_device())[kind]


EXPERIMENT = Experiment(
    "Errica et al. 2020",
    _FOLDS,
    [
        Row("GraphClassifier (paper: GIN)", "nci1", 80.0, functools.partial(_score, "edges")),
        Row("No edges", "nci1", 69.8, functools.partial(_score, "no edges")),
    ],
)
