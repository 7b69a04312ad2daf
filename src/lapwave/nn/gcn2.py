"""GCNII's layer, which stays trainable at great depth."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.graph import Block, Graph
from lapwave.nn.features import as_dense, layer_input
from lapwave.nn.layer import Layer
from lapwave.sparse import Activation, linear, nodes_first, nodes_last, spmm
from lapwave.sparse.replay import replayable


@replayable
class GCNIIConv(Layer):
    """H′ = S ((1 − β) I + β W)ᵀ, with S = (1 − α) P H + α H₀ (Chen et al. 2020).

    `x` and `initial` are `(..., nodes, features)` or sparse matrices. Of `initial`, a block reads its
    receivers' rows.

    >>> h = torch.ones(3, 4)
    >>> GCNIIConv(4, alpha=0.1, beta=0.4)(h, Graph.from_edges([0, 1], [1, 2]), initial=h).shape
    torch.Size([3, 4])
    """

    hops = 1

    def __init__(self, features: int, alpha: float = 0.1, beta: float = 0.5) -> None:
        super().__init__()
        self.features = features
        self.alpha = alpha
        self.beta = beta
        self.weight = nn.Parameter(self._first_weight(features, features))

    def _first_weight(self, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(-(self.features**-0.5), self.features**-0.5)

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None, *, initial: Any = None) -> Tensor:
        h = as_dense(layer_input(x, graph, self.features), self.weight.dtype)
        start = h if initial is None else nodes_first(as_dense(initial, self.weight.dtype))
        if isinstance(graph, Block):
            start = start[: graph.num_receivers]
        mixed = spmm(graph.gcn_operator(), h, scale=1 - self.alpha, addends=[(self.alpha, start)])
        identity = torch.eye(self.features, dtype=self.weight.dtype, device=self.weight.device)
        return nodes_last(linear(mixed, identity.lerp(self.weight, self.beta), activation=activation))

    def extra_repr(self) -> str:
        return f"{self.features}, alpha={self.alpha}, beta={self.beta:.3g}"
