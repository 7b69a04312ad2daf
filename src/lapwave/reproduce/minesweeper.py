"""A deep GCN on minesweeper, where neighbours differ in class, with the recipe of Luo et al. (2024)."""

import torch
from torch import Tensor

from lapwave.data import metrics
from lapwave.learn.training import Patience
from lapwave.models import GCN
from lapwave.nn import Linear
from lapwave.reproduce.experiment import Experiment
from lapwave.reproduce.node_classification import PaperRecipe

_EPOCHS = 2000


def roc_auc(logits: Tensor, labels: Tensor) -> float:
    """The area under the ROC curve, from the logits of two classes."""
    score = metrics.roc_auc((logits[:, 1] - logits[:, 0]).numpy(force=True), labels.numpy(force=True) == 1)
    assert score is not None
    return score


def _network(features: int, classes: int) -> GCN:
    model = GCN(features, 64, classes, layers=12, dropout=0.2, norm="batch", residual=True, head=True)
    # The authors' residuals and head are torch's linear layers, which start smaller than ours.
    for module in model.modules():
        if isinstance(module, Linear):
            bound = module.weight.shape[1] ** -0.5
            torch.nn.init.uniform_(module.weight, -bound, bound)
    return model


RECIPE = PaperRecipe(
    model=_network,
    optimizer=lambda model: torch.optim.Adam(model.parameters(), 0.01, fused=True),
    epochs=_EPOCHS,
    stopping=Patience(_EPOCHS),  # All epochs run, and the best on the validation nodes is tested.
    normalize=False,
    score=roc_auc,
    metric="ROC AUC",
)
EXPERIMENT = Experiment("Luo et al. 2024", 3, RECIPE.rows("GCN, 12 layers", {"minesweeper": 97.86}, splits=10))
