import json

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from sklearn.base import clone

import lapwave as lw
from lapwave.graph import path, ring
from lapwave.learn.graphs import networks as fitting

QUICK = {"hidden": 16, "layers": 2, "epochs": 12, "learning_rate": 0.02, "device": "cpu"}
GRAPHS = [make(size) for size in range(3, 9) for make in (path, ring)] * 10
SHAPES = np.array(["path", "ring"] * 60)
XS = [np.random.default_rng(seed).normal(size=(g.num_nodes, 2)) for seed, g in enumerate(GRAPHS)]


def quick(**options):
    return lw.GraphClassifier(**({"model": "gin", "baselines": False} | QUICK | {"epochs": 2} | options))


@pytest.fixture(scope="module")
def fitted():
    return lw.GraphClassifier(**QUICK).fit(GRAPHS, XS, SHAPES)


def test_it_learns_from_the_edges_and_says_so(fitted):
    summary = json.loads(json.dumps(fitted.summary_, allow_nan=False))
    assert summary["interval"][0] <= summary["test"] and summary["test"] > 0.95
    assert summary["baselines"]["no edges"]["test"] < 0.8 and summary["verdict"].startswith("The graph helped")
    assert {row["model"] for row in summary["leaderboard"]} == {"gin", "sage", "gcn", "mlp without edges"}
    assert sum(row["weight"] for row in summary["leaderboard"]) == pytest.approx(1)
    assert (summary["graphs"]["test"], sum(summary["graphs"].values())) == (24, 120)
    assert fitted.classes_.tolist() == ["path", "ring"]


def test_a_prediction_depends_on_its_graph_alone_and_survives_saving(fitted, tmp_path):
    odd = [lw.Graph.from_edges([], [], num_nodes=size) for size in (1, 3)]
    graphs, xs = [*GRAPHS[:2], *odd, ring(9000)], [*XS[:2], np.ones((1, 2)), np.ones((3, 2)), np.full((9000, 2), 1e6)]
    fitted.save(tmp_path / "run")
    together = lw.load(tmp_path / "run", device="cpu").predict_proba(graphs, xs)
    alone = np.vstack([fitted.predict_proba(g, x) for g, x in zip(graphs, xs, strict=True)])
    np.testing.assert_allclose(together, alone, atol=1e-5, equal_nan=False)


def test_test_graphs_change_nothing_and_the_callers_seed_is_kept():
    split, state = (np.arange(60), np.arange(60, 90), np.arange(90, 120)), torch.get_rng_state()
    first = quick().fit(GRAPHS, XS, SHAPES, split=split)
    other_xs, other_labels = XS[:90] + [100 * x for x in XS[90:]], np.r_[SHAPES[:90], ["new"] * 30]
    second = clone(first).fit(lw.GraphBatch.from_graphs(GRAPHS), np.vstack(other_xs), other_labels, split=split)
    assert np.array_equal(first.predict_proba(GRAPHS[1:], XS[1:]), second.predict_proba(GRAPHS[1:], XS[1:]))
    assert second.summary_["scores"]["test"]["accuracy"] == 0 and torch.equal(state, torch.get_rng_state())


def test_regression_in_the_users_unit():
    y = np.array([1e6 + 1000 * x[:, 0].sum() for x in XS])
    y[:5] = np.nan
    model = lw.GraphRegressor("gin", **QUICK | {"epochs": 30}).fit(GRAPHS, XS, y)
    assert model.summary_["test"] > 0.8 and model.summary_["baselines"]["no edges"]["test"] > 0.9
    assert "helped" not in model.summary_["verdict"]
    assert abs(model.predict(GRAPHS, XS) - y)[5:].mean() < 1000


def test_frames_and_wide_sparse_features_are_read_and_a_leak_is_named():
    frames = [pl.DataFrame({"tag": [shape] * len(x), "x": x[:, 0]}) for shape, x in zip(SHAPES, XS, strict=True)]
    wide = [sp.eye_array(len(x), 500, k=number) for number, x in enumerate(XS)]
    model = quick(epochs=6, baselines=True).fit(GRAPHS, (frames, wide), SHAPES)
    assert model.summary_["test"] > 0.9 and model.summary_["baselines"]["no edges"]["test"] == 1
    assert model.summary_["warnings"][0].startswith("Column 'tag' alone nearly determines the target")


def test_directed_weighted_graphs_with_several_labels_and_no_features():
    graphs = [lw.Graph.from_edges(*g.edges()[:2], 1e4 * g.edges()[2], directed=True) for g in GRAPHS]
    y = np.column_stack([SHAPES == "ring", [g.num_nodes > 5 for g in GRAPHS]])
    assert (quick(epochs=20).fit(graphs, None, y).predict(graphs) == y).mean() > 0.9


def test_a_time_limit_or_an_interrupt_leaves_a_model(monkeypatch):
    hurried = quick(model="auto", time_limit=0).fit(GRAPHS, None, SHAPES)
    assert [(row["model"], row["epochs"]) for row in hurried.summary_["leaderboard"] if row["epochs"]] == [("gin", 1)]

    def fit_one(candidate, *arguments, fit=fitting.ReadoutNetwork.fit):
        if candidate.name != "gin":
            raise KeyboardInterrupt
        return fit(candidate, *arguments)

    monkeypatch.setattr(fitting.ReadoutNetwork, "fit", fit_one)
    assert quick(model="auto").fit(GRAPHS, None, SHAPES).summary_["model"] == "gin"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quick().fit(GRAPHS, XS[1:], SHAPES), "120 graphs, but `xs` holds features for 119"),
        (lambda: quick().fit(GRAPHS, XS[::-1], SHAPES), r"Graph 0 has 3 nodes, but its features have shape \(8, 2\)"),
        (lambda: quick().fit(GRAPHS, [XS[0][:, :1], *XS[1:]], SHAPES), "graphs 0 and 1 have different columns"),
        (lambda: quick().fit(GRAPHS, None, SHAPES[1:]), "each of the 120 graphs"),
        (lambda: quick().fit(GRAPHS[:2], None, SHAPES[:2]), "Label more graphs"),
        (lambda: quick().fit(GRAPHS, None, SHAPES, split=["test"] * 120), "No training graph has a label"),
        (lambda: quick(model="sgc").fit(GRAPHS, None, SHAPES), "no model named 'sgc'. The models are: gin"),
        (lambda: quick(heads=2).fit(GRAPHS, None, SHAPES), "has no `heads` to set. These have: gat, gatv2."),
        (lambda: quick(epochs=0).fit(GRAPHS, None, SHAPES), "`epochs` must be above 0"),
        (lambda: quick().fit(GRAPHS, XS, SHAPES).predict(GRAPHS), "fitted on one matrix or frame, but got no features"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lw.InputError, match=message):
        call()


def test_with_no_time_a_baseline_is_the_model(tmp_path):
    y = np.array([x[:, 0].sum() for x in XS])
    model = lw.GraphRegressor(**QUICK, time_limit=0, baselines=False).fit(GRAPHS, XS, y)
    model.save(tmp_path)
    assert model.summary_["test"] > 0.9 and model.summary_["leaderboard"][0]["model"] == "linear model"
    some = model.split_.train[:9]
    predictions = lw.load(tmp_path).predict([GRAPHS[i] for i in some], [XS[i] for i in some])
    np.testing.assert_allclose(predictions, model.predictions_[some, 0], atol=1e-5)


def test_copies_of_a_distinctive_graph_stay_in_one_part_whatever_the_order_of_their_nodes():
    rng = np.random.default_rng(0)
    edges = rng.integers(12, size=(60, 2, 16))
    graphs = [lw.Graph.from_edges(*rng.permutation(12)[ends], num_nodes=12) for ends in np.tile(edges, (3, 1, 1))]
    model = quick().fit(graphs, None, np.arange(180) % 2)
    assert sum(len(set(part % 60)) for part in model.split_) == 60
    assert model.summary_["warnings"][0].startswith("120 labelled graphs are copies")
    assert not quick().fit(GRAPHS, None, SHAPES).summary_["warnings"]


def test_a_tuple_may_hold_the_features_of_each_graph():
    xs = [np.arange(g.num_nodes)[:, None] for g in GRAPHS]
    model = quick(epochs=1, baselines=False).fit(GRAPHS, tuple(xs), SHAPES)
    np.testing.assert_array_equal(model.predict_proba(GRAPHS, xs), model.predict_proba(GRAPHS, (np.vstack(xs),)))


def test_ids_of_nodes_and_of_graphs_are_left_out_and_named():
    sizes = [graph.num_nodes for graph in GRAPHS]
    x = pl.DataFrame({"row": np.arange(sum(sizes)), "molecule_id": np.repeat(7 * np.arange(len(sizes)), sizes)})
    model = quick().fit(GRAPHS, x, SHAPES)
    assert model.summary_["warnings"] == [f"Left out column {name!r}, which is like an id." for name in x.columns]
    np.testing.assert_array_equal(model.predict_proba(GRAPHS, x), model.predict_proba(GRAPHS, x.reverse()))


def test_random_edges_do_not_help_where_a_network_finds_the_answer_in_single_nodes():
    rng = np.random.default_rng(0)
    graphs = [lw.Graph.from_edges(*rng.integers(6, size=(2, 2)), num_nodes=6) for _ in range(300)]
    xs = rng.normal(size=(300, 6, 2))
    summary = lw.GraphRegressor("sage", layers=2, epochs=12).fit(graphs, xs, abs(xs).sum(axis=(1, 2))).summary_
    # Sums and means of the features say next to nothing of this target.
    assert summary["baselines"]["no edges"]["test"] > 0.8 and "helped" not in summary["verdict"]


@pytest.mark.parametrize("seed", range(3))
def test_norms_describe_the_final_network(seed):
    """Long paths are all alike but for their size. With the statistics that training left, R² was as low as −17."""
    paths = [lw.graph.path(nodes) for nodes in range(20, 60)]
    model = lw.GraphRegressor("gin", layers=1, epochs=40, seed=seed, baselines=False).fit(paths, None, range(40))
    assert model.summary_["validation"] > 0.8 and model.summary_["test"] > 0.8


def test_a_quantity_with_few_test_values_is_named():
    y = pl.DataFrame({"full": np.arange(120.0), "sparse": [float(k) if k % 6 == 0 else None for k in range(120)]})
    model = lw.GraphRegressor("gin", **QUICK | {"epochs": 1}, baselines=False).fit(GRAPHS, XS, y)
    assert any("Fewer than 20 test graphs have a value for 'sparse'. " in each for each in model.summary_["warnings"])
