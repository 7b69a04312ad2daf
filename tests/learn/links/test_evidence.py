import numpy as np
import pytest
import scipy.sparse as sp

from lapwave import Graph
from lapwave.learn.links.evidence import Evidence
from lapwave.learn.links.pairs import PairSpace
from lapwave.learn.links.paths import HUB_DEGREE, count_paths, walk_ends
from lapwave.learn.links.scores import hits, hits_interval

NODES = 30
PAIRS = np.argwhere(~np.eye(NODES, dtype=bool))


@pytest.fixture
def adjacency():
    upper = np.triu(np.random.default_rng(0).random((NODES, NODES)) < 0.15, 1)
    upper[:, -1] = False
    return (upper | upper.T).astype(float)


def evidence_on(adjacency):
    """Weights and self-loops must not count."""
    g = Graph.from_adjacency(3 * adjacency + np.eye(NODES))
    return Evidence(g, PairSpace.of(g), [np.eye(NODES)])


def test_baselines_are_the_dense_formulas_and_a_pair_is_its_reverse(adjacency):
    degrees, evidence = adjacency.sum(axis=1), evidence_on(adjacency)
    safe, described = np.maximum(degrees, 2), evidence.describe(PAIRS)
    scaled = adjacency / np.sqrt(np.maximum(degrees, 1))
    expected = {
        "common neighbours": adjacency @ adjacency,
        "Adamic-Adar": adjacency / np.log(safe) @ adjacency,
        "resource allocation": adjacency / safe @ adjacency,
        "paths of three edges": scaled @ scaled @ adjacency,
        "popularity": np.outer(degrees, degrees),
    }
    for name, matrix in expected.items():
        np.testing.assert_allclose(described.baselines[name], matrix[tuple(PAIRS.T)], err_msg=name)
    np.testing.assert_allclose(evidence.describe(PAIRS[:, ::-1]).inputs, described.inputs, rtol=1e-6)


def test_rivals_are_drawn_at_the_stated_rate(adjacency):
    evidence, drawn = evidence_on(adjacency), np.zeros((NODES, NODES))
    np.add.at(drawn, tuple(evidence.negatives(100_000, np.random.default_rng(0)).T), 1)
    expected = np.exp(evidence.describe(PAIRS).log_rate) * 100_000 / (adjacency.sum() / 2)
    assert (abs((drawn + drawn.T)[tuple(PAIRS.T)] - expected) < 5 * np.sqrt(expected)).all()


def test_the_search_finds_the_commonest_ends_of_walks(adjacency):
    step = adjacency / np.maximum(adjacency.sum(axis=1), 1)
    mass = (step @ adjacency + step @ step @ adjacency) * (1 - adjacency - np.eye(NODES))
    found = walk_ends(sp.csr_array(adjacency), np.zeros(NODES), np.arange(NODES), 6)
    np.testing.assert_allclose(np.take_along_axis(mass, found, 1) * (found >= 0), -np.sort(-mass)[:, :6])
    assert (found[-1] == -1).all()


def test_a_hub_is_a_common_neighbour_but_carries_no_longer_paths():
    leaves = np.arange(1, HUB_DEGREE + 2)
    links = Graph.from_edges([*0 * leaves, 1], [*leaves, HUB_DEGREE + 2]).to_scipy()
    two, three = count_paths(links, np.array([[1, 2], [2, HUB_DEGREE + 2]]), np.ones((links.shape[0], 1)))
    assert two.ravel().tolist() == [1, 0] and not three.any()


def test_the_interval_of_hits_is_the_bootstraps():
    rng, is_edge = np.random.default_rng(0), np.arange(1000) < 500
    scores = rng.normal(2.0 * is_edge)
    samples = np.hstack([rng.integers(500, size=(2000, 500)), rng.integers(500, 1000, (2000, 500))])
    expected = np.quantile([hits(scores[cases], is_edge, 10) for cases in samples], [0.025, 0.975])
    np.testing.assert_allclose(hits_interval(scores, is_edge, 10), expected, atol=0.02)
    assert hits(np.zeros(1000), is_edge, 10) == 0 and hits(scores, is_edge, 501) is None
