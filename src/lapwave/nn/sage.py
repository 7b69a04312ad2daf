"""GraphSAGE."""

from typing import Any, Literal, get_args

from torch import Tensor, nn

from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.nn.features import Features, as_dense
from lapwave.nn.layer import Layer, glorot, zero_bias
from lapwave.nn.linear import Linear, receivers_linear
from lapwave.nn.lstm import NeighborLSTM
from lapwave.nn.sides import AnyGraph, Widths, both_widths, two_sides
from lapwave.sparse import Activation, SparseMatrix, activate, convolve, linear, nodes_last, row_max, spmm
from lapwave.sparse.replay import replayable

Aggregator = Literal["mean", "gcn", "sum", "max", "max_pool", "mean_pool", "lstm"]


def _one_kind(graph: AnyGraph) -> Graph:
    if not isinstance(graph, Graph):
        raise InputError('The aggregators "gcn" and "lstm" take no `Bipartite`. Choose a mean, a sum or a maximum.')
    return graph


@replayable
class SAGEConv(Layer):
    """h′ᵥ = W₀ hᵥ + W AGG{hᵤ : u → v} + b (Hamilton et al. 2017). A node without senders aggregates 0.

    Takes `(..., nodes, in_features)` or a sparse matrix. With edge weights w, the aggregators are:

    - "mean": Σ w h / Σ w. "sum": Σ w h. "max": the elementwise maximum of w h.
    - "gcn": the mean with the node itself at weight 1, and no W₀.
    - "mean_pool", "max_pool": the mean or maximum of relu(W₁ h + b₁), which has `pool_features` (by default
      `in_features`).
    - "lstm": the last state of an LSTM of that width, which reads w h in an order that does not depend on the
      nodes' numbers: see `NeighborLSTM`.

    With `normalize`, each output row is scaled to length 1, after the `activation` as in the paper.

    >>> import torch
    >>> SAGEConv(4, 2, aggregator="max_pool")(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = 1

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        aggregator: Aggregator = "mean",
        *,
        normalize: bool = False,
        pool_features: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_choice("aggregator", aggregator, get_args(Aggregator))
        self.in_features, self.out_features = in_features, out_features
        self.aggregator = aggregator
        self.normalize = normalize
        sending, receiving = both_widths(in_features)
        pooled = pool_features or sending
        self.pool = Linear(sending, pooled) if aggregator.endswith("_pool") else None
        self.lstm = NeighborLSTM(sending, pooled) if aggregator == "lstm" else None
        self.weight = glorot(out_features, pooled if self.pool or self.lstm else sending)
        self.root_weight = None if aggregator == "gcn" else glorot(out_features, receiving)
        self.bias = zero_bias(out_features, bias)

    def forward(self, x: Any, graph: AnyGraph, activation: Activation | None = None) -> Tensor:
        x, own = two_sides(x, graph, self.in_features)
        if not self.normalize:
            return nodes_last(self._combine(x, own, graph, activation))
        undropped = Activation(activation.function) if isinstance(activation, Activation) else activation
        unit = nn.functional.normalize(self._combine(x, own, graph, undropped), dim=-1)
        return nodes_last(activate(unit, activation and Activation(dropout=activation.dropout)))

    def _operator(self, graph: AnyGraph) -> SparseMatrix:
        if self.aggregator in ("mean", "mean_pool"):
            return graph.mean_operator()
        return graph.incoming() if self.aggregator == "sum" else graph.max_operator()

    def _combine(self, x: Features, own: Features, graph: AnyGraph, activation: Activation | None) -> Tensor:
        if self.root_weight is None:
            return convolve(_one_kind(graph).mean_operator(1.0), x, self.weight, bias=self.bias, activation=activation)
        if self.aggregator in ("mean", "sum") and isinstance(graph, Graph):
            operator = self._operator(graph)
            return convolve(
                operator, x, self.weight, root_weight=self.root_weight, bias=self.bias, activation=activation
            )
        root = receivers_linear(own, self.root_weight, graph.num_receivers)
        return linear(self._aggregate(x, graph), self.weight, addend=root, bias=self.bias, activation=activation)

    def _aggregate(self, x: Features, graph: AnyGraph) -> Tensor:
        if self.lstm is not None:
            return self.lstm(x, _one_kind(graph))
        h = as_dense(x, self.weight.dtype) if self.pool is None else self.pool(x, Activation("relu"))
        return (row_max if self.aggregator in ("max", "max_pool") else spmm)(self._operator(graph), h)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, aggregator={self.aggregator!r}"
