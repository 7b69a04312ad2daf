"""For each lead, the weighted mean of the simple forecasts that has done best. Every model is a correction to it."""

from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from lapwave.learn.forecasts.examples import Examples

# Leads learn from each other within about this factor, in its logarithm.
_BANDWIDTH = 0.15
# So many origins' worth of belief that the forecasts' errors are independent, which spreads the weights.
_PRIOR_ORIGINS = 2.0


class MixFit(NamedTuple):
    """The mix's `weights`, `(horizon, forecasts)`, and the `sizes` of its errors at each lead."""

    weights: Tensor
    sizes: Tensor

    def errors(self, examples: Examples) -> Tensor:
        """What a correction should be."""
        return ((examples.scaled - mixed(examples.cases.simple, self.weights)) / self.sizes).nan_to_num(0, 0, 0)


def fit_mix(examples: Examples) -> MixFit:
    """Each lead's weights are at least 0, and have a sum of 1 (Bates and Granger 1969)."""
    simple = examples.cases.simple
    products = []
    for lead in range(simple.shape[2]):
        errors = simple[:, :, lead] - examples.scaled[:, :, lead, None]
        products.append(gram(errors, examples.weights[:, :, lead]))
    rows = []
    for matrix in across_leads(np.stack(products)):
        matrix += np.diag(matrix.diagonal()) * _PRIOR_ORIGINS / max(len(simple), 1)
        weights = nonnegative(matrix, np.ones(len(matrix)))
        rows.append(weights / weights.sum())
    mix = torch.tensor(np.array(rows), dtype=torch.float32)
    return MixFit(mix, examples.sizes(examples.scaled - mixed(simple, mix)))


def mixed(simple: Tensor, weights: Tensor) -> Tensor:
    return torch.einsum("...hs,hs->...h", simple, weights)


def gram(columns: Tensor, weights: Tensor) -> np.ndarray:
    """Σ w x xᵀ over the rows x of `(..., columns)`, in float64."""
    rows = (columns * weights.sqrt()[..., None]).flatten(0, -2).double()
    return (rows.T @ rows).numpy()


def across_leads(products: np.ndarray) -> np.ndarray:
    """Each lead's matrix, averaged with those of the leads near it. A lead with no example gets the nearest's."""
    logs = np.log(np.arange(1, len(products) + 1))
    distances = ((logs[:, None] - logs) / _BANDWIDTH) ** 2 / 2 + np.where(products.any((1, 2)), 0, 1e9)
    return np.tensordot(np.exp(distances.min(1, keepdims=True) - distances), products, 1)


def nonnegative(matrix: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The w ≥ 0 that minimises wᵀ `matrix` w − 2 wᵀ `moments`."""
    size = matrix.diagonal().mean() or 1.0
    root = scipy.linalg.cholesky(matrix / size + 1e-10 * np.eye(len(matrix)))
    scaled = scipy.linalg.solve_triangular(root, moments, trans="T")
    return scipy.optimize.nnls(root, scaled, maxiter=100 * len(matrix))[0] / size
