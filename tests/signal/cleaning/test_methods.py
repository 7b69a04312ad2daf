"""The methods behind `fill` and `denoise`, each against its dense formula."""

import numpy as np
import pytest

import lapwave as lw
from lapwave.signal.cleaning.blending import Cells, blend
from lapwave.signal.cleaning.gaps import hold_out
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.signal.cleaning.history import Timeline, cycle, window_mean
from lapwave.signal.cleaning.kriging import Sites, Variogram
from lapwave.signal.cleaning.ridge import Ridge
from lapwave.signal.cleaning.tikhonov import Smoother

RNG = np.random.default_rng(0)
POINTS = RNG.random((20, 2))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("strength", [0, 2])
def test_smoothers_minimise_their_cost(order, strength):
    graph = lw.Graph.from_points(POINTS, 4)
    laplacian, walk = graph.laplacian().to_dense().numpy(), graph.laplacian("rw").to_dense().numpy()
    roughness = laplacian / laplacian.diagonal().mean() if order == 1 else walk.T @ walk
    x, known = POINTS[:, 0], np.arange(20) % 3 > 0
    expected = np.linalg.solve(np.diag(known) + (strength or 1e-9) * roughness, known * x)
    found = Smoother(order, strength, 1)(Geometry.of(graph), np.where(known, x, np.nan)[:, None])
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)


def test_kriging_solves_the_kriging_equations():
    sites, variogram = Sites(POINTS, np.arange(20)), Variogram("matern", 3, 0.3)
    distances = np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
    gamma = variogram(distances / np.sort(distances)[:, 3].mean()) + 0.3 * (1 - np.eye(20))
    system = np.block([[gamma[1:, 1:], np.ones((19, 1))], [np.ones(19), 0]])
    target = np.array([0])
    (operator,) = sites.operators(target, sites.nearest(target), [variogram])
    np.testing.assert_allclose(operator.toarray()[0], [0, *np.linalg.solve(system, [*gamma[0, 1:], 1])[:-1]], atol=1e-9)


def test_no_cell_predicts_itself():
    z, times = np.sin(np.arange(240) * np.pi / 12) + RNG.normal(0, 0.1, (3, 240)), np.arange(240.0)
    z[0, 101] = np.nan
    moved = z.copy()
    moved[0, 100] += 1
    for predict in (
        Timeline(np.isfinite(z), times).interpolate,
        lambda x: window_mean(x, 4, 1),
        lambda x: cycle(x, times),
    ):
        assert predict(moved)[0, 100] == pytest.approx(predict(z)[0, 100])
    assert cycle(z, times)[0, 100] == pytest.approx(np.delete(z[0, 4::24], 4).mean())
    assert window_mean(z, 2, 1)[0, 100] == pytest.approx(z[0, [98, 99, 102]].mean())


def test_leverage_is_a_rows_say_in_its_own_fit():
    inputs = RNG.normal(size=(50, 3))
    ridge = Ridge(inputs)
    leverage = ridge.leverage(ridge.gcv_penalty(inputs.sum(1)))
    np.testing.assert_allclose(leverage, (inputs @ np.linalg.pinv(inputs)).diagonal(), atol=1e-6)


def test_leaving_one_out_is_a_fit_without_that_row():
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(2, 30, 3))
    targets = rng.normal(size=(2, 30))
    penalty = np.array([[0.5], [4.0]])
    ridge = Ridge(inputs)
    fit = np.einsum("sri,si->sr", inputs, ridge.weights(targets, penalty))
    others = inputs[1, 1:]
    expected = inputs[1, 0] @ np.linalg.solve(others.T @ others + 4 * np.eye(3), targets[1, 1:] @ others)
    assert ridge.leave_one_out(fit, targets, penalty)[1, 0] == pytest.approx(expected)


def test_independent_errors_are_weighed_by_their_precision():
    errors = {"a": np.tile([1.0, 0], 50), "b": np.tile([0, 2.0], 50)}
    cells = Cells(np.zeros(100, int), np.ones(100))
    weights, estimate = blend(errors, cells, cells._replace(spreads=3 * cells.spreads), ["b"])
    assert (weights["a"][0], weights["b"][0]) == pytest.approx((0.8, 0.2))
    assert (estimate.error, estimate.baselines["b"]) == pytest.approx((3 * 0.4**0.5, 3 * 2**0.5))


def test_held_out_cells_look_like_the_gaps():
    known = np.ones((40, 100), bool)
    known[:10, 60:] = False
    held = hold_out(known, ~known, np.random.default_rng(0))
    assert not (held & ~known).any() and 0.04 < held.mean() < 0.12
    assert np.median(held.sum(1)[held.any(1)]) == 40 and held[:, 60:].all(1).any()
