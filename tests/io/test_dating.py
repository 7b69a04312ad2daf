import numpy as np
import polars as pl
import pytest

from lapwave import InputError, read_graph
from lapwave.data.dataset import EDGE

DAYS = np.datetime64("2021-03-01") + np.arange(200) // 4
WITHIN_A_DAY = pl.DataFrame({"from": np.arange(0, 200, 2), "to": np.arange(1, 200, 2)})
AT_RANDOM = pl.DataFrame(np.random.default_rng(0).integers(200, size=(300, 2)), ["from", "to"], orient="row")


def nodes(column, cells=DAYS, labelled=200):
    return pl.DataFrame(
        {"id": range(200), column: cells, "y": [f"c{row % 2}" for row in range(labelled)] + [None] * (200 - labelled)}
    )


@pytest.mark.parametrize(
    ("edges", "table", "options", "is_dated"),
    [
        (WITHIN_A_DAY, nodes("measured"), {}, True),
        (WITHIN_A_DAY, nodes("measured"), {"time": "none"}, False),
        (AT_RANDOM, nodes("Date"), {}, True),
        (AT_RANDOM, nodes("opened", labelled=180), {}, True),
        (AT_RANDOM, nodes("birth_date"), {}, False),
        (AT_RANDOM, nodes("birth_date"), {"time": "birth date"}, True),
    ],
)
def test_a_date_is_the_cases_time_only_on_evidence(edges, table, options, is_dated):
    data = read_graph(edges, table, target="y", **options)
    assert (data.times is not None, not data.x) == (is_dated, is_dated)
    if is_dated:
        np.testing.assert_array_equal(data.times, DAYS)
        np.testing.assert_array_equal(read_graph(edges, table.drop("y"), rules=data.rules).times, DAYS)


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series(DAYS).dt.strftime("%d/%m/%Y"),
        pl.Series(DAYS).dt.strftime("%Y%m%d").cast(pl.Int64),
        (DAYS - np.datetime64("1899-12-30")).astype(int),
        DAYS.astype("datetime64[s]").astype(int),
        DAYS.astype("datetime64[ms]").astype(int),
    ],
)
def test_spellings_of_a_time(cells):
    np.testing.assert_array_equal(read_graph(WITHIN_A_DAY, nodes("date", cells), target="y").times, DAYS)


def test_steps_are_times_but_hours_of_the_day_are_not():
    assert read_graph(WITHIN_A_DAY, nodes("step", np.arange(200) // 4), target="y").times[-1] == 49
    assert read_graph(WITHIN_A_DAY, nodes("hour", np.arange(200) // 4 % 24), target="y").times is None


def test_numbers_date_edges_only_if_they_rise_through_the_file():
    log = AT_RANDOM.with_columns(time=np.arange(300) // 2)
    assert [read_graph(edges).rules["edge_time"] for edges in (log, log.sort("from"))] == ["time", None]


def test_a_birthday_does_not_date_an_edge():
    users = np.arange(200) % 20
    edges = pl.DataFrame({"from": users, "to": np.arange(200) % 17, "born": DAYS[4 * users] - 9000, "bought": DAYS})
    relation = read_graph(edges).dataset.relations[EDGE]
    np.testing.assert_array_equal(relation.times, DAYS)
    assert relation.columns.columns == ["born"]


def test_a_cell_that_is_no_time_is_named():
    with pytest.raises(InputError, match="row 199: column 'when' holds 'soon', which is no date"):
        read_graph(AT_RANDOM, nodes("when", [*map(str, DAYS[:-1]), "soon"]), target="y", time="when")


def test_groups_are_no_features():
    data = read_graph(AT_RANDOM, nodes("shop", ["a", "b", None, "a"] * 50), target="y", group="shop")
    assert not data.x and data.groups[:7].tolist() == [0, 1, 2, 0, 0, 1, 3]
