"""The residual gated graph convolution."""

from typing import Any

import torch
from torch import Tensor

from lapwave.nn.linear import Linear, receivers_linear
from lapwave.nn.sides import AnyGraph, EdgeLayer, Widths, both_widths, edge_term, two_sides
from lapwave.sparse import Activation, activate, nodes_last

# Keeps the quotient finite where all of a node's gates are shut (Dwivedi et al. 2023).
_EPSILON = 1e-6


class GatedGCNConv(EdgeLayer):
    """h′ᵥ = U hᵥ + Σᵤ wᵤᵥ ηᵤᵥ ⊙ (V hᵤ + D eᵤᵥ), ηᵤᵥ = sigmoid(A hᵥ + B hᵤ + C eᵤᵥ) (Bresson and Laurent 2017).

    With `normalize`, the sum is divided by that of the gates (Dwivedi et al. 2023). `edge_features` is the width of e,
    if there is any. The edges' own features are not updated.

    >>> import lapwave as lw
    >>> GatedGCNConv(4, 2)(torch.ones(3, 4), lw.Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(
        self, in_features: Widths, out_features: int, *, edge_features: int | None = None, normalize: bool = True
    ) -> None:
        super().__init__()
        sending, receiving = both_widths(in_features)
        self.in_features = in_features
        self.edge_features = edge_features
        self.normalize = normalize
        self.root = Linear(receiving, out_features)
        self.receiver_gate = Linear(receiving, out_features)
        self.sender_gate = Linear(sending, out_features, bias=False)
        self.value = Linear(sending, out_features)
        self.edge_gate = None if edge_features is None else Linear(edge_features, out_features, bias=False)
        self.edge_value = None if edge_features is None else Linear(edge_features, out_features, bias=False)

    def forward(
        self, x: Any, graph: AnyGraph, activation: Activation | None = None, *, edge_features: Any = None
    ) -> Tensor:
        x, own = two_sides(x, graph, self.in_features)
        edges = self._edges(graph)
        e = self._checked(edge_features, self.edge_features)
        logits = edges.receivers(self.receiver_gate(own)) + edges.senders(self.sender_gate(x))
        values = edges.senders(self.value(x))
        if e is not None:
            logits = logits + edge_term(edges, e, self.edge_gate, logits)
            values = values + edge_term(edges, e, self.edge_value, values)
        gates = torch.sigmoid(logits)
        aggregated = edges.aggregate(gates * values)
        if self.normalize:
            aggregated = aggregated / (edges.aggregate(gates) + _EPSILON)
        out = receivers_linear(own, self.root.weight, graph.num_receivers, addend=aggregated, bias=self.root.bias)
        return nodes_last(activate(out, activation))
