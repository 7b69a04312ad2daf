import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lapwave import Graph, InputError, NodeClassifier, read_graph
from lapwave.cli import main

EDGES = {"from": ["007", "NA", "zoe"], "to": ["NA", "zoe", "张三"], "weight": [1.5, 2.0, 1.0]}
NODES = {
    "user": ["zoe", "007", "张三", "NA"],
    "income": ["$1,200", "$30", None, "$5"],
    "paid": [True, False, None, True],
    "joined": [datetime.datetime(2024, 1, day, 12) for day in (1, 2, 3, 20)],
    "city": ["Lyon", "Lyon", "Oslo", None],
    "part": ["train", "val", "test", None],
    "plan": [1, 0, None, 1],
}
FEATURES = {"node": ["zoe", "NA"], "feature": ["chess", "golf"]}


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_frames_give_what_files_give(tmp_path, frame):
    for name, columns in {"e.csv": EDGES, "n.csv": NODES, "f.csv": FEATURES}.items():
        pl.DataFrame(columns).write_csv(tmp_path / name)
    choices = {"target": "plan", "split": "part"}
    expected = read_graph(tmp_path / "e.csv", str(tmp_path / "n.csv"), features=tmp_path / "f.csv", **choices)
    data = read_graph(frame(EDGES), frame(NODES), features=frame(FEATURES), **choices)
    assert (data.ids, data.y.tolist()) == (["NA", "007", "zoe", "张三"], ["1", "0", "1", None])
    assert (data.ids, data.split.tolist(), data.rules) == (expected.ids, expected.split.tolist(), expected.rules)
    assert data.x[0].equals(expected.x[0]) and (data.x[1] != expected.x[1]).nnz == 0
    assert data.rules["columns"] == {"city": "category", "income": "number", "joined": "date", "paid": "boolean"}
    np.testing.assert_array_equal(data.graph.to_scipy().toarray(), expected.graph.to_scipy().toarray())


def test_an_estimator_on_frames_gives_the_commands_predictions(tmp_path):
    rng, ids = np.random.default_rng(0), [f"u{node}" for node in range(60)]
    edges = pd.DataFrame(rng.choice(ids, (150, 2)), columns=["from", "to"])
    nodes = pd.DataFrame({"user": ids, "age": rng.integers(90, size=60), "plan": rng.choice(["a", "b", None], 60)})
    arguments = ["train", "--target", "plan", "--model", "gcn", "--epochs", "3", "--no-baselines", "--out", tmp_path]
    for name, table in {"edges": edges, "nodes": nodes}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        arguments += [f"--{name}", tmp_path / f"{name}.csv"]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, arguments)))

    data = read_graph(edges, nodes[::-1], target="plan")
    model = NodeClassifier("gcn", epochs=3, baselines=False).fit(data.graph, data.x, data.y, ids=data.ids)
    expected = pd.read_csv(tmp_path / "predictions.csv", index_col="user").loc[data.ids, "probability_b"]
    np.testing.assert_allclose(model.predict_proba(data.graph, data.x)[:, 1], expected, atol=1e-6)


def test_an_index_can_hold_the_ids_and_rules_carry_over():
    data = read_graph(pd.DataFrame(EDGES), pd.DataFrame(NODES).set_index("user"), target="plan", directed=True)
    later = read_graph(pd.DataFrame(EDGES), pd.DataFrame(NODES | {"city": ["1", "2", "3", "4"]}), rules=data.rules)
    assert later.graph.directed and later.x[0].schema == data.x[0].schema


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": pd.DataFrame(NODES)[1:]}, "`edges`, row 1: node 'zoe' is not in `nodes`.*`unknown_ids=\"add\"`"),
        ({"target": "plan"}, "Name one with `nodes`"),
        ({"nodes": NODES}, "`nodes` must be a path, or a pandas or Polars frame, but is a dict"),
        ({"nodes": pd.DataFrame(NODES)[:0]}, "`nodes` has no rows"),
        ({"decimal": "dot"}, "`decimal` must be one of"),
    ],
)
def test_faults_are_named_in_pythons_terms(arguments, message):
    with pytest.raises(InputError, match=message):
        read_graph(pd.DataFrame(EDGES), **arguments)


@pytest.mark.parametrize("series", [pl.Series, pd.Series, lambda ids: pd.Series(ids, dtype="Int64")])
def test_a_graph_takes_series_of_numbers(series):
    assert Graph.from_edges(series([0, 1]), series([1, 2]), series([2, 3])).degrees.tolist() == [2, 5, 3]
    with pytest.raises(InputError, match="item 1 is nan"):
        Graph.from_edges(series([0, None]), series([1, 2]))


def test_a_graph_sends_text_ids_to_the_reader():
    with pytest.raises(InputError, match=r"`lapwave\.read_graph`"):
        Graph.from_edges(pd.Series(["a"]), pd.Series(["b"]))
