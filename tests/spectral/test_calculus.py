import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import lapwave as lw
from lapwave.spectral import dirichlet_energy, divergence, gradient

GRAPH = lw.Graph.from_edges([2, 0, 1, 3], [0, 1, 2, 3], [4.0, 1.0, 2.0, 5.0], num_nodes=5)


@pytest.mark.parametrize("kind", ["combinatorial", "sym"])
@pytest.mark.parametrize("shape", [(5,), (5, 3), (2, 5, 3)])
def test_the_gradient_factors_the_laplacian(kind, shape):
    x = np.random.default_rng(0).normal(size=shape)
    flow = gradient(GRAPH, x, kind)
    assert_allclose(divergence(GRAPH, flow, kind), GRAPH.laplacian(kind) @ x, atol=1e-12)
    assert_allclose(dirichlet_energy(GRAPH, x, kind), (flow**2).sum(-min(len(shape), 2)))


@pytest.mark.parametrize("kind", ["combinatorial", "sym"])
@pytest.mark.parametrize("width", [(), (0,), (1,), (19,)])
@pytest.mark.parametrize("function, rows", [(gradient, 5), (divergence, 4), (dirichlet_energy, 5)])
def test_arrays_and_tensors_give_the_same(function, rows, width, kind):
    x = np.random.default_rng(0).normal(size=(rows, *width))
    expected = function(GRAPH, torch.from_numpy(x), kind).numpy()
    for array in x, np.asfortranarray(x), np.broadcast_to(x, x.shape):
        assert_allclose(function(GRAPH, array, kind), expected, atol=1e-12, strict=True)


def test_edges_keep_their_order_and_direction():
    assert_allclose(gradient(GRAPH, [1, 2, 4, 8, 16]), [-6, 1, 2 * 2**0.5, 0])


def test_energy_survives_a_large_mean_in_float32():
    energy = dirichlet_energy(lw.graph.path(3), torch.tensor([1.0, 2.0, 3.0]) + 1e5)
    assert energy.dtype == torch.float32 and energy == 2


@pytest.mark.parametrize("function", [gradient, dirichlet_energy])
def test_gradients_reach_the_weights(function):
    inputs = GRAPH.edges()[2].requires_grad_(), torch.randn(5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda w, x: function(GRAPH.with_weights(w), x, "sym"), inputs)


def test_refusals():
    with pytest.raises(lw.InputError, match="4 edges, but the flow has 5"):
        divergence(GRAPH, np.ones(5))
    with pytest.raises(lw.InputError, match="not 'rw'"):
        gradient(GRAPH, np.ones(5), "rw")


def test_energy_survives_a_huge_mean():
    assert dirichlet_energy(lw.graph.path(3).with_weights([0.1, 0.7]), np.arange(3) + 1e9) == pytest.approx(0.8)


@pytest.mark.parametrize("function", [gradient, divergence, dirichlet_energy, lw.plot.signal, lw.graclus])
def test_a_laplacian_is_no_graph(function):
    with pytest.raises(lw.InputError, match="got a Laplacian"):
        function(GRAPH.laplacian(), np.ones(5))
