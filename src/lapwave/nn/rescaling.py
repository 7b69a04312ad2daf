"""A Laplacian with its spectrum in 0 to 2, the interval on which learned polynomials are defined."""

import math
from numbers import Real
from typing import Literal, get_args

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from lapwave import spectral
from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.graph.operators import Kind, inverse_power
from lapwave.kernels.torch_internals import cannot_read_values
from lapwave.nn.bounds import check_spectrum
from lapwave.sparse import SparseMatrix

LambdaMax = float | Literal["computed"] | None

# Up to this size, all components of one size are decomposed in one dense call.
_SMALL = 128


def checked_lambda_max(kind: Kind, lambda_max: LambdaMax) -> float | Literal["computed"]:
    """The option with its default filled in: 2 bounds a normalised Laplacian, but no number bounds D − A."""
    check_choice("laplacian", kind, get_args(Kind))
    if lambda_max is None:
        return "computed" if kind == "combinatorial" else 2.0
    return "computed" if lambda_max == "computed" else checked_bound(lambda_max)


def checked_bound(lambda_max: object) -> float:
    """A number that can bound a spectrum."""
    if not isinstance(lambda_max, Real) or not 0 < float(lambda_max) < math.inf:
        raise InputError(f"`lambda_max` must be a positive number, not {lambda_max!r}.")
    return float(lambda_max)


def bounded_laplacian(graph: Graph, kind: Kind | Literal["gcn"], lambda_max: float, degree: int) -> SparseMatrix:
    """The Laplacian, or I − P for "gcn", if `lambda_max` bounds it closely enough for a polynomial of this degree."""
    if kind == "combinatorial" or lambda_max < 2:
        # The `rw` Laplacian has the eigenvalues of `sym`.
        check_spectrum(
            graph, kind, lambda_max, degree, lambda whole: _laplacian(whole, "sym" if kind == "rw" else kind)
        )
    return _laplacian(graph, kind)


def _laplacian(graph: Graph, kind: Kind | Literal["gcn"]) -> SparseMatrix:
    return _gcn_laplacian(graph) if kind == "gcn" else graph.laplacian(kind)


def _gcn_laplacian(graph: Graph) -> SparseMatrix:
    """I − P = D̃^-½ (D − A) D̃^-½."""

    def build() -> SparseMatrix:
        scale = (graph.degrees + 1).rsqrt()
        return graph.laplacian("combinatorial").scaled(scale, scale)

    return graph.cached("I - P", build)


def rescaled_laplacian(graph: Graph, kind: Kind, lambda_max: float | Literal["computed"], degree: int) -> SparseMatrix:
    """2L / λmax. A computed λmax is each component's own, so a graph is scaled alike alone and in a batch."""
    laplacian: SparseMatrix
    if lambda_max == "computed":
        laplacian = graph.laplacian(kind)
    else:
        laplacian = bounded_laplacian(graph, kind, lambda_max, degree)
    if lambda_max == 2:
        return laplacian

    def build() -> SparseMatrix:
        if lambda_max == "computed":
            highest = _component_lambda_max(graph, kind).to(laplacian.dtype).to(graph.device)
        else:
            highest = laplacian.values.new_full((graph.num_nodes,), lambda_max)
        # No edge leaves a component, so this scales its rows by 2 / λmax, and keeps them symmetric.
        scale = inverse_power(highest / 2, 0.5)
        return laplacian.scaled(scale, scale)

    return laplacian.cached(("rescaled", lambda_max), build)


def _component_lambda_max(graph: Graph, kind: Kind) -> Tensor:
    """For each node, the largest eigenvalue of its component."""
    if cannot_read_values() and not torch.compiler.is_dynamo_compiling():
        raise InputError(
            "A trace cannot compute `lambda_max`, and would keep this graph's for all others. Give the layer a number. "
            "If the graph is a constant of the trace, call the layer on it once beforehand."
        )
    kind = "sym" if kind == "rw" else kind  # They have the same eigenvalues.
    labels = graph.components().numpy(force=True)
    sizes = np.bincount(labels)[labels]
    order = np.lexsort((labels, sizes))
    laplacian, adjacency = graph.laplacian(kind).to_scipy(), graph.to_scipy()
    highest = np.empty(graph.num_nodes)
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        if size <= _SMALL:
            highest[members] = np.linalg.eigvalsh(_diagonal_blocks(laplacian, members))[:, -1:]
            continue
        for nodes in members:
            part = graph if size == graph.num_nodes else Graph.from_adjacency(adjacency[nodes][:, nodes])
            highest[nodes] = spectral.lambda_max(part.laplacian(kind))
    return torch.from_numpy(highest)


def _diagonal_blocks(matrix: scipy.sparse.csr_array, members: np.ndarray) -> np.ndarray:
    """The dense `(components, size, size)` blocks of the components whose nodes are the rows of `members`."""
    size = members.shape[1]
    entries = matrix[members.ravel()][:, members.ravel()].tocoo()
    blocks = np.zeros((members.size, size))
    np.add.at(blocks, (entries.row, entries.col % size), entries.data)
    return blocks.reshape(-1, size, size)
