import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import lapwave as lw
from lapwave.data.columns import user_columns
from lapwave.errors import InputError
from lapwave.learn.nodes import explanation

SIZE = 400
RNG = np.random.default_rng(0)
SOURCE, TARGET = RNG.integers(SIZE, size=(2, 800))
G = lw.Graph.from_edges(SOURCE, TARGET, num_nodes=SIZE, self_loops=False)
IDS = [f"n{i}" for i in range(SIZE)]
IS_SICK = RNG.random(SIZE) < 0.12
CONTACTS = G.to_scipy() @ IS_SICK
EXPOSED = np.where(CONTACTS > 0, "exposed", "safe")
FRAME = pl.DataFrame(
    {
        "age": pl.Series(RNG.integers(18, 80, SIZE)).set(pl.Series(RNG.random(SIZE) < 0.1), None),
        "state": np.where(IS_SICK, "sick", "well"),
        "town": RNG.choice(["Ash", "Elm", "Oak"], SIZE),
    }
)
NODE = int(np.flatnonzero((CONTACTS == 1) & (G.degrees.numpy() == 4) & ~IS_SICK)[0])
(CAUSE,) = np.flatnonzero(G.to_scipy().toarray()[NODE] * IS_SICK)


@pytest.fixture(scope="module")
def model():
    return lw.NodeClassifier("sage", dropout=0.0, epochs=80, baselines=False).fit(G, FRAME, EXPOSED, ids=IDS)


def test_the_planted_neighbour_and_column_are_named(model):
    found = model.explain(G, FRAME, IDS[NODE], y=EXPOSED, ids=IDS)
    assert (found.prediction, found.label, found.degree) == ("exposed", "exposed", 4)
    first, column = found.neighbors[0], found.neighbor_columns[0]
    assert (first.id, first.label) == (IDS[CAUSE], EXPOSED[CAUSE])
    assert first.effect > 0 and first.without < 0.5 < found.value
    assert (column.column, column.value) == ("state", "well in 3 of 4")
    assert found == model.explain(G, FRAME, IDS[NODE], y=EXPOSED, ids=IDS)


def test_effects_are_what_predicting_without_gives(model):
    found = model.explain(G, FRAME, NODE, label="safe")
    for neighbor in found.neighbors:
        kept = ~(np.isin(SOURCE, [NODE, int(neighbor.id)]) & np.isin(TARGET, [NODE, int(neighbor.id)]))
        cut = lw.Graph.from_edges(SOURCE[kept], TARGET[kept], num_nodes=SIZE, self_loops=False)
        assert model.predict_proba(cut, FRAME)[NODE, 1] == pytest.approx(neighbor.without, abs=1e-5)
    (town,) = (cause for cause in found.columns if cause.column == "town")
    emptied = FRAME.with_columns(FRAME["town"].clone().scatter(NODE, None))
    assert model.predict_proba(G, emptied)[NODE, 1] == pytest.approx(town.without, abs=1e-5)
    assert town.effect == pytest.approx(
        np.log(found.value / (1 - found.value) / town.without * (1 - town.without)), 0.01
    )


def test_the_nearest_nodes_stand_in_for_a_large_graph(model, monkeypatch):
    whole = model.explain(G, FRAME, NODE, y=EXPOSED)
    monkeypatch.setattr(explanation, "_MOST_NODES", 150)
    part = model.explain(G, FRAME, NODE, y=EXPOSED)
    assert [(each.id, each.label) for each in part.neighbors] == [(each.id, each.label) for each in whole.neighbors]
    assert part.neighbor_columns[0].value == whole.neighbor_columns[0].value
    assert part.value == pytest.approx(whole.value, abs=1e-5)


def test_one_word_and_one_sparse_feature_among_many():
    rng = np.random.default_rng(1)
    words = rng.integers(100, size=(SIZE, 4)).astype(str)
    words[::4, 0] = "gold"
    tags = sp.random_array((SIZE, 100), density=0.02, rng=rng, format="lil")
    tags[::3, 57] = 1
    x = pl.DataFrame({"bio": [" ".join(row) for row in words], "age": FRAME["age"]}), tags.tocsr()
    price = 500.0 * (np.arange(SIZE) % 4 == 0) - 300 * (np.arange(SIZE) % 3 == 0)
    g = lw.Graph.from_edges([0], [1], num_nodes=SIZE)
    regressor = lw.NodeRegressor("sgc", baselines=False).fit(g, x, price)
    first, second = regressor.explain(g, x, 12, feature_names=[f"t{i}" for i in range(100)], top=2).columns
    assert (first.column, first.value, second.column, second.value) == ("bio", "the word 'gold'", "feature t57", "1")
    assert first.effect > 250 and second.effect < -150
    reworded = x[0].with_columns(pl.col("bio").str.replace("gold", "")), x[1]
    assert regressor.predict(g, reworded)[12] == pytest.approx(first.without, abs=0.01)
    places = sorted(place for column in user_columns(regressor.inputs_, x) for place in column.places)
    assert places == list(range(regressor.views(g, x).features.shape[1]))


def test_several_labels_no_features_and_direction():
    g = lw.Graph.from_edges(np.arange(59), np.arange(1, 60), directed=True)
    y = pl.DataFrame({"early": np.arange(60) < 40, "late": np.arange(60) >= 20})
    classifier = lw.NodeClassifier("gcn", epochs=10, baselines=False).fit(g, None, y)
    found = classifier.explain(g, None, 30, y=y, label="late")
    assert (found.label, found.explained, found.degree) == (["early", "late"], "late", 1)
    assert [neighbor.id for neighbor in found.neighbors] == ["29"]
    assert classifier.explain(g, None, 0).neighbors == []


def test_a_searched_model_counts_the_known_labels_of_those_around(monkeypatch):
    ring, arcs = lw.graph.ring(SIZE), np.arange(SIZE) // 20 % 2
    node = 30
    searched = lw.NodeClassifier(epochs=10, baselines=False).fit(
        ring, FRAME, np.where(np.arange(SIZE) == node, -1, arcs)
    )
    whole = searched.explain(ring, FRAME, node)
    assert whole.neighbor_columns[0].column == "known label" and whole.neighbor_columns[0].effect > 0
    assert "known label" not in [cause.column for cause in whole.columns]
    monkeypatch.setattr(explanation, "_MOST_NODES", 100)
    assert searched.explain(ring, FRAME, node).value == pytest.approx(whole.value, abs=1e-5)


@pytest.mark.parametrize(
    "node, options, message",
    [
        ("n-1", {}, "There is no node 'n-1'. The ids are such as 'n0', 'n1'"),
        ("n1", {"label": "ill"}, "no class or label 'ill'. It has: exposed, safe"),
        ("n1", {"top": 0}, "at least 1"),
    ],
)
def test_refusals(model, node, options, message):
    with pytest.raises(InputError, match=message):
        model.explain(G, FRAME, node, ids=IDS, **options)
