import json
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

import lapwave as lw
from lapwave.data.dataset import Relation
from lapwave.learn.links import recommenders
from lapwave.learn.links.given import as_given
from lapwave.learn.links.pairs import PairSpace
from lapwave.learn.recommendations import search, tuning
from lapwave.learn.recommendations.factors import popularity
from lapwave.learn.recommendations.shortlists import Shortlists

USERS, ITEMS = 240, 120
RNG = np.random.default_rng(0)
LIKES = np.arange(USERS)[:, None] % 4 == np.arange(ITEMS) % 4
TAKEN = RNG.random(LIKES.shape) < np.where(LIKES, np.linspace(0.7, 0.1, ITEMS), 0.01)
EDGES = np.argwhere(TAKEN) + np.array([0, USERS])
PARTS = RNG.choice(["train", "validation", "test"], len(EDGES), p=[0.7, 0.15, 0.15])


def graph(edges=EDGES, weights=None, nodes=USERS + ITEMS):
    return lw.Graph.from_edges(*np.transpose(edges), weights, nodes)


def fit(g, x=None, model="polynomial", **given):
    return lw.LinkPredictor(model, epochs=5, baselines=False, device="cpu").fit(g, x, **given)


@pytest.fixture(scope="module")
def model():
    return lw.LinkPredictor(epochs=5, device="cpu").fit(graph(), split=PARTS)


@pytest.fixture
def without_network(monkeypatch):
    monkeypatch.setattr(recommenders, "_MOST_RANKED_EDGES", 0)


def test_all_kinds_of_candidate_are_tried_and_the_baselines_are_the_dense_formulas(model):
    summary = json.loads(json.dumps(model.summary_, allow_nan=False))
    tried = " ".join(entry["model"] for entry in summary["leaderboard"])
    assert all(name in tried for name in ("polynomial", "low-rank", "EASE", "LightGCN", "path counts", " + "))
    assert list(summary["baselines"]) == ["popularity", "item neighbours", "EASE"] and summary["split_by"] == "given"
    known, test = (
        graph(EDGES[rows]).to_scipy().toarray()[:USERS, USERS:] for rows in (PARTS != "test", PARTS == "test")
    )
    scores = np.where(known, -1, known.sum(0) - 1e-4 * np.arange(ITEMS))[test.any(1)]
    test = test[test.any(1)]
    recall = np.mean(np.take_along_axis(test, np.argsort(-scores)[:, :20], 1).sum(1) / test.sum(1))
    found = summary["baselines"]["popularity"]["scores"]["test"]
    assert (found["ndcg@20"], found["recall@20"]) == pytest.approx((ndcg_score(test, scores, k=20), recall))
    assert summary["metric"] == "ndcg@20" and summary["test"] > summary["baselines"]["EASE"]["test"] - 0.01


def test_a_random_test_knows_the_validation_links():
    model = lw.LinkPredictor("polynomial", time_limit=0).fit(graph())
    test = graph(model.split_.test.positive).to_scipy().toarray()[:USERS, USERS:]
    known = TAKEN & (test == 0)
    scores = np.where(known, -1, known.sum(0) - 1e-4 * np.arange(ITEMS))
    expected = ndcg_score(test[test.any(1)], scores[test.any(1)], k=20)
    assert model.summary_["baselines"]["popularity"]["test"] == pytest.approx(expected)


def test_the_test_links_choose_nothing():
    moved = EDGES.copy()
    moved[PARTS == "test"] = RNG.permutation(np.argwhere(~TAKEN))[: (PARTS == "test").sum()] + np.array([0, USERS])
    first, second = (fit(graph(edges), split=PARTS) for edges in (EDGES, moved))
    chosen = [[(term.name, term.weights) for term in each.model_.recommender.terms] for each in (first, second)]
    assert chosen[0] == chosen[1] and first.summary_["test"] > 5 * second.summary_["test"]


def test_lists_are_the_top_of_all_pairs_on_both_sides_and_probabilities_add_up(model):
    pairs = np.argwhere(np.ones((USERS + ITEMS,) * 2))
    chances = model.predict_proba(graph(), None, pairs).reshape(USERS + ITEMS, -1)
    assert (chances[:USERS, USERS:][TAKEN] == 1).all() and not chances[:USERS, :USERS].any()
    chances[graph().to_scipy().nonzero()] = 0
    found = model.predict(graph(), top=5)
    np.testing.assert_allclose(found.probabilities, -np.sort(-chances)[:, :5], rtol=1e-3)
    np.testing.assert_allclose(found.probabilities, np.take_along_axis(chances, found.nodes, 1), rtol=1e-3)
    assert chances.sum() / 2 == pytest.approx(TAKEN.sum() / 9, rel=0.05)
    everything = model.predict(graph(), top=ITEMS, nodes=[3, 1, 3])
    assert (everything.nodes >= 0).sum(1).tolist() == (~TAKEN).sum(1)[[3, 1, 3]].tolist()


def test_new_users_need_no_refit_and_change_no_other_list(model, tmp_path):
    model.save(tmp_path)
    twin, nobody, count = USERS + ITEMS, USERS + ITEMS + 1, USERS + ITEMS + 2
    history = [(twin, item) for user, item in EDGES if user == 7]
    before = model.predict(graph(), nodes=range(USERS))
    for other in lw.load(tmp_path), pickle.loads(pickle.dumps(model)):
        found = other.predict(graph([*EDGES, *history], nodes=count), nodes=[*range(USERS), twin, nobody])
        np.testing.assert_allclose(found.probabilities[:-1], before.probabilities[[*range(USERS), 7]], rtol=1e-4)
        assert (found.nodes[-1] - USERS).tolist() == np.argsort(-TAKEN.sum(0), kind="stable")[:10].tolist()
        assert (other.predict(graph(history, nodes=count), nodes=[twin]).nodes == before.nodes[7]).all()


def test_numbers_that_have_shifted_are_refused(model):
    with pytest.raises(lw.InputError, match="Keep each node's number"):
        model.predict(graph(EDGES + np.array([0, 1]), nodes=USERS + ITEMS + 1))


def test_an_explanation_is_what_the_score_loses_without_each_item():
    model = fit(graph(), model="ease")
    found = model.explain(graph(), None, 7, top=3)
    assert int(found.suggested) == model.predict(graph(), top=1, nodes=[7]).nodes.item()
    assert sum(cause.share for cause in [*found.neighbors, *found.others]) == pytest.approx(1)

    def score(edges):
        history = model.visit(graph(edges), None, None, None).histories.of_users(np.array([7]))
        recommender = model.model_.recommender
        pair = np.array([[0, int(found.suggested) - USERS]])
        return (recommender.rank(history, 0, pair).pairs / recommender.odds.factors(history.sizes)).item()

    for cause in found.neighbors:
        without = score(EDGES[([7, int(cause.id)] != EDGES).any(1)])
        assert cause.share == pytest.approx(1 - without / score(EDGES), rel=1e-2)


def test_ratings_count_where_they_tell():
    """Half of each history is of another taste, and is rated low. Only liked items are held out."""
    disliked = np.argwhere(np.roll(TAKEN, 1, axis=0) & ~TAKEN) + np.array([0, USERS])
    g = graph([*EDGES, *disliked], [5.0] * len(EDGES) + [1.0] * len(disliked))
    model = fit(g, split=[*PARTS, *["train"] * len(disliked)])
    items = model.predict(g, top=3, nodes=range(USERS)).nodes - USERS
    assert model.model_.recommender.emphasis.weights[1] > 0 and np.take_along_axis(LIKES, items, 1).mean() > 0.9


def test_recent_items_count_where_tastes_change():
    earlier = np.argwhere(np.roll(TAKEN, 1, axis=0) & ~TAKEN) + np.array([0, USERS])
    g = graph([*earlier, *EDGES])
    times = np.append(RNG.random(len(earlier)), 1 + RNG.random(len(EDGES)))
    model = fit(g, times=times)
    items = model.predict(g, top=3, nodes=range(USERS), times=times).nodes - USERS
    assert model.summary_["split_by"] == "time" and np.take_along_axis(LIKES, items, 1).mean() > 0.9


@pytest.mark.parametrize("side", ["user", "item"])
def test_features_count_where_histories_are_short(side, without_network, monkeypatch, tmp_path):
    monkeypatch.setattr(search, "_ITEM_POWERS", [0.5])
    monkeypatch.setattr(search, "_MOST_LIGHTGCN_PAIRS", 0)
    users, items = (1200, 60) if side == "user" else (300, 900)
    rng = np.random.default_rng(1)
    starts = np.arange(users).repeat(2 if side == "user" else 5)
    ends = users + 10 * rng.integers(items // 10, size=len(starts)) + starts % 10
    if side == "user":  # Half of the links say nothing of a taste.
        ends = np.where(rng.random(len(ends)) < 0.5, ends, users + rng.integers(items, size=len(ends)))
    g = graph(np.column_stack([starts, ends]), nodes=users + items)
    nodes = np.arange(users + items)
    x = np.eye(10)[nodes % 10] * ((nodes < users) == (side == "user"))[:, None]
    fit(g, x, "auto").save(tmp_path)
    model = lw.load(tmp_path)
    found = model.predict(g, x, top=3, nodes=range(users)).nodes
    assert f"{side} features" in model.summary_["model"] and (found % 10 == nodes[:users, None] % 10).mean() > 0.8


def test_item_neighbours_serve_where_they_beat_the_blend(without_network, monkeypatch, tmp_path):
    monkeypatch.setattr(search.Search, "_blend", lambda self, *_: self.tuning.alone("popularity", popularity))
    monkeypatch.setattr(tuning, "_ALWAYS_INVERTED", 0)
    monkeypatch.setattr(tuning, "_ENTRIES_PER_PAIR", 1)
    lw.LinkPredictor().fit(graph()).save(tmp_path)
    model = lw.load(tmp_path)
    assert model.summary_["model"] == "item neighbours" and "EASE" not in model.summary_["baselines"]
    items = model.predict(graph(), top=3, nodes=range(USERS)).nodes - USERS
    assert np.take_along_axis(LIKES, items, 1).mean() > 0.9
    assert "EASE" in fit(graph(), model="ease").summary_["model"]


def test_the_network_serves_where_it_is_clearly_better(monkeypatch):
    monkeypatch.setattr(recommenders, "_CLEAR_ERRORS", -np.inf)
    model = lw.LinkPredictor(epochs=1, device="cpu").fit(graph(EDGES[::4]))
    assert not model.recommends and model.summary_["model"] == "appnp with path counts"
    assert "EASE" in model.summary_["baselines"] and not model.explain(graph(EDGES[::4]), None, 0).is_exact


def test_ctrl_c_and_a_time_limit_keep_the_best_so_far(monkeypatch):
    hurried = lw.LinkPredictor(time_limit=0, baselines=False).fit(graph()).summary_
    assert [entry["model"] for entry in hurried["leaderboard"]] == ["polynomial 0.5"]
    trials = iter([Shortlists.trial] * 2)

    def interrupted(*arguments):
        if (trial := next(trials, None)) is None:
            raise KeyboardInterrupt
        return trial(*arguments)

    monkeypatch.setattr(Shortlists, "trial", interrupted)
    summary = fit(graph(), model="auto").summary_
    assert summary["interrupted"] and summary["test"] > 0.3


@pytest.mark.parametrize("model", ["auto", *search.FAMILIES])
def test_a_tiny_graph_gets_lists(model):
    g = graph([(user, 6 + item) for user in range(6) for item in range(4) if (user + item) % 2], nodes=10)
    found = fit(g, model=model).predict(g, top=3, nodes=[0, 1])
    assert [sorted(row) for row in found.nodes.tolist()] == [[-1, 6, 8], [-1, 7, 9]]


@pytest.mark.parametrize("order", ["of all", "of each user", "none"])
def test_a_missing_validation_part_is_cut_as_the_test_was(order):
    times = RNG.random(len(EDGES)) + EDGES[:, 0] * (order == "of each user")
    is_test = times % 1 > 0.8 if order != "none" else RNG.random(len(EDGES)) < 0.2
    relation = Relation(ends=EDGES.T, times=times)
    stages = as_given(graph(), relation, np.where(is_test, "test", "train"), PairSpace.of(graph()), RNG)
    assert (stages.test.is_known == ~is_test).all() and stages.test.graph.num_edges == (~is_test).sum()
    rows = pl.DataFrame({"user": EDGES[:, 0], "time": times, "known": stages.validation.is_known}).filter(~is_test)
    latest = pl.col("time").filter("known").max()
    is_later = pl.col("time") > (latest.over("user") if order == "of each user" else latest)
    assert rows.with_columns(later=is_later).filter(~pl.col("known"))["later"].all() == (order != "none")


def test_a_graph_of_one_kind_takes_a_split_and_its_counts_rank_all_nodes():
    g = lw.graph.block_model([30] * 3, 0.02 + 0.3 * np.eye(3))
    edges = np.column_stack(g.edges()[:2])
    is_test = RNG.random(len(edges)) < 0.2
    model = lw.LinkPredictor(epochs=3).fit(g, split=np.where(is_test, "test", "train"))
    known, test = (graph(edges[rows], nodes=90).to_scipy().toarray() for rows in (~is_test, is_test))
    walks = known / known.sum(0) ** 0.5
    for name, scores in ("paths of three edges", walks @ walks @ known), ("popularity", known.sum(0) + 0 * known):
        scores = np.where(known + np.eye(90), -1, scores - 1e-9 * np.arange(90))
        expected = ndcg_score(test[test.any(1)], scores[test.any(1)], k=20)
        assert model.summary_["baselines"][name]["test"] == pytest.approx(expected, abs=2e-3)
    lists = model.predict(graph(edges[~is_test], nodes=90), top=20).nodes
    recall = (np.take_along_axis(test, lists, 1).sum(1) / test.sum(1).clip(min=1))[test.any(1)].mean()
    assert model.summary_["scores"]["test"]["recall@20"] == pytest.approx(recall)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: fit(lw.graph.ring(31), model="ease"), "do not join two such sides"),
        (lambda _: lw.LinkPredictor("ease", layers=2).fit(graph()), "`layers` changes a network"),
        (lambda _: fit(graph(), split=["test"] * len(EDGES)), "has 0 links in `train`"),
        (lambda _: fit(graph(), split=["train"]), "for each edge"),
        (lambda model: model.explain(graph(), None, USERS), "is an item"),
        (lambda model: model.explain(graph(), None, *EDGES[0]), "they are linked"),
        (lambda model: model.predict(graph(), ids=[f"n{i}" for i in range(360)]), "an item that the model knows"),
    ],
)
def test_faults_are_named(model, call, message):
    with pytest.raises(lw.InputError, match=message):
        call(model)
