import numpy as np
import pytest
import scipy.sparse as sp

import lapwave as lw
from lapwave.learn.embeddings import spectral
from lapwave.spectral import subspace

GRAPHS = {
    "blocks": lambda: lw.graph.block_model([150] * 4, 0.004 + 0.05 * np.eye(4)).to_scipy(),
    "ring": lambda: lw.graph.ring(300).to_scipy() * 1e-9,
    "pairs": lambda: sp.csr_array(sp.kron(sp.eye_array(200), [[0, 1], [1, 0]])),
    "star": lambda: lw.Graph.from_edges([0] * 300, range(1, 301), num_nodes=400).to_scipy(),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_approximate_modes_are_as_smooth_as_the_eigenvectors(name):
    adjacency = GRAPHS[name]().astype(float)
    degrees = adjacency.sum(axis=1)
    roots = np.sqrt(degrees + degrees.mean())
    matrix = adjacency.toarray() / roots / roots[:, None]
    modes = spectral._approximate_modes(adjacency, degrees, 17)
    np.testing.assert_allclose(modes.T @ modes, np.eye(17), atol=1e-8)
    np.testing.assert_allclose(np.diag(modes.T @ matrix @ modes), np.linalg.eigvalsh(matrix)[::-1][:17], atol=1e-3)


def test_a_large_graph_takes_a_bounded_number_of_products_and_its_blocks_are_found(monkeypatch):
    products = []

    def counted(matrix, block, cut, degree, amplified=subspace.amplified):
        products.append(block.shape[1] * degree)
        return amplified(matrix, block, cut, degree)

    monkeypatch.setattr(subspace, "amplified", counted)
    z = spectral.spectral_coordinates(lw.graph.block_model([6000] * 3, 1e-4 + 15e-4 * np.eye(3)), 8)[:, :2]
    assert 0 < sum(products) <= 32 * 100
    centers = z.reshape(3, 6000, 2).mean(axis=1)
    assert ((z @ centers.T).argmax(axis=1) == np.arange(18000) // 6000).mean() > 0.99
