"""The edges between nearby points."""

from typing import Any, Literal, get_args

import numpy as np

from lapwave.deferred import NearestNeighbors
from lapwave.errors import InputError, check_choice
from lapwave.sparse.pattern import check_size
from lapwave.sparse.signals import as_tensor

Metric = Literal["euclidean", "cosine", "haversine"]

# The Earth's mean radius.
_EARTH_KM = 6371.0088
# The neighbours of about so many points are counted first, so that a radius with too many edges is refused in time.
_SAMPLE = 64
# Beyond this exponent an outlier's weights would round to 0 and cut it off.
_STEEPEST = 50.0


def edges_of_points(
    points: Any, k: int | None, radius: float | None, metric: Metric, weighted: bool, sigma: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, int]:
    """Source, target, weight and the number of nodes; see `Graph.from_points`."""
    places = embedded(points, metric)
    count = len(places)
    if (k is None) == (radius is None):
        raise InputError("Give either `k`, the number of nearest neighbours, or a `radius`.")
    if sigma is not None and not (weighted and 0 < sigma < np.inf):
        raise InputError(
            f"`sigma` is the width of the weights: a positive distance, with `weighted=True`. Got {sigma}."
        )
    index = NearestNeighbors().fit(places)
    if radius is None:
        if not isinstance(k, int | np.integer) or not 0 < k < count:
            raise InputError(f"There are {count} points, so k is a whole number from 1 to {count - 1}, not {k!r}.")
        check_size(2 * count * k, "stored edges")
        found = index.kneighbors_graph(n_neighbors=k, mode="distance").tocoo()
    else:
        if not 0 <= radius < np.inf:
            raise InputError(f"The radius must be finite and not negative, but is {radius}.")
        # A point at exactly the radius stays inside, whatever the rounding.
        chord = _chord(radius, metric) * (1 + 1e-9)
        sample = index.radius_neighbors(places[:: -(-count // _SAMPLE)], chord, return_distance=False)
        check_size(int(2 * count * np.mean([len(near) for near in sample])), "stored edges within this radius")
        found = index.radius_neighbors_graph(radius=chord, mode="distance").tocoo()
    if not weighted or not found.nnz:
        return found.row, found.col, None, count
    distances = _distance(found.data, metric)
    width = sigma or distances.mean() or 1.0
    return found.row, found.col, np.exp(-np.minimum((distances / width) ** 2, _STEEPEST)), count


def embedded(points: Any, metric: Metric) -> np.ndarray:
    """The points in a space where straight distances, or chords, rank pairs as the metric does."""
    check_choice("metric", metric, get_args(Metric))
    places = as_tensor(points).cpu().double().numpy(force=True)
    if places.ndim != 2 or not places.size:
        raise InputError(f"The points must be (points, dimensions), but are {places.shape}.")
    _refuse(~np.isfinite(places).all(1), "has a NaN or infinite coordinate. Fill it in or leave the point out")
    if metric == "cosine":
        lengths = np.linalg.norm(places, axis=1)
        _refuse(lengths == 0, "is all zeros, so it has no direction. Leave it out or use the Euclidean metric")
        places = places / lengths[:, None]
    elif metric == "haversine":
        if places.shape[1] != 2:
            raise InputError(f"The haversine metric takes latitude and longitude, not {places.shape[1]} columns.")
        _refuse(abs(places[:, 0]) > 90, "has a latitude beyond ±90. Give latitude, then longitude, in degrees")
        north, east = np.radians(places.T)
        places = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1)
    # The search may expand |a − b|² into squares, which lose digits far from the origin.
    return places - places.mean(0)


def _refuse(broken: np.ndarray, fault: str) -> None:
    if broken.any():
        raise InputError(f"Point {broken.argmax()} {fault}.")


def _chord(distance: float, metric: Metric) -> float:
    if metric == "haversine":
        return 2 * np.sin(min(distance / _EARTH_KM, np.pi) / 2)
    return np.sqrt(2 * distance) if metric == "cosine" else distance


def _distance(chords: np.ndarray, metric: Metric) -> np.ndarray:
    if metric == "haversine":
        return 2 * _EARTH_KM * np.arcsin(np.minimum(chords / 2, 1))
    return chords**2 / 2 if metric == "cosine" else chords
