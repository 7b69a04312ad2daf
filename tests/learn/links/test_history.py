import numpy as np
import polars as pl
import pytest

import lapwave as lw
from lapwave.data.dataset import Relation
from lapwave.learn.links.history import EdgeHistory
from lapwave.learn.links.pairs import PairSpace
from lapwave.learn.links.stages import by_time


def messages(count=2500, nodes=200):
    """Each node is busy for a while. Rows are in no order, and pairs repeat."""
    rng = np.random.default_rng(0)
    times = rng.permutation(count)
    ends = (times * nodes // count + rng.integers(-25, 25, size=(2, count))) % nodes
    return ends, times


@pytest.mark.parametrize("directed", [False, True])
def test_each_stage_knows_exactly_the_rows_before_it(directed):
    ends, times = messages()
    weights = np.random.default_rng(1).uniform(1, 2, len(times))
    g = lw.Graph.from_edges(*ends, weights, directed=directed)
    history = EdgeHistory.of(g, Relation(ends=ends, weights=weights, times=times.astype(float)))
    stages = by_time(history, PairSpace.of(g), np.random.default_rng(0))
    for stage in stages:
        is_early = times <= stage.history.times.max()
        known = np.zeros((200, 200))
        np.add.at(known, tuple(ends[:, is_early]), weights[is_early])
        np.testing.assert_allclose(stage.graph.to_scipy().toarray(), known if directed else np.maximum(known, known.T))
        pairs = stage.examples.pairs
        assert not (known + known.T)[tuple(pairs.T)].any() and np.isin(pairs, ends[:, is_early]).all()
    assert (
        stages.ranker.times.max()
        < stages.validation.times.min()
        <= stages.validation.times.max()
        < stages.test.times.min()
    )


def test_recent_activity_foresees_later_links(tmp_path):
    ends, times = messages()
    data = lw.read_graph(
        pl.DataFrame({"from": ends[0], "to": ends[1], "sent": 1_600_000_000 + 60 * times}), time="sent"
    )
    lw.LinkPredictor(epochs=3).fit(data.graph, ids=data.ids).save(tmp_path / "run")
    model = lw.load(tmp_path / "run")
    scores = {name: each["test"] for name, each in model.summary_["baselines"].items()}
    assert model.summary_["split_by"] == "time" and scores["recent activity"] > scores["popularity"]
    assert (
        model.summary_["scores"]["test"]["roc_auc"] > 0.9
        and model.predict(data.graph, top=2, ids=data.ids).nodes.min() >= 0
    )
    with pytest.raises(lw.InputError, match="Pass `times`"):
        model.predict(data.graph, ids=list(data.ids))


def test_a_graph_that_only_grows_new_nodes_is_split_at_random_and_says_so():
    newcomers = np.arange(3, 120).repeat(2)
    g = lw.Graph.from_edges(newcomers, np.random.default_rng(0).integers(newcomers))
    summary = lw.LinkPredictor(epochs=1).fit(g, times=g.edges()[0]).summary_
    assert summary["split_by"] == "random" and any("not by time" in warning for warning in summary["warnings"])
