"""The simplified graph transformer of Wu et al. (2023) on Cora, with a split that is drawn as the authors' is."""

import functools

import numpy as np
import torch

from lapwave.io.datasets import NodeDataset, load_dataset
from lapwave.learn.training import Patience
from lapwave.models import SGFormer
from lapwave.reproduce.experiment import Experiment, Row
from lapwave.reproduce.node_classification import PaperRecipe


def _optimizer(model: SGFormer) -> torch.optim.Optimizer:
    local = [*model.gcn.parameters(), *model.head.parameters()]
    others = [parameter for parameter in model.parameters() if not any(parameter is each for each in local)]
    groups = [{"params": local, "weight_decay": 5e-4}, {"params": others, "weight_decay": 1e-3}]
    return torch.optim.Adam(groups, 0.01, fused=True)


RECIPE = PaperRecipe(
    model=lambda features, classes: SGFormer(features, 64, classes),
    optimizer=_optimizer,
    epochs=500,
    stopping=Patience(200, "score"),
    normalize=False,
)


@functools.cache
def _cora() -> NodeDataset:
    """20 random nodes of each class for training, then 500 for validation and 1,000 to test, by the authors' seed."""
    cora = load_dataset("cora")
    generator = torch.Generator().manual_seed(123)
    assert cora.split is not None

    def shuffled(nodes: np.ndarray) -> np.ndarray:
        return nodes[torch.randperm(len(nodes), generator=generator, device="cpu").numpy()]

    by_class = [shuffled(np.flatnonzero(cora.labels == label)) for label in range(cora.num_classes)]
    others = shuffled(np.concatenate([nodes[20:] for nodes in by_class]))
    parts = np.concatenate([nodes[:20] for nodes in by_class]), others[:500], others[500:1500]
    masks = (np.isin(np.arange(len(cora.labels)), part) for part in parts)
    return NodeDataset.of(cora.graph, cora.features, cora.labels, cora.split._make(masks))


EXPERIMENT = Experiment(
    "Wu et al. 2023", 5, [Row("SGFormer", "cora", 84.5, lambda _: 100 * RECIPE.test_score(_cora()))]
)
