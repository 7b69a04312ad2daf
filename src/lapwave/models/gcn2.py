"""GCNII: a GCN that keeps improving with depth."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.models.network import graph_of_each_layer
from lapwave.nn import GCNIIConv, Linear
from lapwave.nn.features import as_features, drop_features
from lapwave.nn.reach import hops_of
from lapwave.sparse import Activation
from lapwave.sparse.replay import replay, replayable


@replayable
class GCNII(nn.Module):
    """A linear layer, `layers` of `GCNIIConv`, and a linear layer (Chen et al. 2020).

    Each layer mixes in a share `alpha` of the first one's output, and its weights count for
    β = ln(`strength` / depth + 1). As in the paper, dropout acts on the input too unless `input_dropout` is set.

    >>> import torch
    >>> GCNII(4, 16, 2, layers=8)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 16,
        dropout: float = 0.5,
        *,
        alpha: float = 0.1,
        strength: float = 0.5,
        input_dropout: float | None = None,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout
        self.first = Linear(in_features, hidden)
        self.head = Linear(hidden, out_features)
        betas = (math.log(strength / depth + 1) for depth in range(1, layers + 1))
        self.convs = nn.ModuleList(GCNIIConv(hidden, alpha, beta) for beta in betas)

    @property
    def hops(self) -> float:
        return sum(map(hops_of, self.convs))

    def forward(self, x: Any, graph: Graph | Sequence[Graph]) -> Tensor:
        return replay(self, self._pass, x, graph)

    def _pass(self, x: Any, graph: Graph | Sequence[Graph]) -> Tensor:
        input_dropout, dropout = (self.input_dropout, self.dropout) if self.training else (0.0, 0.0)
        initial = self.first(drop_features(as_features(x), input_dropout), Activation("relu"))
        h = drop_features(initial, dropout)
        for conv, edges in zip(self.convs, graph_of_each_layer(graph, len(self.convs)), strict=True):
            h = conv(h, edges, Activation("relu", dropout), initial=initial)
        return self.head(h)
