from datetime import datetime

import polars as pl
import pytest

from lapwave.data.column_types import node_features
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.nodes.targets import read_labels
from lapwave.tables.cells.dates import parse_dates
from lapwave.tables.cells.numbers import parse_numbers
from lapwave.tables.cells.parts import read_parts
from lapwave.tables.table import Table

pytestmark = pytest.mark.usefixtures("command_words")


def table(separator=",", **columns):
    cells = pl.DataFrame(columns).cast(pl.String)
    return Table("t.csv", cells, pl.int_range(2, len(cells) + 2, eager=True), separator=separator)


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", None],
        ["1.2345E+3", "−2", "n/a"],
        ["1234,5", "-2", "NaN"],
        ["1,234.5", "(2)", "inf"],
        ["1.234,5", "2-", "#DIV/0!"],
        ["1\u00a0234,5", "-２", "about 3"],
        ["$1,234.50", "-$2", "-"],
        ["1234.5 kg", "-2kg", "?"],
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_spellings_of_numbers(cells, separator):
    assert parse_numbers(table(separator, x=cells), "x", None).to_list() == [1234.5, -2, None]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["3.9K", "472", "10.8K"], [3900, 472, 10800]),
        (["10²", "12¹", "5"], [None, None, 5]),
        (["1,2M", "450k", "3 bn"], [1.2e6, 450e3, 3e9]),
        (["$1.5m", "-$2B", "€"], [1.5e6, -2e9, None]),
        (["45K", "120K"], [45e3, 120e3]),
        (["1.2万", "800"], [12000, 800]),
        (["5+", "3", "10,000+", "1K+"], [5, 3, 10000, 1000]),
        (["<0.01", "0.5", "2"], [0.01, 0.5, 2]),
        (["1 kg", "2 KG", "3 g"], [1, 2, 0.003]),
        (["5 km", "300 m", "2.5km"], [5, 0.3, 2.5]),
        (["30m", "45m", "2h"], [30, 45, 120]),
        (["20°C", "21 °C", "212°F"], [20, 21, 100]),
        (["1 year", "3 years", "6 months"], [1, 3, 0.5]),
        (["45%", "12%", "0.3"], [45, 12, 30]),
        (["85 m²", "1 room"], [None, None]),
        (["USD 12", "$3", "4 USD"], [12, 3, 4]),
        # The same letters as units.
        (["293.1K", "280K"], [293.1, 280]),
        (["2700K", "6500K"], [2700, 6500]),
        (["1.8m", "1.65m"], [1.8, 1.65]),
        (["512B", "100B", "2kB"], [512, 100, 2000]),
        # No numbers, or not of one kind.
        (["<=50K", ">50K"], [None, None]),
        (["1st", "2nd", "3rd"], [None, None, None]),
        (["12", "14B", "7A"], [12, None, None]),
        (["$1", "€2"], [None, None]),
        (["18-24", "2024-01-31", "1 kg", "2 km"], [None] * 4),
    ],
)
def test_multiples_bounds_and_units(cells, numbers):
    assert parse_numbers(table(x=cells), "x", None).to_list() == numbers


POINTS = ["0.5", "1.25", "2.5", "3.75", "4.1"]
COMMAS = [cell.replace(".", ",") for cell in POINTS]


@pytest.mark.parametrize(
    ("separators", "cells", "beside", "first"),
    [
        (["\t", "|", ";", ",", None], ["$61,332", "$48,100"], None, 61332),
        (["\t", ";"], ["61,332", "1,230", "950", "410"], None, 61332),
        (["\t", ";", ","], ["61.332", "1.230", "950", "410"], None, 61332),
        (["\t", "|", ",", None], ["61,332"] * 5, POINTS, 61332),
        (["\t", ";", ",", None], ["61,332"] * 5, COMMAS, 61.332),
        (["\t", ";"], ["61.332"] * 5, COMMAS, 61332),
        ([None], ["61.332"] * 5, COMMAS, 61.332),
        ([";"], ["61.332"] * 5, POINTS, 61.332),
        ([";"], ["61.332 €", "48.100 €"], None, 61332),
        ([";"], ["61,332", "48,100"], None, 61.332),
        (["\t", ",", None], ["61.332", "48.100"], None, 61.332),
        (["\t", ";"], ["61,332", "0,125"], None, 61.332),
    ],
)
def test_three_digits_after_a_mark_are_read_by_the_evidence(separators, cells, beside, first):
    for separator in separators:
        assert parse_numbers(table(separator, x=cells, y=beside or cells), "x", None)[0] == first


@pytest.mark.parametrize(("separator", "cell"), [("\t", "21,320"), ("|", "€1,659"), (";", "21.320")])
def test_three_digits_without_evidence_are_asked_about(separator, cell):
    with pytest.raises(InputError, match="--decimal"):
        parse_numbers(table(separator, x=[cell] * 2), "x", None)


def test_a_mark_that_could_be_either_is_asked_about():
    doubtful = table(";", x=["950", "1.234"])
    with pytest.raises(InputError, match=r"t\.csv, line 3: column 'x' holds '1\.234'.*--decimal"):
        parse_numbers(doubtful, "x", None)
    assert [parse_numbers(doubtful, "x", mark)[1] for mark in ".,"] == [1.234, 1234]
    assert parse_numbers(table(x=["950", "1,234"]), "x", None)[1] == 1234


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-03 14:30"],
        ["2024-01-31T00:00:00Z", "2024-02-03T20:00:00.000+05:30"],
        ["31/01/2024", "03/02/2024 14:30:00"],
        ["1/31/24", "2/3/24 2:30 PM"],
        ["31.01.2024", "03.02.2024 14:30"],
        ["31 Jan 2024", "February 3, 2024 14:30"],
        ["31-Jan-24", "2024年2月3日 14:30"],
    ],
)
def test_spellings_of_dates(cells):
    assert parse_dates(table(x=cells), "x", None).to_list() == [
        datetime(2024, 1, 31),
        datetime(2024, 2, 3, 14, 30),
    ]


def test_a_date_that_could_be_either_is_asked_about():
    doubtful = table(x=["01/01/2024", "01/02/2024"])
    with pytest.raises(InputError, match=r"line 3: column 'x' holds '01/02/2024'.*--dates"):
        parse_dates(doubtful, "x", None)
    assert [parse_dates(doubtful, "x", order)[1].month for order in ("day-first", "month-first")] == [2, 1]


def test_each_column_gets_its_kind_and_strays_are_named(notes):
    rows = range(30)
    nodes = table(
        Income=[str(i * i) for i in range(28)] + ["about 5", None],
        paid=["Yes", "no"] * 15,
        born=[f"2000-01-{i + 1:02}" for i in rows],
        city=["Lyon", "Nice", "NA"] * 10,
        city_id=["1", "20", "300"] * 10,
        motto=[f"we are number {i}" for i in rows],
        userId=[str(i**3) for i in rows],
        counter=[str(i) for i in rows],
        token=[f"x{i}f" for i in rows],
        planet=["Earth"] * 30,
    )
    frame, rules = node_features(nodes, nodes.columns, Rules())
    assert list(rules.column_uses) == nodes.columns
    assert rules.column_uses["Income"] == "number, with 2 gaps"
    assert rules.column_uses["planet"] == "left out: the same in every row"
    assert rules.columns == {
        "born": "date",
        "city": "category",
        "city_id": "category",
        "income": "number",
        "motto": "text",
        "paid": "boolean",
    }
    assert frame["paid"].to_list() == [1, 0] * 15
    said = notes()
    assert "Left out (like an id): 'counter', 'token', 'userId'." in said
    assert any("line 30: column 'Income' holds 'about 5', which is not a number" in note for note in said)
    assert "Imputed 2 missing cells in 'Income'." in said


def test_letters_splits_and_vectors_are_not_taken_for_something_else(notes):
    nodes = table(sex=["F"] * 9 + ["M"], part=["train", "Test"] * 5, vector=[f"[0.{i}, -1e-3]" for i in [1, 2] * 5])
    assert node_features(nodes, nodes.columns, Rules())[1].columns == {"sex": "category"}
    said = notes()
    assert "named with --split): 'part'" in said[1] and "vectors" in said[2]


def test_minus_one_beside_several_classes_is_reported(notes):
    for cells in (["-1", "1"], ["0", "1", "-1"]):
        assert read_labels(table(y=cells), "y", Rules()).to_list() == cells
    said = notes()
    assert len(said) == 1 and "line 4: column 'y' holds '-1', which counts as a class" in said[0]


def test_a_later_table_is_read_as_the_first_was():
    later = table(Code=["1", "2.0"], size=["big", "small"])
    assert node_features(later, (), Rules(columns={"code": "category"}))[0]["code"].to_list() == ["1", "2"]
    with pytest.raises(InputError, match="holds 'big', but in training it held a number"):
        node_features(later, (), Rules(columns={"size": "number"}))
    with pytest.raises(InputError, match="lacks columns that the run was trained on: 'age'"):
        node_features(later, (), Rules(columns={"age": "number"}))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1", "1.0", "NA", None, "-1"], ["1", "1", None, None, "-1"]),
        (["EU", "NA", None, "null"], ["EU", "NA", None, None]),
        (["cat", "NA", "nan", "?", "None"], ["cat", None, None, None, "None"]),
        (["+", "-"], ["+", "-"]),
        (["10,000", "10"], ["10,000", "10"]),
        (["cat", "Cat", "cat", "A", "a"], ["cat", "cat", "cat", "A", "a"]),
        (["Paris, TX", "Paris, France", "Lyon"], ["Paris, TX", "Paris, France", "Lyon"]),
    ],
)
def test_labels(cells, labels):
    assert read_labels(table(y=cells), "y", Rules()).to_list() == labels


def test_split_columns():
    assert read_parts(table(s=["Train", "val", None, "TEST"]), "s").to_list() == [
        "train",
        "validation",
        None,
        "test",
    ]
    with pytest.raises(InputError, match="line 3: column 's' holds 'tset'"):
        read_parts(table(s=["train", "tset"]), "s")
