"""Decide by held-out error what the numbers on a graph's edges mean: strengths, distances or nothing."""

import numpy as np
import scipy.sparse as sp

from lapwave.signal.history import mean_of, standardize
from lapwave.signal.network import NEIGHBORS, Network, ratio, sample

STRENGTHS = "strengths"
_FEWEST_SENSORS = 5
_MOST_TIMES = 256
# Another reading must lower the squared error to this share, so that a graph is taken as given in a near tie.
_CLEARLY_LOWER = 0.85
# The kernel is as wide as the mean distance to this many nearest sensors.
_NEAREST = 4
# exp(−50) is still a normal float32, so that no edge vanishes.
_LARGEST_EXPONENT = 50


def from_distances(distances: sp.csr_array | sp.coo_array) -> sp.csr_array:
    """Gaussian weights exp(−(d/width)²) to each sensor's nearest others (Shuman et al. 2013, equation 1)."""
    edges = sp.coo_array(distances)
    apart = edges.row != edges.col
    order = np.flatnonzero(apart)[np.lexsort((edges.data[apart], edges.row[apart]))]
    rows, columns, lengths = edges.row[order], edges.col[order], edges.data[order]
    if not len(rows):
        return sp.csr_array(distances.shape)
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    width = lengths[ranks < _NEAREST].mean() or 1
    weights = np.exp(-np.minimum((lengths / width) ** 2, _LARGEST_EXPONENT))
    kept = ranks < NEIGHBORS
    nearest = sp.csr_array((weights[kept], (rows[kept], columns[kept])), distances.shape)
    return sp.csr_array(nearest.maximum(nearest.T))


def choose_weights(network: Network, readings: np.ndarray) -> tuple[Network, str]:
    """The network whose neighbours best predict each sensor, and how it reads the weights."""
    adjacency = network.adjacency
    seen = np.isfinite(readings).any(1)
    if seen.sum() < _FEWEST_SENSORS or not adjacency.nnz or np.ptp(adjacency.data) == 0:
        return network, STRENGTHS
    times = np.flatnonzero(np.isfinite(readings).any(0))
    values = readings[:, times[sample(len(times), _MOST_TIMES)]]
    # Spikes are not yet known, and must not decide.
    values = values.clip(*np.nanquantile(values, (0.005, 0.995)))
    views = values - mean_of(values, None), standardize(values)[0]

    def errors(candidate: Network) -> np.ndarray:
        """`(views, sensors)`: levels matter for a sensor with no reading, and changes for the others."""
        return np.stack([mean_of((view - candidate.neighbor_mean(view)) ** 2, 1)[seen, 0] for view in views])

    given = errors(network)
    best = network, STRENGTHS
    lowest = _CLEARLY_LOWER
    for meaning, weights in (("distances", from_distances(adjacency)), ("ignored", adjacency.sign())):
        candidate = Network(weights)
        gains = ratio(given - errors(candidate), given.mean(1, keepdims=True)).mean(0)
        standard_error = gains.std() / np.sqrt(len(gains))
        if 1 - gains.mean() < lowest and gains.mean() > 1.5 * standard_error:
            best = candidate, meaning
            lowest = 1 - gains.mean()
    return best
