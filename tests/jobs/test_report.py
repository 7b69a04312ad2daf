import html
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl


def test_the_report_states_the_run_and_has_a_row_for_each_column(lapwave):
    rng = np.random.default_rng(0)
    measures = {f"Measure {j}": rng.normal(size=60) for j in range(16)}
    roles = {"<b>risk": ["low", "high"] * 30, "part": ["train", "train", "test"] * 20, "note": rng.normal(size=60)}
    pl.DataFrame({"who": np.arange(60), **measures, "flat": 1, **roles}).write_csv("my nodes.csv")
    pl.DataFrame({"from": np.arange(59), "to": np.arange(1, 60), "via": "web"}).write_csv("edges.csv")
    files = "--edges", "edges.csv", "--nodes", "my nodes.csv"
    options = "--target", "<b>risk", "--split", "part", "--ignore", "note", "--model", "gcn", "--epochs", 2
    said = lapwave("train", *files, *options, "--no-baselines", "--out", "run")

    page = Path("run/report.html").read_text("utf-8")
    text = html.unescape(page)
    next_step = "lapwave predict run --edges edges.csv --nodes 'my nodes.csv' --out new-predictions.csv"
    assert "<b>risk" not in page and "Predicts '<b>risk' for each node." in text
    assert "Given by column 'part'. Nodes: 30 for training, 10 for validation and 20 for the test." in text
    assert "lapwave train --edges edges.csv --nodes 'my nodes.csv' --target '<b>risk' --split part" in text
    assert f"lapwave {version('lapwave')}" in text and next_step in text and next_step in said
    assert all(f'"row">{name}</th>' in text for name in ["who", *measures, "flat", *roles]) and " more." not in text
    assert "left out" in text.partition('"row">via</th>')[2].partition("</tr>")[0]
    assert "<dt>ROC AUC</dt>" in text
