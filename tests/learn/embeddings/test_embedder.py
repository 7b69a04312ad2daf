import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import lapwave as lw
from lapwave.io.datasets import load_dataset
from lapwave.learn.candidates.contrast import _products

BLOCKS = np.arange(150) // 50


@pytest.fixture(scope="module")
def g():
    return lw.graph.block_model([50] * 3, 0.005 + 0.2 * np.eye(3))


def test_products_and_their_gradient_are_those_of_gathered_rows():
    z, partners = torch.randn(9, 16, requires_grad=True), np.random.default_rng(0).integers(9, size=(9, 12))
    found, expected, upstream = _products(z, partners), (z[:, None].double() * z[partners]).sum(2), torch.randn(9, 12)
    torch.testing.assert_close(found, expected.float())
    torch.testing.assert_close(*(torch.autograd.grad((each * upstream).sum(), z) for each in (found, expected)))


def test_spectral_vectors_are_the_dense_eigenvectors(g):
    adjacency = np.pad(g.to_scipy().toarray(), (0, 2))
    grown = lw.Graph.from_adjacency(adjacency[:-1, :-1])
    adjacency[-1, :-1] = adjacency[:-1, -1] = adjacency.sum() / 151
    roots = np.sqrt(adjacency.sum(axis=1))
    modes = np.linalg.eigh(np.eye(152) - adjacency / roots / roots[:, None])[1][:150, 1:5]
    modes /= np.linalg.norm(modes, axis=1, keepdims=True)
    z = lw.NodeEmbedder("spectral", dimensions=4).fit_transform(grown)
    np.testing.assert_allclose(z[:150] @ z[:150].T, modes @ modes.T, atol=1e-5)
    assert not z[150].any()


@pytest.mark.parametrize(("method", "has_features"), [("sage", True), ("sage", False), ("spectral", False)])
def test_a_saved_model_puts_new_nodes_in_their_community(g, method, has_features, tmp_path):
    x = np.eye(3)[BLOCKS] + np.random.default_rng(0).normal(size=(150, 3)) / 2 if has_features else None
    is_old = np.arange(150) % 5 > 0
    old = lw.Graph.from_adjacency(g.to_scipy()[is_old][:, is_old])
    model = lw.NodeEmbedder(method, dimensions=16, device="cpu")
    known = model.fit_transform(old, x[is_old] if has_features else None, ids=iter(np.flatnonzero(is_old)))
    model.save(tmp_path / "run")
    z = lw.load(tmp_path / "run", device="cpu").transform(g, x)
    np.testing.assert_array_equal(z, model.transform(g, x))
    np.testing.assert_allclose(np.linalg.norm(z, axis=1), 1, rtol=1e-5)
    assert LogisticRegression().fit(known, BLOCKS[is_old]).score(z[~is_old], BLOCKS[~is_old]) > 0.9


def test_the_seed_decides_and_the_order_of_edges_does_not(g):
    shuffled = lw.Graph.from_edges(*np.random.default_rng(0).permutation(np.column_stack(g.edges()[:2])).T)
    first, again, other = (
        lw.NodeEmbedder(dimensions=16, epochs=3, seed=seed, device="cpu").fit_transform(graph)
        for graph, seed in [(g, 0), (shuffled, 0), (g, 1)]
    )
    assert np.array_equal(first, again) and not np.allclose(first, other)


@pytest.mark.parametrize(
    ("options", "edges", "message"),
    [
        ({"method": "deepwalk"}, ([0], [1]), "`method` must be one of 'sage', 'spectral'"),
        ({"method": "spectral", "dimensions": 3}, ([0], [1]), "`dimensions` must be a whole number from 1 to 2,"),
        ({}, ([0, 1], [0, 1]), "No edge joins two nodes"),
    ],
)
def test_faults_are_named(options, edges, message):
    with pytest.raises(lw.InputError, match=message):
        lw.NodeEmbedder(**options).fit(lw.Graph.from_edges(*edges))


def test_a_linear_classifier_gains_from_the_embeddings_on_cora(data_dir):
    data = load_dataset(data_dir / "planetoid_cora")
    z, (train, _, test), y = (
        lw.NodeEmbedder(device="cpu").fit_transform(data.graph, data.features),
        data.split,
        data.labels,
    )
    raw, embedded = (LogisticRegression().fit(x[train], y[train]).score(x[test], y[test]) for x in (data.features, z))
    assert embedded > raw + 0.1
