import json
import shutil

import numpy as np
import pytest
import scipy.sparse
import torch

import lapwave as lw
from lapwave.cli import main
from lapwave.learn import footprint
from lapwave.learn.checkpoints import Checkpoint
from lapwave.learn.nodes import layerwise as by_layers
from lapwave.learn.training import train

RANDOM = np.random.default_rng(0)
Y = np.arange(300) % 3
SOURCE = RANDOM.integers(300, size=3000)
TARGET = (SOURCE + 3 * RANDOM.integers(1, 100, 3000)) % 300
GRAPH = lw.Graph.from_edges(SOURCE, TARGET)
X = np.eye(3)[Y] + RANDOM.normal(size=(300, 3))


def classifier(model="sage", **options):
    return lw.NodeClassifier(model, **{"hidden": 16, "epochs": 4, "baselines": False, "device": "cpu"} | options)


@pytest.fixture
def crashing(monkeypatch):
    """Ends the first training just after its second checkpoint."""
    save, saved = Checkpoint.save, []

    def save_and_crash(checkpoint, state):
        saved.append(save(checkpoint, state))
        if len(saved) == 2:
            raise SystemError

    monkeypatch.setattr(Checkpoint, "save", save_and_crash)
    return saved


def test_batches_learn_from_the_graph_and_predict_from_every_edge(tmp_path):
    model = classifier(batch_size=32, fanout=4, epochs=8, baselines=True).fit(GRAPH, X, Y)
    assert model.summary_["test"] > 0.9 > 0.8 > model.summary_["baselines"]["no graph"]["test"] > 0.45
    with torch.no_grad():
        whole = model.ensemble_.predict(model.views(GRAPH, X))
    model.save(tmp_path)
    for predictions in (model.predictions_, lw.load(tmp_path, device="cpu").predict_proba(GRAPH, X)):
        np.testing.assert_allclose(predictions, whole, atol=1e-5)


def test_other_targets_and_inputs_are_sampled_too():
    options = {"hidden": 16, "epochs": 10, "batch_size": 32, "device": "cpu"}
    assert lw.NodeRegressor("gcn", **options).fit(GRAPH, None, 1e9 + Y).summary_["test"] > 0.8
    sparse = scipy.sparse.csr_array((np.ones(300), (np.arange(300), Y)), shape=(300, 16))
    assert lw.NodeClassifier("gcn", **options).fit(GRAPH, sparse, np.eye(3)[Y]).summary_["test"] > 0.9


def test_batch_norm_never_meets_a_last_batch_of_one_node():
    assert classifier("gin", batch_size=179, epochs=1).fit(GRAPH, X, Y).summary_["nodes"]["train"] == 180


def test_too_little_memory_moves_to_sampling_and_says_so(monkeypatch, caplog):
    assert classifier().fit(GRAPH, X, Y).summary_["sampling"] is None
    monkeypatch.setattr(footprint.Footprint, "whole", lambda *_, **__: {footprint.CPU: 3e15})
    summary = lw.NodeClassifier(epochs=1, baselines=False, device="cpu").fit(GRAPH, X, Y).summary_
    assert summary["model"] == "sage" and summary["sampling"]["note"] in caplog.text
    assert "would take about 3,000,000.0 GB of memory" in caplog.text
    with pytest.raises(lw.InputError, match=r"would take about 3,000,000\.0 GB.*'appnp' cannot train on sampled"):
        classifier("appnp").fit(GRAPH, X, Y)


def test_too_little_memory_moves_prediction_to_layers_or_is_refused(monkeypatch):
    plain, spectral = (classifier(model).fit(GRAPH, X, Y) for model in ("sage", "appnp"))
    monkeypatch.setattr(footprint.Footprint, "whole", lambda *_, **__: {footprint.CPU: 3e15})
    monkeypatch.setattr(by_layers, "room", lambda device: 0)  # The hidden layer goes to disk.
    np.testing.assert_allclose(plain.predict_proba(GRAPH, X), plain.predictions_, atol=1e-5)
    with pytest.raises(lw.InputError, match="needs the whole graph at once, which would take about"):
        spectral.predict(GRAPH, X)


def test_what_cannot_fit_is_refused_before_the_features_are_read():
    vast = np.broadcast_to(0.0, (300, 10**12))
    with pytest.raises(lw.InputError, match=r"Even by batches, training would take about [\d,.]+ GB of memory, and"):
        classifier().fit(GRAPH, vast, Y)


def test_an_lstm_is_estimated_with_its_gates():
    size, options = footprint.Footprint.of(GRAPH, np.ones((300, 100)), 3), {"hidden": 100, "layers": 2}
    gates = 2 * 4 * 100 * 4 * size.entries
    for estimate in lambda a: size.whole(a, footprint.CPU, True), lambda a: size.sampled(a, footprint.CPU, 300, 99):
        assert estimate(options | {"aggregator": "lstm"})[footprint.CPU] > gates
    assert size.whole(options, footprint.CPU, True)[footprint.CPU] < gates


def test_tables_too_large_to_read_are_sent_to_the_store(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lapwave.capacity.room", lambda device: 1000)
    (tmp_path / "edges.csv").write_text("0,1\n" * 100)
    with pytest.raises(SystemExit):
        main(["train", "--edges", "edges.csv", "--nodes", "nodes.csv", "--target", "y", "--out", "run"])
    assert "Put them in a store on disk with lapwave import" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gcn", "norm": "pair", "batch_size": 8}, "'gcn' with pair norm cannot train on sampled"),
        ({"model": "gin", "batch_size": 1}, "batch norm, which needs 2 training nodes in a batch"),
        ({"resume": True}, "`resume` needs `checkpoint`"),
        ({"batch_size": 2.5}, "`batch_size` must be a whole number"),
        ({"fanout": 0}, "`fanout` must be above 0"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(lw.InputError, match=message):
        classifier(**options).fit(GRAPH, X, Y)


def test_resuming_gives_the_same_model_and_refuses_other_data_or_settings(tmp_path, crashing):
    options = {"batch_size": 64, "checkpoint": tmp_path, "resume": True}
    with pytest.raises(SystemError):
        classifier(**options).fit(GRAPH, X, Y)
    others = {
        "edges": (lw.Graph.from_edges(SOURCE[9:], TARGET[9:]), X, Y, {}),
        "features": (GRAPH, X[::-1], Y, {}),
        "labels": (GRAPH, X, np.roll(Y, 1), {}),
        "dropout": (GRAPH, X, Y, {"dropout": 0.1}),
    }
    for name, (*data, changes) in others.items():
        with pytest.raises(lw.InputError, match=f"differs in: {name}"):
            classifier(**options | changes).fit(*data)
    resumed, unbroken = classifier(**options).fit(GRAPH, X, Y), classifier(batch_size=64).fit(GRAPH, X, Y)
    assert len(crashing) == 4 and resumed.summary_ == unbroken.summary_
    np.testing.assert_array_equal(resumed.predictions_, unbroken.predictions_)


def test_an_interrupt_keeps_the_best_epoch_so_far(tmp_path, monkeypatch):
    def interrupt(checkpoint, state):
        if len(state["losses"]) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", interrupt)
    summary = classifier(batch_size=64, checkpoint=tmp_path).fit(GRAPH, X, Y).summary_
    assert summary["interrupted"] and summary["epochs"] == 2 and summary["test"] > 0.4


def test_an_interrupt_of_the_baseline_keeps_the_model(monkeypatch):
    def train_all_but_the_perceptron(module, *arguments, **options):
        if isinstance(module, lw.models.MLP):
            raise KeyboardInterrupt
        return train(module, *arguments, **options)

    monkeypatch.setattr("lapwave.learn.candidates.fitting.train", train_all_but_the_perceptron)
    summary = classifier(batch_size=64, baselines=True).fit(GRAPH, X, Y).summary_
    assert summary["baselines"] == {} and summary["test"] > 0.4


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lapwave.report.nodes._LARGEST_SAMPLED", 0)
    np.savetxt("edges.csv", np.c_[SOURCE, TARGET], "%d", ",", header="source,target", comments="")
    np.savetxt("nodes.csv", np.c_[np.arange(300), Y, X], "%g", ",", header="id,y,a,b,c", comments="")
    return "train --edges edges.csv --nodes nodes.csv --target y --out run --batch-size 64 --hidden 16 --epochs 3"


def test_an_interrupted_command_says_how_to_go_on(command, monkeypatch, capsys):
    def save_and_interrupt(checkpoint, state, save=Checkpoint.save):
        save(checkpoint, state)
        if len(state["losses"]) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt)
    for extra, said in ("", "same command with --resume --overwrite"), ("--resume --overwrite", "for 3 epochs"):
        with pytest.raises(SystemExit, match="0"):
            main(f"{command} {extra}".split())
        assert said in capsys.readouterr().out


def test_the_command_resumes_and_leaves_no_checkpoint(command, tmp_path, crashing, capsys):
    with pytest.raises(SystemError):
        main(command.split())
    shutil.copytree("run", "whole")
    with pytest.raises(SystemExit, match="0"):
        main(command.replace("run --batch-size 64", "whole --no-baselines").split())
    assert (tmp_path / "whole/checkpoint/run.json").exists()
    for extra, status in (("", 1), ("--resume --json", 0)):
        with pytest.raises(SystemExit, match=str(status)):
            main(f"{command} {extra}".split())
    printed = capsys.readouterr()
    assert "holds a checkpoint. Go on from it with --resume" in printed.err and "batches of 64 nodes" in printed.err
    assert json.loads(printed.out.splitlines()[-1])["epochs"] == len(crashing) == 3
    assert "Confusion matrix" in (tmp_path / "run/report.html").read_text()
    assert (tmp_path / "run/predictions.csv").exists() and not (tmp_path / "run/checkpoint").exists()
