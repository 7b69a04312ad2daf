"""The simplified graph convolution of Wu et al. (2019), with its weight decay tuned on the validation nodes."""

import functools

import numpy as np
import torch

from lapwave.devices import seeded
from lapwave.io.datasets import NodeDataset, load_dataset
from lapwave.models import SGC
from lapwave.reproduce.experiment import Experiment, Row, current_device
from lapwave.reproduce.node_classification import PaperRecipe

WEIGHT_DECAYS = np.logspace(-7, -3, 17).tolist()


def recipe(weight_decay: float) -> PaperRecipe:
    return PaperRecipe(
        model=SGC,
        optimizer=lambda model: torch.optim.Adam(model.parameters(), 0.2, weight_decay=weight_decay, fused=True),
        epochs=100,
        stopping=None,
    )


def tuned_weight_decay(dataset: NodeDataset) -> float:
    """The one that scores best on the validation nodes, the smallest among equals."""
    assert dataset.split is not None
    split = dataset.split._replace(test=dataset.split.validation)
    trial = NodeDataset.of(dataset.graph, dataset.features, dataset.labels, split)
    with seeded(0, current_device()):
        return max(WEIGHT_DECAYS, key=lambda decay: recipe(decay).test_score(trial))


@functools.lru_cache(maxsize=1)
def _tuned(name: str) -> tuple[NodeDataset, PaperRecipe]:
    dataset = load_dataset(name)
    return dataset, recipe(tuned_weight_decay(dataset))


def _score(name: str, seed: int) -> float:
    dataset, best = _tuned(name)
    return 100 * best.test_score(dataset)


_PUBLISHED = {"cora": 81.0, "citeseer": 71.9}
_ROWS = [Row("SGC", name, figure, functools.partial(_score, name)) for name, figure in _PUBLISHED.items()]
EXPERIMENT = Experiment("Wu et al. 2019", 20, _ROWS)
