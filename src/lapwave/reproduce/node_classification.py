"""Train by a paper's recipe on a public split, and score the test nodes once."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import scipy.sparse
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lapwave.data.features import normalize_rows
from lapwave.io.datasets import NodeDataset, load_dataset
from lapwave.learn.training import Stopping, Validation, train
from lapwave.reproduce.experiment import Row, current_device
from lapwave.sparse import SparseMatrix


def accuracy(logits: Tensor, labels: Tensor) -> float:
    return (logits.argmax(1) == labels).double().mean().item()


@dataclass(frozen=True)
class PaperRecipe:
    """How a paper builds and trains its network.

    Args:
        model: makes the network from the numbers of features and classes. It is called as `model(x, graph)`.
        penalty: a term that the paper adds to the validation loss. Training gets it from the optimiser.
        normalize: divide each node's features by their sum.
        score: a fraction to raise, from logits and labels. `metric` is its name.
    """

    model: Callable[[int, int], nn.Module]
    optimizer: Callable[[Any], torch.optim.Optimizer]
    epochs: int
    stopping: Stopping | None
    penalty: Callable[[Any], Tensor | float] = lambda model: 0.0
    normalize: bool = True
    score: Callable[[Tensor, Tensor], float] = accuracy
    metric: str = "accuracy"

    def rows(self, method: str, published: dict[str, float], splits: int = 1) -> list[Row]:
        """A row for each data set named in `published`. Seeds take the first `splits` splits in turn."""

        def run(name: str, seed: int) -> float:
            return 100 * self.test_score(_loaded(name, seed % splits))

        return [
            Row(method, name, figure, functools.partial(run, name), f"{self.metric}, %")
            for name, figure in published.items()
        ]

    def test_score(self, dataset: NodeDataset) -> float:
        """Train a new network, from torch's current random state, and score it on the test nodes."""
        assert dataset.features is not None and dataset.split is not None
        features = normalize_rows(dataset.features) if self.normalize else dataset.features
        x = SparseMatrix.from_matrix(features) if scipy.sparse.issparse(features) else torch.as_tensor(features)
        device = current_device()
        x = x.to(device)
        graph = dataset.graph.to(device)
        labels = torch.from_numpy(dataset.labels).to(device)
        training, validation, test = (torch.from_numpy(mask.nonzero()[0]).to(device) for mask in dataset.split)
        model = self.model(features.shape[1], dataset.num_classes).to(device)

        def predict(nodes: Tensor) -> tuple[Tensor, Tensor]:
            return model(x, graph)[nodes], labels[nodes]

        def validate() -> Validation:
            logits, truth = predict(validation)
            return Validation(float(cross_entropy(logits, truth) + self.penalty(model)), self.score(logits, truth))

        train(
            model,
            self.optimizer(model),
            [training],
            lambda nodes: cross_entropy(*predict(nodes)),
            validate if self.stopping else None,
            epochs=self.epochs,
            stopping=self.stopping,
        )
        with torch.no_grad():
            return self.score(*predict(test))


# The seeds of a row share one graph, and so the operators that it caches.
_loaded = functools.lru_cache(maxsize=1)(load_dataset)
