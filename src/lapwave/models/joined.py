"""A network with several inputs."""

from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.nn import Linear
from lapwave.nn.features import as_features, drop_features
from lapwave.nn.reach import hops_of
from lapwave.sparse import Activation, linear
from lapwave.sparse.replay import replay, replayable


@replayable
class Joined(nn.Module):
    """body(relu(Σᵢ Xᵢ Wᵢᵀ + b)): inputs of the given `widths`, dense or sparse, meet in one layer of `hidden`.

    This equals a linear layer on the inputs side by side, but none is copied or made dense.

    >>> import torch, lapwave as lw
    >>> net = Joined([4, 1], 16, lw.models.GCN(16, 16, 2))
    >>> net([torch.ones(3, 4), torch.ones(3, 1)], Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    def __init__(
        self, widths: Sequence[int], hidden: int, body: nn.Module, dropout: float = 0.0, input_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.stems = nn.ModuleList(Linear(width, hidden, bias=i == 0) for i, width in enumerate(widths))
        self.body = body
        self.dropout = dropout
        self.input_dropout = input_dropout

    @property
    def hops(self) -> float:
        return hops_of(self.body)

    def forward(self, inputs: Sequence[Any], graph: Graph) -> Tensor:
        """`input_dropout` acts on the first input only."""
        return replay(self, self._pass, inputs, graph)

    def _pass(self, inputs: Sequence[Any], graph: Graph) -> Tensor:
        first, *stems = cast(Sequence[Linear], self.stems)
        x, *others = inputs
        total = None
        for stem, other in zip(stems, others, strict=True):
            total = linear(as_features(other), stem.weight, addend=total)
        x = drop_features(as_features(x), self.input_dropout if self.training else 0.0)
        activation = Activation("relu", self.dropout if self.training else 0.0)
        return self.body(linear(x, first.weight, addend=total, bias=first.bias, activation=activation), graph)
