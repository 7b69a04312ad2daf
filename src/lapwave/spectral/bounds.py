"""An upper bound on a Laplacian's eigenvalues. Past its interval, a polynomial filter blows up."""

import math
from itertools import islice

import scipy
import torch

from lapwave.graph import Laplacian
from lapwave.graph.parts import from_each_part
from lapwave.sparse import SparseMatrix
from lapwave.sparse.backends import widest_type
from lapwave.spectral.host import on_host
from lapwave.spectral.lanczos import lanczos
from lapwave.spectral.symmetry import check_laplacian, symmetric_form

_DENSE_NODES = 400
_SLACK = 0.01
_RISK = 1e-9
_STEPS_BETWEEN_LOOKS = 16


def lambda_max(laplacian: Laplacian) -> float:
    """A bound on the largest eigenvalue, at most 1.02% too high. It is kept, and carries no gradient.

    Up to 400 nodes it is exact, rounded up. Beyond, Lanczos iteration runs until the chance of being 1% short
    is under 10⁻⁹ for any matrix (Kuczyński and Woźniakowski 1992), and that 1% is added. It never exceeds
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
    matrix, pattern, degrees = symmetric_form(laplacian), laplacian.pattern, laplacian.degrees.detach()
    parts = pattern.parts
    if not any(from_each_part(bool(((matrix.values != 0) & (pattern.rows != pattern.columns)).any()), parts)):
        return 0.0
    ceiling = 2.0
    if laplacian.kind == "combinatorial":
        sums = degrees[pattern.rows] + degrees[pattern.columns]
        ceiling = max(from_each_part(float(sums.max()) if len(sums) else 0.0, parts))
    if parts or matrix.shape[0] > _DENSE_NODES:
        return min(ceiling, _largest_ritz_value(matrix if parts else matrix.localized()[0], ceiling) / (1 - _SLACK))
    rounding = _DENSE_NODES * torch.finfo(matrix.dtype).eps
    return min(ceiling, float(torch.linalg.eigvalsh(matrix.to_dense().cpu())[-1]) * (1 + rounding))


def _largest_ritz_value(matrix: SparseMatrix, ceiling: float) -> float:
    nodes = sum(from_each_part(matrix.shape[0], matrix.pattern.parts))
    steps = math.ceil((math.log(1.648 * math.sqrt(nodes) / _RISK) / math.sqrt(_SLACK) + 1) / 2)
    for step, projection in enumerate(islice(lanczos(matrix, 1 / ceiling), steps), 1):
        # Near the ceiling, more steps cannot lower the bound. Looking costs several steps of a small graph.
        if step % _STEPS_BETWEEN_LOOKS == 0 and _top(*projection) >= 1 - _SLACK:
            break
    return _top(*projection) * ceiling


def _top(diagonal: list[float], beside: list[float]) -> float:
    last = len(diagonal) - 1
    return float(scipy.linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (last, last))[0])
