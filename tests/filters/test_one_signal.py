"""One signal on a large graph without weights takes a path that reads one value for each row."""

import numpy as np
import pytest
import scipy.linalg

import lapwave as lw
from lapwave.filters import methods
from lapwave.kernels.cpu import products


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", ["sym", "rw", "combinatorial"])
def test_it_gives_the_dense_result(kind, is_weighted, monkeypatch):
    monkeypatch.setattr(methods, "_MANY_ENTRIES", 0)
    monkeypatch.setattr(products, "_NEAR_BYTES", 0)
    found, look = [], products.row_values
    monkeypatch.setattr(products, "row_values", lambda *arguments: found.append(look(*arguments)) or found[-1])
    rng = np.random.default_rng(0)
    # With a loop and an isolated node. Only the last edge has another weight.
    pairs = np.unique(np.sort([*rng.integers(39, size=(90, 2)), (5, 5)]), axis=0)
    weights = np.append(np.ones(len(pairs) - 1), 1 + is_weighted)
    laplacian = lw.Graph.from_edges(*pairs.T, weights, num_nodes=40).laplacian(kind)
    x = rng.normal(size=40)
    expected = [scipy.linalg.expm(-t * laplacian.to_dense().numpy()) @ x for t in (0.5, 2.0)]
    heat = [lw.filters.Heat(t) for t in (0.5, 2.0)]
    np.testing.assert_allclose(heat[1].on(laplacian, tol=1e-12) @ x, expected[1], atol=1e-10)
    np.testing.assert_allclose(lw.filters.Bank(heat).on(laplacian, tol=1e-12).analyze(x), expected, atol=1e-10)
    assert found and all((each is None) == is_weighted for each in found)
