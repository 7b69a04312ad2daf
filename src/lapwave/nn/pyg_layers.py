"""Our layers on the operators that PyG derives from a list of edges, with its rules for loops, repeats and weights."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.graph import Bipartite, Block, Graph
from lapwave.graph.operators import attended, inverse_power
from lapwave.messages import Edges
from lapwave.nn.bounds import check_spectrum
from lapwave.nn.chebyshev import ChebConv
from lapwave.nn.edge_conv import EdgeConv
from lapwave.nn.features import Features
from lapwave.nn.gat import GATConv, GATv2Conv
from lapwave.nn.gated import GatedGCNConv
from lapwave.nn.gcn import GCNConv
from lapwave.nn.gine import GINEConv
from lapwave.nn.layer import zero_bias
from lapwave.nn.rgcn import RGCNConv
from lapwave.nn.sage import SAGEConv
from lapwave.nn.sides import AnyGraph, EdgeLayer
from lapwave.nn.transformer import TransformerConv
from lapwave.sparse import Activation, SparseMatrix, activate, linear, row_sums


class PyGGCNConv(GCNConv):
    """A node's own loop takes the place of the added one."""

    def _operator(self, graph: Graph) -> SparseMatrix:
        def build() -> SparseMatrix:
            loops = graph.loops()
            own = torch.where(loops.number > 0, loops.as_loop, self.self_loop)
            scale = inverse_power(graph.degrees - loops.weight + own, 0.5)
            others = _without_loops(graph, graph.incoming().values)
            return _matrix(graph, others, own[: graph.num_receivers]).scaled(scale, scale)

        return graph.cached(("pyg gcn", self.self_loop), build) if self.self_loop else super()._operator(graph)


class PyGSAGEConv(SAGEConv):
    """Each listed edge counts once, whatever its weight."""

    def _operator(self, graph: AnyGraph) -> SparseMatrix:
        if isinstance(graph, Bipartite):
            return super()._operator(graph.counted(self.aggregator in ("max", "max_pool")))

        def build() -> SparseMatrix:
            number, strength, _ = graph.repeats()
            if self.aggregator in ("max", "max_pool"):
                return _matrix(graph, strength * inverse_power(number, 1))
            total = _matrix(graph, _unbiased(graph, strength))
            if self.aggregator == "sum":
                return total
            return total.scaled(inverse_power(row_sums(total.pattern, _unbiased(graph, number)), 1))

        return graph.cached(("pyg sage", self.aggregator), build)


class _Unweighted(EdgeLayer):
    """Each listed edge counts once, whatever its weight."""

    def _edges(self, graph: AnyGraph) -> Edges:
        return graph.counted_messages()


class PyGGINEConv(_Unweighted, GINEConv):
    """The MLP is a copy of PyG's `nn`."""

    def __init__(self, network: nn.Module, in_features: int, edge_features: int | None) -> None:
        super().__init__(in_features, 1, edge_features=edge_features, learn_epsilon=True)
        del self.first, self.second
        self.network = network

    def _perceptron(self, h: Tensor, activation: Activation | None) -> Tensor:
        return activate(self.network(h), activation)


class PyGGatedGCNConv(_Unweighted, GatedGCNConv):
    pass


class PyGTransformerConv(_Unweighted, TransformerConv):
    pass


class PyGEdgeConv(_Unweighted, EdgeConv):
    """The MLP is a copy of PyG's `nn`. That may mix edges, so its reach is found by a trial."""

    hops: Any = None


class PyGRGCNConv(_Unweighted, RGCNConv):
    pass


class _PyGAttentive(_Unweighted):
    """One added loop takes the place of a node's own."""

    self_loops: bool

    def _looped(self, graph: Graph) -> tuple[Edges, Edges]:
        others = self._edges(graph).without_loops()
        nodes = torch.arange(graph.num_receivers, device=graph.device)
        return others, others.cached("looped", lambda: others.with_loops(nodes))

    def _operator(self, graph: Graph) -> SparseMatrix:
        def build() -> SparseMatrix:
            number = _unbiased(graph, graph.repeats().number)
            if self.self_loops:
                # A loop that is there counts 1, so that the returned attention lists it once.
                pattern = graph.incoming().pattern
                number = torch.where(pattern.rows == pattern.columns, 1, number)
            return attended(_matrix(graph, number), self.self_loops)

        return graph.cached(("pyg gat", self.self_loops), build)


class PyGGATConv(_PyGAttentive, GATConv):
    pass


class PyGGATv2Conv(_PyGAttentive, GATv2Conv):
    """PyG's messages have a bias, which attention that sums to 1 would pass on, but dropout and lone nodes do not."""

    def __init__(self, *args: Any, bias: bool, **options: Any) -> None:
        super().__init__(*args, bias=bias, **options)
        self.message_bias = zero_bias(len(self.weight), bias)

    def _messages(self, x: Features) -> Tensor:
        return linear(x, self.weight, bias=self.message_bias)


class PyGChebConv(ChebConv):
    """L = I − D^-½ Aᵀ D^-½, without loops and with the degrees out of each node. The graph may be directed."""

    needs_undirected = False

    def _operator(self, graph: Graph) -> SparseMatrix:
        # Options that were set after converting are not PyG's. A block is refused there.
        if self.laplacian != "sym" or self.lambda_max == "computed" or isinstance(graph, Block):
            return super()._operator(graph)
        lambda_max = float(self.lambda_max)

        def build() -> SparseMatrix:
            scale = graph.incoming().values.new_full((graph.num_nodes,), (2 / lambda_max) ** 0.5)
            return _laplacian(graph).scaled(scale, scale)

        if lambda_max < 2 and not graph.directed:
            check_spectrum(graph, "loopless", lambda_max, self.degree, _laplacian)
        return graph.cached(("pyg chebyshev", lambda_max), build)


def _laplacian(graph: Graph) -> SparseMatrix:
    values = _without_loops(graph, graph.incoming().values)
    degrees = values.new_zeros(graph.num_nodes).index_add(0, graph.incoming().pattern.columns, values)
    scale = inverse_power(degrees, 0.5)
    return _matrix(graph, _matrix(graph, -values).scaled(scale, scale).values, torch.ones_like(degrees))


def _matrix(graph: Graph, values: Tensor, diagonal: Tensor | None = None) -> SparseMatrix:
    incoming = graph.incoming()
    return SparseMatrix(incoming.pattern, values, diagonal, symmetric=incoming.symmetric, keeps=True)


def _without_loops(graph: Graph, values: Tensor) -> Tensor:
    pattern = graph.incoming().pattern
    return values * (pattern.rows != pattern.columns)


def _unbiased(graph: Graph, values: Tensor) -> Tensor:
    """In a sample, each value divided by its edge's chance."""
    factors = graph.incoming().factors
    return values if factors is None else values * factors
