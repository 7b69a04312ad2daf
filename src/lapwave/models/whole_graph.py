"""The network that gives one output for each graph of a batch."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.messages.edges import Reduce
from lapwave.models.network import Network
from lapwave.nn import BatchNorm, Linear
from lapwave.nn.norms import apply_norm
from lapwave.nn.reach import GLOBAL
from lapwave.nn.readout import readout


class GraphNetwork(nn.Module):
    """A stack of graph layers, a read-out, and a perceptron: `(nodes, in_features)` to `(graphs, out_features)`.

    In evaluation mode a graph's output does not depend on the rest of its batch. In training, batch norms use
    the batch's statistics, so a batch needs two graphs.

    Args:
        stack: a kind of `Network`, such as `GIN` or `GCN`. It makes `layers` hidden layers, with the other `options`.
        readouts: one or more of "sum", "mean" and "max". Their results are joined, and standardised by a batch norm,
            since a sum grows with the graphs.
        dropout: the rate in the perceptron.
        graph_features: the width of a row for each graph, which is given with the call and joins the read-out.

    >>> import lapwave as lw
    >>> both = lw.GraphBatch.from_graphs([lw.graph.path(2), lw.graph.ring(3)])
    >>> GraphNetwork(lw.models.GIN, 4, hidden=16, out_features=3)(torch.ones(5, 4), both).shape
    torch.Size([2, 3])
    """

    hops = GLOBAL

    def __init__(
        self,
        stack: Callable[..., Network],
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 4,
        dropout: float = 0.0,
        *,
        readouts: Reduce | Sequence[Reduce] = "sum",
        graph_features: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.readouts = [readouts] if isinstance(readouts, str) else list(readouts)
        if not self.readouts:
            raise InputError("`readouts` must name at least one of 'sum', 'mean' and 'max'.")
        for reduce in self.readouts:
            check_choice("readouts", reduce, get_args(Reduce))
        if not 0 <= dropout <= 1:
            raise InputError(f"A dropout rate lies between 0 and 1, but got {dropout}.")
        if options.get("norm") == "pair":
            raise InputError('PairNorm would make a graph\'s output depend on its batch. Use norm "batch" or "layer".')
        self.stack = stack(in_features, hidden, hidden, layers, 0.0, head=True, **options)
        self.dropout = dropout
        assert self.stack.head is not None
        width = self.stack.head.weight.shape[1] * len(self.readouts) + graph_features
        # The stack's linear head costs far less after the read-out, on a row for each graph.
        self.stack.add_module("head", nn.Identity())
        self.norm = BatchNorm(width)
        self.first = Linear(width, hidden)
        self.second = Linear(hidden, out_features)

    def forward(
        self, x: Any, graphs: Graph, edge_features: Tensor | None = None, graph_features: Tensor | None = None
    ) -> Tensor:
        h = self.stack(x, graphs) if edge_features is None else self.stack(x, graphs, edge_features)
        pooled = [readout(h, graphs, reduce) for reduce in self.readouts]
        if graph_features is not None:
            pooled.append(graph_features)
        h = apply_norm(self.norm, torch.cat(pooled, -1) if len(pooled) > 1 else pooled[0])
        # On so few rows, the cost of a call decides, and torch's are the cheapest.
        h = functional.linear(h, self.first.weight, self.first.bias).relu_()
        h = functional.dropout(h, self.dropout, self.training)
        return functional.linear(h, self.second.weight, self.second.bias)
