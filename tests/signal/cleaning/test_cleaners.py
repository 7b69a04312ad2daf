import numpy as np
import pytest
import scipy.io
import torch

import lapwave as lw
from lapwave.signal import Locations, denoise, denoise_with_details, fill, fill_with_details
from lapwave.signal.cleaning import limits

POINTS = np.random.default_rng(0).random((30, 2))
GRAPH = lw.Graph.from_points(POINTS, 5)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def weather(points=POINTS, times=200, seed=1):
    """Waves that cross the plane, and an offset for each sensor."""
    rng, steps = np.random.default_rng(seed), np.arange(times)
    waves = (np.sin((points @ rng.normal(0, 2, 2))[:, None] + steps * rng.uniform(0.05, 0.3)) for _ in range(6))
    return 10 + sum(waves) + rng.normal(0, 0.2, (len(points), 1))


def noisy(x, size):
    return x + size * np.random.default_rng(2).normal(size=x.shape)


def gaps_like(kind, shape):
    gaps, rng = np.zeros(shape, bool), np.random.default_rng(3)
    if kind == "scattered":
        return rng.random(shape) < 0.25
    if kind == "rows":
        gaps[:, rng.random(shape[1]) < 0.1] = True
    else:
        gaps[::4, shape[1] // 2 if kind == "outage" else 0 :] = True
    return gaps


@pytest.mark.parametrize("kind", ["scattered", "rows", "outage", "sensors"])
def test_fill_beats_its_baselines_and_knows_its_error(kind):
    x = noisy(weather(), 0.2)
    gaps = gaps_like(kind, x.shape)
    result = fill_with_details(GRAPH, np.where(gaps, np.nan, x))
    (estimate,) = result.estimates.values()
    actual = rmse(result.values[gaps], x[gaps])
    assert np.array_equal(result.values[~gaps], x[~gaps]) and estimate.cells == gaps.sum()
    assert 0.6 < result.error / actual < 1.6
    if kind == "sensors":
        plain = np.broadcast_to(x[~gaps[:, 0]].mean(0), x.shape)
    else:
        plain = np.array(
            [np.interp(range(200), np.flatnonzero(~gap), row[~gap]) for row, gap in zip(x, gaps, strict=True)]
        )
    assert actual < (1.02 if kind == "rows" else 0.95) * rmse(plain[gaps], x[gaps])
    assert result.error <= min(estimate.baselines.values())
    assert sum(estimate.methods.values()) == pytest.approx(1)


def test_history_finds_twins_that_the_graph_does_not_show():
    x = np.random.default_rng(0).normal(size=(30, 200))
    x[:15] = 1000 - 50 * x[15:]
    mask = np.ones_like(x, bool)
    mask[0, 100:] = False
    assert rmse(fill(GRAPH, x, mask)[0], x[0]) < 5


def test_heights_help_where_they_matter():
    heights = np.random.default_rng(4).uniform(0, 1000, 30)
    x = weather(times=40) - heights[:, None] / 100
    mask = np.arange(30) % 5 > 0
    flat, hilly = (fill(Locations(POINTS, heights=known), x, mask) for known in (None, heights))
    assert rmse(hilly, x) < 0.6 * rmse(flat, x)


@pytest.mark.parametrize("shape", [(30, 200), (600, 1), (600, 4)])
def test_denoising_finds_the_noise_and_knows_its_error(shape):
    points = np.random.default_rng(0).random((shape[0], 2))
    x = weather(points, shape[1])
    y = noisy(x, 1.0)
    result = denoise_with_details(Locations(points), y)
    assert np.median(result.noise) == pytest.approx(1, rel=0.15)
    assert rmse(result.values, x) < 0.5 and result.error < 0.6


@pytest.mark.parametrize("size", [0, 0.03, 0.3, 3])
@pytest.mark.parametrize("kind", ["smooth", "white", "walk"])
def test_denoising_is_no_worse_than_doing_nothing(kind, size):
    white = np.random.default_rng(5).normal(size=(30, 200))
    x = {"smooth": weather(), "white": white, "walk": white.cumsum(1)}[kind]
    y = noisy(x, size)
    assert rmse(denoise(GRAPH, y), x) <= rmse(y, x) + 0.02 * x.std()


def test_a_given_noise_level_is_used():
    y = noisy(weather(), 1.0)
    np.testing.assert_array_equal(denoise(GRAPH, y, noise=0), y)
    partly = denoise(GRAPH, y, noise=np.arange(30) % 2)
    assert np.array_equal(partly[::2], y[::2]) and rmse(partly[1::2], weather()[1::2]) < 0.5


@pytest.mark.parametrize("clean", [fill, denoise])
def test_kelvin_and_celsius_agree(clean):
    y = noisy(weather(), 0.5).round(1)
    y[3], y[4, 50:90], y[:, 7] = np.nan, np.nan, np.nan
    np.testing.assert_allclose(clean(GRAPH, y + 273.15) - 273.15, clean(GRAPH, y), atol=1e-5)


def test_each_sensor_may_have_its_own_unit():
    x, units = weather(), 10.0 ** (np.arange(30)[:, None] % 5 - 2)
    assert rmse(denoise(GRAPH, noisy(x, 0.5) * units) / units, x) < 0.25
    gaps = gaps_like("outage", x.shape)
    assert rmse(fill(GRAPH, noisy(x, 0.1) * units, ~gaps) / units, x) < 0.2


def test_one_nan_affects_only_its_cell():
    y = noisy(weather(), 0.5)
    holed = y.copy()
    holed[5, 50] = np.nan
    assert np.flatnonzero(fill(GRAPH, holed) != y).tolist() == [5 * 200 + 50]
    assert rmse(denoise(GRAPH, holed), denoise(GRAPH, y)) < 0.05


def test_a_sensor_with_no_neighbours_gets_a_flagged_fallback():
    result = fill_with_details(lw.Graph.from_edges([0, 1], [1, 2], [3.0, 1.0], num_nodes=4), [1, np.nan, 5, np.nan])
    np.testing.assert_allclose(result.values, [1, 2, 5, 3])
    assert result.fallback.tolist() == [False, False, False, True]


def test_an_integer_mask_is_a_mask_and_an_integer_signal_gives_floats():
    path = lw.Graph.from_edges([0, 1], [1, 2])
    filled = fill(path, np.array([1, 99, 2]), np.array([1, 0, 1], np.uint8))
    assert filled.dtype == np.float64 and filled.tolist() == pytest.approx([1, 1.5, 2])
    assert fill(path, np.ma.masked_equal([1, 99, 2], 99)).tolist() == filled.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_tensors_keep_their_type_and_the_input_is_not_changed(dtype):
    x = torch.tensor([[1.0], [torch.nan], [2.0]], dtype=dtype, requires_grad=True)
    result = fill_with_details(lw.Graph.from_edges([0, 1], [1, 2], directed=True), x)
    assert torch.equal(result.values, torch.tensor([[1], [1.5], [2]], dtype=dtype)) and x[1].isnan()
    assert result.flagged.dtype == torch.bool


def test_spikes_and_faulty_stretches_are_flagged_but_shared_events_are_not():
    x = weather()
    x[:, 120] += 8
    y, faults = noisy(x, 0.2), np.zeros(x.shape, bool)
    faults[[2, 9, 20], [30, 31, 199]] = faults[14, 60:75] = True
    y[faults] += 25
    result = denoise_with_details(GRAPH, y)
    assert np.array_equal(result.flagged, faults) and np.array_equal(result.rejected, faults)
    assert abs(result.values - x).max() < 1.5
    y[9, 32] = np.nan
    filled = fill(GRAPH, y)
    assert np.array_equal(filled[faults], y[faults]) and abs(filled[9, 32] - x[9, 32]) < 1


def test_events_in_a_long_tail_are_flagged_but_replaced_only_on_request():
    x = weather() + 0.1 * np.random.default_rng(0).standard_t(2, (30, 200))
    result, strict = denoise_with_details(GRAPH, x), denoise_with_details(GRAPH, x, replace_flagged=True)
    kept = result.flagged & ~result.rejected
    assert np.median(abs(result.values - x)[kept]) < 0.5 < np.median(abs(strict.values - x)[kept])


def test_a_stuck_sensor_is_kept_and_misleads_no_other():
    x = weather()
    y = x.copy()
    neighbor = np.linalg.norm(POINTS - POINTS[0], axis=1).argsort()[1]
    y[0], y[0, 9], y[neighbor] = 0, np.nan, np.nan
    result = fill_with_details(GRAPH, y)
    assert np.flatnonzero(result.stuck).tolist() == [0] and not result.values[0].any()
    assert rmse(result.values[neighbor], x[neighbor]) < 1


def test_rain_stays_above_zero():
    x = (weather() - 11).clip(0)
    assert fill(GRAPH, x, ~gaps_like("outage", x.shape)).min() == 0


@pytest.mark.parametrize("seed", range(40))
def test_any_small_input_gives_finite_values(seed):
    rng = np.random.default_rng(seed)
    nodes, times = rng.choice([1, 2, 3, 12]), rng.choice([1, 2, 3, 9, 33, 70])
    graph = lw.Graph.from_edges(*rng.integers(0, nodes, (2, rng.integers(0, 3 * nodes))), num_nodes=nodes)
    where = Locations(rng.integers(0, 3, (nodes, 2))) if seed % 2 else graph
    x = rng.integers(0, rng.choice([1, 2, 100]), (nodes, times)) + 0.1
    mask = (rng.random(x.shape) < rng.choice([0.1, 0.6, 1])) & (rng.random((nodes, 1)) < 0.8)
    mask[0, 0] = True
    with np.errstate(divide="raise", invalid="raise"):
        filled, denoised = fill(where, x, mask), denoise(where, x, mask)
    assert np.array_equal(filled[mask], x[mask])
    assert abs(filled).max() < 1000 and abs(denoised).max() < 1000


def test_large_graphs_take_the_sparse_route():
    points = np.random.default_rng(0).random((2500, 2))
    x, mask = np.sin(6 * points).sum(1), np.linalg.norm(points - 0.5, axis=1) > 0.1
    result = fill_with_details(lw.Graph.from_points(points, 8), x, mask)
    assert "kriging" not in result.estimates["sensors"].methods
    assert rmse(result.values[~mask], x[~mask]) < 0.1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((GRAPH, np.ones((7, 30))), {}, "Transpose"),
        ((GRAPH, np.full(30, np.nan)), {}, "no readings"),
        ((GRAPH, np.full(30, 1e200)), {}, "the limit is 1e"),
        ((GRAPH, np.ones(30), np.arange(30)), {}, "mask must hold 1 or True"),
        ((GRAPH, np.ones((30, 2))), {"times": [1, 1]}, "each above the one before"),
        ((GRAPH, np.ones(30)), {"noise": [1, 2]}, "one for each node"),
        ((GRAPH.laplacian(), np.ones(30)), {}, "Pass the graph itself"),
        ((Locations(POINTS, heights=[1]), np.ones(30)), {}, "each of the 30 points"),
        ((GRAPH, np.ones((30, 4))), {}, "limit is 100"),
    ],
)
def test_errors(arguments, options, message, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELLS", 100)
    with pytest.raises(lw.InputError, match=message):
        denoise(*arguments, **options)


def test_months_are_evenly_spaced_times():
    filled = fill_with_details(lw.graph.path(2), [[1, np.nan, 3]] * 2, times=np.arange(3).astype("datetime64[M]"))
    np.testing.assert_allclose(filled.values[:, 1], 2)


def test_molene_temperature(data_dir):
    file = scipy.io.loadmat(data_dir / "molene/gsp_molene_data.mat", squeeze_me=True, struct_as_record=False)
    stations = file["gsp_molene_graphs"][1]
    graph, x = lw.Graph.from_points(stations.coordinates[:, :2], 5), stations.data[0]
    assert rmse(denoise(graph, noisy(x, 1.0)), x) < 0.9 * 0.66
    assert rmse(denoise(graph, noisy(x, 0.1)), x) < 0.1
