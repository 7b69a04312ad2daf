"""What every estimator does, whatever its task."""

import itertools
import json
import pickle
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score

import lapwave as lw
from lapwave.data.dataset import EDGE, Cases, Dataset, Relation, Rows
from lapwave.learn import training
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.links import stages
from lapwave.learn.links.splits import Examples

RNG = np.random.default_rng(0)
GROUP = np.arange(120) // 60
ONE = lw.graph.block_model([60, 60], 0.01 + 0.15 * np.eye(2))
# Forty graphs of three nodes: triangles, and then paths.
MANY = lw.GraphBatch.from_graphs([lw.graph.ring(3)] * 20 + [lw.graph.path(3)] * 20)
X = pl.DataFrame({"a": GROUP + RNG.normal(size=120), "b": RNG.normal(size=120)})
AMOUNT = GROUP + 0.3 * RNG.normal(size=120)


@dataclass(frozen=True)
class Case:
    kind: type
    graph: lw.Graph
    y: np.ndarray | None
    command: tuple[str, ...]

    def make(self, **options):
        return self.kind(**{"epochs": 6, "device": "cpu"} | options)

    def fit(self, x=X, y=None, **options):
        y = self.y if y is None else y
        return self.make(**options).fit(self.graph, x, *([] if y is None else [y]))

    def results(self, estimator, x=X):
        if self.kind is lw.LinkPredictor:
            return estimator.predict_proba(self.graph, x, np.column_stack([np.arange(119), np.arange(1, 120)]))
        return estimator.transform(self.graph, x) if self.kind is lw.NodeEmbedder else estimator.estimate(self.graph, x)


class TableCase(Case):
    """The nodes as one table, and the edges as another."""

    def data(self, x, y):
        relations = {EDGE: Relation(ends=np.stack(self.graph.edges()[:2]))}
        nodes = Dataset.of(self.graph, x, cases=Cases(labels=y))
        return replace(nodes, relations=relations, rows=Rows.in_order(pl.Series(nodes.ids)))

    def fit(self, x=X, y=None, **options):
        return self.make(**{"model": "sehgnn"} | options).fit(self.data(x, self.y if y is None else y))

    def results(self, estimator, x=X):
        return estimator.estimate(self.data(x, None))


BY_GRAPH = ("train", "--target", "y", "--graph-id", "graph")
CASES = [
    Case(lw.NodeClassifier, ONE, GROUP, ("train", "--target", "y")),
    Case(lw.NodeRegressor, ONE, AMOUNT, ("train", "--target", "y")),
    Case(lw.GraphClassifier, MANY, GROUP[::3], BY_GRAPH),
    Case(lw.GraphRegressor, MANY, AMOUNT[::3], BY_GRAPH),
    Case(lw.LinkPredictor, ONE, None, ("train", "--task", "link")),
    Case(lw.NodeEmbedder, ONE, None, ("embed",)),
    TableCase(lw.TableClassifier, ONE, GROUP, ("train", "--target", "y", "--model", "sehgnn")),
    TableCase(lw.TableRegressor, ONE, AMOUNT, ("train", "--target", "y", "--model", "sehgnn")),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.kind.__name__)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(case):
    return case.fit()


def test_test_labels_change_nothing_that_is_scored(case, fitted, monkeypatch):
    scored = slice(None)
    if case.y is not None:
        y = case.y.copy()
        y[fitted.split_.test] = 1 - y[fitted.split_.test]
        other = case.fit(y=y)
        scored = np.concatenate(fitted.split_[1:])
    elif case.kind is lw.LinkPredictor:
        swapped = fitted.split_._replace(test=Examples(*reversed(fitted.split_.test)))
        monkeypatch.setattr(stages, "split_edges", lambda *_, **__: swapped)
        other = case.fit()
    else:
        other = case.make().fit_dataset(Dataset.of(case.graph, X, cases=Cases(labels=GROUP)))
    np.testing.assert_array_equal(case.results(other)[scored], case.results(fitted)[scored])
    assert case.kind is lw.NodeEmbedder or other.summary_["test"] != fitted.summary_["test"]


def test_the_order_of_rows_changes_nothing(case, lapwave):
    nodes = X.with_columns(id=pl.format("n{}", pl.int_range(120)))
    source, target = (nodes["id"][ends.numpy()] for ends in case.graph.edges()[:2])
    edges = pl.DataFrame({"from": source, "to": target})
    if isinstance(case, TableCase):
        edges = edges.with_columns(sign=pl.int_range(len(edges)) % 3 - 1)
    if case.y is not None:
        nodes = nodes.with_columns(y=case.y.repeat(120 // len(case.y)))
    if case.graph is MANY:
        nodes = nodes.with_columns(graph=pl.format("g{}", pl.int_range(120) // 3))
    results = []
    for seed in (1, 2):
        nodes.sample(fraction=1, shuffle=True, seed=seed).write_csv("nodes.csv")
        edges.sample(fraction=1, shuffle=True, seed=seed).write_csv("edges.csv")
        out = f"{seed}.csv" if case.kind is lw.NodeEmbedder else seed
        lapwave(*case.command, "--edges", "edges.csv", "--nodes", "nodes.csv", "--epochs", 3, "--out", out)
        table = pl.read_csv(out if case.kind is lw.NodeEmbedder else f"{seed}/predictions.csv")
        results.append(table.sort(table.columns))
    assert results[0].equals(results[1])


def test_saving_and_pickling_keep_all(case, fitted, tmp_path):
    fitted.save(tmp_path)
    for other in lw.load(tmp_path, device="cpu"), pickle.loads(pickle.dumps(fitted)):
        assert (type(other), other.get_params(), other.summary_) == (case.kind, fitted.get_params(), fitted.summary_)
        np.testing.assert_array_equal(case.results(other), case.results(fitted))


def test_ctrl_c_keeps_the_best_so_far(case, fitted, monkeypatch):
    epochs, run_epoch = itertools.count(), training._run_epoch

    def interrupted(*arguments):
        if next(epochs) == 3:
            raise KeyboardInterrupt
        return run_epoch(*arguments)

    monkeypatch.setattr(training, "_run_epoch", interrupted)
    estimator = case.fit()
    assert (estimator.summary_["interrupted"], estimator.summary_["epochs"]) == (True, 3)
    assert estimator.summary_["fitted_on"] in ([], ["train"])
    assert np.isfinite(case.results(estimator)).all() and not fitted.summary_["interrupted"]


def test_an_id_among_the_features_is_left_out_with_the_same_warning(case, fitted):
    x = X.with_columns(row=pl.int_range(120))
    estimator = case.fit(x)
    assert set(estimator.summary_["warnings"]) - set(fitted.summary_["warnings"]) == {
        "Left out column 'row', which is like an id."
    }
    np.testing.assert_array_equal(case.results(estimator, x), case.results(fitted))


def test_the_summary_has_the_same_fields_and_is_plain_json(case, fitted):
    assert fitted.summary_.keys() == Summary.__annotations__.keys()
    assert json.loads(json.dumps(fitted.summary_, allow_nan=False)) == fitted.summary_
    assert {row["model"] for row in fitted.summary_["leaderboard"]} <= fitted.histories_.keys()


def test_it_has_scikit_learns_habits(case, fitted):
    state = torch.get_rng_state()
    fresh = clone(fitted).set_params(seed=1)
    with pytest.raises(NotFittedError):
        case.results(fresh)
    assert vars(fresh) == fresh.get_params() == fitted.get_params() | {"seed": 1}
    assert repr(case.kind(seed=1)) == f"{case.kind.__name__}(seed=1)"
    with pytest.raises(ValueError, match="Invalid parameter 'sed'"):
        fresh.set_params(sed=2)
    assert is_classifier(fresh) == ("Classifier" in case.kind.__name__)
    assert is_regressor(fresh) == ("Regressor" in case.kind.__name__)
    assert not np.array_equal(case.results(case.fit(seed=1)), case.results(fitted))
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(lw.InputError, match="`epochs` must be above 0"):
        case.fit(epochs=0)


@pytest.mark.parametrize("case", CASES[:4], ids=lambda case: case.kind.__name__)
def test_the_score_is_scikit_learns(case):
    estimator = case.fit(model="gcn", baselines=False)
    metric = accuracy_score if is_classifier(estimator) else r2_score
    assert estimator.score(case.graph, X, case.y) == pytest.approx(metric(case.y, estimator.predict(case.graph, X)))


def test_graphs_can_be_cross_validated():
    graphs = [make(size) for size in range(4, 24) for make in (lw.graph.path, lw.graph.ring)]
    y = np.array(["path", "ring"] * 20)
    quick = lw.GraphClassifier("gin", layers=1, hidden=8, epochs=25, learning_rate=0.02, baselines=False)
    assert cross_val_score(quick, graphs, y, cv=2, scoring="roc_auc").min() > 0.9
    pairs = [(lw.graph.path(3), np.full((3, 1), float(value))) for value in RNG.permutation(60)]
    amounts = [x[0, 0] for _, x in pairs]
    search = GridSearchCV(lw.GraphRegressor(**quick.get_params()), {"epochs": [1, 25]}, cv=2).fit(pairs, amounts)
    assert search.best_params_ == {"epochs": 25} and search.best_score_ > 0.8


class Own(torch.nn.Module):
    """Torch's layer, and then ours."""

    def __init__(self, in_features, out_features, pools=False):
        super().__init__()
        self.first = torch.nn.Linear(in_features, 8)
        self.second = lw.nn.GCNConv(8, out_features)
        self.pools = pools

    def forward(self, x, graph):
        h = self.second(self.first(x).relu(), graph)
        return lw.nn.readout(h, graph, "mean") if self.pools else h


@pytest.mark.parametrize("case", CASES[:5], ids=lambda case: case.kind.__name__)
def test_a_module_of_ones_own_is_trained_and_saved_without_its_code(case, tmp_path):
    def build(in_features, out_features):
        return Own(in_features, out_features, pools=case.graph is MANY)

    estimator = case.fit(model=build, epochs=60, learning_rate=0.03)
    assert estimator.summary_["model"].startswith("own module")
    assert estimator.summary_["scores"]["test"].get("roc_auc", estimator.summary_["test"]) > (
        0.25 if is_regressor(estimator) else 0.6
    )
    estimator.save(tmp_path)
    np.testing.assert_array_equal(case.results(lw.load(tmp_path, model=build)), case.results(estimator))
    with pytest.raises(lw.InputError, match=r"lapwave.load\(path, model="):
        lw.load(tmp_path)


def test_a_subclass_with_a_constructor_of_its_own_is_cloned_and_saved(tmp_path):
    class Brief(lw.NodeClassifier):
        def __init__(self, note=""):
            super().__init__("gcn", epochs=1, baselines=False)
            self.note = note

    class Noted(lw.NodeClassifier):
        def __init__(self, note="", **options):
            super().__init__(**options)
            self.note = note

    assert repr(clone(Noted("a", epochs=3))) == "Noted(epochs=3, note='a')"
    brief = clone(Brief()).set_params(note="b")
    assert brief.get_params() == {"note": "b"}
    brief.fit(ONE, X, GROUP).save(tmp_path / "run")
    assert lw.load(tmp_path / "run").epochs == 1


def test_a_module_is_copied_and_one_of_another_width_is_named():
    module = Own(2, 2)
    before = module.first.weight.clone()
    assert lw.NodeClassifier(module, epochs=60).fit(ONE, X, GROUP).summary_["test"] > 0.9
    assert torch.equal(module.first.weight, before)
    with pytest.raises(lw.InputError, match="must map 2 encoded features to 2 outputs"):
        lw.NodeClassifier(Own(3, 2)).fit(ONE, X, GROUP)
    with pytest.raises(lw.InputError, match="cannot train on sampled"):
        CASES[0].fit(model=module, batch_size=16)


def test_a_module_that_a_function_hands_out_is_copied_too():
    module = Own(2, 2)
    before = module.first.weight.clone()
    estimator = lw.NodeClassifier(lambda *_: module, epochs=3, baselines=False)
    first = estimator.fit(ONE, X, GROUP).predictions_
    assert np.array_equal(estimator.fit(ONE, X, GROUP).predictions_, first)
    assert torch.equal(module.first.weight, before)


@pytest.mark.parametrize(
    ("case", "model", "message"),
    [
        (CASES[0], lambda *_: None, "makes one, but gave None"),
        (CASES[0], 3, "a function that makes one"),
        (CASES[0], lw.models.GCN, r"failed as `model\(in_features, out_features\)`"),
        (CASES[0], torch.nn.LazyLinear(2), "lazy layers"),
        (CASES[0], torch.nn.Linear, r"failed as `module\(x, graph\)`"),
        (CASES[3], Own, "a row for each graph"),
    ],
)
def test_an_unfit_module_is_named(case, model, message):
    with pytest.raises(lw.InputError, match=message):
        case.fit(model=model)


def test_loading_with_another_module_does_not_blame_the_run(tmp_path):
    CASES[0].fit(model=Own, baselines=False).save(tmp_path)
    with pytest.raises(lw.InputError, match="not the module that this run was trained with"):
        lw.load(tmp_path, model=lw.nn.GCNConv)


def test_a_second_fit_that_fails_leaves_the_first(case, fitted, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    estimator = pickle.loads(pickle.dumps(fitted))
    monkeypatch.setattr(training, "_run_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        if isinstance(case, TableCase):
            estimator.fit(case.data(X * 2, case.y))
        else:
            estimator.fit(case.graph, X * 2, *([] if case.y is None else [case.y]))
    np.testing.assert_array_equal(case.results(estimator), case.results(fitted))


@pytest.mark.parametrize("case", [CASES[0], CASES[2]], ids=lambda case: case.kind.__name__)
def test_numpys_numbers_and_an_endless_time_limit_are_saved(case, tmp_path):
    estimator = case.fit(model="gcn", batch_size=np.int64(16), time_limit=np.inf, baselines=False)
    estimator.save(tmp_path)
    assert lw.load(tmp_path).summary_ == json.loads(json.dumps(estimator.summary_))


def test_a_baseline_that_ctrl_c_cut_short_gives_no_verdict(monkeypatch):
    epochs, run_epoch = itertools.count(), training._run_epoch
    monkeypatch.setattr(training, "_run_epoch", lambda *arguments: next(epochs) * 0 + run_epoch(*arguments))
    CASES[0].fit(model="gcn", baselines=False)
    spent, epochs = next(epochs), itertools.count()

    def interrupted(*arguments):
        if next(epochs) == spent + 2:
            raise KeyboardInterrupt
        return run_epoch(*arguments)

    monkeypatch.setattr(training, "_run_epoch", interrupted)
    summary = CASES[0].fit(model="gcn").summary_
    assert (summary["verdict"], summary["baselines"]) == ("", {})
    assert any("Ctrl-C stopped the baselines" in warning for warning in summary["warnings"])


def test_several_labels_are_scored_by_name_or_else_by_place():
    y = pl.DataFrame({"Low": 1 - GROUP, "never": 0 * GROUP, "LOW": GROUP})
    estimator = CASES[0].fit(y=y, model="gcn", epochs=30, baselines=False)
    kept = y.drop("never").to_numpy()
    expected = accuracy_score(kept, estimator.predict(ONE, X))
    assert expected > 0.8
    assert {estimator.score(ONE, X, each) for each in (y, y[:, ::-1], y.to_numpy(), kept)} == {expected}
    with pytest.raises(lw.InputError, match="y has 4 columns, but the model has 2 labels"):
        estimator.score(ONE, X, np.tile(kept, 2))


def test_links_are_scored_on_any_marks():
    estimator = CASES[4].fit(metric="roc_auc", baselines=False)
    train, _, test = estimator.split_
    for y in test.is_positive, 2 * test.is_positive - 1:
        assert estimator.score(train, X, test.pairs, y) == pytest.approx(estimator.summary_["test"])
    with pytest.raises(lw.InputError, match="a value for each of the"):
        estimator.score(train, X, test.pairs, [0, 1])
