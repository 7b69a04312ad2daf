"""The candidates for nodes that are no networks, and their columns."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

import lapwave as lw
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, Quantity
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.context import filtered, nearby_labels
from lapwave.learn.candidates.extra_trees import extra_trees

RNG = np.random.default_rng(0)
A = (RNG.random((40, 40)) < 0.1) * RNG.uniform(0.5, 2, (40, 40)) + np.diag(np.arange(40) % 2)
LABELS = np.where(RNG.random((40, 1)) < 0.6, np.eye(3)[RNG.integers(3, size=40)], np.nan)
PRIOR = np.array([0.5, 0.3, 0.2])
X = RNG.normal(size=(200, 5)).astype(np.float32)
SPLIT = Split(np.arange(120), np.arange(120, 160), np.arange(160, 200))


def mean_of(a):
    return a / a.sum(axis=1, keepdims=True).clip(1e-30)


def test_filtered_features_are_the_dense_means():
    x = X[:40]
    smoothing = mean_of(np.maximum(A, A.T) + np.eye(40))
    powers = [np.linalg.matrix_power(smoothing, hops) @ x for hops in (2, 4)]
    found = filtered(torch.from_numpy(x), lw.Graph.from_adjacency(A, directed=True), both_ways=True)
    np.testing.assert_allclose(found, np.hstack([x, mean_of(A.T) @ x, mean_of(A) @ x, *powers]), atol=1e-5)


def test_nearby_labels_are_the_dense_means_without_a_nodes_own():
    a = A - np.diag(A.diagonal())
    a /= a[a > 0].mean()
    two = np.maximum(a, a.T) @ mean_of(np.maximum(a, a.T))
    is_known = ~np.isnan(LABELS[:, :1])
    expected = []
    for weights in a.T, two - np.diag(two.diagonal()), a:
        expected += [weights @ np.nan_to_num(LABELS - PRIOR) / (weights @ is_known + 1), np.log1p(weights @ is_known)]
    found = nearby_labels(LABELS, PRIOR, sp.csr_array(A), both_ways=True)
    np.testing.assert_allclose(found, np.hstack(expected), atol=1e-4)
    for node in range(40):
        without = np.where(np.arange(40)[:, None] == node, np.nan, LABELS)
        np.testing.assert_array_equal(nearby_labels(without, PRIOR, sp.csr_array(A), True)[node], found[node])


def test_saved_extra_trees_are_scikit_learns():
    settings = {"n_estimators": 7, "max_features": 2, "min_samples_leaf": 2, "max_leaf_nodes": 30, "random_state": 0}
    classes = 2 * (X[:, 0] > 0)  # Training lacks the class 1.
    prior = np.array([0.5, 0.0, 0.5])
    fit = extra_trees(X, tabular.Rows(classes, SPLIT, Classes.fit(np.arange(3)), prior, 0), **settings)
    expected = ExtraTreesClassifier(**settings).fit(X[:120], classes[:120]).predict_proba(X)
    np.testing.assert_allclose(fit.outputs.softmax(1)[:, [0, 2]], 0.98 * expected + 0.01, atol=1e-5)

    values = 100 + X[:, 1].astype(float) ** 3
    target = Quantity.fit(values)
    fit = extra_trees(X, tabular.Rows(values, SPLIT, target, values.mean(keepdims=True), 0), **settings)
    expected = ExtraTreesRegressor(**settings).fit(X[:120], values[:120]).predict(X)
    np.testing.assert_allclose(target.activate(fit.stage(torch.from_numpy(X)))[:, 0], expected, rtol=1e-6)
    with pytest.raises(lw.InputError, match="trees do not fit 2 inputs"):
        fit.stage(torch.zeros(3, 2))


def test_a_standardized_linear_model_does_not_depend_on_the_units():
    values = X @ np.arange(5.0)
    rows = tabular.Rows(values, SPLIT, Quantity.fit(values), values.mean(keepdims=True), 0)
    other = X * np.float32([1, 3, 0.5, 2, 1]) + 7
    fit = tabular.standardized(tabular.linear, other, rows)
    np.testing.assert_allclose(fit.stage(torch.from_numpy(other), None), fit.outputs, atol=1e-4)
    np.testing.assert_allclose(fit.outputs, tabular.standardized(tabular.linear, X, rows).outputs, atol=1e-3)


def test_the_search_finds_labels_that_follow_a_role(tmp_path):
    """Half of the nodes lie on triangles and half on squares, so that degrees and features say nothing."""
    rings = lw.GraphBatch.from_graphs([lw.graph.ring(3)] * 80 + [lw.graph.ring(4)] * 60)
    g = lw.Graph.from_edges(*rings.edges()[:2])
    y = np.arange(480) < 240
    x = RNG.normal(size=(480, 2))
    model = lw.NodeClassifier(epochs=2, baselines=False).fit(
        g, x, y, split=np.tile(["train", "validation", "test"], 160)
    )
    model.save(tmp_path)
    later = lw.Graph.from_edges([0, 1, 2, 3, 4, 5, 6], [1, 2, 0, 4, 5, 6, 3])
    assert lw.load(tmp_path).predict(later, x[:7], ids=list("abcdefg")).tolist() == [True] * 3 + [False] * 4
