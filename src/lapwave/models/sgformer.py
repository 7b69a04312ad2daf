"""A graph transformer whose cost is linear in the nodes and edges."""

from typing import Any

from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.models.spatial import GCN
from lapwave.nn import GlobalAttention, LayerNorm, Linear
from lapwave.nn.features import as_features, drop_features
from lapwave.nn.norms import apply_norm
from lapwave.nn.reach import GLOBAL
from lapwave.sparse import Activation


class SGFormer(nn.Module):
    """One layer of `GlobalAttention` beside a GCN, mixed and then read out by a linear layer (Wu et al. 2023).

    Attention has the share `attention_share`, and the rate of dropout `attention_dropout`. The GCN has `layers` of
    `hidden` features, and takes the other `options`. If those name a `norm`, the attention has layer norms.

    >>> import torch
    >>> SGFormer(4, 16, 2)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    hops = GLOBAL

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 4,
        dropout: float = 0.5,
        *,
        attention_share: float = 0.2,
        attention_dropout: float = 0.2,
        input_dropout: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.attention_share = attention_share
        self.attention_dropout = attention_dropout
        self.input_dropout = input_dropout
        self.first = Linear(in_features, hidden)
        self.first_norm = LayerNorm(hidden) if options.get("norm") else None
        self.attention = GlobalAttention(hidden, hidden)
        self.second_norm = LayerNorm(hidden) if options.get("norm") else None
        self.gcn = GCN(in_features, hidden, hidden, layers, dropout, **options)
        self.head = Linear(hidden, out_features)

    def forward(self, x: Any, graph: Graph) -> Tensor:
        x = drop_features(as_features(x), self.input_dropout if self.training else 0.0)
        rate = self.attention_dropout if self.training else 0.0
        h = apply_norm(self.first_norm, self.first(x), Activation("relu", rate))
        attended = apply_norm(self.second_norm, (self.attention(h) + h) / 2, Activation(dropout=rate))
        return self.head(self.gcn(x, graph).lerp(attended, self.attention_share))
