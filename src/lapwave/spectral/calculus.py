"""Differences along edges: the gradient, its adjoint, and the energy that they measure."""

from typing import Any, Literal

import torch

from lapwave.errors import InputError
from lapwave.graph import Graph, Laplacian
from lapwave.graph.checks import check_graph
from lapwave.graph.operators import inverse_power
from lapwave.sparse import SparseMatrix, as_signal, nodes_first
from lapwave.sparse.signals import signal_on
from lapwave.spectral.differences import differences_for

GradientKind = Literal["combinatorial", "sym"]


def gradient(graph: Graph, x: Any, kind: GradientKind = "combinatorial") -> Any:
    """√w (x[target] − x[source]) for each edge of `graph.edges()`; `sym` first divides x by √degree.

    `(nodes,)` gives `(edges,)`, and `(..., nodes, features)` gives `(..., edges, features)`.

    >>> gradient(Graph.from_edges([0, 1], [1, 2], [1, 4]), [1.0, 2.0, 5.0])
    array([1., 6.])
    """
    if loops := differences_for(graph, x, kind):
        return loops.gradient(x)
    return _incidence(graph, kind) @ x


def divergence(graph: Graph, flow: Any, kind: GradientKind = "combinatorial") -> Any:
    """What flows into each node less what flows out. It is the gradient's adjoint, so div grad x = Lx.

    >>> divergence(Graph.from_edges([0, 1], [1, 2], [1, 4]), [1.0, 6.0])
    array([ -1., -11.,  12.])
    """
    if loops := differences_for(graph, flow, kind, is_flow=True):
        return loops.divergence(flow)
    incidence = _incidence(graph, kind)
    if (rows := len(nodes_first(as_signal(flow)[0]))) != graph.num_edges:
        raise InputError(
            f"The graph has {graph.num_edges} edges, but the flow has {rows} rows. Give one for each edge, "
            "in the order of `graph.edges()`."
        )
    return graph.cached(("divergence", kind), lambda: incidence.T) @ flow


def dirichlet_energy(graph: Graph, x: Any, kind: GradientKind = "combinatorial") -> Any:
    """xᵀLx = ‖grad x‖², for each signal: the node axis is summed away. It is 0 for the smoothest signals.

    >>> float(dirichlet_energy(Graph.from_edges([0, 1], [1, 2], [1, 4]), [1.0, 2.0, 5.0]))
    37.0
    """
    if loops := differences_for(graph, x, kind):
        return loops.energy(x)
    laplacian = _laplacian(graph, kind)
    signal, restore = signal_on(graph.device, x)
    # A large mean cancels in this sum and takes digits with it. D − A does not see the mean, so it can go.
    wide = signal.to(laplacian.dtype)
    nodes = -min(signal.dim(), 2)
    if kind == "combinatorial":
        wide = wide - wide.detach().mean(nodes, keepdim=True)
    return restore(((laplacian @ wide) * wide).sum(nodes).clamp(min=0).to(signal.dtype))


def _laplacian(graph: Graph, kind: GradientKind) -> Laplacian:
    check_graph(graph)
    if kind not in ("combinatorial", "sym"):
        raise InputError(f"Only the 'combinatorial' and 'sym' Laplacians come from a gradient, not {kind!r}.")
    return graph.laplacian(kind)


def _incidence(graph: Graph, kind: GradientKind) -> SparseMatrix:
    laplacian = _laplacian(graph, kind)

    def build() -> SparseMatrix:
        source, target, weight = graph.edges()
        edge = torch.arange(len(weight), device=graph.device)
        root = inverse_power(weight, -0.5)
        places = torch.stack([edge.repeat(2), torch.cat([source, target])])
        shape = len(weight), graph.num_nodes
        entries = torch.sparse_coo_tensor(places, torch.cat([-root, root]), shape, check_invariants=False)
        matrix = SparseMatrix.from_matrix(entries)
        return matrix.scaled(right=inverse_power(laplacian.degrees, 0.5)) if kind == "sym" else matrix

    return graph.cached(("incidence", kind), build)
