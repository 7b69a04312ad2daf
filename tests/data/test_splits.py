import numpy as np
import pytest

from lapwave.data.splits import split_cases
from lapwave.errors import InputError

LABELS = np.arange(120) % 3
LABELLED = np.arange(120) < 100


def test_the_default_cuts_labelled_nodes_60_20_20_without_reading_test_labels():
    split = split_cases(LABELS, LABELLED, None, seed=0)
    assert sorted(np.concatenate(split)) == list(range(100))
    assert len(split.test) == 20
    assert abs(np.bincount(LABELS[split.train]) - 3 * np.bincount(LABELS[split.validation])).max() <= 2
    changed = LABELS.copy()
    changed[split.test] = 7
    assert all(map(np.array_equal, split, split_cases(changed, LABELLED, None, seed=0)))
    assert not np.array_equal(split.test, split_cases(LABELS, LABELLED, None, seed=1).test)


def test_names_masks_and_numbers_give_the_same_split():
    names = np.array(["train", "validation", "test", None] * 30)
    masks = tuple((names == part).astype(np.uint8) for part in names[:3])
    for given in (names, masks, tuple(map(np.flatnonzero, masks))):
        split = split_cases(LABELS, LABELLED, given, seed=0)
        assert [part.tolist() for part in split] == [list(range(start, 100, 4)) for start in range(3)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (([0, 1], [1], []), "Node 1 is in two parts"),
        (([0], [500], []), "node numbers below that"),
        (([110], [0], []), "No training node has a label"),
        (["tset"] * 120, "A split is 'train'"),
    ],
)
def test_faults_are_named(given, message):
    with pytest.raises(InputError, match=message):
        split_cases(LABELS, LABELLED, given, seed=0)


def test_dated_cases_are_cut_by_time_and_no_day_is_divided():
    days = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(120) // 7
    train, validation, test = split = split_cases(LABELS, LABELLED, None, seed=0, times=days)
    assert sorted(np.concatenate(split)) == list(range(100))
    assert days[train].max() < days[validation].min() and days[validation].max() < days[test].min()
    assert abs(len(test) - 20) <= 3 and abs(len(validation) - 20) <= 3


def test_parts_are_named_as_in_a_table():
    split = split_cases(LABELS, LABELLED, ["Train", "val", "testing"] * 40, seed=0)
    assert [part[0] for part in split] == [0, 1, 2]
