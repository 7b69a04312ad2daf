"""The graph convolution of Kipf and Welling."""

from typing import Any

from torch import Tensor

from lapwave.graph import Bipartite, Graph
from lapwave.nn.features import as_features, layer_input, node_rows
from lapwave.nn.layer import Layer, glorot, zero_bias
from lapwave.nn.sides import AnyGraph
from lapwave.sparse import Activation, SparseMatrix, convolve, nodes_last
from lapwave.sparse.replay import replayable


@replayable
class GCNConv(Layer):
    """H′ = P H Wᵀ + b, with P = D̃^-½ (A + self_loop I) D̃^-½ (Kipf and Welling 2017).

    Takes `(..., nodes, in_features)` or a sparse matrix, and gives `(..., nodes, out_features)`. An
    `activation` is applied in the same pass. On a `Bipartite` there are no loops, and only the senders' features count.

    >>> import torch
    >>> GCNConv(4, 2)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(self, in_features: int, out_features: int, bias: bool = True, self_loop: float = 1.0) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.self_loop = self_loop
        self.weight = glorot(out_features, in_features)
        self.bias = zero_bias(out_features, bias)

    def forward(self, x: Any, graph: AnyGraph, activation: Activation | None = None) -> Tensor:
        if isinstance(graph, Bipartite):
            senders = as_features(x[0] if isinstance(x, tuple | list) else x)
            x = node_rows(senders, graph.num_senders, self.in_features, graph.device, "senders")
            operator = graph.gcn_operator()
        else:
            x = layer_input(x, graph, self.in_features)
            operator = self._operator(graph)
        return nodes_last(convolve(operator, x, self.weight, bias=self.bias, activation=activation))

    def _operator(self, graph: Graph) -> SparseMatrix:
        return graph.gcn_operator(self.self_loop)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}"
