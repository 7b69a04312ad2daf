"""Learn a small network's whole covariance from history, and predict with whichever sensors are present."""

from collections.abc import Iterator

import numpy as np

from lapwave.signal.cleaning.arrays import blocks, mean_of, sample
from lapwave.signal.cleaning.geometry import Geometry

# Each time costs up to the cube of the sensors, so both are bounded.
MOST_SENSORS = 150
_MOST_TIMES = 1024
_EM_STEPS = 6
# The prior is a simultaneous autoregression, x = ρ·Px + noise, with P the neighbours' mean and this ρ.
_AUTOREGRESSION = 0.7
# Only enough to keep the covariance invertible.
_LEAST_SHRINKAGE = 1e-3


def gaussian_predictions(geometry: Geometry, z: np.ndarray) -> Iterator[np.ndarray]:
    """Each cell from the others at its time: with the covariance shrunk far toward the graph's, then hardly.

    The covariance comes from expectation maximisation (Schneider 2001), so gaps may lie anywhere.
    """
    seen = np.flatnonzero(np.isfinite(z).any(1))
    history = z[seen][:, sample(z.shape[1], _MOST_TIMES)]
    diffusion = np.linalg.inv(np.eye(len(z)) - _AUTOREGRESSION * geometry.averaging.toarray())[seen]
    prior = diffusion @ diffusion.T
    prior /= np.sqrt(np.outer(prior.diagonal(), prior.diagonal()))
    covariance = prior
    level = mean_of(history, 1)
    for shrinkage in (len(seen) / history.shape[1], _LEAST_SHRINKAGE):
        for _ in range(_EM_STEPS):
            complete, uncertainty = _condition(np.linalg.inv(covariance), history - level)
            shift = complete.mean(1, keepdims=True)
            scatter = ((complete - shift) @ (complete - shift).T + uncertainty) / history.shape[1]
            covariance = (scatter + shrinkage * prior) / (1 + shrinkage)
            level = level + shift
        precision = np.linalg.inv(covariance)
        complete, _ = _condition(precision, z[seen] - level)
        prediction = np.zeros_like(z)
        prediction[seen] = level + complete - precision @ complete / precision.diagonal()[:, None]
        yield prediction


def _condition(precision: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`z` with each gap's conditional mean, and the gaps' conditional covariances summed over time."""
    nodes = len(z)
    gaps = np.isnan(z)
    complete = np.nan_to_num(z)
    uncertainty = np.zeros(nodes * nodes)
    potentials = precision @ complete
    counts = gaps.sum(0)
    # Times with as many gaps are solved together.
    for size in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == size)
        for times in (alike[block, None] for block in blocks(len(alike), size * size)):
            missing = np.nonzero(gaps[:, times[:, 0]].T)[1].reshape(-1, size)
            pairs = missing[:, :, None] * nodes + missing[:, None]
            spread = np.linalg.inv(precision.ravel()[pairs])
            complete[missing, times] = -(spread @ potentials[missing, times, None])[..., 0]
            uncertainty += np.bincount(pairs.ravel(), spread.ravel(), nodes * nodes)
    return complete, uncertainty.reshape(nodes, nodes)
