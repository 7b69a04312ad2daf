"""The two steps between a Chebyshev filter of degree 1 and the GCN."""

from typing import Any

from torch import Tensor

from lapwave.graph import Graph
from lapwave.graph.operators import with_loops
from lapwave.nn.features import layer_input
from lapwave.nn.layer import Layer, glorot, zero_bias
from lapwave.sparse import Activation, convolve, nodes_last


class FirstOrderConv(Layer):
    """H′ = H W₀ᵀ + N H W₁ᵀ + b, with N = D^-½ A D^-½; if `tied`, H′ = (I + N) H Wᵀ + b (Kipf and Welling 2017).

    Takes `(..., nodes, in_features)` or a sparse matrix, and gives `(..., nodes, out_features)`. W₀ is
    `root_weight` and W₁ is `weight`. For N H Wᵀ alone, use `GCNConv` with `self_loop=0`.

    >>> import torch
    >>> FirstOrderConv(4, 2, tied=True)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(self, in_features: int, out_features: int, bias: bool = True, *, tied: bool = False) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = glorot(out_features, in_features)
        self.bias = zero_bias(out_features, bias)
        self.root_weight = None if tied else glorot(out_features, in_features)

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:
        x = layer_input(x, graph, self.in_features)
        operator = graph.gcn_operator(0.0)
        if self.root_weight is None:
            operator = graph.cached("I + N", lambda: with_loops(graph.gcn_operator(0.0), 1.0))
        out = convolve(operator, x, self.weight, root_weight=self.root_weight, bias=self.bias, activation=activation)
        return nodes_last(out)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, tied={self.root_weight is None}"
