import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.linear_model import LogisticRegression

import lapwave as lw
from lapwave.data.position import Position
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, LabelSets, Quantity
from lapwave.learn.candidates import tabular
from lapwave.learn.evaluation.judging import judge
from lapwave.learn.nodes import baselines
from lapwave.learn.nodes.baselines import as_network, fit_baselines
from lapwave.learn.nodes.memory import Known, Memory
from lapwave.learn.nodes.networks import Problem
from lapwave.learn.nodes.views import Views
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
    problem = Problem(Views(RING, x, ids, target, memory), truth, SPLIT, has_features)
    fits = fit_baselines(problem, 0)
    for name, fit in fits.items():
        network = as_network(name, fit, problem)
        saved = target.activate(type(network).from_state(network.state())(problem.views, RING))[SPLIT.test]
        np.testing.assert_allclose(saved, fit.predictions[SPLIT.test], 0, 1e-4 * getattr(target, "scale", 1))
    return {name: fit.predictions for name, fit in fits.items()}


def scores(features, truth, target):
    found = baseline_predictions(features, truth, target)
    return {name: target.score(each[SPLIT.test], truth[SPLIT.test]) for name, each in found.items()}


def test_propagation_finds_smooth_labels_and_no_graph_is_the_prior():
    target = Classes.fit(ARCS)
    found = baseline_predictions(None, ARCS, target)
    np.testing.assert_allclose(found["constant"][SPLIT.test[0]], np.bincount(ARCS[SPLIT.train]) / 360)
    for name in ("label propagation", "boosted trees"):
        np.testing.assert_allclose(found[name][SPLIT.test].sum(axis=1), 1, atol=1e-5)
        assert target.score(found[name][SPLIT.test], ARCS[SPLIT.test]) > 0.85


def test_only_the_trees_see_the_neighbours_features():
    truth = 1e9 + 1000.0 * (np.roll(X[:, 0], 1) + np.roll(X[:, 0], -1)).astype(float)
    found = scores(X, truth, Quantity.fit(truth))
    assert found["boosted trees"] > 0.9 and max(found[name] for name in baselines.WITHOUT_EDGES) < 0.1


def test_no_graph_is_not_held_to_a_line():
    truth = (X[:, 0] * X[:, 1] > 0).astype(int)
    assert scores(X, truth, Classes.fit(truth))[baselines.OWN_TREES] > 0.95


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


def test_the_linear_model_is_logistic_regression(monkeypatch):
    monkeypatch.setattr(tabular, "_PENALTIES", np.array([2.0]))
    truth = np.digitize(X[:, 0] + X[:, 1] + ARCS, [0, 2])
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(X[SPLIT.train], truth[SPLIT.train]).predict_proba(X)
    np.testing.assert_allclose(tabular.linear(X, truth, SPLIT, Classes.fit(truth)).predictions, expected, atol=5e-3)


def verdict(*arguments):
    return judge(*arguments)["verdict"]


def right_on(count):
    guesses = (ARCS + 1) % 3
    guesses[SPLIT.test[:count]] = ARCS[SPLIT.test[:count]]
    return np.eye(3)[guesses]


@pytest.mark.parametrize(
    "model, plain, trees, sentence",
    [
        (108, 96, 60, "The graph helped: test accuracy is 90.0% with it and 80.0% without."),
        (97, 96, 60, "The graph made no clear difference: test accuracy is 80.8% with it and 80.0% without."),
        (84, 96, 60, "The graph hurt: test accuracy is 70.0% with it and 80.0% without."),
        (84, 96, 120, "100.0% for boosted trees, 70.0% for this model and 80.0% without the graph."),
        (108, 96, 120, "without; boosted trees did clearly better at 100.0%."),
        (108, 96, 109, "without; boosted trees did better, though within noise, at 90.8%."),
    ],
)
def test_the_verdict_compares_node_by_node(model, plain, trees, sentence):
    rivals = {"no graph": right_on(plain), "boosted trees": right_on(trees)}
    assert verdict(right_on(model), rivals, ARCS, SPLIT, Classes.fit(ARCS)).endswith(sentence)


def test_a_few_test_nodes_give_no_verdict():
    few = SPLIT._replace(test=SPLIT.test[:3])
    assert "this has 3" in verdict(right_on(3), {"no graph": right_on(0)}, ARCS, few, Classes.fit(ARCS))


def test_one_lucky_node_of_a_rare_class_gives_no_verdict():
    truth = np.isin(np.arange(len(ARCS)), [SPLIT.train[0], SPLIT.test[0]]).astype(int)
    said = verdict(np.eye(2)[truth], {"no graph": np.full((len(truth), 2), 0.5)}, truth, SPLIT, Classes.fit(truth))
    assert "5 test nodes outside the commonest class" in said and said.endswith("this has 1.")
