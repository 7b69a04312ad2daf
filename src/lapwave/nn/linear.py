"""Weights applied to node features, dense or sparse."""

from typing import Any

from torch import Tensor
from torch.nn import functional

from lapwave.messages.tensors import EdgeTensor, real
from lapwave.nn.features import Features, as_features
from lapwave.nn.layer import Layer, glorot, zero_bias
from lapwave.sparse import Activation, linear
from lapwave.sparse.replay import replayable


def receivers_linear(
    x: Features, weight: Tensor, count: int, *, addend: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    """x Wᵀ + addend + bias for the first `count` nodes only: a block's receivers."""
    if count == x.shape[0]:
        return linear(x, weight, addend=addend, bias=bias)
    if isinstance(x, Tensor):
        return linear(x[:count], weight, addend=addend, bias=bias)
    own = linear(x, weight, bias=bias)[:count]
    return own if addend is None else own + addend


@replayable
class Linear(Layer):
    """x Wᵀ + b for dense or sparse features, with an activation and dropout in the same pass.

    >>> import torch
    >>> Linear(3, 2)(torch.ones(5, 3), activation=Activation("relu")).shape
    torch.Size([5, 2])
    """

    hops = 0

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = glorot(out_features, in_features)
        self.bias = zero_bias(out_features, bias)

    def forward(self, x: Any, activation: Activation | None = None) -> Tensor:
        if isinstance(x, EdgeTensor) and activation is None:  # torch's own call is recorded, to be fused later.
            return functional.linear(x, self.weight, self.bias)
        return linear(as_features(real(x, "an activation")), self.weight, bias=self.bias, activation=activation)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {self.weight.shape[0]}"
