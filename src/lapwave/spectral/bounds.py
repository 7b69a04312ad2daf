"""An upper bound on a Laplacian's eigenvalues. Past its interval, a polynomial filter blows up."""

import math

import scipy
import torch

from lapwave.errors import InputError
from lapwave.graph import Laplacian
from lapwave.graph.parts import from_each_part
from lapwave.sparse import SparseMatrix
from lapwave.sparse.backends import widest_type
from lapwave.spectral.host import on_host
from lapwave.spectral.lanczos import fast_lanczos
from lapwave.spectral.symmetry import check_laplacian, symmetric_form

# These three are promised in the docstring of `lambda_max`.
_DENSE_NODES = 400
_SLACK = 0.01
_RISK = 1e-9
_STEPS_BETWEEN_CHECKS = 6


def lambda_max(laplacian: Laplacian) -> float:
    """A bound on the largest eigenvalue, at most 1.02% too high. It is kept, and carries no gradient.

    Up to 400 nodes it is exact, rounded up. Beyond, Lanczos iteration runs until its own coefficients show that
    only a start with a chance under 10⁻⁹ could have left it 1% short, and that 1% is added. It never exceeds
    the bound that the degrees give: 2, or for D − A the largest dᵤ + dᵥ over the edges.

    >>> import lapwave as lw
    >>> round(lambda_max(lw.Graph.from_edges([0, 1], [1, 2], [10, 10]).laplacian()), 9)
    30.0
    """
    check_laplacian(laplacian, takes_parts=True)
    return laplacian.cached("lambda max", lambda: _bound(laplacian))


def _bound(laplacian: Laplacian) -> float:
    if widest_type(laplacian.device) != torch.float64:
        laplacian = on_host(laplacian)
    matrix = symmetric_form(laplacian)
    parts = matrix.pattern.parts
    if not any(from_each_part(_has_edges(matrix), parts)):
        return 0.0
    ceiling = max(from_each_part(_degree_bound(laplacian), parts))
    if parts or matrix.shape[0] > _DENSE_NODES:
        return ceiling * _lanczos_bound(matrix if parts else matrix.localized()[0], 1 / ceiling)
    rounding = _DENSE_NODES * torch.finfo(matrix.dtype).eps
    return min(ceiling, float(torch.linalg.eigvalsh(matrix.to_dense().cpu())[-1]) * (1 + rounding))


def _has_edges(matrix: SparseMatrix) -> bool:
    """Whether any entry off the diagonal is not 0. The first few nearly always tell."""
    pattern = matrix.pattern
    if any(matrix.values[:2].tolist()) and not pattern.num_loops and not pattern.parts:
        return True
    return bool(((matrix.values != 0) & (pattern.rows != pattern.columns)).any())


def _degree_bound(laplacian: Laplacian) -> float:
    """The bound that the degrees give."""
    if laplacian.kind != "combinatorial":
        return 2.0
    pattern = laplacian.pattern
    degrees = laplacian.degrees.detach()
    sums = degrees.index_select(0, pattern.rows).add_(degrees.index_select(0, pattern.columns))
    return float(sums.max()) if len(sums) else 0.0


def _lanczos_bound(matrix: SparseMatrix, scale: float) -> float:
    """A bound on the eigenvalues of scale · M, which lie in [0, 1]. It fails with a chance under `_RISK`."""
    nodes = sum(from_each_part(matrix.shape[0], matrix.pattern.parts))
    # A random unit vector's squared part along any one direction is below this with a chance under the risk.
    least_weight = _RISK**2 * math.pi / (2 * nodes)
    for diagonal, off_diagonal in fast_lanczos(matrix, scale, _STEPS_BETWEEN_CHECKS):
        if not math.isfinite(diagonal[-1]):
            raise InputError("The weights are too large or too small for float64 to hold their sums. Rescale them.")
        bound = _largest_ritz_value(diagonal, off_diagonal) / (1 - _SLACK)
        if bound >= 1 or _weight_beyond(bound, diagonal, off_diagonal) < least_weight:
            break
    return min(bound, 1.0)


def _largest_ritz_value(diagonal: list[float], off_diagonal: list[float]) -> float:
    """The largest Ritz value, to seven digits. SciPy's own wrapper would take ten times as long as LAPACK."""
    last = len(diagonal)
    tolerance = 1e-7 * max(diagonal)
    # Range 2 selects eigenvalues by their rank.
    return float(scipy.linalg.lapack.dstebz(diagonal, off_diagonal or [0.0], 2, 0, 0, last, last, tolerance, "E")[1][0])


def _weight_beyond(level: float, diagonal: list[float], off_diagonal: list[float]) -> float:
    """The most that the start's squared part can be along an eigenvector at or above a level past all Ritz values.

    The Lanczos vectors pₖ(M) v are orthonormal, and each pₖ rises from the level on. So that part is at most
    Christoffel's function, 1 / Σ pₖ(level)².
    """
    total = term = 1.0
    carried = 0.0
    for alpha, beta in zip(diagonal, off_diagonal, strict=False):
        term, carried = ((level - alpha) * term - carried) / beta, beta * term
        total += term * term
    return 1 / total
