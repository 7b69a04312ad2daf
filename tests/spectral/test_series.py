import weakref

import pytest
import torch

import lapwave as lw
from lapwave.kernels.cpu import products
from lapwave.spectral.series import apply_series

GRAPH = lw.Graph.from_edges([0, 0, 0, 1, 2, 3], [1, 2, 3, 4, 3, 4], [1, 2, 3, 4, 5, 6.0])


def apply(weights, coefficients, signal):
    return apply_series(GRAPH.with_weights(weights).laplacian("rw"), 2.0, coefficients, signal)


def dense(weights, coefficients, signal):
    moved = GRAPH.with_weights(weights).laplacian("rw").to_dense() - torch.eye(5)
    powers = [torch.eye(5).double(), moved]
    while len(powers) < coefficients.shape[1]:
        powers.append(2 * moved @ powers[-1] - powers[-2])
    out = torch.tensordot(coefficients, torch.stack(powers[: coefficients.shape[1]]), 1) @ signal
    return out if signal.dim() == 2 else out.sum(0)


def arguments(bands, degree, synthesis):
    signal = torch.randn((bands, 5, 2) if synthesis else (5, 2))
    return [part.double().requires_grad_() for part in (GRAPH.edges()[2], torch.randn(bands, degree + 1), signal)]


@pytest.mark.parametrize("synthesis", [False, True])
@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("degree", [0, 1, 2, 7, 8, 9, 100])
def test_values_and_gradients_match_dense_polynomials(degree, bands, synthesis):
    inputs = arguments(bands, degree, synthesis)
    got, expected = apply(*inputs), dense(*inputs)
    torch.testing.assert_close(got, expected)
    upstream = torch.randn_like(got)
    gradients = [torch.autograd.grad(y, inputs, upstream, materialize_grads=True) for y in (got, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("synthesis", [False, True])
def test_second_derivatives(synthesis):
    assert torch.autograd.gradgradcheck(apply, arguments(2, 3, synthesis), fast_mode=True)


@pytest.mark.parametrize("synthesis", [False, True])
@pytest.mark.parametrize("bands", [1, 3])
def test_live_signals_do_not_grow_with_the_degree(bands, synthesis, monkeypatch):
    empty, made, alive = products.empty, [], []

    def watched(*arguments):
        tensor, array = empty(*arguments)
        made.append((weakref.ref(array), array.size / (GRAPH.num_nodes * 2)))
        alive.append(sum(signals for held, signals in made if held() is not None))
        return tensor, array

    monkeypatch.setattr(products, "empty", watched)

    def peak(degree):
        alive.clear()
        apply(*arguments(bands, degree, synthesis)).sum().backward()
        return max(alive)

    assert peak(24) == peak(84) <= 16
