"""The default search, on small graphs with one planted cause each."""

import itertools
import re
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

import lapwave as lw
from lapwave.data.splits import Split
from lapwave.data.targets import Classes
from lapwave.errors import InputError
from lapwave.kernels import clock
from lapwave.learn.nodes import networks as fitting
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import choose_weights
from lapwave.learn.selection.ensemble import Blend

N = 240
RNG = np.random.default_rng(0)
Y = np.arange(N) // 80
GRAPH = lw.graph.block_model([80] * 3, 0.004 + 0.1 * np.eye(3))
NOISE = RNG.normal(size=(N, 3))
X = np.eye(3)[Y] + NOISE
QUICK = {"epochs": 30, "baselines": False, "device": "cpu"}


@pytest.fixture(scope="module")
def model():
    """The features say nothing, so all depends on what is remembered of the graph."""
    return lw.NodeClassifier(**QUICK).fit(GRAPH, NOISE, Y)


def test_known_labels_help_and_survive_saving(model, tmp_path):
    assert model.summary_["test"] > 0.9 and "known labels" in model.summary_["leaderboard"][0]["model"]
    assert sum(row["weight"] for row in model.summary_["leaderboard"]) == pytest.approx(1)
    assert all(len(model.histories_[row["model"]].losses) == row["epochs"] for row in model.summary_["leaderboard"])
    model.save(tmp_path)
    assert np.array_equal(lw.load(tmp_path).predict_proba(GRAPH, NOISE), model.predict_proba(GRAPH, NOISE))


def test_test_labels_change_no_score_and_the_search_repeats(model):
    changed = Y.copy()
    changed[model.split_.test] = RNG.integers(3, size=len(model.split_.test))
    other = lw.NodeClassifier(**QUICK).fit(GRAPH, NOISE, changed)
    scored = np.concatenate(model.split_[1:])
    assert np.array_equal(other.predict_proba(GRAPH, NOISE)[scored], model.predict_proba(GRAPH, NOISE)[scored])


def test_a_training_node_is_not_predicted_from_its_own_label(model):
    train, renamed = model.split_.train, [f"new {node}" for node in range(N)]
    assert np.array_equal(model.predictions_[train], model.predict_proba(GRAPH, NOISE, ids=renamed)[train])


def test_no_label_leaks_into_the_score():
    summary = lw.NodeClassifier(**QUICK).fit(GRAPH, NOISE, np.random.default_rng(1).integers(3, size=N)).summary_
    assert max(summary["validation"], summary["test"]) < 0.6  # Chance is a third, give or take 0.07.


def test_another_graph_with_the_same_numbers_gets_no_remembered_label(model):
    order = RNG.permutation(N)
    other = lw.Graph.from_edges(*(order[ends] for ends in GRAPH.edges()[:2]), num_nodes=N)
    renamed = model.predict_proba(other, NOISE, ids=[f"new {node}" for node in range(N)])
    assert np.array_equal(model.predict_proba(other, NOISE), renamed)


def test_new_nodes_learn_from_their_known_neighbours(model):
    source, target, _ = GRAPH.edges()
    friends = np.concatenate([model.split_.train[Y[model.split_.train] == label][:4] for label in range(3)])
    grown = lw.Graph.from_edges(np.r_[source, N + np.arange(12) // 4], np.r_[target, friends])
    assert model.predict(grown, np.r_[NOISE, np.zeros((3, 3))])[N:].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("step", "networks"), [(20, 1), (60, 2), (80, 3)])
def test_ctrl_c_keeps_the_best_so_far(monkeypatch, step, networks):
    steps, loss = itertools.count(), fitting._Objective.loss

    def interrupted(self, batch):
        if next(steps) == step:
            raise KeyboardInterrupt
        return loss(self, batch)

    monkeypatch.setattr(fitting._Objective, "loss", interrupted)
    summary = lw.NodeClassifier(**QUICK).fit(GRAPH, X, Y).summary_
    assert summary["interrupted"] and summary["test"] > 0.8
    assert sum(row["epochs"] > 0 for row in summary["leaderboard"]) == networks


def test_a_time_limit_sizes_the_plan(monkeypatch):
    monkeypatch.setattr(fitting.NodeNetwork, "cost", lambda candidate, problem, epochs=None: 1000.0)
    boards = [
        lw.NodeClassifier(**QUICK | {"epochs": 2}, time_limit=limit).fit(GRAPH, X, Y).summary_["leaderboard"]
        for limit in (0, 4000, 15_000)
    ]
    tried = [sum(row["epochs"] > 0 for row in board) for board in boards]
    assert tried[0] == 1 < tried[1] < tried[2]


@pytest.mark.parametrize(
    ("x", "y", "best"),
    [
        (NOISE, Y, "label propagation"),
        (None, Y, "label propagation|boosted trees"),
        (NOISE, NOISE[:, 0] * NOISE[:, 1] > 0, "boosted trees"),
        (NOISE, 1e9 + NOISE @ [1, 2, 3], "linear model"),
    ],
)
@pytest.mark.parametrize("name", ["auto", "gcn"])
def test_with_no_time_a_baseline_is_the_model(name, x, y, best, tmp_path):
    estimator = lw.NodeRegressor if y.dtype == float else lw.NodeClassifier
    model = estimator(name, **QUICK, time_limit=0).fit(GRAPH, x, y)
    assert model.summary_["test"] > 0.9 and re.match(best, model.summary_["leaderboard"][0]["model"])
    model.save(tmp_path)
    np.testing.assert_array_equal(lw.load(tmp_path).estimate(GRAPH, x), model.predictions_)
    why = model.explain(GRAPH, x, model.split_.train[0])
    assert why.value == pytest.approx(model.predictions_[model.split_.train[0]].max())


def test_compiling_is_not_counted(monkeypatch):
    """Each step seems to compile for an hour."""
    now, loss = [0.0], fitting._Objective.loss

    def compiling(self, batch):
        with clock.paused():
            now[0] += 3600
        return loss(self, batch)

    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(clock, "_pauses", type(clock._pauses)())
    monkeypatch.setattr(fitting._Objective, "loss", compiling)
    assert lw.NodeClassifier("gcn", **QUICK, time_limit=1).fit(GRAPH, X, Y).summary_["epochs"] == 30


def test_a_network_starts_at_the_prior_of_rare_labels():
    y = np.random.default_rng(0).random((N, 20)) < 0.04
    model = lw.NodeClassifier("appnp", **QUICK | {"epochs": 1}).fit(GRAPH, X, y)
    assert model.predictions_.mean() == pytest.approx(0.04, abs=0.02)


def test_random_edges_do_not_get_the_credit_for_what_a_network_finds_in_the_features():
    rng = np.random.default_rng(0)
    x, (a, b) = rng.normal(size=(1500, 20)), rng.normal(size=(2, 20))
    g = lw.Graph.from_edges(*rng.integers(1500, size=(2, 1500)), num_nodes=1500)
    summary = lw.NodeClassifier("sage", epochs=100).fit(g, x, (x @ a) * (x @ b) > 0).summary_
    assert summary["baselines"]["no graph"]["test"] > summary["baselines"]["boosted trees"]["test"] + 0.05
    assert "helped" not in summary["verdict"]


def test_a_quantity_keeps_its_unit(tmp_path):
    y = 1e9 + 5 * (GRAPH.mean_operator() @ X[:, 0]) + X[:, 1]
    model = lw.NodeRegressor(**QUICK | {"epochs": 60}).fit(GRAPH, X, np.where(np.arange(N) % 9, y, np.nan))
    model.save(tmp_path)
    assert model.summary_["metric"] == "r2" and model.summary_["test"] > 0.8
    assert np.abs(lw.load(tmp_path).predict(GRAPH, X) - y)[::9].mean() < 0.5 * y.std()


@pytest.mark.parametrize(
    "g",
    [
        lw.Graph.from_edges(*GRAPH.edges()[:2], RNG.exponential(1e3, GRAPH.num_edges), N, directed=True),
        lw.Graph.from_edges([], [], num_nodes=N),
    ],
    ids=["directed and weighted", "no edges"],
)
def test_every_family_copes_with_the_graph_and_with_few_labels(g):
    y = np.where(np.arange(N) % 3, -1, Y)
    model = lw.NodeClassifier(**QUICK | {"epochs": 5, "baselines": True}).fit(g, 3 * np.eye(3)[Y] + NOISE, y)
    assert len(model.summary_["leaderboard"]) >= 9 and model.summary_["test"] > 0.5


def test_several_labels_a_node():
    y = pl.DataFrame({"first": Y == 0, "not last": Y < 2})
    model = lw.NodeClassifier(**QUICK).fit(GRAPH, X, y)
    assert model.classes_.tolist() == ["first", "not last"] and model.summary_["metric"] == "micro_f1"
    assert np.mean(model.predict(GRAPH, X) == y.to_numpy()) > 0.95


def test_a_label_that_only_a_test_node_has_changes_nothing():
    y, options = pl.DataFrame({"first": Y == 0, "not last": Y < 2}), QUICK | {"model": "gcn", "epochs": 5}
    model = lw.NodeClassifier(**options).fit(GRAPH, X, y)
    wider = y.select(pl.Series("extra", np.arange(N) == model.split_.test[0]), pl.all())
    other = lw.NodeClassifier(**options).fit(GRAPH, X, wider)
    assert np.array_equal(other.predict_proba(GRAPH, X), model.predict_proba(GRAPH, X))
    assert "1 of the 3 labels, such as 'extra'" in other.summary_["warnings"][0]
    assert other.summary_["untrained_classes"] == ["extra"]
    assert lw.NodeClassifier(**options).fit(GRAPH, X, wider.to_numpy()).predict(GRAPH, X).shape == (N, 3)


@pytest.mark.parametrize("limit", [-1, float("nan")])
def test_a_senseless_time_limit_is_refused(limit):
    with pytest.raises(InputError, match="`time_limit` must be 0 seconds or more"):
        lw.NodeClassifier(time_limit=limit).fit(GRAPH, X, Y)


def test_two_members_that_err_apart_share_the_weight_and_a_bad_one_gets_none():
    truth, nodes = np.arange(N) % 2, np.arange(N)
    problem = Problem(Views(GRAPH, None, [], Classes.fit(truth), None), truth, Split(nodes[:0], nodes, nodes[:0]))
    right = torch.eye(2)[truth] * 3
    outputs = [right * torch.tensor(knows)[:, None] for knows in (nodes < N / 2, nodes >= N / 2)] + [-right]
    weights, _ = choose_weights(outputs, problem)
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.05)


def test_a_blend_is_its_dense_formula(model):
    views = model.views(GRAPH, NOISE).knowing(np.arange(0, N, 2), Y[::2])
    logits = torch.from_numpy(RNG.normal(size=(2, N, 3)))
    start = 0.25 * (logits[0] / 2).softmax(1) + 0.75 * logits[1].softmax(1)
    seeds, adjacency = start.clone(), GRAPH.adjacency().to_dense()
    seeds[::2] = torch.eye(3, dtype=torch.float64)[Y[::2]]
    spread = seeds
    for _ in range(10):
        spread = 0.2 * seeds + 0.8 * adjacency @ spread / adjacency.sum(1, keepdim=True)
    expected = ((0.7 * start + 0.3 * spread).log() / 1.5).softmax(1)
    found = Blend([0.25, 0.75], [2.0, 1.0], 0.3, 0.8, 1.5).apply(lambda i: logits[i].float(), views)
    torch.testing.assert_close(found.double(), expected, atol=1e-5, rtol=0)


def test_with_no_time_a_baseline_stands_in_for_a_sampled_network(tmp_path):
    model = lw.NodeClassifier("sage", batch_size=200, time_limit=0).fit(GRAPH, X, Y)
    model.save(tmp_path)
    assert model.summary_["test"] > 0.9
    np.testing.assert_array_equal(lw.load(tmp_path).estimate(GRAPH, X), model.predictions_)


def test_few_labels_are_cross_validated_without_a_leak(cross_validating, tmp_path):
    """Each fold's networks and trees read the labels of that fold's training nodes, and no others."""
    y = np.random.default_rng(1).integers(3, size=N)
    model = lw.NodeClassifier(**QUICK | {"epochs": 6, "baselines": True}).fit(GRAPH, NOISE, y)
    summary = model.summary_
    assert summary["folds"] == 4 and "4-fold cross-validation" in summary["remarks"][0]
    scores = [row["validation"] for row in summary["leaderboard"]]
    assert max(summary["test"], *scores, *(each["test"] for each in summary["baselines"].values())) < 0.6
    model.save(tmp_path)
    np.testing.assert_array_equal(lw.load(tmp_path).predict_proba(GRAPH, NOISE), model.predictions_)


@pytest.mark.parametrize("step", [8, 10])
def test_ctrl_c_in_a_later_fold_keeps_the_first(cross_validating, monkeypatch, step):
    steps, loss = itertools.count(), fitting._Objective.loss

    def interrupted(self, batch):
        if next(steps) == step:
            raise KeyboardInterrupt
        return loss(self, batch)

    monkeypatch.setattr(fitting._Objective, "loss", interrupted)
    summary = lw.NodeClassifier(**QUICK | {"epochs": 8}).fit(GRAPH, X, Y).summary_
    assert summary["interrupted"] and summary["epochs"] == 8 and summary["test"] > 0.8
