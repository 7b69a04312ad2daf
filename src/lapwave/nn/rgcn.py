"""The relational graph convolution."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor

from lapwave.errors import check_choice
from lapwave.nn.features import as_dense
from lapwave.nn.layer import glorot, zero_bias
from lapwave.nn.linear import receivers_linear
from lapwave.nn.sides import AnyGraph, EdgeLayer, Widths, both_widths, two_sides
from lapwave.sparse import Activation, activate, linear, nodes_last

Aggregator = Literal["mean", "sum"]


class RGCNConv(EdgeLayer):
    """h′ᵥ = W₀ hᵥ + Σᵣ Wᵣ mean{hᵤ : u → v has type r} + b (Schlichtkrull et al. 2018).

    `edge_types` has a number from 0 to `relations` − 1 for each listed edge. With `bases`, each Wᵣ is a learned
    combination of that many matrices. Only the pairs of a node and a type that occur take time and memory.

    >>> import lapwave as lw
    >>> graph = lw.Graph.from_edges([0, 1, 1], [1, 2, 2], directed=True)
    >>> RGCNConv(4, 2, relations=3)(torch.ones(3, 4), graph, torch.tensor([0, 2, 1])).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        relations: int,
        *,
        bases: int | None = None,
        aggregator: Aggregator = "mean",
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_choice("aggregator", aggregator, get_args(Aggregator))
        sending, receiving = both_widths(in_features)
        self.in_features, self.out_features = in_features, out_features
        self.relations = relations
        self.aggregator: Aggregator = aggregator
        self.weight = glorot(relations if bases is None else bases, out_features, sending)
        self.mixture = None if bases is None else glorot(relations, bases)
        self.root_weight = glorot(out_features, receiving)
        self.bias = zero_bias(out_features, bias)

    def forward(self, x: Any, graph: AnyGraph, edge_types: Any, activation: Activation | None = None) -> Tensor:
        x, own = two_sides(x, graph, self.in_features)
        weights = self.weight if self.mixture is None else torch.tensordot(self.mixture, self.weight, 1)
        into_pairs, pairs, sizes = self._edges(graph).by_type(edge_types, self.relations)
        means = into_pairs.aggregate(into_pairs.senders(as_dense(x, weights.dtype)), self.aggregator)
        by_type = [linear(rows, weight) for rows, weight in zip(means.split(sizes), weights, strict=True)]
        aggregated = pairs.aggregate(torch.cat(by_type))
        out = receivers_linear(own, self.root_weight, graph.num_receivers, addend=aggregated, bias=self.bias)
        return nodes_last(activate(out, activation))

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, relations={self.relations}"
