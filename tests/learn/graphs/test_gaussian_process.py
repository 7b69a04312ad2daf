import numpy as np
import pytest
import scipy.optimize
import scipy.stats
import torch

from lapwave.learn.candidates.pipeline import Kernels
from lapwave.learn.graphs.gaussian_process import solve_each, weigh

RNG = np.random.default_rng(0)
MEASURES = RNG.normal(size=(90, 3)) * [1, 100, 0.01]
COUNTS = RNG.poisson(0.4, (90, 2, 16)) * (np.arange(90) % 30 > 0)[:, None, None]
X = torch.from_numpy(np.hstack([MEASURES, COUNTS.reshape(90, -1)])).float()
STAGE = Kernels.around(X[:70], 3, 2)


def dense_kernels():
    z = (MEASURES - MEASURES[:70].mean(0)) / MEASURES[:70].std(0)
    r = np.sqrt(3 * np.mean((z[:70, None] - z) ** 2, axis=2)) / 2
    kernels = [(1 + r) * np.exp(-r)]
    for roots in np.sqrt(COUNTS).swapaxes(0, 1):
        kernels.append([[a @ b / (a @ a + b @ b - a @ b) if (a + b).any() else 1 for b in roots] for a in roots[:70]])
    return np.array(kernels)


def test_the_kernels_are_materns_and_tanimotos():
    np.testing.assert_allclose(STAGE.among(X), dense_kernels(), atol=2e-4)


def test_the_weights_are_the_likeliest():
    parts = np.concatenate([dense_kernels()[..., :70], np.eye(70)[None]])
    y = RNG.multivariate_normal(np.zeros(70), np.tensordot([1, 0.5, 0.5, 0.2], parts, 1), 5)

    def cost(weights):
        return -scipy.stats.multivariate_normal(cov=np.tensordot(weights, parts, 1)).logpdf(y).sum()

    best = scipy.optimize.minimize(cost, np.ones(4), bounds=[(1e-3, None)] * 4)
    assert cost(weigh(parts[:-1], y.T)) == pytest.approx(best.fun, abs=0.5)


def test_each_column_is_fitted_to_its_known_rows_and_left_out_fits_are_refits():
    kernels = dense_kernels()[..., :70]
    y = np.sin(MEASURES[:70, :1]) + 0.3 * RNG.normal(size=(70, 2))
    y[::3, 1] = np.nan
    coefficients, left_out = solve_each(kernels.astype(np.float32), y, np.arange(2), 70)
    for place, column in enumerate(y.T):
        known = np.flatnonzero(~np.isnan(column))
        *weights, noise = weigh(kernels[:, known[:, None], known], column[known, None])
        prior = np.tensordot(weights, kernels, 1)

        def mean(rows, prior=prior, noise=noise, column=column):
            return prior[:, rows] @ np.linalg.solve(prior[np.ix_(rows, rows)] + noise * np.eye(len(rows)), column[rows])

        np.testing.assert_allclose(np.einsum("kij,kj->i", kernels, coefficients[..., place]), mean(known), atol=1e-4)
        np.testing.assert_allclose(left_out[:, place], [mean(known[known != i])[i] for i in range(70)], atol=1e-4)
