import json
from importlib import import_module

import pytest
from simulated import DEVICE, simulated_device
from typer.testing import CliRunner

from lapwave.cli import app
from lapwave.reproduce import gcn
from lapwave.reproduce.experiment import Experiment, Row, current_device


@pytest.fixture(autouse=True)
def _quick_experiment(monkeypatch):
    rows = [
        Row("GCN", "toy", 81.5, lambda seed: 80 + seed),
        Row("Fit", "toy", None, lambda seed: 3e-4, "error"),
    ]
    monkeypatch.setattr(gcn, "EXPERIMENT", Experiment("A paper", 3, rows))


def test_the_table_sets_our_figure_beside_the_papers():
    output = CliRunner().invoke(app, ["reproduce", "gcn"]).stdout
    for text in ("A paper", "81.00 ± 1.00", "81.5", "-0.50", "0.0003 ± 0", "3 seeds"):
        assert text in output


def test_the_rows_are_scored_on_the_device_that_is_named(lapwave, monkeypatch):
    row = Row("GCN", "toy", None, lambda seed: current_device() == DEVICE)
    monkeypatch.setattr(gcn, "EXPERIMENT", Experiment("A paper", 1, [row]))
    assert "no device 'cuda:99'" in lapwave("reproduce", "gcn", "--device", "cuda:99", status=1)
    with simulated_device():
        result = json.loads(lapwave("reproduce", "gcn", "--device", "cuda", "--json"))
    assert result["figures"][0]["scores"] == [1] and result["device"] == str(DEVICE)


def test_the_demo_hands_its_device_to_the_training(lapwave, monkeypatch, tmp_path):
    given = {}
    monkeypatch.setattr(import_module("lapwave.cli.demo"), "train", lambda **options: given.update(options))
    assert "no device 'cuda:99'" in lapwave("demo", "--device", "cuda:99", status=1)
    assert not list(tmp_path.iterdir())
    assert "--device cpu" in lapwave("demo", "--device", "cpu") and given["settings"]["device"] == "cpu"


def test_json():
    result = json.loads(CliRunner().invoke(app, ["reproduce", "gcn", "--seeds", "1", "--json"]).stdout)
    figure = result["figures"][0]
    assert (result["seeds"], figure["scores"], figure["published"], figure["deviation"]) == (
        1,
        [80],
        81.5,
        None,
    )
