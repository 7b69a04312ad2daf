"""The graph convolution of Kipf and Welling."""

from typing import Any

from torch import Tensor

from lapwave.graph import Graph
from lapwave.nn.features import layer_input
from lapwave.nn.layer import Layer, glorot, zero_bias
from lapwave.sparse import Activation, SparseMatrix, convolve, nodes_last


class GCNConv(Layer):
    """H′ = P H Wᵀ + b, with P = D̃^-½ (A + self_loop I) D̃^-½ (Kipf and Welling 2017).

    Takes `(..., nodes, in_features)` or a sparse matrix, and gives `(..., nodes, out_features)`. An
    `activation` is applied in the same pass.

    >>> import torch
    >>> GCNConv(4, 2)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(self, in_features: int, out_features: int, bias: bool = True, self_loop: float = 1.0) -> None:
        super().__init__()
        self.in_features, self.out_features, self.self_loop = in_features, out_features, self_loop
        self.weight, self.bias = glorot(out_features, in_features), zero_bias(out_features, bias)

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:
        x = layer_input(x, graph, self.in_features)
        return nodes_last(convolve(self._operator(graph), x, self.weight, bias=self.bias, activation=activation))

    def _operator(self, graph: Graph) -> SparseMatrix:
        return graph.gcn_operator(self.self_loop)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}"
