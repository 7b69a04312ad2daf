"""A transformer's attention, along the edges only."""

from typing import Any

from torch import Tensor

from lapwave.nn.linear import Linear, receivers_linear
from lapwave.nn.sides import AnyGraph, EdgeLayer, Widths, both_widths, edge_term, two_sides
from lapwave.sparse import Activation, activate, nodes_last


class TransformerConv(EdgeLayer):
    """h′ᵥ = W₀ hᵥ + Σᵤ αᵥᵤ (V hᵤ + E eᵤᵥ), αᵥᵤ ∝ wᵤᵥ exp(⟨Q hᵥ, K hᵤ + E eᵤᵥ⟩ / √width) (Shi et al. 2021).

    The heads are joined to `heads × out_features`, or averaged without `concat`. `edge_features` is the width of e, if
    there is any.

    >>> import torch
    >>> import lapwave as lw
    >>> TransformerConv(4, 8, heads=2)(torch.ones(3, 4), lw.Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 16])
    """

    hops = 1

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        heads: int = 1,
        *,
        edge_features: int | None = None,
        concat: bool = True,
        attention_dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        sending, receiving = both_widths(in_features)
        width = heads * out_features
        self.in_features, self.out_features = in_features, out_features
        self.heads = heads
        self.edge_features = edge_features
        self.concat = concat
        self.attention_dropout = attention_dropout
        self.query = Linear(receiving, width, bias)
        self.key = Linear(sending, width, bias)
        self.value = Linear(sending, width, bias)
        self.edge = None if edge_features is None else Linear(edge_features, width, bias=False)
        self.root = Linear(receiving, width if concat else out_features, bias)

    def forward(
        self, x: Any, graph: AnyGraph, activation: Activation | None = None, *, edge_features: Any = None
    ) -> Tensor:
        x, own = two_sides(x, graph, self.in_features)
        edges = self._edges(graph)
        e = self._checked(edge_features, self.edge_features)
        queries = edges.receivers(self.query(own))
        keys = edges.senders(self.key(x))
        values = edges.senders(self.value(x))
        if e is not None:
            shift = edge_term(edges, e, self.edge, keys)
            keys, values = keys + shift, values + shift
        logits = self._by_head(queries * keys).sum(-1) / self.out_features**0.5
        alpha = edges.dropout(edges.softmax(logits), self.attention_dropout if self.training else 0.0)
        aggregated = edges.aggregate(alpha.unsqueeze(-1) * self._by_head(values), weighted=False)
        joined = aggregated.flatten(-2) if self.concat else aggregated.mean(-2)
        out = receivers_linear(own, self.root.weight, graph.num_receivers, addend=joined, bias=self.root.bias)
        return nodes_last(activate(out, activation))

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (self.heads, self.out_features))
