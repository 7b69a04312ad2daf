"""Kinds of node and columns on edges, with no dates."""

import numpy as np
import polars as pl
import pytest
import torch

import lapwave as lw

RNG = np.random.default_rng(0)
QUICK = {"model": "trees", "baselines": False, "device": "cpu"}


def signed_graph(size=400, edges=2400):
    """A node's class is whether its friends outweigh its foes in `x`. Without the signs, that is a coin flip."""
    x = RNG.normal(size=size)
    source, target, sign = RNG.integers(size, size=edges), RNG.integers(size, size=edges), RNG.choice([-1, 1], edges)
    total = np.bincount(source, sign * x[target], size) + np.bincount(target, sign * x[source], size)
    nodes = pl.DataFrame({"id": np.arange(size), "x": x, "y": total > 0})
    return pl.DataFrame({"from": source, "to": target, "sign": sign}), nodes


@pytest.mark.parametrize("as_words", [False, True])
def test_signs_and_types_of_edges_are_used(as_words):
    edges, nodes = signed_graph()
    if as_words:
        edges = edges.with_columns(pl.col("sign").replace_strict({1: "friend", -1: "foe"}))
    assert lw.TableClassifier(**QUICK).fit(lw.read_graph(edges, nodes, target="y")).summary_["test"] > 0.85


def test_means_along_a_path_are_those_of_dense_products():
    users = pl.DataFrame({"user_id": np.arange(40), "x": RNG.normal(size=40), "y": np.arange(40) % 2})
    edges = pl.DataFrame({"user_id": np.arange(200) % 40, "item_id": RNG.integers(15, size=200)})
    data = lw.read_graph(edges, users, target="y", kinds=("user", "item"))
    model = lw.TableClassifier(**QUICK).fit(data)
    counts = np.zeros((40, 15))
    np.add.at(counts, tuple(edges.to_numpy().T), 1)  # Parallel edges count twice.
    walk = counts / counts.sum(1, keepdims=True) @ (counts / counts.sum(0)).T
    x = users["x"].to_numpy()
    expected = walk @ np.arcsinh((x - np.median(x)) / np.median(abs(x - np.median(x))))

    paths = model.preprocessing_.paths
    place = [path.name for path in paths].index("user → edge → item → edge → user")
    inputs = model.encode(lw.data.subjects.with_subjects(data.dataset), torch.device("cpu"))
    found = inputs.features[:, sum(model.preprocessing_.widths[:place])]
    np.testing.assert_allclose(found * paths[place].scale[0] + paths[place].center[0], expected, atol=1e-5)


def test_labels_spread_to_others_but_never_to_their_own_row():
    shops = np.arange(600) // 6
    edges = pl.DataFrame({"user_id": np.arange(600), "shop_id": shops})
    scores = []
    for y in RNG.random(100)[shops] < 0.5, RNG.random(600) < 0.5:
        users = pl.DataFrame({"user_id": np.arange(600), "y": y})
        data = lw.read_graph(edges, users, target="y", kinds=("user", "shop"))
        model = lw.TableClassifier(**QUICK).fit(data)
        scores.append((model.summary_["validation"], model.summary_["test"]))
        unlabelled = lw.read_graph(edges, users.drop("y"), rules=model.tables_)
        np.testing.assert_allclose(model.estimate(unlabelled), model.predictions_, atol=1e-6)
    assert min(scores[0]) > 0.95 and max(scores[1]) < 0.65


def test_the_trees_are_tried_whatever_the_network_costs(monkeypatch):
    """On a million rows the network used up the budget, and the test's ROC AUC was 0.903 in place of 0.919."""
    monkeypatch.setattr("lapwave.learn.tables.task._BUDGET", 0.0)
    model = lw.TableClassifier(epochs=3, baselines=False).fit(lw.read_graph(*signed_graph(), target="y"))
    assert "boosted trees" in [row["model"] for row in model.summary_["leaderboard"]]
