import json
from pathlib import Path

import polars as pl

QUICK = ["--model", "gin", "--hidden", "16", "--layers", "2", "--device", "cpu", "--json"]


def write_chains(shapes, prefix=""):
    """Chains of atoms by name and (length, whether it is closed). Atoms are numbered within each."""
    nodes = [(name, atom, "CN"[atom % 2]) for name, (size, _) in shapes.items() for atom in range(size)]
    edges = [(name, i, (i + 1) % size) for name, (size, closed) in shapes.items() for i in range(size - 1 + closed)]
    pl.DataFrame(nodes, ["sample", "atom", "element"], orient="row").write_csv(f"{prefix}nodes.csv")
    pl.DataFrame(edges, ["sample", "a", "b"], orient="row").write_csv(f"{prefix}edges.csv")
    return ["--edges", f"{prefix}edges.csv", "--nodes", f"{prefix}nodes.csv"]


def test_tables_in_and_a_row_for_each_graph_out(lapwave, tmp_path):
    shapes = {f"{number:03}": (3 + number // 2 % 6, number % 2) for number in range(80, 0, -1)}
    labels = [(name, ["open", "closed"][closed]) for name, (_, closed) in shapes.items()][3:]
    pl.DataFrame(labels, ["sample", "form"], orient="row").write_csv("graphs.csv")
    options = ["--graph-id", "sample", "--graphs", "graphs.csv", "--target", "form", "--epochs", 40]
    summary = json.loads(lapwave("train", *write_chains(shapes), *options, *QUICK, "--out", "run"))
    assert (summary["task"], summary["test"]) == ("graph_classification", 1)
    table = pl.read_csv("run/predictions.csv", infer_schema=False)
    assert table.columns == ["sample", "prediction", "probability_closed", "probability_open", "split"]
    assert table["sample"].to_list() == list(shapes) and table["prediction"][:2].to_list() == ["open", "closed"]
    assert "no edges" in (tmp_path / "run" / "report.html").read_text("utf-8")

    lapwave("predict", "run", *write_chains({"y": (5, 1), "lone": (1, 0), "x": (5, 0)}, "new-"), "--out", "new.csv")
    new = pl.read_csv("new.csv")
    assert new["sample"].to_list() == ["y", "lone", "x"] and new["prediction"][::2].to_list() == ["closed", "open"]


def test_a_tu_data_set_zipped_or_not(lapwave, data_dir):
    options = ["--dataset", "mutag", "--epochs", 3, "--no-baselines"]
    assert json.loads(lapwave("train", *options, *QUICK, "--out", "run"))["classes"] == ["-1", "1"]
    lapwave("predict", "run", "--dataset", data_dir / "tu" / "MUTAG", "--out", "again.csv")
    assert "holds many graphs" in lapwave("inspect", "--dataset", "mutag", status=1)
    table = pl.read_csv("again.csv")
    assert table["graph"].to_list() == list(range(1, 189)) and table.equals(
        pl.read_csv("run/predictions.csv").drop("split")
    )


def test_a_target_keeps_its_name(lapwave):
    Path("atoms.csv").write_text(
        "graph,atom,lymph node size\n" + "".join(f"{g},{a},{g * 1.5}\n" for g in range(30) for a in (1, 2))
    )
    Path("bonds.csv").write_text("graph,source,target\n" + "".join(f"{g},1,2\n" for g in range(30)))
    tables = "--edges", "bonds.csv", "--nodes", "atoms.csv", "--target", "lymph node size"
    said = lapwave(
        "train", "--task", "graph", *tables, "--model", "gcn", "--epochs", 1, "--no-baselines", "--out", "run"
    )
    assert "'lymph node size'" in said and "lymph graph" not in said + Path("run/report.html").read_text("utf-8")
