"""The graph isomorphism network's layer."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.nn.features import layer_input
from lapwave.nn.layer import Layer
from lapwave.nn.linear import Linear
from lapwave.nn.norms import BatchNorm, apply_norm
from lapwave.sparse import Activation, convolve, nodes_last


class GINConv(Layer):
    """h′ᵥ = MLP((1 + ε) hᵥ + Σᵤ wᵤᵥ hᵤ) (Xu et al. 2019).

    Takes `(..., nodes, in_features)` or a sparse matrix. The MLP has one hidden layer of `hidden` (by default
    `out_features`) with ReLU, and before that a batch norm if `batch_norm`. ε is 0 unless `learn_epsilon`.

    >>> GINConv(4, 2, hidden=16)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: int | None = None,
        *,
        learn_epsilon: bool = False,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.in_features, hidden = in_features, hidden or out_features
        self.first, self.second = Linear(in_features, hidden), Linear(hidden, out_features)
        self.norm = BatchNorm(hidden) if batch_norm else None
        self.epsilon = nn.Parameter(torch.zeros(())) if learn_epsilon else None

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:
        x = layer_input(x, graph, self.in_features)
        operator, relu = graph.incoming(self_loop=1.0), Activation("relu")
        weight, bias, fused = self.first.weight, self.first.bias, relu if self.norm is None else None
        root = None if self.epsilon is None else self.epsilon * weight
        h = convolve(operator, x, weight, root_weight=root, bias=bias, activation=fused)
        if self.norm is not None:
            h = apply_norm(self.norm, h, relu)
        return nodes_last(self.second(h, activation))
