"""A reservoir: a recurrent layer on the graph whose weights are random and never trained."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.nn.features import layer_input
from lapwave.nn.reach import GLOBAL
from lapwave.sparse import SparseMatrix, linear, nodes_last, spmm

# The estimate then settles to a few percent, which is finer than any choice of `radius`.
_POWER_STEPS = 30


class EchoStateConv(nn.Module):
    """h ← tanh(W_in x + W Σᵤ wᵤᵥ hᵤ), `iterations` times from 0 (Gallicchio and Micheli 2010).

    W_in is uniform within ±`input_scaling`. W passes each unit to the next round a ring (Gallicchio and Micheli 2020),
    so it costs no product. It is scaled to a spectral radius of `radius` over that of the adjacency matrix. Below 1, a
    node's state depends mostly on its surroundings; above, on the whole graph's structure.

    >>> EchoStateConv(4, 16)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 16])
    """

    # The scale depends on all edges.
    hops = GLOBAL

    weight: Tensor

    def __init__(
        self, in_features: int, units: int, *, radius: float = 0.9, input_scaling: float = 1.0, iterations: int = 30
    ) -> None:
        super().__init__()
        if min(in_features, units, iterations) < 1:
            raise InputError(
                f"Features, units and iterations must be at least 1, not {in_features, units, iterations}."
            )
        self.radius = radius
        self.input_scaling = input_scaling
        self.iterations = iterations
        self.register_buffer("weight", torch.empty(units, in_features).uniform_(-1, 1))

    def forward(self, x: Any, graph: Graph) -> Tensor:
        driven = linear(layer_input(x, graph, self.weight.shape[1]), self.weight * self.input_scaling)
        scale = self.radius / (adjacency_radius(graph) or 1.0)
        h = driven.tanh()
        for _ in range(self.iterations - 1):
            h = spmm(graph.incoming(), h.roll(1, -1), scale=scale, addends=[(1.0, driven)]).tanh_()
        return nodes_last(h)

    def through_time(self, x: Tensor) -> Tensor:
        """The last state of h ← (1 − a) h + a tanh(W_in xₜ + W h) for `(..., times, nodes, features)` (Jaeger 2001).

        Each node reads only its own past, and W has the spectral radius `radius`. The leak a falls from 1 in the first
        unit to 0.1 in the last, so that some remember longer.
        """
        leaks = torch.logspace(0, -1, len(self.weight), device=x.device, dtype=x.dtype)
        h = x.new_zeros(*x.shape[:-3], x.shape[-2], len(self.weight))
        for step in x.unbind(-3):
            driven = step @ (self.weight.T * self.input_scaling)
            h = h.lerp(driven.add_(h.roll(1, -1), alpha=self.radius).tanh_(), leaks)
        return h

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {self.weight.shape[0]}, radius={self.radius}"


def adjacency_radius(graph: Graph) -> float:
    """About the largest singular value of A: for an undirected graph, its spectral radius. It has no gradient."""
    if graph.num_receivers != graph.num_nodes:
        raise InputError("A reservoir reads the whole graph, so it takes no block.")
    if "adjacency radius" not in graph.findings:
        graph.findings["adjacency radius"] = _largest_singular_value(graph.incoming())
    return graph.findings["adjacency radius"]


@torch.no_grad()
def _largest_singular_value(matrix: SparseMatrix) -> float:
    vector = matrix.values.new_ones(matrix.shape[1])
    length = 0.0
    for _ in range(_POWER_STEPS):
        vector = spmm(matrix.transposed(), spmm(matrix, vector))
        length = float(vector.norm())
        vector = vector / (length or 1.0)
    return length**0.5
