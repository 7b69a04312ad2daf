from itertools import combinations

import numpy as np
import pytest

from lapwave import Graph, InputError
from lapwave.learn import split_edges
from lapwave.learn.links.pairs import PairSpace


def as_sets(pairs):
    return {frozenset(pair) for pair in pairs.tolist()}


def random_graph(seed, density=0.2, directed=False):
    """Weighted, with self-loops and with edges in both directions."""
    rng = np.random.default_rng(seed)
    return Graph.from_adjacency((rng.random((20, 20)) < density) * rng.random((20, 20)), directed)


@pytest.mark.parametrize("directed", [False, True])
def test_no_held_out_edge_stays_in_either_direction_and_the_others_are_untouched(directed):
    for seed in range(10):
        g = random_graph(seed, directed=directed)
        split, expected = split_edges(g, seed=seed), g.to_scipy().toarray()
        source, target = np.vstack([split.validation.positive, split.test.positive]).T
        assert expected[source, target].all() and (source != target).all()
        assert not as_sets(split.validation.positive) & as_sets(split.test.positive)
        expected[source, target] = expected[target, source] = 0
        np.testing.assert_array_equal(split.train.to_scipy().toarray(), expected)
        assert split.train.directed == directed and split.train.num_edges + len(source) == g.num_edges


@pytest.mark.parametrize(("density", "directed"), [(0.2, False), (0.2, True), (0.7, False)])
def test_negatives_are_no_edges_and_never_repeat_as_unordered_pairs(density, directed):
    g = random_graph(0, density, directed)
    taken = g.to_scipy().toarray() + np.eye(20)
    for seed in range(50):
        _, validation, test = split_edges(g, seed=seed)
        negatives = np.vstack([validation.negative, test.negative])
        assert len(validation.negative) and len(test.negative) and len(as_sets(negatives)) == len(negatives)
        assert not (taken + taken.T)[tuple(negatives.T)].any()


def test_the_shares_are_85_5_10_whatever_the_order_and_direction_of_the_rows():
    rng = np.random.default_rng(0)
    edges = rng.permutation(list(combinations(range(40), 2)))[:200]
    split, again = (split_edges(Graph.from_edges(*rows.T)) for rows in (edges, rng.permutation(edges)[:, ::-1].copy()))
    assert (split.train.num_edges, *map(len, split.validation), *map(len, split.test)) == (170, 10, 10, 20, 20)
    assert all(np.array_equal(one.pairs, other.pairs) for one, other in zip(split[1:], again[1:], strict=True))


@pytest.mark.parametrize("sides", [[0] * 7, [1, -1, 0, -1, 1, 1, -1]])
def test_all_free_pairs_can_be_drawn(sides):
    space, taken = PairSpace(np.array(sides, np.int8)), np.array([[0, 1], [3, 0], [6, 5], [5, 6]])
    allowed = [(u, v) for u, v in combinations(range(7), 2) if not any(sides) or sides[u] * sides[v] < 0]
    drawn = space.draw_others(taken, len(allowed) - 3, np.random.default_rng(0))
    assert space.size == len(allowed) and as_sets(drawn) == as_sets(np.array(allowed)) - as_sets(taken)


@pytest.mark.parametrize(("both_ways", "directed"), [(False, False), (True, False), (False, True)])
def test_negatives_of_a_bipartite_graph_join_its_sides(both_ways, directed):
    users, items = np.nonzero(np.random.default_rng(0).random((30, 20)) < 0.2)
    edges = np.stack([users, items + 30])
    edges = np.hstack([edges, edges[::-1]]) if both_ways else edges
    negatives = split_edges(Graph.from_edges(*edges, directed=directed)).test.negative
    assert (negatives[:, 0] < 30).all() and (negatives[:, 1] >= 30).all()


@pytest.mark.parametrize(
    ("adjacency", "shares", "message"),
    [
        (np.eye(5, k=1), (), "links 4 pairs of nodes, and predicting links takes at least 10"),
        (np.ones((8, 8)), (), "All but 0 of the pairs that could be linked are"),
        (np.eye(50, k=1), (0.5, 0.5), "at most 0.8 together"),
    ],
)
def test_faults_are_named(adjacency, shares, message):
    with pytest.raises(InputError, match=message):
        split_edges(Graph.from_adjacency(adjacency), *shares)
