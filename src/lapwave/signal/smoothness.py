"""Over-smoothing: how alike a graph has made the nodes' features, where that ends, and how fast."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import scipy.sparse
import torch
from torch import Tensor, nn

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.graph.edges import checked_ids
from lapwave.graph.operators import inverse_power
from lapwave.signal.tracing import tracing
from lapwave.sparse import SparseMatrix, nodes_first, nodes_last
from lapwave.sparse.conversion import is_sparse
from lapwave.sparse.products import check_signal
from lapwave.sparse.signals import signal_on
from lapwave.spectral import dirichlet_energy, fourier_basis, lambda_max
from lapwave.spectral.symmetry import null_space

# Features measured at a time, so that a wide or sparse matrix is never held whole in float64.
_COLUMNS = 128


class Smoothness(NamedTuple):
    """Measures of the features H. The first four are 0 where they are perfectly smooth.

    Attributes:
        energy: tr Hᵀ(D − A)H. It is 0 if each component is constant, which is not where a GCN ends.
        normalized_energy: tr Hᵀ(I − P)H with the GCN's operator P (Cai and Wang 2020).
        cosine_distance: the weighted mean of 1 − cos over the edges between distinct nodes (Chen et al. 2020).
            A row of zeros is at ½ from any other row.
        limit_distance: ‖H − `smoothing_limit`(H)‖ (Oono and Suzuki 2020).
        norm: ‖H‖. Features that only shrink lose energy too, so compare the energies with its square.
    """

    energy: float
    normalized_energy: float
    cosine_distance: float
    limit_distance: float
    norm: float


@torch.no_grad()
def smoothness(graph: Graph, x: Any) -> Smoothness:
    """The `Smoothness` of dense or sparse features, in float64. A batch counts as so many more features.

    >>> round(smoothness(Graph.from_edges([0, 1], [1, 2]), [1.0, 2.0, 4.0]).energy, 9)
    5.0
    """
    looped = _looped(graph)
    squares = sum((block.square().sum(1) for block in _blocks(graph, x)), torch.zeros_like(graph.degrees))
    inverse_lengths = inverse_power(squares, 0.5)[:, None]
    sums = squares.new_zeros(4)
    for block in _blocks(graph, x):
        # The limit has no normalised energy, and left in, its rounding would hide a small rest.
        rest = block - smoothing_limit(graph, block)
        parts = (
            dirichlet_energy(graph, block),
            dirichlet_energy(looped, rest, "sym"),
            dirichlet_energy(graph, block * inverse_lengths) / 2,
            rest.square(),
        )
        sums += torch.stack([part.sum() for part in parts])
    energy, normalized, angles, distance = sums.tolist()
    source, target, weight = graph.edges()
    total_weight = float(weight[source != target].sum()) or 1.0
    return Smoothness(energy, normalized, angles / total_weight, distance**0.5, float(squares.sum()) ** 0.5)


def smoothness_by_layer(
    model: nn.Module, x: Any, graph: Graph, *, edges: Any = None, layers: Iterable[nn.Module] | None = None
) -> list[Smoothness]:
    """The `Smoothness` of what enters each layer of `model(x, graph)`, and then of the model's output.

    So item k is taken after k layers, with their residuals, norms and activations. The model runs once, in
    evaluation mode, and is left as it was. An output without a row for each node is not measured.

    Args:
        edges: what the model takes in place of the graph, such as PyG's `edge_index` or a dense matrix.
        layers: the modules to count. By default, the innermost ones that are called with a graph or `edges`.

    >>> from lapwave.models import GCN
    >>> len(smoothness_by_layer(GCN(4, 8, 2, layers=5), torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])))
    6
    """
    _looped(graph)
    edges = graph if edges is None else edges

    def measure(arguments: list[Any]) -> Smoothness | None:
        others = [value for value in arguments if value is not edges and not isinstance(value, Graph)]
        if layers is None and len(others) == len(arguments):
            return None
        return next((smoothness(graph, value) for value in others if _has_node_rows(value, graph)), None)

    modes = {module: module.training for module in model.modules()}
    watched = modes if layers is None else layers
    try:
        with torch.no_grad(), tracing(watched, measure, innermost=layers is None) as measures:
            output = model.eval()(x, edges)
    finally:
        for module, training in modes.items():
            module.training = training
    return [*measures, smoothness(graph, output)] if _has_node_rows(output, graph) else measures


def smoothing_limit(graph: Graph, x: Any) -> Any:
    """The limit of Pᵏx for the GCN's operator P: in each component, x projected onto √(degree + 1).

    It has the shape of `x`, `(nodes,)` or `(..., nodes, features)`, and is differentiable in `x`.

    >>> smoothing_limit(Graph.from_edges([0, 1], [1, 2]), [1.0, 2.0, 3.0]).round(4)
    array([1.8427, 2.2569, 1.8427])
    """
    labels, entries = _limit_space(graph)
    signal, restore = signal_on(graph.device, x)
    rows = nodes_first(signal)
    check_signal(rows, graph.num_nodes, graph.device)
    entries = entries.view(-1, *[1] * (rows.dim() - 1))
    weighted = entries * rows
    shares = torch.zeros_like(weighted).index_add(0, labels, weighted)
    return restore(nodes_last(entries * shares[labels]).to(signal.dtype))


def smoothing_rate(graph: Graph) -> float:
    """The largest modulus λ among P's eigenvalues other than 1; 1 − λ is the spectral gap.

    A GCN layer without bias multiplies the distance to the limit by at most sλ, where s is the largest singular
    value of its weight (Oono and Suzuki 2020). It takes one eigenvector more than there are components. On over
    400 nodes, where a negative eigenvalue sets the rate or nearly does, the result may be up to 0.02 too high.

    >>> round(smoothing_rate(Graph.from_edges([0, 1], [1, 2])), 9)
    0.5
    """
    components = len(_limit_space(graph)[0].unique())
    if components == graph.num_nodes:
        return 0.0
    laplacian = _looped(graph).laplacian("sym")
    gap = float(fourier_basis(laplacian, components + 1).eigenvalues[-1])
    return max(1 - gap, lambda_max(laplacian) - 1, 0.0)


def receptive_field(graph: Graph, nodes: Any, hops: int) -> Tensor:
    """The rising ids of all nodes whose features reach one of `nodes` in `hops` steps or fewer along the edges.

    >>> receptive_field(Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 4], directed=True), 3, hops=2)
    tensor([1, 2, 3])
    """
    starts = checked_ids(torch.as_tensor(nodes).reshape(-1), "nodes").cpu()
    if len(outside := starts[(starts < 0) | (starts >= graph.num_nodes)]):
        raise InputError(f"The graph has nodes 0 to {graph.num_nodes - 1}, so there is no node {int(outside[0])}.")
    if not isinstance(hops, Integral) or hops < 0:
        raise InputError(f"`hops` must be a whole number from 0 up, not {hops!r}.")
    backwards = graph.incoming().to_scipy() != 0
    steps = scipy.sparse.csgraph.dijkstra(backwards, indices=starts.numpy(), limit=hops, min_only=True)
    return torch.from_numpy((steps <= hops).nonzero()[0]).to(graph.device)


def _looped(graph: Graph) -> Graph:
    """The constant graph of A + I, whose `sym` Laplacian is I − P."""
    check_graph(graph)

    def build() -> Graph:
        graph.laplacian()  # Refuses a directed graph and a block.
        identity = scipy.sparse.eye_array(graph.num_nodes)
        return Graph.from_adjacency(graph.to_scipy() + identity).to(graph.device)

    return graph.cached("looped", build)


def _limit_space(graph: Graph) -> tuple[Tensor, Tensor]:
    looped = _looped(graph)
    return looped.cached("null space", lambda: null_space(looped.laplacian("sym")))


def _has_node_rows(value: Any, graph: Graph) -> bool:
    is_signal = isinstance(value, SparseMatrix) or is_sparse(value)
    is_signal = is_signal or (isinstance(value, Tensor) and value.is_floating_point() and value.dim() > 0)
    return is_signal and value.shape[-min(len(value.shape), 2)] == graph.num_nodes


def _blocks(graph: Graph, x: Any) -> Iterator[Tensor]:
    """The features as dense `(nodes, a few columns)` in the type of the graph's weights."""
    if isinstance(x, SparseMatrix) or is_sparse(x):
        matrix = SparseMatrix.from_matrix(x).to_scipy().tocsc()
        starts = range(0, matrix.shape[1], _COLUMNS)
        blocks: Iterable[Tensor] = (torch.from_numpy(matrix[:, i : i + _COLUMNS].toarray("C")) for i in starts)
    else:
        blocks = nodes_first(signal_on(graph.device, x)[0]).unsqueeze(-1).flatten(1).split(_COLUMNS, 1)
    for block in blocks:
        block = block.to(graph.degrees)
        check_signal(block, graph.num_nodes, graph.device)
        yield block
