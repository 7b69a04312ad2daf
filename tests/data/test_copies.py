import numpy as np
import pytest
import scipy.sparse as sp

import lapwave as lw
from lapwave.data import copies
from lapwave.data.copies import find_copies

ENTITY = np.arange(900) % 300
RNG = np.random.default_rng(0)
PEOPLE = RNG.normal(size=(300, 8))


def originals(x):
    return find_copies(x.astype(np.float32), np.arange(x.shape[0]))


@pytest.mark.parametrize(
    "x",
    [
        PEOPLE[ENTITY],
        PEOPLE[ENTITY, :2],
        (RNG.random((300, 30)) < 0.5)[ENTITY],
        sp.random_array((300, 2000), density=0.01, rng=0, format="csr").sign()[ENTITY],
        np.column_stack([PEOPLE[ENTITY], RNG.normal(size=900)]),
        np.column_stack([PEOPLE[ENTITY], np.arange(900) // 300]),
        np.column_stack([PEOPLE[ENTITY], np.arange(900) // 300, RNG.normal(size=900)]),
    ],
    ids=["numbers", "two numbers", "flags", "words", "a time stamp", "a visit", "both"],
)
def test_copies_are_found(x):
    np.testing.assert_array_equal(originals(x), ENTITY)


def test_a_large_table_is_gone_through_in_parts(monkeypatch):
    monkeypatch.setattr(copies, "_CELLS_AT_ONCE", 800)
    np.testing.assert_array_equal(originals(PEOPLE[ENTITY]), ENTITY)


@pytest.mark.parametrize(
    "x",
    [
        np.eye(7)[RNG.integers(7, size=900)],
        RNG.integers(4, size=(900, 4)),
        PEOPLE[ENTITY, :1],
        np.column_stack([PEOPLE[ENTITY, :3], RNG.normal(size=(900, 3))]),
        np.where(np.arange(900)[:, None] % 9, RNG.normal(size=(900, 8)), 1),
        sp.csr_array(RNG.normal(size=(900, 300)) > 2) * (np.arange(900)[:, None] > 8),
    ],
    ids=["one category", "few values", "one column", "a town's columns", "a form's defaults", "no words"],
)
def test_rows_that_agree_by_chance_or_in_part_are_no_copies(x):
    np.testing.assert_array_equal(originals(sp.csr_array(x) if sp.issparse(x) else x), np.arange(900))


def test_coin_flips_are_not_learnt_from_copies():
    y = np.random.default_rng(1).integers(2, size=300)[ENTITY]
    g = lw.Graph.from_edges(np.arange(600), np.arange(300, 900))
    model = lw.NodeClassifier("sage", epochs=60, dropout=0.0, baselines=False).fit(g, PEOPLE[ENTITY], y)
    assert model.summary_["test"] < 0.65  # Chance is 0.5, give or take 0.075.
    assert sum(len(set(ENTITY[part])) for part in model.split_) == 300
    assert "600 labelled nodes are copies" in model.summary_["warnings"][0]


def test_a_given_split_that_parts_copies_is_kept_and_named():
    split = np.arange(300), np.arange(300, 600), np.arange(600, 900)
    model = lw.NodeClassifier("gcn", epochs=2, baselines=False).fit(
        lw.graph.ring(900), PEOPLE[ENTITY], ENTITY % 2, split=split
    )
    assert model.summary_["warnings"][0].startswith("300 of the 300 test nodes have a copy")
