import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.spectral import bounds, lanczos

KINDS = ["combinatorial", "sym", "rw"]


def largest(graph, kind):
    return float(torch.linalg.eigvalsh(graph.laplacian(kind.replace("rw", "sym")).to_dense())[-1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nodes", [30, 500])
def test_never_too_low_and_close(kind, nodes):
    rng = np.random.default_rng(nodes)
    hubs = lw.graph.scale_free(nodes, 3)
    for graph in [
        lw.graph.path(nodes),
        lw.graph.block_model([nodes], [[0.5]]),
        lw.Graph.from_edges([0] * (nodes - 1), range(1, nodes)),
        lw.Graph.from_edges([0, 1, 2, 2], [1, 2, 0, 2], num_nodes=nodes),
        hubs.with_weights(10 ** rng.uniform(-6, 6, hubs.num_edges)),
    ]:
        true = largest(graph, kind)
        assert true * (1 - 1e-14) <= lw.lambda_max(graph.laplacian(kind)) <= 1.0102 * true


def test_a_top_eigenvector_that_the_start_all_but_misses_is_found(monkeypatch):
    graph = lw.graph.ring(500).with_weights([1.15] + [1.0] * 499)
    values, vectors = torch.linalg.eigh(graph.laplacian().to_dense())
    assert values[-1] > 1.015 * values[-2]
    top = vectors[:, -1]
    start = torch.randn(500, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    # One start in 10⁸ has so little of it.
    start += (1e-8 - start @ top) * top
    monkeypatch.setattr(lanczos, "seeded_normal", lambda *_: start.clone())
    assert values[-1] <= lw.lambda_max(graph.laplacian()) < 1.0102 * values[-1]


def test_the_weight_beyond_a_level_is_christoffels_function():
    # The Jacobi matrix of Chebyshev's polynomials of the second kind.
    squares = np.square(np.sinh(np.arange(1, 6) * np.arccosh(1.5)) / np.sinh(np.arccosh(1.5)))
    assert bounds._weight_beyond(1.5, [0.0] * 5, [0.5] * 4) == pytest.approx(1 / squares.sum())


def test_the_compiled_steps_are_the_plain_ones():
    laplacian = lw.graph.scale_free(500, 3).laplacian()
    ours = next(lanczos.fast_lanczos(laplacian, 0.01, 6))
    with lw.sparse.use_backend("reference"):
        plain = next(lanczos.fast_lanczos(laplacian, 0.01, 6))
    assert len(ours[0]) == 6 and np.allclose(np.concatenate(ours), np.concatenate(plain), rtol=1e-10)


def test_weights_count():
    assert 30 <= lw.lambda_max(lw.Graph.from_edges([0, 1], [1, 2], [10, 10]).laplacian()) < 30 + 1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_no_edges_but_a_loop(kind):
    assert lw.lambda_max(lw.Graph.from_edges([1], [1], [3.0], num_nodes=600).laplacian(kind)) == 0


def test_leaves_the_global_generator_alone():
    state = torch.get_rng_state()
    lw.lambda_max(lw.graph.ring(501).laplacian())
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("weight", [1e308, 1e-320])
def test_weights_at_the_ends_of_float64_are_refused(weight):
    with pytest.raises(lw.InputError, match="Rescale"):
        lw.lambda_max(lw.graph.ring(500).with_weights(np.full(500, weight)).laplacian())


def test_other_matrices_are_refused():
    with pytest.raises(lw.InputError, match=r"graph\.laplacian"):
        lw.lambda_max(lw.graph.path(3).adjacency())
