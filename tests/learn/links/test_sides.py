from copy import copy

import numpy as np
import pytest

import lapwave as lw
from lapwave.learn.links import footprint
from lapwave.learn.links.sides import likeliest_sides

USERS, NODES = 90, 150
IS_USER = np.arange(NODES) < USERS
EDGES = np.argwhere(np.random.default_rng(0).random((USERS, NODES - USERS)) < 0.12) + np.array([0, USERS])
X = np.random.default_rng(1).normal(size=(NODES, 3))


def graph(*extra, edges=EDGES, directed=False):
    return lw.Graph.from_edges(*np.vstack([edges, *extra]).T, directed=directed)


def fit(g):
    return lw.LinkPredictor("appnp", epochs=2, device="cpu").fit(g, X)


def within_a_side(found):
    rows, ranks = np.nonzero(found.nodes >= 0)
    return (IS_USER[rows] == IS_USER[found.nodes[rows, ranks]]).sum()


@pytest.fixture(scope="module")
def model():
    return fit(graph())


@pytest.mark.parametrize("remembers", [True, False], ids=["new run", "run without saved sides"])
@pytest.mark.parametrize("strays", [[[100, 101]], [[3, 4]], [[100, 101], [101, 102], [7, 8], [140, 95]]])
def test_stray_edges_change_no_prediction(model, strays, remembers):
    model = copy(model)
    model.known_sides_ = model.known_sides_ if remembers else None
    expected = model.predict(graph(), X)
    assert (expected.nodes >= 0).all() and not within_a_side(expected)
    np.testing.assert_equal(model.predict(graph(strays), X), expected)
    assert not model.predict_proba(graph(strays), X, [*strays, [110, 111], [0, 1]]).any()


def test_a_saved_run_keeps_its_sides_among_more_strays_than_edges(model, tmp_path):
    model.save(tmp_path / "run")
    among_items = np.argwhere(np.triu(np.ones((60, 60)), 1)) + USERS
    found = lw.load(tmp_path / "run", device="cpu").predict(graph(among_items), X)
    np.testing.assert_equal(found, model.predict(graph(), X))


def test_renumbered_nodes_do_not_inherit_sides(model):
    order = np.random.default_rng(2).permutation(NODES)
    sides = model.sides(graph([order[[100, 101]]], edges=order[EDGES]))[order]
    np.testing.assert_array_equal(sides * sides[0], np.where(IS_USER, 1, -1))


def test_a_new_node_gets_the_side_that_its_edges_show_or_none(model):
    sides = model.sides(graph([[150, 100], [5, 151], [100, 152], [153, 100], [5, 153]]))
    assert (sides[150:] * sides[0]).tolist() == [1, -1, 0, 0]


def test_sides_are_found_in_edges_of_any_order():
    flipped = np.random.default_rng(3).permuted(EDGES, axis=1)
    sides = likeliest_sides(graph([[0, 1], [100, 101]], edges=flipped))
    np.testing.assert_array_equal(sides * sides[0], np.where(IS_USER, 1, -1))


@pytest.mark.parametrize("directed", [False, True])
def test_a_stray_edge_in_training_is_left_out(directed):
    g = graph([[100, 101]], directed=directed)
    model = fit(g)
    found = model.predict(g, X)
    assert any("All but 1 of the edges join two sides" in warning for warning in model.summary_["warnings"])
    assert (found.nodes[:USERS] >= USERS).all() and not within_a_side(found)


def test_too_little_memory_is_said_before_the_work(monkeypatch):
    monkeypatch.setattr("lapwave.capacity.room", lambda device: 1e9)
    footprint.check_training(graph(), None, {})
    large = lw.Graph.from_edges(*EDGES.T, num_nodes=200_000)
    with pytest.raises(lw.InputError, match=r"Learning the links of 200,000 nodes would take about 1\.\d GB"):
        lw.LinkPredictor(device="cpu").fit(large)
