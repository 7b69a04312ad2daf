"""Attention of every node on every other, in time linear in their number."""

from typing import Any

import torch
from torch import Tensor

from lapwave.nn.layer import Layer
from lapwave.nn.linear import Linear
from lapwave.nn.reach import GLOBAL


class GlobalAttention(Layer):
    """h′ᵥ = (vᵥ + Σᵤ ⟨qᵥ, kᵤ⟩ vᵤ / n) / (1 + Σᵤ ⟨qᵥ, kᵤ⟩ / n), over all n nodes (SGFormer; Wu et al. 2023).

    Queries and keys are each scaled to a Frobenius norm of 1. It takes `(..., nodes, in_features)` and no graph, and
    never forms the nodes × nodes matrix.

    >>> GlobalAttention(4, 8)(torch.ones(3, 4)).shape
    torch.Size([3, 8])
    """

    hops = GLOBAL

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.query = Linear(in_features, out_features)
        self.key = Linear(in_features, out_features)
        self.value = Linear(in_features, out_features)

    def forward(self, x: Any) -> Tensor:
        queries = _unit(self.query(x))
        keys = _unit(self.key(x))
        values = self.value(x)
        count = values.shape[-2]
        aggregated = queries @ (keys.mT @ values) / count
        return (values + aggregated) / (1 + queries @ keys.mean(-2, keepdim=True).mT)


def _unit(x: Tensor) -> Tensor:
    return x / torch.linalg.vector_norm(x, dim=(-2, -1), keepdim=True).clamp(min=1e-12)
