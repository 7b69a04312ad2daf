import json
import os
import re
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lapwave.jobs.nodes import NodeJob

STORED = Path(__file__).parent / "stored_runs"
TABLES = ["--edges", "edges.csv", "--nodes", "nodes.csv"]
TRAIN = ["train", *TABLES, "--target", "team", "--device", "cpu", "--model", "gcn", "--no-baselines"]


@pytest.fixture
def tables(lapwave):
    """Three teams whose members know each other, and all know the first member of their team."""
    rng = np.random.default_rng(0)
    numbers = np.arange(150)
    team, ids = numbers % 3, pl.Series("user", [f"u{number}" for number in numbers])
    nodes = pl.DataFrame(
        {
            "user": ids,
            "views": rng.lognormal(10 + team, 1).round(),
            "city": np.array(["Lyon", "Nice", "Oslo"])[(team + (rng.random(150) < 0.3)) % 3],
            "team": np.array(["red", "=1+1", "[bold]蓝"])[team],
        }
    )
    friends = np.concatenate([team, (numbers + 3 * rng.integers(1, 50, 150)) % 150])
    edges = pl.DataFrame({"from": pl.concat([ids, ids]), "to": ids.gather(friends)})
    write(edges, nodes)
    return edges, nodes


def write(edges, nodes):
    edges.write_csv("edges.csv")
    nodes.write_csv("nodes.csv")


def predictions(path):
    return pl.read_csv(path).sort(pl.first())


def test_train_says_what_it_read_and_predict_repeats_it(lapwave, tables):
    said = lapwave(*TRAIN, "--out", "run")
    for line in ("Read 150 nodes", "with ids in 'user'", "Kept 3 self-loops", "'[bold]蓝'", "Test: accuracy"):
        assert line in said
    table = pl.read_csv("run/predictions.csv")
    assert table.columns == [
        "user",
        "prediction",
        "probability_=1+1",
        "probability_[bold]蓝",
        "probability_red",
        "split",
    ]
    assert table["split"].value_counts(sort=True)["count"].to_list() == [90, 30, 30]
    assert table["user"].equals(tables[1]["user"])
    assert (table["prediction"] == tables[1]["team"].replace("=1+1", "'=1+1")).mean() > 0.9
    write(tables[0], tables[1].drop("team"))
    lapwave("predict", "run", *TABLES, "--out", "again.csv", "--device", "cpu")
    assert pl.read_csv("again.csv").equals(table.drop("split"))


def test_the_order_of_rows_and_columns_and_the_test_labels_change_nothing(lapwave, tables):
    edges, nodes = tables
    nodes = nodes.with_columns(part=pl.Series(["train", "train", "validation", "test", "test"] * 30))
    write(edges, nodes)
    first = json.loads(lapwave(*TRAIN, "--split", "part", "--out", "a", "--json"))
    nodes = nodes.with_columns(team=pl.when(part="test").then(pl.lit("green")).otherwise("team"))
    write(*(table.sample(fraction=1, shuffle=True, seed=0).select(table.columns[::-1]) for table in (edges, nodes)))
    second = json.loads(lapwave(*TRAIN, "--split", "part", "--out", "b", "--json"))
    assert predictions("a/predictions.csv").equals(predictions("b/predictions.csv"))
    assert (first["model"], first["metric"], first["validation"]) == ("gcn", "accuracy", second["validation"])
    assert first["test"] > 0.9 and second["test"] == 0


def test_an_empty_cell_at_a_hub_is_imputed_and_counted(lapwave, tables):
    edges, nodes = tables
    write(edges, nodes.with_columns(nodes["views"].scatter(0, None)))
    assert "Imputed 1 missing cell in 'views'" in lapwave(*TRAIN, "--out", "run")
    assert np.isfinite(predictions("run/predictions.csv")[:, 2:5].to_numpy()).all()


def test_new_nodes_get_the_preprocessing_and_edge_rules_of_training(lapwave, tables):
    edges, nodes = tables
    lapwave(*TRAIN, "--out", "run")
    # A renamed copy with its edges the other way round, and outliers that would shift any refitted scale.
    copies = nodes.with_columns(user="new-" + pl.col("user"))
    outliers = nodes.with_columns(user="odd-" + pl.col("user"), views=1e12, city=pl.lit("Aix"))
    backward = edges.select(("new-" + pl.col("to")).alias("from"), ("new-" + pl.col("from")).alias("to"))
    write(pl.concat([edges, backward]), pl.concat([nodes, copies, outliers]))
    lapwave("predict", "run", *TABLES, "--out", "new.csv")
    before, after = (pl.read_csv(path)[:, 2:5].to_numpy() for path in ("run/predictions.csv", "new.csv"))
    np.testing.assert_allclose(after[150:300], after[:150], atol=1e-5)
    # The others' rows in the run's file are from before the model learnt their labels.
    is_trained = (pl.read_csv("run/predictions.csv")["split"] == "train").to_numpy()
    np.testing.assert_allclose(after[:150][is_trained], before[is_trained], atol=1e-5)


def test_what_the_user_could_miss_is_said(lapwave, tables):
    edges, nodes = tables
    nodes = pl.concat([nodes, nodes[:1].with_columns(user=pl.lit("=Nx3"), team=pl.lit("rare"))])
    write(edges, nodes.with_columns(part=pl.Series(["train"] * 150 + ["test"])))
    said = lapwave(*TRAIN, "--out", "run", "--split", "part", "--epochs", 1)
    for line in ("Trained gcn", "No training node has the label 'rare'", "1 id, such as '=Nx3', as a formula"):
        assert line in said
    write(edges, nodes.with_columns(city=pl.lit("Aix")))
    assert "In 'city', the run has not learnt 'aix'" in lapwave("predict", "run", *TABLES, "--out", "p.csv")


def test_a_run_remembers_the_order_of_dates_unless_told_another(lapwave, tables):
    edges, nodes = tables
    write(edges, nodes.with_columns(day=pl.Series(["31/01/2024", "01/02/2024"] * 75)))
    lapwave(*TRAIN, "--out", "run", "--epochs", 1)
    write(edges, nodes.with_columns(day=pl.lit("01/02/2024")))
    for name, told in {"a": [], "b": ["--dates", "day-first"], "c": ["--dates", "month-first"]}.items():
        lapwave("predict", "run", *TABLES, "--out", f"{name}.csv", *told)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes() != Path("c.csv").read_bytes()


def test_without_features_inputs_come_from_the_graph_and_reach_new_nodes(lapwave, tables):
    edges, nodes = tables
    known = nodes["user"][:120].implode()
    write(edges.filter(pl.all_horizontal(pl.all().is_in(known))), nodes[:120].select("user", "team"))
    assert "from their position in the graph" in lapwave(*TRAIN, "--out", "run")
    write(edges, nodes.select("user"))
    lapwave("predict", "run", *TABLES, "--out", "new.parquet")
    assert (pl.read_parquet("new.parquet")["prediction"] == nodes["team"])[120:].mean() > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--nodes", "gone\x1b[31m.csv"], "gone\\x1b[31m.csv does not exist"),
        (["--target", "colour"], "nodes.csv has no column 'colour'"),
        (["--metric", "r2"], "Choose from: accuracy"),
        (["--encoding", "nodes=utf-16"], "is not utf-16 text"),
        (["--dataset", "cora"], "Leave out the options for tables"),
        (["--out", "nodes.csv"], "is a file"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(lapwave, tables, arguments, message):
    error = lapwave(*TRAIN, "--out", "run", *arguments, status=1)
    assert message in error and error.count("\n") == 1
    assert sorted(os.listdir()) == ["edges.csv", "nodes.csv"]  # noqa: PTH208


def test_a_run_is_not_overwritten_unasked_and_a_truncated_one_is_named(lapwave, tables):
    shutil.copytree(STORED / "v1/features", "run")
    assert "already holds a run" in lapwave(*TRAIN, "--out", "run", status=1)
    (tensors,) = Path("run").glob("*.safetensors")
    tensors.write_bytes(tensors.read_bytes()[:100])
    assert "truncated or damaged" in lapwave("predict", "run", *TABLES, "--out", "p.csv", status=1)
    lapwave(*TRAIN, "--out", "run", "--overwrite", "--time-limit", 0)
    assert not tensors.exists()


def test_the_demo_beats_its_baselines_and_replaces_only_its_own_files(lapwave, monkeypatch):
    said = lapwave("demo", "--overwrite")
    baselines = said.partition("Baselines, test accuracy: ")[2].splitlines()[0]
    assert "--model" not in said
    assert float(said.partition("Test: accuracy ")[2][:4]) >= max(map(float, re.findall(r"([\d.]+)%", baselines))) > 90
    assert "--overwrite" in lapwave("demo", status=1)
    monkeypatch.setattr(import_module("lapwave.cli.demo"), "train", lambda **_: None)
    Path("lapwave-demo/mine.txt").write_text("mine")
    lapwave("demo", "--overwrite")
    Path("lapwave-demo/nodes.csv").write_text("mine")
    assert "nodes.csv is not as the demo wrote it" in lapwave("demo", "--overwrite", status=1)
    assert {Path("lapwave-demo", name).read_text() for name in ("mine.txt", "nodes.csv")} == {"mine"}


def test_a_public_data_set(lapwave, data_dir):
    result = json.loads(
        lapwave("train", "--dataset", data_dir / "planetoid_cora", "--out", "run", "--json", *TRAIN[-3:])
    )
    assert result["nodes"] == {"train": 140, "validation": 500, "test": 1000}
    assert result["test"] > 0.78
    assert "not trained on tables" in lapwave("predict", "run", *TABLES, "--out", "p.csv", status=1)
    lapwave("predict", "run", "--dataset", data_dir / "planetoid_cora", "--out", "p.csv")
    assert predictions("p.csv")["prediction"].equals(predictions("run/predictions.csv")["prediction"])


def test_twitch_as_it_lies_is_not_hurt_by_its_raw_columns(lapwave, data_dir):
    files = {"--edges": "ENGB_edges.csv", "--nodes": "ENGB_target.csv", "--features": "ENGB.json"}
    tables = [part for flag, name in files.items() for part in (flag, data_dir / "musae_twitch_engb" / name)]
    result = json.loads(lapwave("train", *tables, "--target", "mature", "--out", "run", "--json", *TRAIN[-3:]))
    assert "Columns read as number: 'days', 'views'." in result["notes"]
    assert result["scores"]["test"]["roc_auc"] > 0.62


def test_the_network_options_are_saved_and_serve_to_predict(lapwave, tables):
    network = "--model gat --layers 3 --hidden 16 --heads 2 --dropout 0.1 --residual --norm layer --drop-edge 0.2"
    lapwave(*TRAIN, "--out", "run", *network.split(), "--jumping-knowledge", "max", "--epochs", 5)
    saved = json.loads(Path("run/run.json").read_bytes())
    expected = {"layers": 3, "hidden": 16, "heads": 2, "dropout": 0.1, "residual": True, "norm": "layer"}
    expected |= {"drop_edge": 0.2, "jumping_knowledge": "max"}
    assert expected.items() <= saved["ensemble"]["networks"][0]["arguments"].items() and saved["summary"]["epochs"] == 5
    lapwave("predict", "run", *TABLES, "--out", "again.csv", "--device", "cpu")
    assert predictions("again.csv").equals(predictions("run/predictions.csv").drop("split"))
    assert "These have: sage." in lapwave(*TRAIN, "--out", "other", "--aggregator", "max", status=1)


def test_ctrl_c_during_the_report_keeps_the_run(lapwave, tables, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(NodeJob, "sections", interrupted)
    lapwave(*TRAIN, "--epochs", 2, "--out", "run")
    assert len(predictions("run/predictions.csv")) == 150 and "Ctrl-C cut" in Path("run/report.html").read_text()


def test_a_searched_run_says_when_it_knows_no_node(lapwave, tables):
    edges, nodes = tables
    lapwave(*TRAIN, "--model", "auto", "--epochs", 1, "--out", "run")
    assert "remembers" not in lapwave("predict", "run", *TABLES, "--out", "same.csv")
    write(edges.select(pl.all() + "x"), nodes.with_columns(pl.col("user") + "x"))
    assert "labels that the run remembers are not used" in lapwave("predict", "run", *TABLES, "--out", "other.csv")
