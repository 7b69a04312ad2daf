"""Several quantities with gaps, in every task that has a target."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error

COUNT = 240
TARGETS = ("--target", "price", "--target", "risk", "--target", "sold")
ON_NODES = ("--edges", "edges.csv", "--nodes", "nodes.csv")
TASKS = {
    "nodes": (ON_NODES, ("--model", "sage")),
    "graphs": (("--edges", "loops.csv", "--nodes", "parts.csv", "--graphs", "graphs.csv"), ("--model", "gin")),
    "rows": (("--tables", "shop", "--labels", "labels.csv"), ("--model", "sehgnn")),
}


@pytest.fixture
def truth(lapwave):
    """Targets in very different units that follow from `a` and `b`, each with gaps of its own."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, COUNT))
    ids = pl.Series("id", [f"n{i}" for i in range(COUNT)])
    whole = pl.DataFrame({"price": 5e6 + 1e5 * a, "risk": 1e-3 * b, "sold": np.where(a + b > 0, "yes", "no")})
    given = whole.select(pl.when(pl.Series(rng.random(COUNT) > 0.3)).then(name).alias(name) for name in whole.columns)
    features = pl.DataFrame({"id": ids, "a": a, "b": b})
    edges = pl.DataFrame({"from": ids, "to": ids.shift(1, fill_value=ids[-1])})
    features.hstack(given).write_csv("nodes.csv")
    edges.write_csv("edges.csv")
    features.with_columns(graph="id").write_csv("parts.csv")
    edges.with_columns(to="from").write_csv("loops.csv")
    given.with_columns(graph=ids).write_csv("graphs.csv")
    Path("shop").mkdir()
    features.write_csv("shop/things.csv")
    given.with_columns(id=ids).write_csv("labels.csv")
    return given


@pytest.mark.parametrize("task", TASKS)
def test_each_is_learnt_scored_reported_and_saved(task, truth, lapwave):
    files, model = TASKS[task]
    said = lapwave("train", *files, *model, *TARGETS, "--epochs", 40, "--out", "run")
    table = pl.read_csv("run/predictions.csv")
    assert table.columns[1:] == ["prediction_price", "prediction_risk", "prediction_sold", "split"]
    summary = json.loads(Path("run/run.json").read_text())["summary"]
    price, risk, sold = summary["targets"]
    tested = truth.hstack(table).filter(split="test")
    for found in price, risk:
        pair = tested.select(found["name"], f"prediction_{found['name']}").drop_nulls().to_numpy().T
        assert found["cases"] == pair.shape[1]
        assert found["scores"]["rmse"] == pytest.approx(root_mean_squared_error(*pair))
        assert found["scores"]["r2"] == pytest.approx(r2_score(*pair))
        assert found["scores"]["r2"] > 0.7
    pair = tested.select(pl.col("sold") == "yes", "prediction_sold").drop_nulls().to_numpy().T
    assert sold["scores"]["roc_auc"] == pytest.approx(roc_auc_score(*pair))
    assert table["prediction_sold"].is_between(0, 1).all()
    assert summary["test"] == pytest.approx(np.mean([each["scores"]["r2"] for each in summary["targets"]]))
    assert "  risk: R² " in said
    assert "Predicted against true: risk" in Path("run/report.html").read_text()

    lapwave("predict", "run", *files, "--out", "again.csv")
    again = pl.read_csv("again.csv")
    np.testing.assert_allclose(again["prediction_price"], table["prediction_price"], atol=10)
    if task != "graphs":
        row = table["split"].index_of("train")
        case = f"n{row}"
        explained = json.loads(lapwave("explain", "run", case, "--label", "risk", "--json"))
        assert explained["value"] == explained["prediction"]["risk"] == pytest.approx(again[row, 2], abs=1e-7)
        assert "adds to the prediction of price" in lapwave("explain", "run", case)


def test_inspect_and_a_store_know_each(truth, lapwave):
    lapwave("import", *ON_NODES, *TARGETS, "--out", "store")
    for files in ON_NODES + TARGETS, ("--dataset", "store"):
        facts = json.loads(lapwave("inspect", *files, "--json"))["target"]
        assert facts["quantities"]["risk"]["values"]["max"] == pytest.approx(truth["risk"].max())
        assert facts["labelled_nodes"] == len(truth.filter(pl.any_horizontal(pl.all().is_not_null())))
    assert "'risk': " in lapwave("inspect", *ON_NODES, *TARGETS)
    assert "median of risk" in lapwave("inspect", *TASKS["rows"][0], *TARGETS)
