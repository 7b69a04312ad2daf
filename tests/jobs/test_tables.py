"""The commands on several tables, on a column of the edges, and on HGB's layout."""

import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from shop import write_shop
from sklearn.metrics import roc_auc_score

import lapwave as lw

RNG = np.random.default_rng(0)
SHOP = ("--tables", "shop", "--labels", "labels.csv")


def summary(run="run"):
    return json.loads(Path(run, "run.json").read_text())["summary"]


def test_from_a_folder_to_predictions_an_explanation_and_a_changed_schema(lapwave, tmp_path):
    _, labels = write_shop(tmp_path, customers=100)
    labels = labels.sample(fraction=1, shuffle=True, seed=0)
    labels.write_csv("labels.csv")
    said = lapwave("train", *SHOP, "--target", "gone", "--epochs", 4, "--out", "run")
    assert "dated as its row of orders" in said and "The graph helped" in said
    table = pl.read_csv("run/predictions.csv", try_parse_dates=True)
    assert table[:, :2].equals(labels[:, :2])
    is_last = labels["date"] == labels["date"].max()
    score = roc_auc_score(labels.filter(is_last)["gone"], table.filter(is_last)["probability_1"])
    assert summary()["test"] == pytest.approx(score) and score > 0.8
    assert "customers → orders" in Path("run/report.html").read_text()

    lapwave("predict", "run", "--tables", "shop", "--labels", "labels.csv", "--out", "same.csv")
    np.testing.assert_allclose(pl.read_csv("same.csv")["probability_1"], table["probability_1"], atol=1e-6)
    labels.filter(is_last).drop("gone").write_csv("open.csv")
    lapwave("predict", "run", "--tables", "shop", "--labels", "open.csv", "--out", "new.csv")
    new = pl.read_csv("new.csv")  # From the saved model, which has learnt from these rows.
    assert roc_auc_score(labels.filter(is_last)["gone"], new["probability_1"]) > score
    assert "--labels" in lapwave("predict", "run", "--tables", "shop", "--out", "other.csv", status=1)

    explanation = json.loads(lapwave("explain", "run", 7, "--label", 1, "--json"))
    assert explanation["row"] == "7,2024-02-05"
    assert explanation["value"] == pytest.approx(new.filter(customer_id=7)["probability_1"][0], abs=1e-6)
    assert "customers → " in lapwave("explain", "run", "7,2023-07-20")
    assert "For a validation or test row" in explanation["warnings"][0]
    assert "as in '" in lapwave("explain", "run", "nobody", status=1)

    Path("mine.toml").write_text(Path("run/schema.toml").read_text().split('[tables."items"]')[0])
    facts = json.loads(lapwave("inspect", *SHOP, "--target", "gone", "--schema", "mine.toml", "--json"))
    assert list(facts["tables"]) == ["customers"] and facts["target"]["labelled_rows"] == 500
    assert "orders: 900 rows, from 2023-01-01" in lapwave("inspect", "--tables", "shop")


def ratings(size=1500):
    quality = RNG.normal(size=30)
    film = RNG.integers(30, size=size)
    columns = {"user_id": RNG.integers(50, size=size), "film_id": film, "day": RNG.permutation(size) // 5}
    return pl.DataFrame(columns | {"stars": quality[film] + 0.3 * RNG.normal(size=size)})


@pytest.mark.parametrize("time", ["day", "none"])
def test_a_column_of_the_edges_is_predicted_for_each_of_their_rows(lapwave, time):
    edges = ratings()
    is_open = edges["day"] >= 280
    edges.with_columns(pl.when(~is_open).then("stars")).write_csv("edges.csv")
    lapwave("train", "--edges", "edges.csv", "--target", "stars", "--time", time, "--model", "trees", "--out", "run")
    table = pl.read_csv("run/predictions.csv")
    assert table[:, :2].equals(edges[:, :2])
    assert (table["prediction"] - edges["stars"]).filter(is_open).abs().mean() < 0.35
    lapwave("predict", "run", "--edges", "edges.csv", "--out", "new.csv")
    np.testing.assert_allclose(
        pl.read_csv("new.csv")["prediction"].filter(~is_open), table["prediction"].filter(~is_open), atol=1e-5
    )


def test_edges_after_a_nodes_label_do_not_leak_and_amounts_are_used(lapwave):
    y = RNG.random(400) < 0.5
    nodes = pl.DataFrame({"id": np.arange(400), "step": 100 + np.arange(400) // 4, "y": y})
    nodes.write_csv("nodes.csv")
    for shift, low, high in (1, 0.3, 0.7), (-1, 0.95, 1):
        columns = {"from": nodes["id"], "to": RNG.integers(400, size=400), "step": nodes["step"] + shift}
        pl.DataFrame(columns | {"amount": np.where(y, -5.0, 5.0) + RNG.normal(size=400)}).write_csv("edges.csv")
        files = "--edges", "edges.csv", "--nodes", "nodes.csv"
        lapwave("train", *files, "--target", "y", "--time", "step", "--model", "trees", "--out", shift + 1)
        assert summary(str(shift + 1))["task"] == "table_classification"
        assert low <= summary(str(shift + 1))["test"] <= high
    lapwave("predict", 0, *files, "--out", "new.csv")
    assert pl.read_csv("new.csv")["prediction"].equals(pl.read_csv("0/predictions.csv")["prediction"])
    assert "used: number, of the edges" in Path("0/report.html").read_text()
    plain = "--time", "step", "--model", "gcn", "--epochs", 1, "--no-baselines"
    assert "does not read the edges' times" in lapwave("train", *files, "--target", "y", *plain, "--out", "plain")
    assert lw.load("plain").task == "node_classification"


def test_hgbs_layout(lapwave):
    venue = RNG.integers(4, size=120)
    nodes = [f"{author}\tA {author}\t0\t{RNG.random()},1" for author in range(120)]
    nodes += [f"{120 + each}\t\t1" for each in range(4)]
    links = [f"{author}\t{120 + each}\t0\t1.0\n{120 + each}\t{author}\t1\t1.0" for author, each in enumerate(venue)]
    labels = [f"{author}\tA {author}\t0\t{each % 2}" for author, each in enumerate(venue)]
    with zipfile.ZipFile("set.zip", "w") as archive:
        for name, lines in {"node": nodes, "link": links, "label": labels[:70]}.items():
            archive.writestr(f"SET/{name}.dat", "\n".join(lines))
        archive.writestr("SET/label.dat.test", "\n".join(labels[70:]))
    assert "120 edges in 1 relation" in lapwave(
        "train", "--dataset", "set.zip", "--model", "sehgnn", "--epochs", 30, "--out", "run"
    )
    assert (summary()["rows"]["test"], summary()["test"]) == (50, 1)


def test_labels_of_one_date_are_split_at_random_and_no_table_is_overwritten(lapwave, tmp_path):
    _, labels = write_shop(tmp_path)
    labels.filter(pl.col("date") == pl.col("date").min()).write_csv("labels.csv")
    said = lapwave("train", *SHOP, "--target", "gone", "--model", "trees", "--no-baselines", "--out", "run")
    assert "fewer than three dates" in said and summary()["rows"]["test"] == 12
    assert "epoch" not in said
    assert "input" in lapwave("predict", "run", *SHOP, "--out", "shop/orders.csv", "--overwrite", status=1)
