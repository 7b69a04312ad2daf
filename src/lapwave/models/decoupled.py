"""Networks that transform each node's features first, and then filter the logits on the graph."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.graph import Block, Graph
from lapwave.models.blocks import check_takes_blocks
from lapwave.models.mlp import MLP
from lapwave.models.network import graph_of_each_layer
from lapwave.nn import FilterConv, Linear, PageRankConv
from lapwave.nn.reach import hops_of
from lapwave.sparse import Activation, activate
from lapwave.sparse.replay import replay, replayable


class SGC(nn.Module):
    """P^degree X Wᵀ + b: a GCN without its activations (Wu et al. 2019). It has no hidden layer.

    >>> SGC(4, out_features=2)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    def __init__(self, in_features: int, out_features: int, *, degree: int = 2) -> None:
        super().__init__()
        self.linear = Linear(in_features, out_features, bias=False)
        self.filter = PageRankConv(degree, alpha=0.0)
        self.bias = nn.Parameter(torch.zeros(out_features))

    @property
    def hops(self) -> float:
        return hops_of(self.filter)

    def forward(self, x: Any, graph: Graph) -> Tensor:
        return activate(self.filter(self.linear(x), graph), None, self.bias)


@replayable
class Decoupled(nn.Module):
    """h(L) MLP(X) for any layer `filter` that keeps its input's shape, such as a `FilterConv`.

    `filter_dropout` is the rate between the two. Other options are those of `MLP`, which has `layers` layers.

    >>> net = Decoupled(FilterConv(10, "jacobi", channels=2), 4, hidden=16, out_features=2)
    >>> net(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        filter: nn.Module,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        filter_dropout: float = 0.0,
        drop_edge: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.mlp = MLP(in_features, hidden, out_features, layers, dropout, **options)
        self.filter = filter
        self.filter_dropout = filter_dropout
        self.drop_edge = drop_edge

    @property
    def hops(self) -> float:
        return self.mlp.hops + hops_of(self.filter)

    def forward(self, x: Any, graph: Graph) -> Tensor:
        return replay(self, self._pass, x, graph)

    def _pass(self, x: Any, graph: Graph) -> Tensor:
        h = self._for_block(x) if isinstance(graph, Block) else self.mlp(x, graph)
        if self.training:
            h = activate(h, Activation(dropout=self.filter_dropout))
            (graph,) = graph_of_each_layer(graph, 1, self.drop_edge)
        return self.filter(h, graph)

    def _for_block(self, x: Any) -> Tensor:
        """The MLP's rows for all of a block's nodes, since the filter reads its senders too."""
        self.mlp.check_takes_blocks()
        h = self.mlp(x, None)
        check_takes_blocks(self.filter, h.shape[-1])
        return h


@replayable
class APPNP(Decoupled):
    """Personalised PageRank after an MLP (Gasteiger et al. 2019). Other arguments are those of `Decoupled`."""

    def __init__(self, *sizes: Any, degree: int = 10, alpha: float = 0.1, **options: Any) -> None:
        super().__init__(PageRankConv(degree, alpha), *sizes, **options)


class GPRGNN(Decoupled):
    """Σₖ γₖ Pᵏ after an MLP, with learned γ that start as APPNP's (Chien et al. 2021). See `Decoupled`."""

    def __init__(self, *sizes: Any, degree: int = 10, alpha: float = 0.1, **options: Any) -> None:
        # Powers of a high degree are too alike for their weights to be recovered from a response.
        learned = FilterConv(degree, "hops", PageRankConv(degree, alpha).hop_weights(), laplacian="gcn")
        super().__init__(learned, *sizes, **options)


class ChebNetII(Decoupled):
    """A filter learned by its values at the Chebyshev nodes, after an MLP (He et al. 2022). See `Decoupled`."""

    def __init__(self, *sizes: Any, degree: int = 10, **options: Any) -> None:
        super().__init__(FilterConv(degree, "interpolation", nonnegative=True), *sizes, **options)


class BernNet(Decoupled):
    """A learned Bernstein filter that is never negative, after an MLP (He et al. 2021). See `Decoupled`."""

    def __init__(self, *sizes: Any, degree: int = 10, **options: Any) -> None:
        super().__init__(FilterConv(degree, "bernstein", nonnegative=True), *sizes, **options)
