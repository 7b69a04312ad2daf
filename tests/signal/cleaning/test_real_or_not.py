"""What is real stays, and what only stands for a gap goes."""

import numpy as np
import pytest

import lapwave as lw
from benchmarks.accuracy.signals import KINDS, is_harm, load, sweep_errors
from lapwave.signal import denoise_with_details, fill_with_details
from lapwave.signal.cleaning.codes import find_outages
from lapwave.signal.cleaning.geometry import Geometry

POINTS = np.random.default_rng(0).random((12, 2))
GRAPH = lw.Graph.from_points(POINTS, 4)
WAVE = np.sin(3 * POINTS[:, :1] + np.arange(400) / 9)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.mark.parametrize("kind", KINDS)
def test_denoising_does_no_harm_on_the_sweep(kind):
    assert [seed for seed in range(4) if is_harm(*sweep_errors(kind, seed))] == []


def test_bursts_of_rain_stay():
    rng = np.random.default_rng(0)
    rain = (rng.lognormal(0, 1, (12, 2000)) * (rng.random((12, 2000)) < 0.02)).round(1)
    rain[3, 700] = 36.1
    result = denoise_with_details(GRAPH, rain)
    np.testing.assert_array_equal(result.values, rain)
    assert result.flagged[3, 700] and np.isnan(result.error)


@pytest.mark.parametrize("rate", [3, 20, 500])
def test_counts_are_not_taken_for_noise(rate):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rate * (1 + 0.5 * WAVE))
    noisy = counts + rng.normal(0, 0.83, counts.shape)
    result = denoise_with_details(GRAPH, noisy)
    assert rmse(result.values, counts) <= rmse(noisy, counts) and np.isnan(result.error)


@pytest.mark.parametrize("code", [0, 999.9, 65535, -127, 999999])
def test_outages_are_gaps_whatever_their_code(code):
    rng = np.random.default_rng(0)
    truth = 55 + 10 * WAVE + rng.normal(0, 0.5, WAVE.shape)
    outages = np.repeat(rng.random((12, 40)) < 0.08, 10, axis=1)
    result = fill_with_details(GRAPH, np.where(outages, code, truth))
    assert np.array_equal(result.codes, outages) and rmse(result.values[outages], truth[outages]) < 1


def test_real_zeros_are_no_outage():
    rng = np.random.default_rng(0)
    smooth = 55 + 10 * WAVE
    signals = {
        "counts": rng.poisson(8 + 7 * WAVE),
        "one miss": np.where(np.arange(WAVE.size).reshape(WAVE.shape) == 12, 0, rng.poisson(14 + 9 * WAVE).clip(1)),
        "drizzle": (WAVE + 0.8).clip(0),
        "frost": (10 * WAVE).round(),
        "machines": rng.normal(50, 1, WAVE.shape) * np.repeat(rng.random((12, 40)) > 0.1, 10, axis=1),
        "pumps": smooth * np.repeat(rng.random((12, 40)) > 0.5, 10, axis=1),
        "sundays": smooth * (np.arange(400) % 7 > 0),
        "holidays": smooth.round() * (rng.random(400) > 0.03),
    }
    geometry, times = Geometry.of(GRAPH), np.arange(400.0)
    assert [name for name, x in signals.items() if find_outages(geometry, 1.0 * x, times)[0].any()] == []


def test_outages_of_los_loop(data_dir):
    _, speeds, places = load(data_dir, "los-loop")
    outages = np.repeat(np.random.default_rng(0).random((207, 84)) < 0.08, 24, axis=1)
    geometry = Geometry.of(lw.signal.Locations(places, "haversine"))
    assert np.array_equal(find_outages(geometry, speeds * ~outages, np.arange(2016.0))[0], outages)


def test_a_fault_that_keeps_its_size_is_replaced_but_bursts_of_all_sizes_stay():
    rng = np.random.default_rng(0)
    hit = rng.random(WAVE.shape) < 0.01
    readings = WAVE + rng.normal(0, 0.05, WAVE.shape)
    assert np.array_equal(denoise_with_details(GRAPH, readings + 3.4 * hit).rejected, hit)
    assert not denoise_with_details(GRAPH, readings + rng.exponential(5, hit.shape) * hit).rejected.any()
