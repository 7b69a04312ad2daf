"""Never regenerate these runs: they stand for the ones on users' disks."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lapwave import load
from lapwave.learn.evaluation.summary import Entry, Summary

STORED = Path(__file__).parent / "stored_runs"
TABLES = {"--edges": "edges.csv", "--nodes": "nodes.csv"}


@pytest.mark.parametrize(
    ("version", "run", "tables"),
    [
        ("v1", "features", TABLES | {"--features": "features.json"}),
        ("v1", "position", TABLES),
        ("v2", "searched", TABLES),
        ("v2", "quantity", TABLES),
        ("v2", "graphs", {"--edges": "bonds.csv", "--nodes": "atoms.csv"}),
        ("v2", "links", TABLES | {"--pairs": "pairs.csv"}),
        ("v2", "embedder", TABLES),
        ("v3", "hurried", TABLES),
        ("v3", "searched", TABLES),
        ("v3", "graphs", {"--edges": "bonds.csv", "--nodes": "atoms.csv"}),
        ("v3", "links", TABLES | {"--pairs": "pairs.csv"}),
        ("v3", "embedder", TABLES),
        ("v3", "recommender", {"--edges": "ratings.csv"}),
    ],
)
def test_stored_runs_still_predict_the_same(lapwave, version, run, tables):
    folder = STORED / version
    options = [part for option, file in tables.items() for part in (option, folder / file)]
    lapwave("predict", folder / run, *options, "--out", "p.csv")
    assert_frame_equal(pl.read_csv("p.csv"), pl.read_csv(folder / f"expected-{run}.csv"), rel_tol=1e-6, abs_tol=1e-5)


def test_a_stored_forecaster_still_forecasts_the_same(lapwave):
    folder = STORED / "v3"
    lapwave("forecast", "--run", folder / "forecaster", "--signals", folder / "newer.csv", "--out", "f.csv")
    assert_frame_equal(pl.read_csv("f.csv"), pl.read_csv(folder / "expected-forecaster.csv"), abs_tol=1e-3)


@pytest.mark.parametrize(("run", "epochs"), [("searched", 75), ("graphs", 90), ("links", 10)])
def test_stored_summaries_have_todays_fields(run, epochs):
    summary = load(STORED / "v2" / run).summary_
    assert summary.keys() == Summary.__annotations__.keys() and summary["epochs"] == epochs
    assert all(entry.keys() == Entry.__annotations__.keys() for entry in summary["leaderboard"])
