"""Nodes with times, groups and many components."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score

import lapwave as lw
from lapwave.data.times import forward_in_time

NODES = 240
TIMES = np.random.default_rng(0).permutation(NODES) // 4


def neighbours_in_time(seed=0):
    order = np.argsort(TIMES, kind="stable")
    rng = np.random.default_rng(seed)
    starts = rng.integers(NODES - 40, size=700)
    return order[starts], order[starts + rng.integers(1, 40, size=700)]


def test_no_node_hears_from_a_later_one():
    source, target = neighbours_in_time()
    g = lw.Graph.from_edges(source, target, np.arange(700) + 1.0, NODES)
    expected = g.to_scipy().toarray() * (TIMES[:, None] <= TIMES)
    np.testing.assert_array_equal(forward_in_time(g, TIMES).to_scipy().toarray(), expected)


@pytest.mark.parametrize("has_features", [True, False])
def test_rows_of_the_test_period_change_nothing_before_it(has_features, tmp_path):
    rng = np.random.default_rng(1)
    source, target = neighbours_in_time()
    x = rng.normal(size=(NODES, 3))
    y = np.sin(TIMES / 5) + x[:, 0]

    def fitted(source, target, split=None):
        g = lw.Graph.from_edges(source, target, num_nodes=NODES)
        estimator = lw.NodeRegressor(epochs=3, baselines=False)
        return g, estimator.fit(g, x if has_features else None, y, times=TIMES, split=split)

    split = tuple(fitted(source, target)[1].split_)  # A test that is given is not learnt from in the end.
    g, model = fitted(source, target, split)
    train, validation, test = (TIMES[part] for part in model.split_)
    assert train.max() < validation.min() and validation.max() < test.min() and len(test) == NODES // 5
    is_late = test.min() <= TIMES
    x[is_late] = 100 * rng.normal(size=(is_late.sum(), 3))
    y[is_late] = rng.normal(size=is_late.sum())
    g, changed = fitted(source, target, split)
    np.testing.assert_allclose(changed.predictions_[~is_late], model.predictions_[~is_late], rtol=1e-5, atol=1e-6)

    changed.save(tmp_path / "run")
    loaded = lw.load(tmp_path / "run")
    features = x if has_features else None
    np.testing.assert_allclose(loaded.estimate(g, features, times=TIMES), changed.predictions_, rtol=1e-5, atol=1e-6)
    kept = ~is_late[target]
    fewer = lw.Graph.from_edges(source[kept], target[kept], num_nodes=NODES)
    again = loaded.estimate(fewer, features, times=TIMES)
    np.testing.assert_allclose(again[split[0]], model.predictions_[split[0]], rtol=1e-4, atol=1e-5)
    with pytest.raises(lw.InputError, match="Pass `times`"):
        loaded.predict(g, features)


def test_edges_that_all_run_forward_already_are_not_read_backwards():
    source, target = neighbours_in_time()
    y = np.random.default_rng(1).normal(size=NODES)
    # Each node's features give away the labels of the earlier nodes that send to it.
    x = np.bincount(target, y[source], NODES)[:, None]

    def validated(kept):
        g = lw.Graph.from_edges(source[kept], target[kept], num_nodes=NODES, directed=True)
        summary = lw.NodeRegressor(epochs=1, baselines=False).fit(g, x, y, times=TIMES).summary_
        return {row["model"]: row["validation"] for row in summary["leaderboard"] if not row["epochs"]}

    assert validated(TIMES[target] < 48) == pytest.approx(validated(slice(None)), abs=1e-4)


def test_no_baseline_reads_a_later_edge():
    source, target = neighbours_in_time()
    x = np.random.default_rng(1).normal(size=(NODES, 3))

    def scores(kept):
        g = lw.Graph.from_edges(source[kept], target[kept], num_nodes=NODES)
        baselines = lw.NodeRegressor("gcn", epochs=2).fit(g, x, np.sin(TIMES / 5), times=TIMES).summary_["baselines"]
        return [baselines[name]["validation"] for name in ("label propagation", "boosted trees")]

    assert scores(TIMES[target] < 48) == pytest.approx(scores(slice(None)))


def rings(count=60, size=5):
    """Each ring has a level of its own, which only its labels show."""
    rng = np.random.default_rng(0)
    nodes = np.arange(count * size)
    ring = nodes // size
    x = rng.normal(size=(len(nodes), 2))
    y = 3 * rng.normal(size=count)[ring] + x[:, 0]
    return lw.Graph.from_edges(nodes, ring * size + (nodes + 1) % size), x, y, ring


def test_many_components_give_the_score_for_new_ones_too():
    g, x, y, _ = rings()
    summary = lw.NodeRegressor(epochs=30).fit(g, x, y).summary_
    new = summary["new_components"]
    assert summary["split_by"] == "random" and summary["test"] > 0.4 > new["score"] and new["components"] == 12
    assert any("expect that of new ones" in remark for remark in summary["remarks"])


@pytest.mark.parametrize("by", ["group", "component"])
def test_groups_and_components_to_be_predicted_stay_whole(by):
    g, x, y, ring = rings()
    groups = [f"ring {number}" for number in ring] if by == "group" else None
    model = lw.NodeRegressor("gcn", epochs=3, baselines=False).fit(g, x, np.where(ring < 50, y, np.nan), groups=groups)
    assert model.summary_["split_by"] == by
    assert [len(set(ring[part])) for part in model.split_] == [30, 10, 10] == [len(part) / 5 for part in model.split_]


def test_too_few_times_are_refused():
    g, x, y, ring = rings()
    with pytest.raises(lw.InputError, match="have 2 times, and training, validation and the test each need their own"):
        lw.NodeRegressor("gcn").fit(g, x, y, times=ring % 2)


def test_the_command_splits_by_time_and_writes_each_rows_part(tmp_path, monkeypatch):
    from lapwave.jobs.training import train_run

    monkeypatch.chdir(tmp_path)
    g, x, y, ring = rings()
    hours = np.datetime64("2024-01-01T00:00", "ms") + ring * np.timedelta64(1, "h")
    nodes = pl.DataFrame({"id": range(300), "taken": hours, "wind": x[:, 0], "level": y}).reverse()
    edges = pl.DataFrame(dict(zip(["from", "to"], (ends.numpy() for ends in g.edges()[:2]), strict=True)))
    nodes.write_csv("nodes.csv")
    edges.write_csv("edges.csv")
    given = {"edges": tmp_path / "edges.csv", "nodes": tmp_path / "nodes.csv", "target": ["level"]}
    summary = train_run(given, None, {"model": "gcn", "epochs": 5}, tmp_path / "run", False, [], lambda *_: None)
    found = pl.read_csv("run/predictions.csv")
    assert found["split"].to_list() == ["test"] * 60 + ["validation"] * 60 + ["train"] * 180
    assert summary["test"] == pytest.approx(r2_score(nodes["level"][:60], found["prediction"][:60]))
    assert "the test at 2024-01-03." in summary["remarks"][0]
    data = lw.read_graph(edges, nodes, target="level")
    assert (
        lw.NodeRegressor("gcn", epochs=5).fit(data.graph, data.x, data.y, ids=data.ids).summary_["test"]
        == summary["test"]
    )
