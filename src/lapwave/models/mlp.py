"""The network that uses no graph: a baseline, and the first half of those that transform and then filter."""

from typing import Any

from torch import Tensor

from lapwave.graph import Block, Graph
from lapwave.models.network import Network
from lapwave.nn import Linear
from lapwave.sparse import Activation
from lapwave.sparse.replay import replayable


@replayable
class _NodeWise(Linear):
    hops = 0

    def forward(self, x: Any, graph: Graph, activation: Activation | None = None) -> Tensor:  # type: ignore[override]
        out = super().forward(x, activation)
        if isinstance(graph, Block) and graph.num_receivers < graph.num_nodes:
            return out[..., : graph.num_receivers, :]
        return out


@replayable
class MLP(Network):
    """A multi-layer perceptron on each node's own features. It is called like the others, and ignores the edges.

    >>> import torch
    >>> MLP(4, hidden=16, out_features=2)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(
            lambda i, o, _: _NodeWise(i, o, bias), in_features, hidden, out_features, layers, dropout, **options
        )
