"""The graph isomorphism network's layer."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.graph import Bipartite
from lapwave.nn.features import as_dense
from lapwave.nn.layer import Layer
from lapwave.nn.linear import Linear
from lapwave.nn.norms import BatchNorm, apply_norm
from lapwave.nn.sides import AnyGraph, two_sides
from lapwave.sparse import Activation, convolve, nodes_last, spmm
from lapwave.sparse.replay import replayable


@replayable
class GINConv(Layer):
    """h′ᵥ = MLP((1 + ε) hᵥ + Σᵤ wᵤᵥ hᵤ) (Xu et al. 2019).

    Takes `(..., nodes, in_features)` or a sparse matrix. The MLP has one hidden layer of `hidden` (by default
    `out_features`) with ReLU, and before that a batch norm if `batch_norm`. ε is 0 unless `learn_epsilon`.

    >>> import lapwave as lw
    >>> GINConv(4, 2, hidden=16)(torch.ones(3, 4), lw.Graph.from_edges([0, 1], [1, 2])).shape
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
        self.in_features = in_features
        hidden = hidden or out_features
        self.first = Linear(in_features, hidden)
        self.second = Linear(hidden, out_features)
        self.norm = BatchNorm(hidden) if batch_norm else None
        self.epsilon = nn.Parameter(torch.zeros(())) if learn_epsilon else None

    def forward(self, x: Any, graph: AnyGraph, activation: Activation | None = None) -> Tensor:
        x, own = two_sides(x, graph, self.in_features)
        weight = self.first.weight
        if isinstance(graph, Bipartite):
            aggregated = spmm(graph.incoming(), as_dense(x, weight.dtype))
            return nodes_last(self._perceptron(self._with_own(aggregated, as_dense(own, weight.dtype)), activation))
        root = None if self.epsilon is None else self.epsilon * weight
        operator = graph.incoming(self_loop=1.0)
        h = convolve(operator, x, weight, root_weight=root, bias=self.first.bias, activation=self._fused_relu())
        return nodes_last(self._after_first(h, activation))

    def _with_own(self, aggregated: Tensor, own: Tensor) -> Tensor:
        own = own[: aggregated.shape[0]] if own.shape[0] > aggregated.shape[0] else own
        return aggregated + own if self.epsilon is None else torch.addcmul(aggregated, own, 1 + self.epsilon)

    def _perceptron(self, h: Tensor, activation: Activation | None) -> Tensor:
        return self._after_first(self.first(h, self._fused_relu()), activation)

    def _fused_relu(self) -> Activation | None:
        return Activation("relu") if self.norm is None else None

    def _after_first(self, h: Tensor, activation: Activation | None) -> Tensor:
        return self.second(h if self.norm is None else apply_norm(self.norm, h, Activation("relu")), activation)
