import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import lapwave as lw

POINTS = np.random.default_rng(0).uniform([-90, -180], [90, 180], (40, 2))


def distances(metric):
    found = (
        6371.0088 * haversine_distances(np.radians(POINTS)) if metric == "haversine" else cdist(POINTS, POINTS, metric)
    )
    return found + np.diag([np.inf] * len(POINTS))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_neighbours_and_radius_match_all_pairs(metric):
    apart = distances(metric)
    near = apart <= np.sort(apart)[:, 2:3]
    expected = (near | near.T) * np.exp(-((apart / apart[near].mean()) ** 2))
    assert_allclose(lw.Graph.from_points(POINTS, 3, metric=metric).to_scipy().toarray(), expected, atol=1e-9)
    radius = np.sort(apart, axis=None)[100]
    within = lw.Graph.from_points(POINTS, radius=radius, metric=metric, sigma=2 * radius).to_scipy().toarray()
    assert_allclose(within, (apart <= radius) * np.exp(-((apart / (2 * radius)) ** 2)), atol=1e-9)


def test_coinciding_points_and_outliers_stay_connected_without_loops():
    points = np.r_[np.zeros((3, 1)), np.arange(100.0)[:, None] ** 1.01, [[1e9]]]
    for options in ({"k": 5}, {"radius": 2e9}):
        graph = lw.Graph.from_points(points, **options)
        assert graph.components().max() == 0 and not graph.to_scipy().diagonal().any()
        assert graph.to_scipy()[0, 1] == 1
    assert lw.Graph.from_points(POINTS, radius=0).num_edges == 0


def test_refusals():
    for message, (points, options) in {
        "either `k`": (POINTS, {}),
        "from 1 to 39": (POINTS, {"k": 40}),
        "radius must be": (POINTS, {"radius": -1}),
        "`sigma`": (POINTS, {"k": 2, "sigma": 0}),
        "`metric` must be one of": (POINTS, {"k": 2, "metric": "taxi"}),
        r"\(points, dimensions\)": (POINTS[0], {"k": 1}),
        "Point 1 has a NaN": ([[0.0], [np.nan]], {"k": 1}),
        "Point 0 is all zeros": ([[0.0], [1.0]], {"k": 1, "metric": "cosine"}),
        "latitude, then longitude": (POINTS[:, ::-1], {"k": 2, "metric": "haversine"}),
        "within this radius": (np.zeros((40_000, 1)), {"radius": 1}),
    }.items():
        with pytest.raises(lw.InputError, match=message):
            lw.Graph.from_points(points, **options)
