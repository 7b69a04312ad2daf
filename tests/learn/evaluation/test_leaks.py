import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from lapwave.data.splits import Split, split_cases
from lapwave.data.targets import Classes, LabelSets, Quantity
from lapwave.io.datasets import load_dataset
from lapwave.learn.evaluation.leaks import find_leaks

SIZE = 1000
SPLIT = Split(*np.split(np.arange(SIZE), [600, 800]))
RNG = np.random.default_rng(0)
CLASSES, NOISE = RNG.integers(4, size=SIZE), RNG.normal(size=SIZE)
RARE = (RNG.random(SIZE) < 0.03).astype(int)


def leaks(x, truth, target=None):
    return find_leaks(x, truth, SPLIT, target or Classes.fit(truth))


@pytest.mark.parametrize(
    "cells",
    [
        np.array([7, 2, 9, 4])[CLASSES],
        CLASSES + NOISE / 10,
        np.where(abs(NOISE) > 2.3, 0, CLASSES),
        np.array(["w", "x", "y", "z"])[CLASSES],
        [f"page {i} is about {['cat', 'dog', 'eel', 'fox'][c]}" for i, c in enumerate(CLASSES)],
        np.datetime64("2020-01-01") + 400 * CLASSES + np.arange(SIZE) % 300,
    ],
    ids=["recoded", "blurred", "a few wrong", "category", "word", "date"],
)
def test_a_leak_of_any_kind_is_named(cells):
    (warning,) = leaks(pl.DataFrame({"noise": NOISE, "it's": cells}), CLASSES)
    assert warning.startswith('Column "it\'s" alone nearly determines the target')


@pytest.mark.parametrize("cells", [NOISE, [f"ticket-{i}" for i in range(SIZE)]])
def test_gaps_can_be_the_leak(cells):
    frame = pl.DataFrame([pl.Series("closed", cells).set(pl.Series(RARE == 0), None)])
    assert leaks(frame, RARE)[0].startswith("Whether column 'closed' is empty nearly determines the target")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_matrix_column_goes_by_number(form):
    x = (np.random.default_rng(1).random((SIZE, 2000)) < 0.02).astype(float)
    x[:, 1234] = CLASSES == 2
    (warning,) = leaks(form(x), CLASSES)
    assert warning.startswith("Column 1234 ") and "which nodes have the label '2'" in warning


def test_a_quantity_and_one_of_several_labels():
    frame = pl.DataFrame({"logged": np.exp(NOISE), "useful": NOISE + RARE + CLASSES / 2, "flag": RARE == 1})
    assert [warning.split()[1] for warning in leaks(frame, NOISE, Quantity.fit(NOISE))] == ["'logged'"]
    truth = np.column_stack([CLASSES > 1, np.where(np.arange(SIZE) % 9, RARE, np.nan)])
    (warning,) = leaks(frame, truth, LabelSets.fit(truth, ["big", "rare"]))
    assert warning.startswith("Column 'flag'") and "'rare'" in warning


def test_no_alarm_for_useful_constant_or_unique_columns_under_imbalance():
    columns = {"useful": RARE + NOISE / 2, "same": np.ones(SIZE), "name": list(map(str, NOISE)), "none": [None] * SIZE}
    assert leaks(pl.DataFrame(columns), RARE) == leaks(None, RARE) == []


def test_test_nodes_are_not_read():
    column = np.where(np.arange(SIZE) < 800, NOISE, CLASSES)
    assert leaks(column[:, None], CLASSES) == []
    assert leaks(CLASSES[:, None], np.where(np.arange(SIZE) < 800, CLASSES, 0))


@pytest.mark.parametrize("name", ["cora", "tolokers", "texas"])
def test_no_alarm_on_public_data(data_dir, name):
    data = load_dataset(name)
    split = split_cases(data.labels, data.labels >= 0, None, 0)
    assert find_leaks(data.features, data.labels, split, Classes.fit(data.labels)) == []
