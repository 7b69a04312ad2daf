"""The edge convolution of point clouds."""

from typing import Any, get_args

import torch
from torch import Tensor, nn

from lapwave.errors import check_choice
from lapwave.messages.edges import Reduce
from lapwave.nn.features import as_dense
from lapwave.nn.linear import Linear
from lapwave.nn.sides import AnyGraph, EdgeLayer, two_sides
from lapwave.sparse import Activation, activate, nodes_last


class EdgeConv(EdgeLayer):
    """h′ᵥ = maxᵤ wᵤᵥ MLP([hᵥ ‖ hᵤ − hᵥ]) (Wang et al. 2019). The `aggregator` may also be "sum" or "mean".

    The MLP is relu(W · + b), which runs in one kernel. With `hidden` it has that many units and then a linear layer,
    and a maximum of it runs on tiles of edges.

    >>> import lapwave as lw
    >>> EdgeConv(3, 8)(torch.ones(4, 3), lw.Graph.from_edges([0, 1], [1, 2], num_nodes=4)).shape
    torch.Size([4, 8])
    """

    hops = 1

    def __init__(
        self, in_features: int, out_features: int, hidden: int | None = None, *, aggregator: Reduce = "max"
    ) -> None:
        super().__init__()
        check_choice("aggregator", aggregator, get_args(Reduce))
        self.in_features = in_features
        self.aggregator: Reduce = aggregator
        self.network: nn.Module = nn.Sequential(Linear(2 * in_features, hidden or out_features), nn.ReLU())
        if hidden is not None:
            self.network.append(Linear(hidden, out_features))

    def forward(self, x: Any, graph: AnyGraph, activation: Activation | None = None) -> Tensor:
        dtype = next(self.parameters()).dtype
        x, own = (as_dense(side, dtype) for side in two_sides(x, graph, self.in_features))
        edges = self._edges(graph)
        centres = edges.receivers(own)
        messages = self.network(torch.cat([centres, edges.senders(x) - centres], -1))
        return nodes_last(activate(edges.aggregate(messages, self.aggregator), activation))
