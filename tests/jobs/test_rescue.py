"""A failure after the fit costs neither the fitted model nor an earlier run."""

import errno
import tempfile
from pathlib import Path

import polars as pl
import pytest
from matplotlib.figure import Figure

from lapwave import load
from lapwave.jobs.nodes import NodeJob
from lapwave.storage import switching

STORED = Path(__file__).parents[1] / "cli/stored_runs/v2"
TABLES = "--edges", STORED / "edges.csv", "--nodes", STORED / "nodes.csv"
READINGS = "--signals", "readings.csv", "--edges", "pairs.csv"
TRAIN = "train", *TABLES, "--target", "city", "--model", "gcn", "--epochs", 1, "--out", "run", "--overwrite"
FORECAST = "forecast", *READINGS, "--horizon", 2, "--model", "mix", "--out", "next.csv", "--save", "run", "--overwrite"
EMBED = "embed", *TABLES, "--method", "spectral", "--out", "vectors.csv", "--save", "run", "--overwrite"


@pytest.fixture(autouse=True)
def _files(lapwave, monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").resolve()))
    Path("pairs.csv").write_text("from,to\na,b\nb,c\n")
    rows = "".join(f"{hour},{hour % 7 + 0.5},{hour % 5 + 0.5},{hour % 6 + 0.5}\n" for hour in range(60))
    Path("readings.csv").write_text(f"time,a,b,c\n{rows}")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def fill_the_disk(monkeypatch, spared="temporary"):
    def finish(new, *arguments, finish=switching._finish):
        if spared not in new.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        finish(new, *arguments)

    monkeypatch.setattr(switching, "_finish", finish)


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def kept_in(complaint):
    (path,) = Path("temporary").resolve().glob("lapwave-*/*")
    assert f" in {path}." in complaint
    return path


@pytest.mark.parametrize("command", [TRAIN, FORECAST], ids=["train", "forecast"])
def test_figures_that_fail_cost_only_themselves(lapwave, monkeypatch, command):
    monkeypatch.setattr(Figure, "savefig", raising(ValueError("no font")))
    with pytest.warns(RuntimeWarning, match="no figures.*no font"):
        lapwave(*command)
    page = Path("run/report.html").read_text("utf-8")
    assert "no font" in page and load("run").summary_["baselines"] and "Against simpler methods" in page
    assert len(pl.read_csv("run/predictions.csv")) >= 6


@pytest.mark.parametrize("command", [TRAIN, FORECAST, EMBED], ids=["train", "forecast", "embed"])
def test_a_full_disk_spares_the_earlier_run_and_the_new_model(lapwave, monkeypatch, command):
    lapwave(*command)
    earlier = files_of("run")
    fill_the_disk(monkeypatch)
    complaint = lapwave(*command, "--seed", 1, status=1)
    assert "No space left" in complaint and files_of("run") == earlier
    assert load(kept_in(complaint)).seed == 1


@pytest.mark.parametrize("error", [MemoryError(), KeyboardInterrupt()], ids=repr)
def test_a_kept_model_gives_the_predictions_that_were_lost(lapwave, monkeypatch, error):
    lapwave(*TRAIN)
    with monkeypatch.context() as patch:
        patch.setattr(NodeJob, "predict_in_pieces", raising(error))
        kept = kept_in(lapwave(*TRAIN, status=1))
    lapwave("predict", kept, *TABLES, "--out", "again.csv")
    assert pl.read_csv("again.csv").equals(pl.read_csv("run/predictions.csv").drop("split"))


def test_a_fit_that_fails_spares_the_earlier_run(lapwave):
    lapwave(*TRAIN)
    earlier = files_of("run")
    assert "lower the learning rate" in lapwave(*TRAIN, "--epochs", 20, "--learning-rate", 1e30, status=1)
    assert files_of("run") == earlier


def test_cleaned_readings_are_kept_or_it_is_said_that_they_are_not(lapwave, monkeypatch):
    command = "fill", *READINGS, "--out", "filled.csv"
    with monkeypatch.context() as patch:
        fill_the_disk(patch, spared="nothing")
        assert "Could not keep the cleaned readings" in lapwave(*command, status=1)
    fill_the_disk(monkeypatch)
    assert pl.read_csv(kept_in(lapwave(*command, status=1))).equals(pl.read_csv("readings.csv"))
