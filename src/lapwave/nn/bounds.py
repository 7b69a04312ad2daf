"""Refuse a `lambda_max` that a graph's eigenvalues pass. Beyond it a polynomial blows up."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.kernels.torch_internals import assert_async
from lapwave.sparse import SparseMatrix, spmm
from lapwave.sparse.backends import is_symbolic
from lapwave.spectral.lanczos import lanczos

# A bound that was rounded down does no harm, as long as no Chebyshev term, at most 1 within it, grows past this.
_MOST_GROWTH = 4 / 3
# Lanczos iteration finds any eigenvalue that a polynomial of this degree would amplify much.
_LANCZOS_STEPS = 30
# Traced code repeats its check in every call, so it takes few steps.
_POWER_STEPS = 8

Build = Callable[[Graph], SparseMatrix]


def check_spectrum(graph: Graph, kind: str, lambda_max: float, degree: int, build: Build) -> None:
    """Refuse a bound under the largest eigenvalue of `build(graph)`, a symmetric Laplacian with the name `kind`.

    That eigenvalue is estimated from below, so a true bound always passes. The graph keeps the outcome.
    """
    key = kind, lambda_max, degree
    if graph.findings.get(key) == 0:
        return
    if key not in graph.findings and _is_traced(graph):
        message = "`lambda_max` is less than the largest eigenvalue of this graph's Laplacian."
        assert_async(_by_power_iteration(_constant(build(graph))) <= _limit(lambda_max, degree), message)
        return
    if graph.cut_from is not None and not _offending(graph.cut_from, key, build):
        return
    if highest := _offending(graph, key, build):
        raise InputError(
            f"`lambda_max` is {lambda_max:g}, but this graph's {kind} Laplacian has an eigenvalue of at least "
            f"{highest:.4g}, where the layer's polynomial blows up. Give a bound, such as "
            "`lapwave.lambda_max(graph.laplacian(kind))`; 2 holds for every kind but the combinatorial one."
        )


def _is_traced(graph: Graph) -> bool:
    return torch.compiler.is_compiling() or is_symbolic() or graph.device.type == "meta"


def _constant(matrix: SparseMatrix) -> SparseMatrix:
    assert matrix.diagonal is not None
    return SparseMatrix(matrix.pattern, matrix.values.detach(), matrix.diagonal.detach(), symmetric=True, keeps=True)


def _limit(lambda_max: float, degree: int) -> float:
    """Beyond 1, Tₖ(s) = cosh(k acosh s). This allows 4% up to degree 2, and 0.16% at degree 10."""
    return lambda_max * (1 + math.cosh(math.acosh(_MOST_GROWTH) / max(degree, 2))) / 2


def _offending(graph: Graph, key: tuple[str, float, int], build: Build) -> float:
    """The eigenvalue that was found above the bound, or 0."""
    if key not in graph.findings:
        limit = _limit(*key[1:])
        highest = _by_lanczos(_constant(build(graph)), limit)
        graph.findings[key] = highest if highest > limit else 0.0
    return graph.findings[key]


def _by_lanczos(matrix: SparseMatrix, limit: float) -> float:
    """A lower bound on the largest eigenvalue. It is close, unless the diagonal alone shows that `limit` holds."""
    assert matrix.diagonal is not None
    largest = float(matrix.diagonal.max()) if matrix.shape[0] else 0.0
    # D − A ≤ 2D, and scaling both sides keeps that so.
    if 2 * largest <= limit:
        return 0.0
    diagonal, off_diagonal = next(lanczos(matrix, 1 / largest, _LANCZOS_STEPS))
    return largest * float(np.linalg.eigvalsh(np.diag(diagonal) + np.diag(off_diagonal, -1))[-1])


def _by_power_iteration(matrix: SparseMatrix) -> Tensor:
    """A looser lower bound, with no branch on the data."""
    assert matrix.diagonal is not None
    nodes = torch.arange(matrix.shape[0], dtype=matrix.dtype, device=matrix.device)
    vector = matrix.diagonal * (nodes + 1).square().sin()
    for _ in range(_POWER_STEPS):
        vector = spmm(matrix, torch.nn.functional.normalize(vector, dim=0))
    return vector.norm()
