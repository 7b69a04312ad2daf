"""Digits as signals on a graph of pixels, classified as by Defferrard et al. (2016)."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.spatial
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lapwave.graph import Graph
from lapwave.io.datasets import load_mnist
from lapwave.learn.training import train
from lapwave.reproduce.experiment import current_device
from lapwave.reproduce.node_classification import accuracy

SOURCE = "Defferrard, Bresson and Vandergheynst 2016"
SIDE = 28
DIGITS = 10
TERMS = 25
_NEIGHBORS = 8
_BATCH = 100
_EPOCHS = 20
# The authors hold these out for validation.
_HELD_OUT = 5000


@functools.cache
def pixel_graph() -> Graph:
    """Each pixel's 8 nearest, weighted by exp(−d²/σ²), where σ is the mean distance to the eighth."""
    pixels = np.indices((SIDE, SIDE)).reshape(2, -1).T
    distances, nearest = scipy.spatial.KDTree(pixels).query(pixels, range(2, _NEIGHBORS + 2))
    weights = np.exp(-((distances / distances[:, -1].mean()) ** 2))
    return Graph.from_edges(np.arange(len(pixels)).repeat(_NEIGHBORS), nearest.ravel(), weights.ravel())


class _Shuffled:
    """Batches of indices, in a new order at each pass."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __iter__(self) -> Iterator[Tensor]:
        return iter(torch.randperm(self.count).split(_BATCH))


def _signals(images: np.ndarray) -> Tensor:
    return torch.from_numpy(images).to(current_device()).reshape(len(images), -1, 1) / 255


def score_on_mnist(model: nn.Module, learning_rate: float, weight_decay: float) -> float:
    """Train a network of `(images, pixels, 1)`, and give its test accuracy in %. Only `model.dense` decays."""
    mnist = load_mnist()
    x = _signals(mnist.train_images[_HELD_OUT:])
    digits = torch.from_numpy(mnist.train_labels[_HELD_OUT:]).to(x.device)
    model.to(x.device)
    groups: list[dict[str, Any]] = [
        {"params": model.get_submodule("convs").parameters()},
        {"params": model.get_submodule("dense").parameters(), "weight_decay": weight_decay},
    ]
    optimizer = torch.optim.SGD(groups, lr=learning_rate, momentum=0.9, fused=True)
    train(
        model,
        optimizer,
        _Shuffled(len(x)),
        lambda batch: cross_entropy(model(x[batch]), digits[batch]),
        None,
        epochs=_EPOCHS,
        scheduler=torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95),
    )
    with torch.no_grad():
        logits = torch.cat([model(batch) for batch in _signals(mnist.test_images).split(_BATCH)])
    return 100 * accuracy(logits.cpu(), torch.from_numpy(mnist.test_labels))
