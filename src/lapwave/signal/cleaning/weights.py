"""Decide by held-out error what the numbers on a graph's edges mean: strengths, distances or nothing."""

import numpy as np
import scipy.sparse as sp

from lapwave.signal.cleaning.arrays import mean_of, ratio, sample
from lapwave.signal.cleaning.geometry import MOST_DENSE, NEIGHBORS, Geometry
from lapwave.signal.cleaning.history import standardize
from lapwave.signal.cleaning.unseen import fill_unseen

STRENGTHS = "strengths"
# Fewer sensors cannot choose among the readings of the weights.
_FEWEST_SENSORS = 5
# A sample of the times that bounds the work.
_MOST_TIMES = 128
# Another reading must lower the squared error to this share, so that a graph is taken as given in a near tie.
_CLEARLY_LOWER = 0.9
# The kernel is as wide as the mean distance to this many nearest sensors.
_NEAREST = 4
# exp(−50) is still a normal float32, so that no edge vanishes.
_LARGEST_EXPONENT = 50


def from_distances(distances: sp.csr_array | sp.coo_array) -> sp.csr_array:
    """Gaussian weights exp(−(d/width)²) to each sensor's nearest others (Shuman et al. 2013, equation 1)."""
    edges = sp.coo_array(distances)
    apart = edges.row != edges.col
    order = np.flatnonzero(apart)[np.lexsort((edges.data[apart], edges.row[apart]))]
    rows = edges.row[order]
    columns = edges.col[order]
    lengths = edges.data[order]
    if not len(rows):
        return sp.csr_array(distances.shape)
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    width = lengths[ranks < _NEAREST].mean() or 1
    weights = np.exp(-np.minimum((lengths / width) ** 2, _LARGEST_EXPONENT))
    kept = ranks < NEIGHBORS
    nearest = sp.csr_array((weights[kept], (rows[kept], columns[kept])), distances.shape)
    return sp.csr_array(nearest.maximum(nearest.T))


def choose_weights(geometry: Geometry, readings: np.ndarray) -> tuple[Geometry, str]:
    """The network that best predicts sensors from the others, and how it reads the weights."""
    adjacency = geometry.adjacency
    seen = np.isfinite(readings).any(1)
    if seen.sum() < _FEWEST_SENSORS or not adjacency.nnz or np.ptp(adjacency.data) == 0:
        return geometry, STRENGTHS
    times = np.flatnonzero(np.isfinite(readings).any(0))
    values = readings[:, times[sample(len(times), _MOST_TIMES)]]
    # Spikes are not yet known, and must not decide.
    values = values.clip(*np.nanquantile(values, (0.005, 0.995)))
    geometries = {
        STRENGTHS: geometry,
        "distances": Geometry(from_distances(adjacency)),
        "ignored": Geometry(adjacency.sign()),
    }
    # Kriging leans on the weights far more than a mean of neighbours does, so it judges where it will be used.
    will_krige = not seen.all() and len(geometry) <= MOST_DENSE
    errors = (_kriging_errors if will_krige else _neighbor_errors)(geometries, values)
    best = min(errors, key=errors.__getitem__)
    best = best if errors[best] < _CLEARLY_LOWER * errors[STRENGTHS] else STRENGTHS
    return geometries[best], best


def _kriging_errors(geometries: dict[str, Geometry], values: np.ndarray) -> dict[str, float]:
    """Each network's mean squared error on held-out sensors."""
    measured = np.isfinite(values)
    seen = measured.any(1, keepdims=True)
    level = mean_of(values, 1)
    complete = np.where(measured | ~seen, values, level + mean_of(values - level, 0))
    unseen = np.flatnonzero(~seen)
    return {
        name: fill_unseen(geometry, complete, measured, unseen)[1].error ** 2 for name, geometry in geometries.items()
    }


def _neighbor_errors(geometries: dict[str, Geometry], values: np.ndarray) -> dict[str, float]:
    """The squared error of the neighbours' mean over that with the weights as given, plus its standard error."""
    z = standardize(values)[0]
    seen = np.isfinite(z).any(1)
    squares = {name: mean_of((z - geometry.neighbor_mean(z)) ** 2, 1)[seen] for name, geometry in geometries.items()}
    given = squares[STRENGTHS]
    changes = {name: ratio(found - given, given.mean()) for name, found in squares.items()}
    return {name: float(1 + change.mean() + change.std() / np.sqrt(len(change))) for name, change in changes.items()}
