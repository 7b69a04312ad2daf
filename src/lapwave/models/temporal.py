"""Networks over a graph and time. Each takes `(..., times, nodes, features)` and gives a state for each node."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.nn import ChebConv, EchoStateConv

_KERNEL = 3
_STRIDE = 2


class STGCN(nn.Module):
    """Gated convolutions in time, with a `ChebConv` between each two (Yu et al. 2018).

    Each convolution in time has three taps and a stride of two, so `layers` graph layers read the last
    2^(`layers` + 2) − 1 `times`, and leave one. The result is `(..., nodes, out_features)`.

    >>> STGCN(1, 8, 4)(torch.ones(15, 3, 1), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 4])
    """

    def __init__(self, in_features: int, hidden: int, out_features: int, layers: int = 2, *, degree: int = 2) -> None:
        super().__init__()
        self.out_features = out_features
        self.times = 2 ** (layers + 2) - 1
        widths = zip([in_features, *[hidden] * layers], [*[hidden] * layers, out_features], strict=True)
        self.temporal = nn.ModuleList(nn.Linear(_KERNEL * before, 2 * after) for before, after in widths)
        self.spatial = nn.ModuleList(ChebConv(hidden, hidden, degree) for _ in range(layers))

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        if x.dim() < 3 or x.shape[-3] < self.times:
            raise InputError(f"x must be (..., {self.times} or more times, nodes, features), but is {tuple(x.shape)}.")
        h = _gated(self.temporal[0], x[..., -self.times :, :, :])
        for spatial, temporal in zip(self.spatial, self.temporal[1:], strict=True):
            h = _gated(temporal, h + spatial(h, graph).relu())
        return h.squeeze(-3)


def _gated(taps: nn.Module, x: Tensor) -> Tensor:
    steps = x.shape[-3] - _KERNEL + 1
    return functional.glu(taps(torch.cat([x[..., tap : tap + steps : _STRIDE, :, :] for tap in range(_KERNEL)], -1)))


class GraphReservoir(nn.Module):
    """Each node's last state h in an echo-state reservoir, and Pᵏh up to `hops`, where P is the mean over neighbours.

    This is the encoder of SGP (Cini et al. 2023). It has nothing to train, so its states are computed once. The result
    is `(..., nodes, (hops + 1) × units)`.

    >>> GraphReservoir(1, 8)(torch.ones(20, 3, 1), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 24])
    """

    def __init__(self, in_features: int, units: int, *, hops: int = 2, radius: float = 0.9) -> None:
        super().__init__()
        self.powers = hops
        self.out_features = (hops + 1) * units
        self.reservoir = EchoStateConv(in_features, units, radius=radius, input_scaling=0.5)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        states = [self.reservoir.through_time(x)]
        for _ in range(self.powers):
            states.append(graph.mean_operator() @ states[-1])
        return torch.cat(states, -1)
