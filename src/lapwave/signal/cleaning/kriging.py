"""Ordinary kriging from the nearest sensors, with the variogram chosen by held-out error."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from lapwave.signal.cleaning.arrays import blocks

# Far sensors are screened by near ones, and each system costs the cube of this.
_NEAREST = 32
# The best few settings are averaged, since few sensors choose among them by chance.
_AVERAGED = 4
_CORRELATIONS = {
    "exponential": lambda u: np.exp(-u),
    "matern": lambda u: (1 + 2 * u) * np.exp(-2 * u),
    "gaussian": lambda u: np.exp(-(u**2)),
}


class Variogram(NamedTuple):
    """Distances are in units of the sensors' spacing, and the nugget in units of the variogram at that distance."""

    shape: str
    range: float
    nugget: float

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        correlation = _CORRELATIONS[self.shape]
        return (1 - correlation(distances / self.range)) / (1 - correlation(1 / self.range))


# From local to nearly linear, and from exact readings to mostly noise.
_VARIOGRAMS = [Variogram(*setting) for setting in product(_CORRELATIONS, (1, 3, 12), (1e-6, 0.03, 0.3, 1.5))]


class Sites:
    """Sensors as points, of which those in `known` have readings."""

    def __init__(self, points: np.ndarray, known: np.ndarray) -> None:
        spacing = KDTree(points[known]).query(points[known], k=[min(4, len(known))])[0].mean()
        self._points = points / (spacing or 1)
        self._known = known
        self._tree = KDTree(self._points[known])

    def nearest(self, targets: np.ndarray) -> np.ndarray:
        """The known sensors nearest to each target, none of them a target; padded with −1."""
        is_held = np.isin(self._known, targets)
        known = self._known[~is_held]
        tree = KDTree(self._points[known]) if is_held.any() else self._tree
        found = tree.query(self._points[targets], k=range(1, min(_NEAREST, len(self._known)) + 1))[1]
        return np.append(known, -1)[found]

    def operators(
        self, targets: np.ndarray, nearest: np.ndarray, variograms: Sequence[Variogram]
    ) -> list[sp.csr_array]:
        """For each variogram, the weights `(targets, nodes)` of the best linear unbiased prediction."""
        size = nearest.shape[1]
        weights = np.zeros((len(variograms), *nearest.shape))
        for block in blocks(len(targets), size * max(size, self._points.shape[1])):
            offsets = self._points[nearest[block]] - self._points[targets[block], None]
            squares = (offsets**2).sum(2)
            present = nearest[block] >= 0
            between = np.sqrt((squares[..., None] + squares[:, None] - 2 * offsets @ offsets.mT).clip(0))
            for index, variogram in enumerate(variograms):
                # The covariance of the differences from the target, whose best mix with a sum of 1 is the answer.
                apart = variogram(np.sqrt(squares))
                covariance = (apart[..., None] + apart[:, None] - variogram(between)) * present[..., None]
                solution = np.linalg.solve(covariance + variogram.nugget * np.eye(size), present[..., None] * 1.0)[
                    ..., 0
                ]
                weights[index, block] = solution / solution.sum(1, keepdims=True)
        cells = np.nonzero(nearest >= 0)
        return [
            sp.csr_array((w[cells], (cells[0], nearest[cells])), (len(targets), len(self._points))) for w in weights
        ]


class Kriging:
    """The mean of the few embeddings and variograms that best predict each of `folds` from the other known sensors.

    `values` is `(nodes, times)`, complete in the rows `known`. `held_out` is the prediction for the folds' sensors.
    """

    def __init__(
        self, embeddings: Sequence[np.ndarray], known: np.ndarray, folds: Sequence[np.ndarray], values: np.ndarray
    ) -> None:
        held = np.concatenate(folds)
        trials = []
        for sites in (Sites(points, known) for points in embeddings):
            operators = sites.operators(held, np.vstack([sites.nearest(fold) for fold in folds]), _VARIOGRAMS)
            trials += [(sites, *pair) for pair in zip(_VARIOGRAMS, operators, strict=True)]
        errors = np.array([((operator @ values - values[held]) ** 2).mean() for *_, operator in trials])
        best = errors.argsort(kind="stable")[:_AVERAGED]
        # A setting counts as much as its likelihood, were each sensor one draw.
        shares = ((errors[best[0]] + 1e-300) / (errors[best] + 1e-300)) ** (len(np.unique(held)) / 2)
        self._chosen = [(share, *trials[index]) for share, index in zip(shares / shares.sum(), best, strict=True)]
        self.held_out = sum(share * operator for share, *_, operator in self._chosen) @ values

    def __call__(self, targets: np.ndarray, values: np.ndarray) -> np.ndarray:
        operators = (
            share * sites.operators(targets, sites.nearest(targets), [variogram])[0]
            for share, sites, variogram, _ in self._chosen
        )
        return sum(operators) @ values
