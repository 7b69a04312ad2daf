import numpy as np
import polars as pl
import pytest

from lapwave.data.inputs import Inputs
from lapwave.io.reading import read
from lapwave.io.source import Source

EDGES = pl.DataFrame({"from": ["a", "b"], "to": ["b", "c"]})


def later_cases(tmp_path, trained, target, later):
    path = tmp_path / "nodes.csv"
    path.write_text(trained)
    source = Source.of(EDGES, path, target=target)
    data = read(source)
    saved = source.state(data)
    path.write_text(later)
    source = Source.of(EDGES, path, rules=data.rules.state())
    return read(source.with_any_labels(saved["target"], saved["target_type"]))


NAMED = "id,size,team\na,1.5,red\nb,2.5,blue\nc,4.5,red\n"
UNNAMED = "a,1.5,0,red\nb,2.5,1,blue\nc,4.5,0,red\n"


@pytest.mark.parametrize(
    ("trained", "target", "later", "labels"),
    [
        (NAMED, "3", "team,id,size\nblue,a,1.5\nred,b,2.5\n,c,4.5\n", ["blue", "red", None]),
        (NAMED, "3", NAMED.replace("team", "hair"), None),
        (NAMED, "-1", "id,size\na,1.5\nb,2.5\nc,4.5\n", None),
        (UNNAMED, "-1", UNNAMED, ["red", "blue", "red"]),
        (UNNAMED, "-1", UNNAMED.replace("\n", ",new\n"), None),
    ],
)
def test_a_later_tables_target_is_found_by_name_and_never_by_position(tmp_path, trained, target, later, labels):
    found = later_cases(tmp_path, trained, target, later).cases.labels
    assert (None if found is None else found.tolist()) == labels


def test_later_labels_that_cannot_be_read_are_named_and_left(tmp_path):
    data = later_cases(tmp_path, NAMED, "size", NAMED.replace(".5", "?x?").replace("1?", "ask").replace("2?", "no"))
    assert data.cases.labels is None and any(note.text.startswith("The labels are not used") for note in data.notes)


def test_users_and_items_are_two_kinds_for_every_task():
    source = Source.of(pl.DataFrame({"movie_id": [1, 2, 2], "user_id": [1, 1, 7]}))
    data = read(source, "edge")
    assert (data.kinds, data.ids) == (["item", "user"], ["item:1", "item:2", "user:1", "user:7"])
    assert (data.rows.ids.to_list(), data.graph.degrees.tolist()) == (["1", "2", "1", "7"], [1, 2, 2, 1])
    assert read(source).ids == data.ids


@pytest.mark.parametrize("as_given", [False, True])
def test_codes_can_be_taken_as_given(as_given):
    values = np.random.default_rng(0).normal(20, 2, 60).round(2)
    values[:5] = -999
    nodes = pl.DataFrame({"id": range(60), "depth": values, "level": values})
    edges = pl.DataFrame({"from": range(59), "to": range(1, 60)})
    data = read(Source.of(edges, nodes, target="level", as_given=as_given))
    later = read(Source.of(edges, nodes, rules=data.rules.state()).with_any_labels(["level"], "quantity"))
    expected = np.where((values == -999) & (not as_given), np.nan, values)
    for each in data, later:
        np.testing.assert_array_equal(each.cases.labels, expected)
        np.testing.assert_array_equal(each.features[0]["depth"], expected)
    assert Inputs.fit(data.graph, data.features, data.ids, as_given).encode(data.features).shape[1] == 2 - as_given
