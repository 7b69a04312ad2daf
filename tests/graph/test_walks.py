import numpy as np
import pytest
import scipy.sparse as sp

from lapwave.graph.walks import Walker


@pytest.mark.parametrize("weighted", [False, True])
def test_walks_follow_the_powers_of_the_transition_matrix(weighted):
    rng = np.random.default_rng(0)
    adjacency = (rng.random((7, 7)) < 0.5) * (
        rng.random((7, 7)) * 10.0 ** rng.integers(-20, 20, (7, 1)) if weighted else 1.0
    )
    adjacency[3] = 0
    stored = sp.csr_array(np.ones((7, 7)))
    stored.data[:] = adjacency.ravel()  # Zero weights that are stored must not be taken.
    adjacency[3, 3] = 1
    transition = adjacency / adjacency.sum(axis=1, keepdims=True)
    walks = Walker(stored).walk(np.arange(7).repeat(20_000), 3, rng).reshape(7, -1, 3)
    for step in range(3):
        shares = np.stack([np.bincount(ends, minlength=7) for ends in walks[..., step]]) / 20_000
        expected = np.linalg.matrix_power(transition, step + 1)
        np.testing.assert_allclose(shares, expected, atol=0.015)
        assert not shares[expected == 0].any()
