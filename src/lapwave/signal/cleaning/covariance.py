"""Learn a small network's whole covariance from history, and predict with whichever sensors are present."""

from collections.abc import Iterator

import numpy as np

from lapwave.signal.cleaning.geometry import Network, blocks, sample
from lapwave.signal.cleaning.history import mean_of

MOST_SENSORS = 150
_MOST_TIMES = 1024
_ITERATIONS = 6


def gaussian_predictions(network: Network, z: np.ndarray) -> Iterator[np.ndarray]:
    """Each cell from the others at its time: with the covariance shrunk firmly toward the graph's, then loosely.

    The covariance comes from expectation maximisation (Schneider 2001), so gaps may lie anywhere.
    """
    seen = np.flatnonzero(np.isfinite(z).any(1))
    history = z[seen][:, sample(z.shape[1], _MOST_TIMES)]
    spreading = np.linalg.inv(np.eye(len(z)) - 0.7 * network.averaging.toarray())[seen]
    prior = spreading @ spreading.T
    prior /= np.sqrt(np.outer(prior.diagonal(), prior.diagonal()))
    covariance, level = prior, mean_of(history, 1)
    for firmness in (len(seen) / history.shape[1], 1e-3):
        for _ in range(_ITERATIONS):
            complete, doubt = _condition(np.linalg.inv(covariance), history - level)
            shift = complete.mean(1, keepdims=True)
            scatter = ((complete - shift) @ (complete - shift).T + doubt) / history.shape[1]
            covariance, level = (scatter + firmness * prior) / (1 + firmness), level + shift
        precision = np.linalg.inv(covariance)
        complete, _ = _condition(precision, z[seen] - level)
        prediction = np.zeros_like(z)
        prediction[seen] = level + complete - precision @ complete / precision.diagonal()[:, None]
        yield prediction


def _condition(precision: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`z` with each gap's conditional mean, and the gaps' conditional covariances summed over time."""
    nodes, gaps = len(z), np.isnan(z)
    complete, doubt = np.nan_to_num(z), np.zeros(nodes * nodes)
    pull, counts = precision @ complete, gaps.sum(0)
    # Times with as many gaps are solved together.
    for size in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == size)
        for times in (alike[block, None] for block in blocks(len(alike), size * size)):
            missing = np.nonzero(gaps[:, times[:, 0]].T)[1].reshape(-1, size)
            pairs = missing[:, :, None] * nodes + missing[:, None]
            spread = np.linalg.inv(precision.ravel()[pairs])
            complete[missing, times] = -(spread @ pull[missing, times, None])[..., 0]
            doubt += np.bincount(pairs.ravel(), spread.ravel(), nodes * nodes)
    return complete, doubt.reshape(nodes, nodes)
