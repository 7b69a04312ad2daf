from dataclasses import fields

import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.learn.forecasts import simple
from lapwave.learn.forecasts.encoding import Encoding
from lapwave.learn.forecasts.leaders import find_leaders
from lapwave.learn.forecasts.periods import find_periods
from lapwave.learn.forecasts.readings import Readings
from lapwave.signal.cleaning.geometry import Geometry

RING = lw.graph.ring(5)


@pytest.mark.parametrize("seed", range(12))
def test_no_input_reads_a_time_after_its_origin(seed):
    rng = np.random.default_rng(seed)
    periods = [[], [2.0], [7.0, 28.0], [12.375], [52.18], [130.0]][seed % 6]
    encoding = Encoding(int(rng.choice([1, 5, 60, 135])), periods, [], rng.integers(5, size=(5, 3)))
    x = np.where(rng.random((5, 420)) < 0.2, np.nan, rng.poisson(5, (5, 420)))
    x[0, :300] = np.nan
    cut = int(rng.integers(1, 410))
    changed = x.copy()
    changed[:, cut:] = rng.normal(0, 1e4, (5, 420 - cut))
    origins = np.unique([0, cut // 2, cut - 1])
    cases = [encoding.cases(Readings(each, RING), origins) for each in (x, changed, x[:, :cut])]
    for field in fields(cases[0]):
        first, *others = (getattr(each, field.name) for each in cases)
        for other in others:
            torch.testing.assert_close(other, first, rtol=0, atol=0, equal_nan=True)


def test_simple_forecasts_are_their_formulas():
    x = np.random.default_rng(0).normal(size=(40, 1))
    x[33] = np.nan
    found = [each[0, :, 0] for each in simple.simple_forecasts(simple.Past(x), x, np.array([35]), [5.0], 7)]
    x = x[:, 0]
    means = [x[35], np.nanmean(x[33:36]), np.nanmean(x[26:36]), np.nanmean(x[:36])]
    np.testing.assert_allclose(np.concatenate(found[:4]), means)
    np.testing.assert_allclose(found[5], x[35] + np.arange(1, 8) * (np.nanmean(x[28:36]) - x[20:28].mean()) / 8)
    # The gap is bridged by the season before, and the leads beyond a period start the season again.
    np.testing.assert_allclose(found[simple.LAST_SEASON], x[[31, 32, 28, 34, 35, 31, 32]])
    seasons = [x[:36][(35 + lead) % 5 :: 5] for lead in range(1, 8)]
    np.testing.assert_allclose(found[simple.LAST_SEASON + 1], list(map(np.nanmedian, seasons)))
    np.testing.assert_allclose(found[simple.LAST_SEASON + 2], list(map(np.nanmean, seasons)))
    assert len(found) == simple.how_many([5.0])


@pytest.mark.parametrize(
    ("signal", "length", "periods"),
    [
        (lambda t: np.sin(2 * np.pi * t / 52), 90, [52]),
        (lambda t: np.sin(2 * np.pi * t / 17) + t / 10, 100, [17]),
        (lambda t: np.sin(2 * np.pi * t / 24) * np.where(t // 24 % 7 > 4, 0.2, 1), 900, [24, 168]),
        (lambda t: 0 * t, 300, []),
        (lambda t: t / 5, 300, []),
    ],
    ids=["under two seasons", "a trend", "days and weeks", "noise", "a line"],
)
def test_periods_are_found_through_noise_and_gaps(signal, length, periods):
    rng = np.random.default_rng(0)
    x = signal(np.arange(length)) + rng.normal(0, 0.2, (8, length))
    assert find_periods(np.where(rng.random(x.shape) < 0.1, np.nan, x)) == periods


def test_changes_that_bounce_back_have_no_period_but_an_alternation_has():
    noise = np.random.default_rng(0).normal(size=(8, 501))
    assert find_periods(np.diff(noise)) == []
    assert find_periods(noise + 2 * (np.arange(501) % 2)) == [2]


def test_a_sensor_that_runs_ahead_is_found_two_hops_away():
    x = np.random.default_rng(0).normal(size=(8, 200))
    x[0, 1:] += 2 * x[2, :-1]
    assert find_leaders(x, Geometry.of(lw.graph.ring(8)), 1)[0, 0] == 2
