import numpy as np
import scipy.sparse as sp
import torch
from sklearn.linear_model import LogisticRegression

import lapwave as lw
from lapwave.data.position import Position
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, LabelSets, Quantity
from lapwave.learn.candidates import baselines, tabular
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.baselines import narrow_features, node_baselines
from lapwave.learn.nodes.memory import Known, Memory
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.sparse import SparseMatrix

SIZE = 600
RING = lw.graph.ring(SIZE)
SPLIT = Split(*map(np.sort, np.split(np.random.default_rng(0).permutation(SIZE), [360, 480])))
X = np.random.default_rng(1).normal(size=(SIZE, 3)).astype(np.float32)
ARCS = np.arange(SIZE) // 50 % 3


def baseline_predictions(features, truth, target):
    """Each must be what its saved form gives."""
    ids = list(map(str, range(SIZE)))
    has_features = features is not None
    if not has_features:
        features = Position.fit(RING.to_scipy(), ids).transform(RING.to_scipy(), ids).astype(np.float32)
    x = SparseMatrix.from_matrix(features) if sp.issparse(features) else torch.from_numpy(features)
    training = Known(SPLIT.train, truth[SPLIT.train])
    memory = Memory.fit(RING, x, ids, training, SIZE, has_features=has_features, with_position=False)
    problem = Problem(Views(RING, x, ids, target, memory), truth, SPLIT)
    found = {}
    for candidate in node_baselines(
        problem.inputs, narrow_features(problem.inputs, has_features, 0, None), has_features, 0
    ):
        member = candidate.fit(problem, np.inf)
        saved = NamedNetwork.from_state(member.predictor.state(), {})
        found[candidate.name] = target.activate(problem.inputs.outputs(saved)).numpy()
        held_out = found[candidate.name][problem.held_out]
        np.testing.assert_allclose(held_out, target.activate(member.outputs), 0, 1e-4 * getattr(target, "scale", 1))
    return found


def scores(features, truth, target):
    found = baseline_predictions(features, truth, target)
    return {name: target.score(each[SPLIT.test], truth[SPLIT.test]) for name, each in found.items()}


def test_propagation_finds_smooth_labels_and_no_graph_is_the_prior():
    target = Classes.fit(ARCS)
    found = baseline_predictions(None, ARCS, target)
    np.testing.assert_allclose(found["constant"][SPLIT.test[0]], np.bincount(ARCS[SPLIT.train]) / 360, atol=1e-6)
    for name in ("label propagation", "boosted trees"):
        np.testing.assert_allclose(found[name][SPLIT.test].sum(axis=1), 1, atol=1e-5)
        assert target.score(found[name][SPLIT.test], ARCS[SPLIT.test]) > 0.85


def test_only_the_trees_see_the_neighbours_features():
    truth = 1e9 + 1000.0 * (np.roll(X[:, 0], 1) + np.roll(X[:, 0], -1)).astype(float)
    found = scores(X, truth, Quantity.fit(truth))
    assert (
        found["boosted trees"] > 0.9
        and max(found[name] for name in ("constant", "linear model", "boosted trees without edges")) < 0.1
    )


def test_no_graph_is_not_held_to_a_line():
    truth = (X[:, 0] * X[:, 1] > 0).astype(int)
    assert scores(X, truth, Classes.fit(truth))["boosted trees without edges"] > 0.95


def test_several_labels_with_gaps_on_wide_sparse_features():
    wide = sp.hstack([sp.random_array((SIZE, 200), density=0.02, rng=0), X], format="csr", dtype=np.float32)
    truth = np.column_stack([X[:, 0] > 0, np.where(np.arange(SIZE) % 5, X[:, 1] > 1, np.nan), np.zeros(SIZE)])
    found = scores(wide, truth.astype(np.float32), LabelSets.fit(truth, [0, 1, 2]))
    assert min(found["linear model"], found["boosted trees"]) > 0.9


def test_test_labels_change_nothing_even_when_nodes_are_sampled(monkeypatch):
    monkeypatch.setattr(baselines, "_MOST_TRAINING", 100)
    monkeypatch.setattr(baselines, "_MOST_VALIDATION", 50)
    changed = ARCS.copy()
    changed[SPLIT.test] = -1
    first, second = (baseline_predictions(X, truth, Classes.fit(ARCS)) for truth in (ARCS, changed))
    np.testing.assert_equal(first, second)


def test_the_linear_model_is_logistic_regression():
    truth = np.digitize(X[:, 0] + X[:, 1] + ARCS, [0, 2])
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(X[SPLIT.train], truth[SPLIT.train]).predict_proba(X)
    rows = tabular.Rows(truth, SPLIT, Classes.fit(truth), np.full(3, 1 / 3), 0)
    np.testing.assert_allclose(tabular.linear(X, rows, np.array([2.0])).outputs.softmax(1), expected, atol=5e-3)
