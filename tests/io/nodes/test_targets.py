from itertools import combinations

import numpy as np
import polars as pl
import pytest

from lapwave.data.labels import Labels
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.nodes.targets import read_target
from lapwave.tables.table import Table

pytestmark = pytest.mark.usefixtures("command_words")


def read(kind=None, separator=",", **columns):
    cells = pl.DataFrame(columns)
    table = Table("t.csv", cells, pl.int_range(2, len(cells) + 2, eager=True), separator=separator)
    return read_target(table, list(columns), kind, Rules())[:2]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["a", "b", None], "classes"),
        (["1", "2", "3", "4", "5"], "classes"),
        (["0.5", "1", "1.5"] * 2, "classes"),
        ([str(number) for number in range(40)] * 10, "classes"),
        ([f"{number:05}" for number in range(40)], "classes"),
        (["a;b", "b;c", "a;c"], "classes"),
        (["Paris, TX", "Paris, France", "Lyon"], "classes"),
        (["Paris, TX", "Paris, France", "Paris"], "classes"),
        (["a", "a;c", "b", "b;c;d"], "labels"),
        (["0.5", "1", "1.5"], "quantity"),
        ([str(number) for number in range(40)] * 9, "quantity"),
        ([f"{number},5" for number in range(40)] * 10, "quantity"),
        ([number / 7 for number in range(40)], "quantity"),
        ([";".join(three) for three in combinations("abcdefg", 3)], "labels"),
    ],
)
def test_the_type_of_a_target_is_found(cells, kind):
    assert read(y=cells)[1] == kind


def test_a_quantity_is_spelt_as_any_number_and_strays_are_named(notes):
    values, _ = read(y=["$1,200.50", "(3)", "-1", "7", "8", "n/a", None, "ask"])
    assert values.to_list() == [1200.5, -3, -1, 7, 8, None, None, None]
    said = notes()
    assert "as a quantity" in said[0] and "--target-type classes" in said[0]
    assert "line 9: column 'y' holds 'ask', which is not a number" in said[1]


def test_only_a_quantity_needs_its_decimal_mark():
    cells = ["950", "1.234", "2.500"] * 2
    assert read(separator=";", y=cells)[0].to_list() == cells
    with pytest.raises(InputError, match="--decimal"):
        read("quantity", separator=";", y=cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "b", "a;b", None, "b; a;"],
        ["a", "b", "a|b", "NA", "b|a|a"],
        ["a", "b", "a, b", None, "b,a"],
        ['["a"]', '["\\u0062"]', '["a", "b"]', None, '["b", "a"]'],
        ["['a']", "{b}", "['a', 'b']", None, "['b' 'a']"],
        [["a"], ["b"], ["a", "b"], None, ["b", None, "a"]],
    ],
)
def test_lists_of_labels(cells):
    flags, kind = read(y=cells)
    assert (kind, flags.to_dict(as_series=False)) == ("labels", {"a": [1, 0, 1, None, 1], "b": [0, 1, 1, None, 1]})


def test_an_empty_list_is_labelled_and_lists_of_flags_are_flags():
    flags, _ = read(y=[[10, 9], [], None])
    assert (flags.columns, flags.rows()) == (["9", "10"], [(1, 1), (0, 0), (None, None)])
    flags, _ = read(y=["[0, 1, 0]", None, "[1, 1, 0]"])
    assert (flags.columns, flags.rows()) == (["y_1", "y_2", "y_3"], [(0, 1, 0), (None,) * 3, (1, 1, 0)])


def test_several_columns_are_labels():
    flags, kind = read(a=["Yes", "no", None], b=["1.0", "NA", "0"])
    assert (kind, flags.rows()) == ("labels", [(1, 1), (0, None), (None, 0)])


def test_the_type_can_be_given():
    assert read("quantity", y=["1", "2"])[0].to_list() == [1, 2]
    assert read("classes", y=["0.5", "1.5", "2.5"])[0].to_list() == ["0.5", "1.5", "2.5"]
    assert read("labels", y=["Arts, crafts;Music", "music", "Music"])[0].columns == ["Arts, crafts", "Music"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": ["1", "2"], "b": ["0", "1"]}, "line 3: column 'a' holds '2', but each of several labels"),
        ({"kind": "classes", "a": ["1"], "b": ["0"]}, "name one target column"),
        ({"kind": "quantity", "y": ["1", "cat"]}, "line 3: column 'y' holds 'cat', which is not a number"),
        ({"kind": "classes", "y": [["a"]]}, "holds lists"),
        ({"kind": "ranks", "y": ["a"]}, "`target_type` must be one of"),
        ({"y": [{"a": 1}]}, "lists hold words or numbers"),
        ({"y": [list(range(1001))]}, "lists 1,001 labels"),
    ],
)
def test_faults_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        read(**arguments)


def whole_numbers():
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(size=120)
    shares = sizes / sizes.sum()
    blocks = np.add.outer([100, 200, 300, 400], np.arange(1, 13)).ravel()
    quantities = {
        "signed": rng.normal(0, 75, 7000).round(),
        "ages": rng.integers(18, 81, 7000),
        "marks from zero": (rng.beta(3, 3, 7000) * 100).round(),
        "counts": rng.lognormal(2, 1.2, 20000).round(),
        "rents in fifties": rng.normal(30, 7, 7000).round() * 50,
        "years": 2020 - rng.exponential(10, 7000).round(),
    }
    classes = {
        "even": rng.integers(0, 100, 7000),
        "from one": rng.integers(1, 41, 7000),
        "uneven": rng.choice(120, 7000, p=shares),
        "by size": rng.choice(120, 7000, p=np.sort(shares)[::-1]),
        "with noise as -1": rng.integers(-1, 40, 7000),
        "from 101": rng.integers(101, 140, 7000),
        "blocks": rng.choice(blocks, 7000),
        "postcodes": rng.choice(rng.integers(10000, 99999, 120), 7000, p=shares),
        "scattered": rng.choice(rng.choice(300, 120, replace=False), 7000, p=shares),
        "hashes": rng.choice(rng.integers(-(2**31), 2**31, 50), 7000),
    }
    for kind, targets in ("quantity", quantities), ("classes", classes):
        yield from (pytest.param(values.astype(int), kind, id=name) for name, values in targets.items())


@pytest.mark.parametrize(("values", "kind"), list(whole_numbers()))
def test_whole_numbers_are_told_by_how_they_are_spread(values, kind):
    assert read(y=values.astype(str))[1] == kind


def test_a_classifier_refuses_signed_amounts_unless_they_are_text():
    values = np.arange(-30, 30).repeat(20)
    labels = Labels.of_classes(values, len(values))
    with pytest.raises(InputError, match="looks like a quantity"):
        labels.target(np.flatnonzero(labels.known))
    assert Labels.of_classes(values.astype(str), len(values)).target(np.arange(len(values))).width == 60


@pytest.mark.parametrize("code", [-999, 9999, -1, -9999.0, 999.9])
def test_codes_in_a_quantity_are_unlabelled(code, notes):
    values = np.random.default_rng(0).normal(20, 2, 200).round(1)
    coded = np.where(np.arange(200) < 30, code, values)
    assert read(y=coded.astype(str))[0].to_list() == [None] * 30 + values[30:].tolist()
    said = notes()
    assert "line 2" in said[-1] and "30 such cells" in said[-1]
    labels = Labels.of_quantity(coded, 200)
    assert labels.known.tolist() == [False] * 30 + [True] * 170
    assert f"{code:g}" in labels.warnings[0] and coded[0] == code


def test_zeros_and_long_tails_stay_labelled():
    rng = np.random.default_rng(0)
    claims = rng.lognormal(7, 2, 500) * (rng.random(500) < 0.3)
    assert read(y=claims)[0].to_list() == claims.tolist()
    assert Labels.of_quantity(claims, 500).known.all()


def test_a_negative_code_is_no_class():
    assert read(y=["1", "2", "3", "-999", "99"] * 5)[0].to_list() == ["1", "2", "3", None, "99"] * 5


@pytest.mark.parametrize("form", ["{:,}", "${:,}", "{:,.2f}", "{:,} km"])
def test_commas_between_thousands_make_no_lists(form):
    values = [5, 200, 800, 5200, 5800, 200_800, 1_027_237, 5_200_800, *range(1000, 90_000, 2345)]
    assert read(y=[form.format(value) for value in values])[0].to_list() == values


def test_codes_of_three_digits_still_make_lists():
    assert read(y=["101", "205", "330", "101,205", "101,205,330"] * 5)[0].columns == ["101", "205", "330"]
