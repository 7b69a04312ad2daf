"""Fill gaps with the smoothest values that the graph allows, by conjugate gradients on sparse matrices."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from lapwave.signal.cleaning.arrays import blocks, mean_of, ratio
from lapwave.signal.cleaning.geometry import Geometry

# A bound on the work. An unfinished solution is judged by its held-out error, as any other is.
_MOST_ITERATIONS = 400


class Smoother(NamedTuple):
    """Minimises ‖x − readings‖² + strength · roughness(x). Strength 0 passes through the readings.

    Roughness is xᵀ(D − A)x, or ‖(I − D⁻¹A)x‖² for order 2, with each edge's weight raised to `power`.
    """

    order: int
    strength: float
    power: float

    def __call__(self, geometry: Geometry, values: np.ndarray) -> np.ndarray:
        """Complete each column of `(nodes, columns)`. A part of the graph with no reading gets the column's mean."""
        edges = geometry.adjacency.copy()
        edges.data **= self.power
        degrees = edges.sum(1)
        laplacian = sp.diags_array(degrees) - edges
        if self.order == 1:
            factors = [sp.csr_array(laplacian / (degrees.mean() or 1))]
            diagonal = factors[0].diagonal()
        else:
            walk = sp.csr_array(sp.diags_array(ratio(np.ones(len(geometry)), degrees)) @ laplacian)
            factors = [walk, sp.csr_array(walk.T)]
            diagonal = (walk**2).sum(0)
        level = mean_of(values, 0)
        parts = blocks(values.shape[1], len(values))
        return level + np.hstack([self._solve(factors, diagonal, values[:, part] - level[:, part]) for part in parts])

    def _solve(self, factors: list[sp.csr_array], diagonal: np.ndarray, values: np.ndarray) -> np.ndarray:
        def apply_roughness(x: np.ndarray) -> np.ndarray:
            for factor in factors:
                x = factor @ x
            return x

        # With x = start + step · v, the system for v has a unit diagonal and stays regular at strength 0.
        known = np.isfinite(values)
        start = np.nan_to_num(values)
        strengths = np.where(known, self.strength, 1)
        inverse_diagonal = ratio(np.ones_like(start), known + strengths * diagonal[:, None])
        step = np.sqrt(strengths * inverse_diagonal)
        fidelity = known * inverse_diagonal

        def multiply(flat: np.ndarray) -> np.ndarray:
            v = flat.reshape(start.shape)
            return (fidelity * v + step * apply_roughness(step * v)).ravel()

        system = LinearOperator((start.size, start.size), multiply, dtype=float)
        v, _ = cg(system, -(step * apply_roughness(start)).ravel(), rtol=1e-6, maxiter=_MOST_ITERATIONS)
        return start + step * v.reshape(start.shape)


HARMONIC = "harmonic fill"
SMOOTHERS = {
    HARMONIC: Smoother(1, 0, 1),
    "graph smoothing, first order": Smoother(1, 1, 0.3),
    "biharmonic fill": Smoother(2, 0, 1),
    "graph smoothing, second order": Smoother(2, 3, 0.3),
}
