"""Chosen nodes get their rows of the whole graph's predictions."""

import pickle
import weakref
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import torch

import lapwave as lw
from lapwave.learn.nodes.estimators import NodeEstimator
from lapwave.learn.nodes.serving.choosing import Chooser
from lapwave.learn.nodes.serving.digests import digest
from lapwave.learn.recipes import RECIPES
from lapwave.learn.selection.ensemble import Blend, Ensemble

N = 200
RNG = np.random.default_rng(0)
# A band with repeats and loops, so that even ten hops leave most of it out. The last node has no edge.
SOURCE = RNG.integers(N - 4, size=600)
TARGET = SOURCE + RNG.integers(4, size=600)
SOURCE, TARGET = np.where(RNG.random(600) < 0.5, [SOURCE, TARGET], [TARGET, SOURCE])
WEIGHT = 40 * RNG.random(600)
GRAPH = lw.Graph.from_edges(SOURCE, TARGET, WEIGHT, N)
Y = np.arange(N) // 10 % 3
X = np.eye(3)[Y] + RNG.normal(size=(N, 3))
IDS = [f"n{node}" for node in range(N)]
CHOSEN = [103, N - 1, 20, 103, 21]
ONCE = {"epochs": 2, "baselines": False, "device": "cpu"}


@pytest.fixture
def passes(monkeypatch):
    """Lists each prediction of a whole graph."""
    estimate, calls = NodeEstimator._estimate, []

    def counted(self, data, device):
        calls.append(data.graph.num_nodes)
        return estimate(self, data, device)

    monkeypatch.setattr(NodeEstimator, "_estimate", counted)
    return calls


def fitted(model="gcn", g=GRAPH, x=X, y=Y, kind=lw.NodeClassifier, times=None, **options):
    """With weights that are far from their start, and without the scored predictions, which need the whole graph."""
    estimator = kind(model, **ONCE | options).fit(g, x, y, times=times)
    estimator.held_out_ = None
    with torch.no_grad():
        for parameter in estimator.ensemble_.networks[0].module.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    return estimator


@cache
def gcn():
    return lw.NodeClassifier("gcn", **ONCE | {"epochs": 10}).fit(GRAPH, X, Y)


@cache
def searched():
    """Every kind of member has a weight, and the predictions are smoothed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lapwave.learn.procedure.combine", _of_all)
        return lw.NodeClassifier(**ONCE).fit(GRAPH, X, np.where(np.arange(N) % 4, Y, -1), ids=IDS)


def _of_all(members, problem):
    members = list({(member.predictor.model, *member.predictor.inputs): member for member in members}.values())
    forgets = np.array([not member.candidate.remembers for member in members])
    ones = [1.0] * len(members)
    familiar = Blend([1 / len(members)] * len(members), ones, smoothing=0.3, spread=0.5)
    return Ensemble([member.predictor for member in members], Blend((forgets / forgets.sum()).tolist(), ones), familiar)


def assert_rows(model, g, x, chosen=CHOSEN, nodes=None, **arguments):
    found = model.estimate(g, x, nodes=chosen if nodes is None else nodes, **arguments)
    expected = model.estimate(g, x, **arguments)[chosen]
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in RECIPES if name != "gesn"),
        ("gesn", {"hidden": 8}),
        ("sage", {"aggregator": "lstm", "hidden": 8}),
        ("gcn", {"layers": 3, "norm": "batch", "residual": True, "jumping_knowledge": "concat"}),
        ("gcn", {"norm": "pair"}),
        ("sage", {"batch_size": 64}),
    ],
    ids=str,
)
def test_each_named_model_reads_the_whole_graph_only_if_it_must(name, options, passes):
    assert_rows(fitted(name, **options), GRAPH, X)
    assert len(passes) == 1 + (name in ("sgformer", "gesn") or options.get("norm") == "pair")


@pytest.mark.parametrize("rules", [{"directed": True}, {"repeats": "sum"}], ids=str)
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize("options", [{}, {"model": "gat"}, {"model": "sage", "aggregator": "max"}], ids=str)
def test_directions_weights_and_repeats_count_as_in_the_whole_graph(options, weight, rules, passes):
    g = lw.Graph.from_edges(SOURCE, TARGET, weight, N, **rules)
    assert_rows(fitted(g=g, **options), g, X)
    assert len(passes) == 1


def test_a_model_without_directions_forgets_those_of_a_later_graph(passes):
    assert_rows(fitted(), lw.Graph.from_edges(SOURCE, TARGET, WEIGHT, N, directed=True), X)
    assert len(passes) == 1


def test_dated_nodes_hear_from_no_later_ones_whatever_times_are_given(passes):
    times = np.arange(N) + RNG.integers(8, size=N) * 1.0
    model = fitted(y=X[:, :2], kind=lw.NodeRegressor, times=times)
    assert_rows(model, GRAPH, X, times=times)
    times[100:110] = [*times[108:99:-1], np.nan]
    assert_rows(model, GRAPH, X, times=times)
    assert len(passes) == 2
    with pytest.raises(lw.InputError, match="Pass `times`"):
        model.predict(GRAPH, X, nodes=[3])


class ByNumber(torch.nn.Module):
    hops = 0

    def __init__(self, in_features, out_features):
        super().__init__()
        self.rows = torch.nn.Parameter(torch.randn(N, out_features))

    def forward(self, x, graph):
        return self.rows[: graph.num_nodes]


def by_listed_edges(in_features, out_features):
    return lw.models.Network(lambda i, o, _: lw.nn.TransformerConv(i, o), in_features, 4, out_features)


@pytest.mark.parametrize(("build", "count"), [(ByNumber, 2), (by_listed_edges, 1)])
def test_a_module_of_ones_own_is_cut_out_only_if_it_takes_blocks(build, count, passes):
    assert_rows(fitted(build), GRAPH, X)
    assert len(passes) == count


def frame():
    """Around the isolated node, a few rows would be typed otherwise than all."""
    return pd.DataFrame(
        {
            "size": X[:, 0],
            "city": pd.Series([*np.array(["oslo", "rome", "bern"])[Y[:-1]], None], dtype=object).to_numpy(),
            "code": np.array([*(["a", 1, 2.5, 1] * N)[: N - 1], 1], object),
            "kind": pd.Categorical(Y.astype(str)),
        },
        index=np.arange(N)[::-1],
    ).astype({"city": object})


WORDS = sp.random_array((N, 40), density=0.05, rng=0)


@pytest.mark.parametrize(
    ("x", "forms"),
    [
        (X, [X.tolist(), torch.from_numpy(X).float(), np.asfortranarray(X), sp.csr_array(X)]),
        (WORDS, [WORDS.tocsr(), sp.csc_matrix(WORDS), torch.from_numpy(WORDS.toarray()).to_sparse()]),
        (frame(), []),
        ((pl.DataFrame({"city": Y.astype(str), "size": X[:, 0]}), WORDS), []),
    ],
    ids=["dense", "sparse", "pandas", "polars and sparse"],
)
def test_features_of_any_form(x, forms, passes):
    model = fitted(x=x)
    for form in [x, *forms]:
        assert_rows(model, GRAPH, form)
    assert_rows(model, GRAPH, x, [N - 1])
    assert len(passes) == 2 + len(forms)


def test_a_stray_cell_is_a_gap_although_it_is_all_that_a_node_reads():
    x = pl.DataFrame({"price": [*(f"${value:.2f}" for value in abs(X[:-1, 0])), "ask us"]})
    assert_rows(fitted(x=x), GRAPH, x, [N - 1])


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_a_store_is_read_where_it_lies(name, passes):
    store = lw.open_store(Path(__file__).parents[2] / "cli/stored_stores/v2" / name)
    model = fitted(g=store.graph, x=store.features, y=Y[: store.graph.num_nodes])
    assert_rows(model, store.graph, store.features, [5, 2], store.ids[[5, 2]], ids=store.ids)
    assert_rows(model, store.graph.with_edges([5], [11], [3.0]), store.features, [5, 2])
    assert len(passes) == 2


@pytest.mark.parametrize(
    "kind", [list, tuple, np.array, pl.Series, torch.tensor, iter, lambda ids: pd.Series(ids, ids)]
)
def test_with_ids_the_nodes_are_ids_and_never_places(kind):
    ids = list(range(N))[::-1]
    found = gcn().predict_proba(GRAPH, X, nodes=[3, "7"], ids=kind(ids))
    np.testing.assert_allclose(found, gcn().predictions_[[N - 4, N - 8]], atol=1e-6)


def test_ids_that_were_changed_in_place_are_looked_up_again():
    ids = IDS.copy()
    for _ in range(2):
        assert_rows(gcn(), GRAPH, X, [ids.index("n3")], ["n3"], ids=ids)
        ids.reverse()


def test_new_ids_are_found_without_reading_all_again_unless_one_is_taken(monkeypatch):
    ids, chooser, g = [f"n{node}" for node in range(1000)], Chooser(), lw.graph.ring(1002)
    chooser.numbers(["a"], lw.graph.ring(1001), [*ids, "a"])
    with monkeypatch.context() as patch:
        patch.delattr("lapwave.learn.nodes.serving.choosing.node_keys")
        assert chooser.numbers(["c", "n3", "b"], g, [*ids, "b", "c"]).tolist() == [1001, 3, 1000]
        assert chooser.numbers(["a"], g, [*ids, "b", "a"]).tolist() == [1001]
    for new in ["b", "n3"], ["b", "b"]:
        with pytest.raises(lw.InputError, match="a different name"):
            chooser.numbers(new, g, [*ids, *new])


def test_a_mask_and_no_nodes_and_answers():
    mask = np.isin(np.arange(N), CHOSEN)
    assert gcn().predict(GRAPH, X, nodes=mask, ids=IDS).tolist() == gcn().predict(GRAPH, X)[mask].tolist()
    assert gcn().predict(GRAPH, X, nodes=[]).shape == (0,) and gcn().predict_proba(GRAPH, X, nodes=[]).shape == (0, 3)


def test_held_out_nodes_keep_their_scored_predictions_exactly_while_the_whole_graph_does(tmp_path, passes):
    gcn().save(tmp_path)
    model, x = lw.load(tmp_path), X.copy()
    near, far = (int(pick(model.held_out_.cases[model.held_out_.cases < N - 1])) for pick in (min, max))

    def served(node):
        return model.predict_proba(GRAPH, x, nodes=[node])[0]

    served(gcn().split_.train[0])
    assert not passes
    for _ in range(2):
        np.testing.assert_array_equal(served(near), gcn().predictions_[near])
    assert len(passes) == 1
    for step in range(3):  # Changes that `near` does not hear of. After the first, `far` gives them away.
        x[far] += 3 + step
        found = served(near)
        np.testing.assert_allclose(found, model.predict_proba(GRAPH, x)[near], atol=1e-6)
        assert abs(found - gcn().predictions_[near]).max() > 1e-3
    assert len(passes) == 1 + 1 + 3
    x[far] = X[far]
    np.testing.assert_array_equal(served(near), gcn().predictions_[near])


def test_the_searchs_blend_is_kept_until_any_argument_changes(passes):
    model = searched()
    inputs = {name for network in model.ensemble_.networks for name in network.inputs}
    assert inputs >= {"labels", "labels_or_gaps", "position", "roles"}
    x, ids, y = X.copy(), IDS.copy(), np.full(N, -1)

    def served():
        before = len(passes)
        found = model.predict_proba(GRAPH, x, nodes=["n20", "n103"], ids=ids, y=y)
        model.predict_proba(GRAPH, x, nodes=["n20"], ids=ids, y=y).fill(7)  # It is the caller's own.
        np.testing.assert_array_equal(model.predict_proba(GRAPH, x, nodes=["n20", "n103"], ids=ids, y=y), found)
        assert len(passes) == before + 1
        np.testing.assert_array_equal(found, model.predict_proba(GRAPH, x, ids=ids, y=y)[[20, 103]])
        return found.tobytes()

    results = {served()}
    x[21] += 1
    results.add(served())
    ids[22] = "new"
    results.add(served())
    y[18:20] = 2
    results.add(served())
    assert len(results) == 4


def test_a_search_that_reads_nothing_remembered_is_served_from_the_neighbourhood(passes):
    model = pickle.loads(pickle.dumps(searched()))
    networks = [each for each in model.ensemble_.networks if set(each.inputs) == {"centered_features"}]
    blend = replace(model.ensemble_.blend, weights=[1 / len(networks)] * len(networks))
    model.ensemble_, model.held_out_ = (
        replace(model.ensemble_, networks=networks, blend=blend, familiar_blend=None),
        None,
    )
    assert_rows(model, GRAPH, X)
    assert len(networks) > 1 and len(passes) == 1


def test_new_nodes_are_predicted_as_in_a_graph_that_was_built_with_them():
    new = [N, N, N + 1, 20], [20, 103, N, 23], [10.0, 30.0, 5.0, 20.0]
    whole = lw.Graph.from_edges(*map(np.append, (SOURCE, TARGET, WEIGHT), new), N + 3)
    grown = GRAPH.with_edges(*new, N + 3)
    x, ids = np.vstack([X, X[:3]]), [*IDS, "a", "b", "c"]
    for model, features in (
        (gcn(), x),
        (searched(), x),
        (lw.NodeClassifier("gcn", **ONCE).fit(GRAPH, None, Y, ids=IDS), None),
    ):
        model.predict(GRAPH, None if features is None else X, nodes=["n1"], ids=IDS)
        found = model.predict_proba(grown, features, nodes=["a", "b", "c", "n20"], ids=ids)
        np.testing.assert_allclose(
            found, model.predict_proba(whole, features, ids=ids)[[N, N + 1, N + 2, 20]], atol=1e-6
        )


def test_what_is_kept_goes_with_the_graph_and_with_a_new_fit():
    model = lw.NodeClassifier("sgformer", **ONCE)
    for y in Y, (Y + 1) % 3:
        assert_rows(model.fit(GRAPH, X, y), GRAPH, X)
    g = GRAPH.with_edges([0], [9])
    model.predict(g, X, nodes=[0])
    watched = weakref.ref(g), weakref.ref(model)
    del g
    assert watched[0]() is None
    del model
    assert watched[1]() is None


def test_a_large_neighbourhood_gives_way_to_the_whole_graph(passes):
    hub = lw.Graph.from_edges(*np.triu_indices(N, 1))
    assert_rows(fitted(), hub, X)
    assert len(passes) == 2


def set_cell(value):
    value[3, 1] = 9


def set_item(value):
    value[3] = value[4]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (X.copy, set_cell),
        (lambda: X.copy()[:, :2], set_cell),
        (lambda: torch.tensor(X).bfloat16().T.contiguous().T, set_cell),
        (lambda: torch.tensor(X).to_sparse(), lambda x: x.values().mul_(2)),
        (lambda: sp.csr_array(X), set_cell),
        (lambda: sp.csr_array(WORDS), lambda x: x.indices.__setitem__(0, 39)),
        (lambda: pl.DataFrame(X.copy()), set_cell),
        (lambda: pl.Series(IDS), set_item),
        (lambda: pl.Series(IDS, dtype=pl.Categorical), set_item),
        (lambda: pl.Series([1.0, 2.0, 3.0, np.nan, None]), set_item),
        (frame, lambda x: set_cell(x.iloc)),
        (X.tolist, lambda x: x[3].reverse()),
        (lambda: np.array(IDS, object), set_item),
        (lambda: np.arange(9).astype("datetime64[D]"), set_item),
    ],
)
def test_a_change_in_place_changes_the_digest(make, change):
    value = make()
    before = digest(value)
    assert digest(value) == before
    change(value)
    assert digest(value) != before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": 3}, r"as in `nodes=\[3, 7\]`"),
        ({"nodes": "n3", "ids": IDS}, r"as in `nodes=\[3, 7\]`"),
        ({"nodes": [[3, 7]]}, "one list"),
        ({"nodes": [-1]}, "no node -1"),
        ({"nodes": [N]}, "no node 200.*with_edges"),
        ({"nodes": ["n3"]}, "pass `ids`"),
        ({"nodes": [1.5]}, "whole numbers"),
        ({"nodes": [True, False]}, "each of the 200 nodes"),
        ({"nodes": [3], "ids": IDS}, "no node '3'.*such as 'n0'"),
        ({"nodes": ["n3"], "ids": IDS[:-1]}, "each of the 200 nodes"),
        ({"nodes": [3], "x": X[:-1]}, r"must be \(200, features\)"),
        ({"nodes": [3], "x": X[:, :2]}, "2 features"),
        ({"nodes": [3], "x": None}, "got no features"),
        ({"nodes": [3], "g": GRAPH.incoming()}, "Expected a `lapwave.Graph`"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(lw.InputError, match=message):
        gcn().predict(**{"g": GRAPH, "x": X} | arguments)
