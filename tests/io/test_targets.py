from itertools import combinations

import polars as pl
import pytest

from lapwave.errors import InputError
from lapwave.io.table import Table
from lapwave.io.targets import read_target


def read(kind=None, notes=None, separator=",", **columns):
    cells = pl.DataFrame(columns)
    table = Table("t.csv", cells, pl.int_range(2, len(cells) + 2, eager=True), separator=separator)
    return read_target(table, list(columns), kind, None, [] if notes is None else notes)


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


def test_a_quantity_is_spelt_as_any_number_and_strays_are_named():
    notes = []
    values, _ = read(notes=notes, y=["$1,200.50", "(3)", "-1", "7", "8", "n/a", None, "ask"])
    assert values.to_list() == [1200.5, -3, -1, 7, 8, None, None, None]
    assert "as a quantity" in notes[0] and "--target-type classes" in notes[0]
    assert "line 9: column 'y' holds 'ask', which is not a number" in notes[1]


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
        ({"a": ["1", "2"], "b": ["0", "1"]}, "line 3: column 'a' holds '2', but each of several target columns"),
        ({"kind": "quantity", "a": ["1"], "b": ["0"]}, "name one target column"),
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
