"""A Gaussian process on the descriptors and fingerprints of molecules (Rasmussen and Williams 2006)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
import torch

from lapwave.data.splits import Split
from lapwave.data.targets import Quantity
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.candidates.pipeline import Kernels, Stage
from lapwave.learn.graphs.collection import FINGERPRINTS, Collection
from lapwave.learn.problem import Problem

# Time grows with the cube of the molecules that are learnt from, and of those that weigh the kernels.
_MOST_LEARNT = 6000
_MOST_WEIGHING = 800
# Targets with gaps of their own need a solve each. Beyond so many solves, they share the time of that many.
_FULL_SOLVES = 6
MOST_OUTPUTS = 200
_WEIGHING_STEPS = 10
# Of the target's variance. It keeps copies of a molecule from making the matrix singular.
_LEAST_WEIGHT = 1e-3


class Posterior(NamedTuple):
    """The mean at x is Σₖ kₖ(x, X) `coefficients`[k]. `left_out` has it at each of X, from the other rows alone."""

    coefficients: np.ndarray
    left_out: np.ndarray


@dataclass(frozen=True)
class GaussianProcess(Candidate):
    """Its kernel is a weighted sum of `Kernels`. It needs no validation cases, is quick, and takes no deadline.

    Classes and labels are fitted as 0 and 1, and a logistic regression on the leave-one-out fits gives their odds.
    """

    seed: int
    name = "Gaussian process"
    is_random = False

    def fit(self, problem: Problem[Collection], deadline: float) -> Member:
        descriptors = problem.inputs.descriptors
        assert descriptors is not None
        target = problem.target
        cases = np.random.default_rng(self.seed).permutation(problem.split.train)
        patterns = np.unique(np.isnan(target.with_gaps(problem.truth[cases])), axis=1, return_inverse=True)[1]
        share = min(_FULL_SOLVES / (patterns.max() + 1), 1) ** (1 / 3)
        cases = cases[: int(share * _MOST_LEARNT)]
        y = (target.with_gaps(problem.truth[cases]) - problem.prior) / target.units
        is_quantity = isinstance(target, Quantity)
        if not is_quantity:
            y /= np.sqrt(problem.prior * (1 - problem.prior)).clip(min=1 / len(cases))

        x = torch.from_numpy(descriptors.with_fingerprints(cases))
        stage = Kernels.around(x, descriptors.measures, descriptors.fingerprints.shape[1])
        coefficients, left_out = solve_each(stage.among(x).numpy(), y, patterns, int(share * _MOST_WEIGHING))
        stage.coefficients = torch.from_numpy(coefficients).float()
        stages: list[Stage] = [stage]
        if is_quantity:
            stage.bias = target.outputs(torch.from_numpy(problem.prior))
        else:
            everything = Split(np.arange(len(cases)), cases[:0], cases[:0])
            rows = tabular.Rows(problem.truth[cases], everything, target, problem.prior, self.seed)
            stages.append(tabular.linear(left_out.astype(np.float32), rows, np.array([target.width / 2])).stage)
        network = NamedNetwork.of_stages(stages, {FINGERPRINTS: x.shape[1]})
        return Member(self, network, problem.inputs.outputs(network, problem.held_out), refit=self.fit)


def solve_each(kernels: np.ndarray, y: np.ndarray, patterns: np.ndarray, most_weighing: int) -> Posterior:
    """The columns of `y` that have the same pattern of gaps share their kernel. A gap's `left_out` is the mean."""
    found = Posterior(np.zeros((len(kernels), *y.shape)), np.zeros(y.shape))
    for pattern in np.unique(patterns):
        columns = np.flatnonzero(patterns == pattern)
        if not len(known := np.flatnonzero(~np.isnan(y[:, columns[0]]))):
            continue
        cells = np.ix_(known, columns)
        sample = known[:most_weighing]
        weights = weigh(kernels[:, sample[:, None], sample], y[cells][:most_weighing])
        covariance = np.tensordot(weights[:-1].astype(np.float32), kernels, 1)
        duals, left_out = _solve(covariance[np.ix_(known, known)], weights[-1], y[cells])
        found.coefficients[:, known[:, None], columns] = weights[:-1, None, None] * duals
        found.left_out[:, columns] = covariance[:, known] @ duals.astype(np.float32)
        found.left_out[cells] = left_out
    return found


def weigh(kernels: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The weight of each kernel and, last, the variance of the noise, by marginal likelihood.

    With K their weighted sum and α = K⁻¹y, the likelihood is level where αᵀKₖα = tr(K⁻¹Kₖ) for each k. A step
    multiplies each weight by the ratio of the two.
    """
    parts = np.concatenate([kernels, np.eye(len(y))[None]])
    weights = np.full(len(parts), 0.3)
    for _ in range(_WEIGHING_STEPS):
        inverse = scipy.linalg.cho_solve(scipy.linalg.cho_factor(np.tensordot(weights, parts, 1)), parts[-1])
        duals = inverse @ y
        ratios = ((parts @ duals) * duals).sum(axis=1).mean(axis=1) / np.tensordot(parts, inverse)
        weights = np.maximum(weights * ratios, _LEAST_WEIGHT)
    return weights


def _solve(covariance: np.ndarray, noise: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """α = K⁻¹y for K = `covariance` + `noise` I, and each row's fit from the other rows: yᵢ − αᵢ / (K⁻¹)ᵢᵢ."""
    matrix = covariance.astype(np.float64).T  # In Fortran's order, LAPACK needs no copy.
    matrix[np.diag_indices(len(y))] += noise
    factor = scipy.linalg.cholesky(matrix, lower=True, overwrite_a=True)
    inverse, _ = scipy.linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
    duals = inverse.T @ (inverse @ y)
    return duals, y - duals / np.einsum("ij,ij->j", inverse, inverse)[:, None]
