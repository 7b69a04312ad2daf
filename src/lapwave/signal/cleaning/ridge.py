"""Ridge regression, and two ways to choose its penalty."""

import numpy as np

from lapwave.signal.cleaning.arrays import ratio

# The penalties to try for each row, half a decade apart, for inputs of about unit variance.
_FOLD_STRENGTHS = 10.0 ** np.arange(-6, 1.6, 0.5)
_GCV_STRENGTHS = np.logspace(-9, 2, 23)
_FOLDS = 4
# Plain generalised cross-validation fits small samples too closely; the factor is Kim and Gu's (2004).
_GCV_FACTOR = 1.4


class Ridge:
    """Minimises ‖inputs · w − targets‖² + penalty · ‖w‖². One eigendecomposition serves all targets and penalties.

    `inputs` is `(..., rows, inputs)`, `targets` is `(..., rows)`, and `penalty` is a number or `(..., 1)`.
    """

    def __init__(self, inputs: np.ndarray) -> None:
        eigenvalues, self._axes = np.linalg.eigh(inputs.mT @ inputs)
        self._eigenvalues = eigenvalues.clip(0)
        self._inputs = inputs

    def weights(self, targets: np.ndarray, penalty: np.ndarray | float) -> np.ndarray:
        return (self._axes @ (self._moments(targets) / (self._eigenvalues + penalty))[..., None])[..., 0]

    def leverage(self, penalty: np.ndarray | float) -> np.ndarray:
        """How much each row's fit owes to its own target."""
        return ((self._inputs @ self._axes) ** 2 @ (1 / (self._eigenvalues + penalty))[..., None])[..., 0]

    def leave_one_out(self, fit: np.ndarray, targets: np.ndarray, penalty: np.ndarray | float) -> np.ndarray:
        """What each row's `fit` would be if the regression had lacked that row."""
        leverage = self.leverage(penalty)
        return (fit - leverage * targets) / (1 - leverage)

    def gcv_penalty(self, targets: np.ndarray) -> float:
        """The best penalty for a single regression, by generalised cross-validation."""
        penalties = len(targets) * _GCV_STRENGTHS
        inverses = 1 / (self._eigenvalues + penalties[:, None])
        explained = (self._moments(targets) ** 2 * inverses * (2 - self._eigenvalues * inverses)).sum(1)
        freedom = (len(targets) - _GCV_FACTOR * inverses @ self._eigenvalues).clip(0)
        return float(penalties[ratio(targets @ targets - explained, freedom**2, np.inf).argmin()])

    def _moments(self, targets: np.ndarray) -> np.ndarray:
        return (targets[..., None, :] @ self._inputs @ self._axes)[..., 0, :]


def cross_validated_strength(inputs: np.ndarray, targets: np.ndarray) -> float:
    """The best penalty for each row of some regressions. Folds are stretches, since a reading gives the next away."""
    errors = np.zeros(len(_FOLD_STRENGTHS))
    for x, y in zip(inputs, targets, strict=True):
        rows = np.flatnonzero(np.isfinite(y))
        for held in np.array_split(rows, _FOLDS):
            kept = np.setdiff1d(rows, held)
            weights = Ridge(x[kept]).weights(y[kept], _FOLD_STRENGTHS[:, None] * max(len(rows), 1))
            errors += ((weights @ x[held].T - y[held]) ** 2).sum(1)
    return float(_FOLD_STRENGTHS[errors.argmin()])
