import json

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import lapwave as lw
from lapwave.devices import explaining_memory
from lapwave.errors import InputError

NODES = 120
RNG = np.random.default_rng(0)
Y = np.arange(NODES) % 3
X = np.eye(3)[Y] + RNG.normal(0, 0.5, (NODES, 3))
SOURCE = np.repeat(np.arange(NODES), 3)
TARGET = (SOURCE + 3 * RNG.integers(1, NODES // 3, len(SOURCE))) % NODES


def graph(**options):
    return lw.Graph.from_edges(SOURCE, TARGET, **options)


def fit(x=X, y=Y, g=None, split=None, **parameters):
    return lw.NodeClassifier(**{"model": "gcn", "baselines": False, "epochs": 30, "device": "cpu"} | parameters).fit(
        g or graph(), x, y, split=split
    )


@pytest.fixture(scope="module")
def model():
    return fit()


def test_scikit_learn_habits(model):
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.predict_proba(graph(), X).sum(axis=1), 1, rtol=1e-6)
    test = model.split_.test
    assert model.summary_["test"] == np.mean(model.predict(graph(), X)[test] == Y[test]) > 0.9
    fresh = clone(model)
    with pytest.raises(NotFittedError):
        fresh.predict(graph(), X)
    assert np.array_equal(fresh.fit(graph(), X, Y).predict_proba(graph(), X), model.predict_proba(graph(), X))


def test_fitting_and_loading_leave_the_random_state_alone(tmp_path):
    before = torch.get_rng_state()
    fit(epochs=2).save(tmp_path)
    lw.load(tmp_path)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_class_that_only_the_test_has_is_not_learnt(model):
    changed = Y.copy()
    changed[model.split_.test] = 9
    other = fit(y=changed)
    test = model.split_.test
    assert np.array_equal(other.predict_proba(graph(), X)[test], model.predict_proba(graph(), X)[test])
    assert other.summary_["test"] == 0 and 9 not in other.classes_


def test_the_units_of_features_and_weights_change_nothing(model):
    heavy, raw = graph(weight=np.full(len(SOURCE), 4e4), repeats="max"), X * [1, 1e9, 1e-6] + 273
    np.testing.assert_allclose(fit(raw, g=heavy).predict_proba(heavy, raw), model.predict_proba(graph(), X), atol=1e-4)


@pytest.mark.parametrize(
    "x",
    [
        None,
        torch.tensor(X),
        sp.coo_matrix(np.eye(30)[Y]),
        torch.tensor(np.eye(30)[Y]).to_sparse(),
        (pl.DataFrame({"city": np.array(["a", "b", "c"])[Y], "^x.*$": X[:, 0], "flag": Y > 0}), sp.csr_array(X)),
    ],
    ids=["none", "tensor", "scipy", "sparse tensor", "frame and matrix"],
)
def test_each_kind_of_feature_is_learnt_and_survives_saving(x, tmp_path):
    labels = [None if node % 7 == 0 else "xyz"[label] for node, label in enumerate(Y)]
    model = fit(x, labels)
    assert np.mean(model.predict(graph(), x) == np.array(list("xyz"))[Y]) > 0.9
    model.save(tmp_path)
    loaded = lw.load(tmp_path, device="cpu")
    assert np.array_equal(loaded.predict_proba(graph(), x), model.predict_proba(graph(), x))
    assert (loaded.get_params(), loaded.summary_) == (model.get_params(), model.summary_)


def test_pandas_columns_are_known_by_name_and_may_hold_text_dates_and_gaps():
    pd = pytest.importorskip("pandas")
    columns = {
        "a": X[:, 0],
        "b": X[:, 1],
        "count": [None, *Y[1:].tolist()],
        "city": [None, *(["x", "y", "z"] * 40)[1:]],
    }
    frame = pd.DataFrame(columns).astype({"count": "Int64", "city": "category"})
    days = np.datetime64("2024-01-01") + Y
    frame["day"] = pd.to_datetime(days, utc=True)
    split = pd.Series(["train", "train", "validation", "test", np.nan] * 24)
    model = fit(frame, pd.Series(Y), split=split, epochs=3, seed=np.int64(0))
    twin = pl.DataFrame(columns | {"day": days})
    expected = fit(twin, split=split, epochs=3).predict_proba(graph(), twin)
    assert np.array_equal(model.predict_proba(graph(), frame[frame.columns[::-1]]), expected)


def test_a_frames_ids_are_left_out_and_its_stray_cells_named():
    frame = pl.DataFrame({"user_id": 7 * np.arange(NODES), "age": ["n/a?", *map(str, Y[1:])]})
    model = fit(frame, epochs=1)
    assert [step.columns for step in model.inputs_.steps] == [["age"]]
    assert "'user_id'" in model.summary_["warnings"][0] and "row 0 holds 'n/a?'" in model.summary_["warnings"][1]


def test_labels_of_minus_one_and_one_are_two_classes_and_nan_is_none():
    assert fit(y=np.where(Y, 1, -1), epochs=1).classes_.tolist() == [-1, 1]
    assert fit(y=Y - 1, epochs=1).classes_.tolist() == [0, 1]
    assert fit(y=np.array(["a", "b", np.nan] * 40), epochs=1).classes_.tolist() == ["a", "b"]


def test_the_edge_rules_of_training_hold_in_prediction(model):
    assert np.array_equal(model.predict_proba(graph(directed=True), X), model.predict_proba(graph(), X))
    with pytest.raises(InputError, match="fitted on a directed graph"):
        fit(g=graph(directed=True), epochs=1).predict(graph(), X)


def test_two_classes_get_an_auc_and_a_time_limit_stops_training():
    summary = fit(y=Y > 0, time_limit=0).summary_
    assert summary["epochs"] == 1
    assert 0 <= summary["scores"]["test"]["roc_auc"] <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": X[:, 0]}, "looks like a quantity"),
        ({"y": [f"name {node}" for node in range(NODES)]}, "looks like a name or an id"),
        ({"y": 2 * np.eye(3)[Y]}, "each must be a label"),
        ({"y": np.zeros(NODES)}, "all have the label '0'"),
        ({"y": np.full(NODES, np.nan)}, "No node has a label"),
        ({"split": ([0, 1], [], [])}, "No class has two labelled nodes"),
        ({"x": X[:5]}, "a row for each node"),
        ({"x": [["a"]] * NODES}, "not all numbers"),
        ({"model": "resnet"}, "no model named 'resnet'. The models are: gcn"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"learning_rate": np.inf}, "must be above 0 and finite"),
        ({"epochs": 0}, "`epochs` must be above 0"),
    ],
)
def test_faults_in_fitting_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**arguments)


@pytest.mark.parametrize(
    ("x", "message"), [(X[:, :2], "has 2 features, but .* fitted on 3"), (None, "got no features")]
)
def test_faults_in_predicting_are_named(model, x, message):
    with pytest.raises(InputError, match=message):
        model.predict(graph(), x)


def test_an_edited_run_is_reported_as_damaged(model, tmp_path):
    model.save(tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    manifest["ensemble"]["networks"][0]["arguments"]["hidden"] = 5
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"run\.json is damaged"):
        lw.load(tmp_path)


def test_a_full_gpu_gives_the_way_out():
    with pytest.raises(MemoryError, match='`device="cpu"`'), explaining_memory(torch.device("cuda")):
        raise torch.OutOfMemoryError


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("x", [X, sp.csr_array(np.eye(30)[Y]), None], ids=["dense", "sparse", "none"])
def test_a_run_moves_between_devices(x, tmp_path):
    model = fit(x, device=None)
    assert model.summary_["device"] == "cuda"
    model.save(tmp_path)
    for device in ("cpu", "cuda"):
        np.testing.assert_allclose(
            lw.load(tmp_path, device=device).predict_proba(graph(), x), model.predict_proba(graph(), x), atol=1e-5
        )
