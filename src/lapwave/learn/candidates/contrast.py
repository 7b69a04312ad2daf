"""Training without labels: nodes that a short walk joins are drawn together, and random pairs apart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from lapwave.graph import Graph
from lapwave.graph.walks import Walker
from lapwave.learn.recipes import Recipe
from lapwave.learn.training import History, Stopping, Validation, train
from lapwave.sparse import Pattern, SparseMatrix, sddmm


@dataclass(frozen=True)
class Contrast:
    """The loss −log(e^{s·cos(u, v)} / (e^{s·cos(u, v)} + Σₖ e^{s·cos(u, nₖ)})), with s the `sharpness`.

    In each epoch, each node u starts `walks` walks of `steps` steps, which ignore the direction of edges. Every
    node v on them is set against `negatives` nodes nₖ, drawn by their number of neighbours to the `power`.
    """

    walks: int
    steps: int
    negatives: int
    power: float
    sharpness: float

    def fit(
        self,
        module: torch.nn.Module,
        recipe: Recipe,
        g: Graph,
        x: Tensor | SparseMatrix,
        rng: np.random.Generator,
        *,
        validate: Callable[[], Validation] | None = None,
        stopping: Stopping | None = None,
        progress: bool,
    ) -> History:
        adjacency = g.to_scipy()
        adjacency = adjacency.maximum(adjacency.T)
        walker, nodes = Walker(adjacency), np.arange(g.num_nodes)
        frequencies = np.diff(adjacency.indptr) ** self.power

        def loss(_: None) -> Tensor:
            near = walker.walk(nodes.repeat(self.walks), self.steps, rng).reshape(len(nodes), -1)
            draws = nodes.repeat(rng.multinomial(len(nodes) * self.negatives, frequencies / frequencies.sum()))
            far = rng.permutation(draws).reshape(len(nodes), -1)
            logits = self.sharpness * _products(normalize(module(x, g)), np.hstack([near, far]))
            positive, negative = logits.split([near.shape[1], far.shape[1]], dim=1)
            moved = torch.from_numpy(near != nodes[:, None]).to(g.device)
            return (softplus(negative.logsumexp(1, keepdim=True) - positive) * moved).sum() / moved.sum().clamp(min=1)

        optimizer = torch.optim.Adam(module.parameters(), recipe.learning_rate, fused=True)
        return train(
            module, optimizer, [None], loss, validate, epochs=recipe.epochs, stopping=stopping, progress=progress
        )


def unit_rows(module: torch.nn.Module, g: Graph, x: Tensor | SparseMatrix) -> np.ndarray:
    """The network's output for each node, scaled to length 1."""
    with torch.no_grad():
        return normalize(module.to(g.device)(x, g)).numpy(force=True)


def _products(z: Tensor, partners: np.ndarray) -> Tensor:
    """⟨z[i], z[partners[i, k]]⟩. Rows of equal length are a pattern as they stand, so nothing is sorted or gathered."""
    nodes, count = partners.shape
    rows = torch.arange(nodes + 1)
    csr = rows * count, torch.from_numpy(partners).flatten().int(), rows[:-1].int()
    return sddmm(Pattern(csr, (nodes, nodes)).to(z.device), z, z).view(nodes, count)
