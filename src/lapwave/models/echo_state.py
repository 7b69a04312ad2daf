"""The graph echo-state network."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.nn import EchoStateConv, Linear
from lapwave.nn.reach import GLOBAL


class GESN(nn.Module):
    """An `EchoStateConv` of `hidden` units and a linear read-out (Tortorella and Micheli 2022).

    The `options` are the layer's. Only the read-out is learned, and `fit` finds it in closed form.

    >>> graph, x = Graph.from_edges([0, 1], [1, 2]), torch.eye(3)
    >>> net = GESN(3, 16, 1).fit(x, graph, [0, 1, 2], torch.tensor([[1.0], [2.0], [3.0]]), penalty=1e-6)
    >>> net(x, graph).round().tolist()
    [[1.0], [2.0], [3.0]]
    """

    hops = GLOBAL

    def __init__(self, in_features: int, hidden: int, out_features: int, **options: Any) -> None:
        super().__init__()
        self.reservoir = EchoStateConv(in_features, hidden, **options)
        self.head = Linear(hidden, out_features)

    def forward(self, x: Any, graph: Graph) -> Tensor:
        return self.head(self.reservoir(x, graph))

    @torch.no_grad()
    def fit(self, x: Any, graph: Graph, nodes: Any, targets: Tensor, penalty: float = 1.0) -> "GESN":
        """Set the read-out by ridge regression on `(len(nodes), out_features)` targets, such as classes in one-hot."""
        (readout,) = ridge_path(self.reservoir(x, graph)[nodes], targets, [penalty])
        self.head.load_state_dict(readout)
        return self


def ridge_path(states: Tensor, targets: Tensor, penalties: Sequence[float]) -> Iterator[dict[str, Tensor]]:
    """For each penalty, the weight and bias that minimise the mean of ‖W h + b − y‖², plus penalty ‖W‖²."""
    centre = states.mean(0)
    mean = targets.mean(0).to(states)
    h, y = states - centre, targets.to(states) - mean
    # The smaller of the two Gram matrices gives the same solution.
    is_wide = h.shape[0] < h.shape[1]
    values, vectors = torch.linalg.eigh((h @ h.T if is_wide else h.T @ h).cpu().double())
    projected = vectors.T @ (y if is_wide else h.T @ y).cpu().double()
    for penalty in penalties:
        solution = (vectors @ (projected / (values.clamp(min=0) + penalty * len(h))[:, None])).to(states)
        weight = (h.T @ solution if is_wide else solution).T
        yield {"weight": weight, "bias": mean - weight @ centre}
