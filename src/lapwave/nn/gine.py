"""The graph isomorphism network's layer with edge features."""

from typing import Any

import torch
from torch import Tensor

from lapwave.nn.features import as_dense
from lapwave.nn.gin import GINConv
from lapwave.nn.linear import Linear
from lapwave.nn.sides import AnyGraph, EdgeLayer, edge_term, two_sides
from lapwave.sparse import Activation, nodes_last


class GINEConv(EdgeLayer, GINConv):
    """h′ᵥ = MLP((1 + ε) hᵥ + Σᵤ wᵤᵥ relu(hᵤ + W eᵤᵥ + b)) (Hu et al. 2020).

    `edge_features` is the width of e. Without it, e has `in_features` and is added as it is. The other options are
    those of `GINConv`.

    >>> import lapwave as lw
    >>> graph = lw.Graph.from_edges([0, 1], [1, 2])
    >>> GINEConv(4, 2, edge_features=3)(torch.ones(3, 4), graph, edge_features=torch.ones(2, 3)).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: int | None = None,
        *,
        edge_features: int | None = None,
        learn_epsilon: bool = False,
        batch_norm: bool = False,
    ) -> None:
        super().__init__(in_features, out_features, hidden, learn_epsilon=learn_epsilon, batch_norm=batch_norm)
        self.edge_features = edge_features
        self.edge = None if edge_features is None else Linear(edge_features, in_features)

    def forward(
        self, x: Any, graph: AnyGraph, activation: Activation | None = None, *, edge_features: Any = None
    ) -> Tensor:
        e = self._checked(edge_features, self.edge_features or self.in_features)
        assert e is not None
        x, own = (as_dense(side, e.dtype) for side in two_sides(x, graph, self.in_features))
        edges = self._edges(graph)
        aggregated = edges.aggregate(torch.relu(edges.senders(x) + edge_term(edges, e, self.edge, x)))
        return nodes_last(self._perceptron(self._with_own(aggregated, own), activation))
