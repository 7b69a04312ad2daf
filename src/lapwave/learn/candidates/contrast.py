"""Training without labels: nodes that a short walk joins are drawn together, and random pairs apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from lapwave.data.identity import undirected
from lapwave.graph import Graph
from lapwave.graph.walks import Walker
from lapwave.learn.candidates.fitting import fit_network
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.recipes import Recipe
from lapwave.learn.training import History, Validation
from lapwave.sparse import Pattern, SparseMatrix, sddmm


@dataclass(frozen=True)
class Contrast:
    """The loss −log(e^{s·cos(u, v)} / (e^{s·cos(u, v)} + Σₖ e^{s·cos(u, nₖ)})), with s the `inverse_temperature`.

    In each epoch, each node u starts `walks` walks of `steps` steps, which ignore the direction of edges. Every
    node v on them is set against `negatives` nodes nₖ, drawn by their number of neighbours to the `power`.
    """

    walks: int
    steps: int
    negatives: int
    power: float
    inverse_temperature: float

    def fit(
        self,
        network: NamedNetwork,
        recipe: Recipe,
        g: Graph,
        x: Tensor | SparseMatrix,
        rng: np.random.Generator,
        validate: Callable[[], Validation] | None = None,
        deadline: float = math.inf,
        progress: bool = False,
    ) -> History:
        adjacency = undirected(g.to_scipy())
        walker = Walker(adjacency)
        nodes = np.arange(g.num_nodes)
        frequencies = np.diff(adjacency.indptr) ** self.power

        def loss(_: None) -> Tensor:
            near = walker.walk(nodes.repeat(self.walks), self.steps, rng).reshape(len(nodes), -1)
            draws = nodes.repeat(rng.multinomial(len(nodes) * self.negatives, frequencies / frequencies.sum()))
            far = rng.permutation(draws).reshape(len(nodes), -1)
            cosines = _products(normalize(network({"features": x}, g)), np.hstack([near, far]))
            logits = self.inverse_temperature * cosines
            positive, negative = logits.split([near.shape[1], far.shape[1]], dim=1)
            moved = torch.from_numpy(near != nodes[:, None]).to(g.device)
            return (softplus(negative.logsumexp(1, keepdim=True) - positive) * moved).sum() / moved.sum().clamp(min=1)

        module = network.module.to(g.device)
        return fit_network(
            module, recipe, [None], loss, validate, cases=len(nodes), deadline=deadline, progress=progress
        )


def unit_rows(network: NamedNetwork, g: Graph, x: Tensor | SparseMatrix) -> np.ndarray:
    """The network's output for each node, scaled to length 1."""
    network.module.to(g.device)
    with torch.no_grad():
        return normalize(network({"features": x}, g)).numpy(force=True)


def _products(z: Tensor, partners: np.ndarray) -> Tensor:
    """⟨z[i], z[partners[i, k]]⟩. Rows of equal length are a pattern as they stand, so nothing is sorted or gathered."""
    nodes, count = partners.shape
    rows = torch.arange(nodes + 1)
    csr = rows * count, torch.from_numpy(partners).flatten().int(), rows[:-1].int()
    return sddmm(Pattern(csr, (nodes, nodes)).to(z.device), z, z).view(nodes, count)
