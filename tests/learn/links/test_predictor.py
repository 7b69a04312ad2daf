import json

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import lapwave as lw
from lapwave.io.datasets import load_dataset
from lapwave.learn.links import neighbors, stages

NODES = 200
PAIRS = np.argwhere(np.ones((NODES, NODES)))


@pytest.fixture(scope="module")
def g():
    return lw.graph.block_model([40] * 5, 0.004 + 0.3 * np.eye(5))


@pytest.fixture(scope="module")
def model(g):
    return lw.LinkPredictor(epochs=15, metric="roc_auc", device="cpu").fit(g)


def test_the_summary_scores_the_test_pairs_on_the_training_graph(model):
    summary, (train, _, test) = json.loads(json.dumps(model.summary_, allow_nan=False)), model.split_
    assert summary["test"] == pytest.approx(
        roc_auc_score(test.is_positive, model.predict_proba(train, None, test.pairs))
    )
    common = (train.to_scipy() @ train.to_scipy())[tuple(test.pairs.T)]
    assert summary["baselines"]["common neighbours"]["test"] == pytest.approx(roc_auc_score(test.is_positive, common))
    assert summary["interval"][0] < summary["test"] < summary["interval"][1] and summary["test"] > 0.85


def test_nothing_is_learnt_from_a_random_graph():
    summary = (
        lw.LinkPredictor(epochs=15, metric="roc_auc", device="cpu").fit(lw.graph.block_model([300], [[0.1]])).summary_
    )
    assert abs(summary["scores"]["test"]["roc_auc"] - 0.5) < 0.05 and "cannot be told from" in summary["verdict"]


def test_swapping_the_tests_edges_and_negatives_changes_no_prediction(g, model, monkeypatch):
    train, validation, test = model.split_
    swapped = model.split_._replace(test=type(test)(test.negative, test.positive))
    edges = np.vstack([np.column_stack(train.edges()[:2]), validation.positive, test.negative])
    monkeypatch.setattr(stages, "split_edges", lambda *_, **__: swapped)
    other = clone(model).fit(lw.Graph.from_edges(*edges.T))
    np.testing.assert_array_equal(other.predict_proba(g, None, PAIRS), model.predict_proba(g, None, PAIRS))


def test_probabilities_add_up_to_the_missing_links(g, model):
    chances, is_edge = model.predict_proba(g, None, PAIRS).reshape(NODES, NODES), g.to_scipy().toarray() > 0
    assert (chances[is_edge] == 1).all() and not chances.diagonal().any()
    np.testing.assert_allclose(chances, chances.T, rtol=1e-4)
    assert chances[~is_edge].sum() == pytest.approx(is_edge.sum() / 9, rel=0.3)


def test_the_top_is_that_of_all_pairs_even_in_small_blocks(g, model, monkeypatch):
    monkeypatch.setattr(neighbors, "_PAIRS_AT_ONCE", 5000)
    monkeypatch.setattr(neighbors, "_PRODUCTS_AT_ONCE", 5000)
    chances = model.predict_proba(g, None, PAIRS).reshape(NODES, NODES) * (g.to_scipy().toarray() == 0)
    found = model.predict(g, top=5)
    np.testing.assert_allclose(np.take_along_axis(chances, found.nodes, 1), found.probabilities, rtol=1e-4)
    assert np.isclose(found.probabilities, -np.sort(-chances)[:, :5], rtol=1e-4).mean() > 0.95
    np.testing.assert_array_equal(model.predict(g, top=5, nodes=[7, 3]).nodes, found.nodes[[7, 3]])
    everyone = model.predict(g, top=NODES)
    np.testing.assert_array_equal((everyone.nodes >= 0).sum(axis=1), NODES - 1 - g.degrees)
    np.testing.assert_array_equal(np.isnan(everyone.probabilities), everyone.nodes < 0)


def test_a_saved_model_serves_a_new_node(g, model, tmp_path):
    model.save(tmp_path / "run")
    source, target, _ = g.edges()
    grown = lw.Graph.from_edges([*source.tolist(), NODES, NODES, NODES], [*target.tolist(), 41, 42, 43])
    found = lw.load(tmp_path / "run", device="cpu").predict(grown, top=5)
    np.testing.assert_array_equal(found.probabilities, model.predict(grown, top=5).probabilities)
    assert (found.nodes[NODES] // 40 == 1).all()


def test_users_are_offered_only_items():
    rng = np.random.default_rng(0)
    taste, genre = np.arange(90) % 3, np.arange(60) % 3
    users, items = np.nonzero(rng.random((90, 60)) < np.where(taste[:, None] == genre, 0.4, 0.01))
    g, x = lw.Graph.from_edges(users, items + 90, num_nodes=151), rng.normal(size=(151, 4))
    model = lw.LinkPredictor(epochs=15, device="cpu").fit(g, x)
    found, summary = model.predict(g, x, top=3).nodes, model.summary_
    assert (found[:90] >= 90).all() and (found[90:150] < 90).all() and (found[150] >= 90).all()
    assert (found[:90] % 3 == taste[:, None]).mean() > 0.95 and model.predict_proba(g, x, [[0, 3]]) == 0
    assert "common neighbours" not in summary["baselines"] and "side of 1 of" in summary["warnings"][-1]


def test_direction_is_learnt():
    rng = np.random.default_rng(0)
    adjacency = np.triu(rng.random((100, 100)) < 0.2, 1) * rng.lognormal(size=(100, 100))
    g = lw.Graph.from_adjacency(adjacency, directed=True)
    model, free = lw.LinkPredictor(epochs=5, device="cpu").fit(g), np.argwhere(np.triu(adjacency == 0, 20))
    assert (model.predict_proba(g, None, free) > model.predict_proba(g, None, free[:, ::-1])).mean() > 0.9
    found = model.predict(g).nodes
    assert (found >= 0).all() and not np.take_along_axis(adjacency + adjacency.T + np.eye(100), found, 1).any()


@pytest.mark.parametrize("adjacency", [np.eye(11, k=1), np.triu(np.ones((12, 12)), 2)], ids=["path", "nearly complete"])
def test_the_smallest_and_the_densest_graphs_work(adjacency):
    g = lw.Graph.from_adjacency(adjacency)
    model = lw.LinkPredictor("gcn", time_limit=0, device="cpu").fit(g)
    assert np.isfinite(model.predict(g, top=1).probabilities).all() and "rough" in model.summary_["warnings"][0]
    assert model.summary_["verdict"].startswith("It takes 20 test ")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, g: model.predict(g, top=0), "`top` must be a whole number from 1 to 1,000"),
        (lambda model, g: model.predict(g, top=1000, nodes=[0] * 100_001), "more than the limit of 100,000,000"),
        (lambda model, g: model.predict(g, nodes=[-1]), "names node -1, but the graph's nodes are 0 to 199"),
        (lambda model, g: model.predict_proba(g, None, [[0, 1, 2], [3, 4, 5]]), r"shape \(pairs, 2\)"),
        (lambda model, g: lw.LinkPredictor("sgc", hidden=8).fit(g), "'sgc' has no `hidden`"),
    ],
)
def test_faults_are_named(model, g, call, message):
    with pytest.raises(lw.InputError, match=message):
        call(model, g)


def test_predicting_needs_fitting(g):
    with pytest.raises(NotFittedError):
        lw.LinkPredictor().predict(g)


@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_citations_reach_an_auc_of_93(name, data_dir):
    data = load_dataset(data_dir / f"planetoid_{name}")
    assert (
        lw.LinkPredictor(metric="roc_auc", baselines=False, device="cpu")
        .fit(data.graph, data.features)
        .summary_["test"]
        >= 0.93
    )
