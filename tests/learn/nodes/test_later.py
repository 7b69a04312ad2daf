"""A run meets the same customers a month later."""

import numpy as np
import polars as pl
import pytest

import lapwave as lw
from lapwave.cli import main

N, SIZE = 900, 30
COMMUNITY = np.arange(N) // SIZE
GRAPH = lw.graph.block_model([SIZE] * 30, 0.001 + 0.3 * np.eye(30))
BEFORE = COMMUNITY % 3
HAS_CHANGED = COMMUNITY % 2 == 0
AFTER = (BEFORE + HAS_CHANGED) % 3
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(N, 3))
QUICK = {"epochs": 40, "baselines": False, "device": "cpu"}


def write_nodes(path, x, labels=None):
    columns = {"id": [f"c{i}" for i in range(N)], "a": x[:, 0], "b": x[:, 1], "c": x[:, 2]}
    if labels is not None:
        columns["plan"] = [None if label < 0 else ["free", "pro", "team"][label] for label in labels]
    pl.DataFrame(columns).write_csv(path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("later")
    source, target = ([f"c{i}" for i in ends.tolist()] for ends in GRAPH.edges()[:2])
    pl.DataFrame({"from": source, "to": target}).write_csv(folder / "edges.csv")
    write_nodes(folder / "nodes.csv", np.eye(3)[BEFORE] + NOISE, np.where(np.arange(N) % 10, BEFORE, -1))
    tables = ["--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv", "--target", "plan"]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, ["train", *tables, "--epochs", 40, "--no-baselines", "--out", folder / "run"])))
    return folder


def predict(lapwave, run, x, labels=None):
    write_nodes("later.csv", x, labels)
    said = lapwave("predict", run / "run", "--edges", run / "edges.csv", "--nodes", "later.csv", "--out", "p.csv")
    return pl.read_csv("p.csv").to_numpy()[:, 2:].astype(float), said


def test_a_changed_row_is_not_given_last_months_label(lapwave, run):
    chances, said = predict(lapwave, run, np.eye(3)[AFTER] + NOISE)
    is_right = chances.argmax(1) == AFTER
    assert is_right[HAS_CHANGED].mean() > 0.9 and is_right[~HAS_CHANGED].mean() > 0.97
    assert "of the 900 nodes that the run recognises" in said


@pytest.mark.parametrize("has_target", [False, True])
def test_the_training_tables_give_the_runs_predictions(lapwave, run, has_target):
    labels = np.where(np.arange(N) % 10, BEFORE, -1) if has_target else None
    chances, said = predict(lapwave, run, np.eye(3)[BEFORE] + NOISE, labels)
    np.testing.assert_array_equal(chances, pl.read_csv(run / "run/predictions.csv").to_numpy()[:, 2:-1].astype(float))
    assert "have changed" not in said and ("The training part held 486 of them" in said) == has_target


def test_later_labels_serve_the_empty_cells_and_are_scored_without_themselves(lapwave, run):
    """Nothing but the later labels shows the change."""
    is_labelled = np.random.default_rng(1).random(N) < 0.4
    chances, said = predict(lapwave, run, np.eye(3)[BEFORE] + NOISE, np.where(is_labelled, AFTER, -1))
    is_right = chances.argmax(1) == AFTER
    assert is_right[~is_labelled].mean() > 0.9
    before = pl.read_csv(run / "run/predictions.csv").to_numpy()[:, 2:-1].astype(float)
    np.testing.assert_array_equal(chances[is_labelled], before[is_labelled])
    score = f"{is_labelled.sum()} labelled nodes, predicted without this table's labels: accuracy"
    assert f"{score} {is_right[is_labelled].mean():.1%}" in said


def test_an_empty_target_column_is_no_label(lapwave, run):
    chances, said = predict(lapwave, run, np.eye(3)[BEFORE] + NOISE, np.full(N, -1))
    assert np.mean(chances.argmax(1) == BEFORE) > 0.95 and "Score on" not in said


def test_a_row_that_did_not_change_follows_its_changed_community(run):
    model = lw.load(run / "run")
    is_behind = HAS_CHANGED & (np.arange(N) % 5 == 0)
    x = np.eye(3)[np.where(is_behind, BEFORE, AFTER)] + NOISE
    frame = pl.DataFrame(x, ["a", "b", "c"], orient="row")
    chances = model.predict_proba(GRAPH, frame, ids=[f"c{i}" for i in range(N)])
    assert np.mean(chances.argmax(1)[is_behind] == AFTER[is_behind]) > 0.6


def test_a_later_quantity_replaces_the_remembered_one():
    level = np.random.default_rng(2).normal(50, 10, (2, 30))[:, COMMUNITY]
    model = lw.NodeRegressor(**QUICK).fit(GRAPH, NOISE, level[0])
    is_empty = np.arange(N) % 2 == 0
    predictions = model.predict(GRAPH, NOISE, y=np.where(is_empty, np.nan, level[1]))
    assert np.mean((predictions - level[1])[is_empty] ** 2) < 0.4 * level[1].var()
    assert model.score(GRAPH, NOISE, level[1]) < 0
