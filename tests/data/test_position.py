"""Ids are trusted only if the edges bear them out."""

from dataclasses import replace

import numpy as np
import pytest

import lapwave as lw
from lapwave.data.position import Position

N = 300
IDS = list(map(str, range(N)))
COMMUNITIES = 0.005 + 0.15 * np.eye(3)
SIDES = 0.15 * np.kron(np.eye(2), [[0, 1], [1, 0]])


def graph(chances=COMMUNITIES, seed=0):
    return lw.graph.block_model([N // len(chances)] * len(chances), chances, seed=seed).to_scipy()


def renumbered(adjacency, order):
    return adjacency[order][:, order]


def without_edges(position):
    """As formats 1 and 2 saved it."""
    return replace(position, edges=position.edges[:, :0], degree_counts=position.degree_counts[:0])


@pytest.mark.parametrize("chances", [COMMUNITIES, SIDES], ids=["communities", "two sides"])
@pytest.mark.parametrize("saved", [lambda position: position, without_edges], ids=["now", "format 2"])
def test_other_numbers_are_refused_and_other_edges_are_not(chances, saved):
    position = saved(Position.fit(graph(chances), IDS))
    with pytest.raises(lw.InputError, match="numbered anew"):
        position.transform(renumbered(graph(chances), np.random.default_rng(0).permutation(N)), IDS)
    next_month = position.transform(graph(chances, seed=1), IDS)
    np.testing.assert_array_equal(next_month[:, :-1], position.transform(graph(chances), IDS)[:, :-1])


def test_communities_in_another_order_are_refused():
    with pytest.raises(lw.InputError, match="numbered anew"):
        Position.fit(graph(), IDS).transform(renumbered(graph(), np.roll(np.arange(N), 100)), IDS)


def test_a_few_nodes_under_each_others_ids_are_placed_by_their_neighbours():
    order = np.arange(N)
    order[:10], order[-10:] = np.arange(N - 10, N), np.arange(10)
    position = Position.fit(graph(), IDS)
    before = position.transform(graph(), IDS)[:, :-1]
    after = position.transform(renumbered(graph(), order), IDS)[:, :-1]
    centres = before.reshape(3, 100, -1).mean(1)
    assert np.count_nonzero((after @ centres.T).argmax(1) != order // 100) <= 2  # of 20; some keep an edge by chance


def test_a_saved_spectral_embedding_is_not_given_to_other_nodes(tmp_path):
    lw.NodeEmbedder("spectral", dimensions=4).fit(lw.Graph.from_adjacency(graph())).save(tmp_path)
    other = lw.Graph.from_adjacency(renumbered(graph(), np.random.default_rng(0).permutation(N)))
    with pytest.raises(lw.InputError, match="numbered anew"):
        lw.load(tmp_path).transform(other)
