"""The peers' networks, made of their own layers and torch's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Convolve = Callable[..., Tensor]


class Stack(nn.Module):
    """Convolutions with ReLU and dropout between them. With a norm, blocks also add their input."""

    def __init__(
        self,
        layers: list[nn.Module],
        convolve: Convolve,
        dropout: float,
        input_dropout: float = 0.0,
        norms: list[nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.convs, self.norms = nn.ModuleList(layers), nn.ModuleList(norms)
        self.convolve, self.dropout, self.input_dropout = convolve, dropout, input_dropout

    def forward(self, x: Tensor, graph: Any) -> Tensor:
        if self.input_dropout and self.training:
            kept = functional.dropout(x.values(), self.input_dropout)
            x = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), kept, x.shape)
        for i, conv in enumerate(self.convs[:-1]):
            h = self.convolve(conv, x, graph)
            x = functional.dropout((self.norms[i](h + x) if self.norms else h).relu_(), self.dropout, self.training)
        return self.convolve(self.convs[-1], x, graph)


class Decoupled(Stack):
    """A perceptron, and then a propagation without parameters."""

    def __init__(self, layers: list[nn.Module], propagation: nn.Module, convolve: Convolve, dropout: float) -> None:
        super().__init__(layers, lambda layer, x, _: layer(x), dropout)
        self.propagation, self.propagate = propagation, convolve

    def forward(self, x: Tensor, graph: Any) -> Tensor:
        return self.propagate(self.propagation, super().forward(x, graph), graph)


class InitialResidual(Stack):
    """GCNII: a linear layer, convolutions that also read its output, and a linear layer."""

    def forward(self, x: Tensor, graph: Any) -> Tensor:
        initial = self.convs[0](x).relu_()
        x = functional.dropout(initial, self.dropout, self.training)
        for conv in self.convs[1:-1]:
            x = functional.dropout(self.convolve(conv, x, graph, initial).relu_(), self.dropout, self.training)
        return self.convs[-1](x)
