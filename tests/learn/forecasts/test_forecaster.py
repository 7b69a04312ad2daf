import json
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import lapwave as lw
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.forecasts.learners import LEARNERS

RING = lw.graph.ring(8)
HOURS = np.datetime64("2024-03-01T00") + np.arange(400)


def travelling(length, seed=0):
    """A daily wave, and disturbances that move round the ring."""
    x = np.random.default_rng(seed).normal(size=(8, length))
    for step in range(1, length):
        x[:, step] += 0.9 * np.roll(x[:, step - 1], 1)
    return 20 + x + 3 * np.sin(2 * np.pi * np.arange(length) / 24)


X = travelling(400)


def quick(horizon=3, **options):
    return lw.Forecaster(horizon, **{"model": "mix", "baselines": False} | options)


@pytest.fixture(scope="module")
def fitted():
    return lw.Forecaster(2).fit(RING, X[:, :150])


@pytest.fixture(scope="module")
def dated():
    return quick(model="linear").fit(RING, X[:, :300], times=HOURS[:300])


def test_it_nears_the_best_possible_error_and_credits_the_graph(fitted):
    origins = np.arange(149, 398)
    ahead = fitted.forecast(RING, X, origins=origins)
    truth = X[:, origins[:, None] + [1, 2]]
    # The noise has a variance of 1, and no sensor's own past says anything about its variance of 5.
    assert 0.95 < np.sqrt(np.mean((ahead.values - truth)[..., 0] ** 2)) < 1.35
    assert 0.85 < np.mean((ahead.lower <= truth) & (truth <= ahead.upper)) < 0.95
    assert fitted.summary_["verdict"].startswith("The graph helped")
    assert {entry["model"] for entry in fitted.summary_["leaderboard"]} > {"linear", "trees", "reservoir", "stgcn"}


def test_changing_later_readings_changes_no_earlier_forecast_or_choice(fitted):
    x = X[:, :150].copy()
    x[:, 135:] = np.random.default_rng(1).normal(30, 9, (8, 15))
    other = lw.Forecaster(2).fit(RING, x)
    is_earlier = fitted.backtest_.origins < 135
    assert 0 < is_earlier.sum() < len(is_earlier)
    first, second = (each.backtest_.forecasts for each in (fitted, other))
    np.testing.assert_array_equal(first[:, :, is_earlier], second[:, :, is_earlier])
    assert (first[:, :, ~is_earlier] != second[:, :, ~is_earlier]).all()
    assert other.summary_["scores"]["validation"] == fitted.summary_["scores"]["validation"]
    assert other.histories_ == fitted.histories_


@pytest.mark.parametrize("seed", range(4))
def test_no_reading_of_the_test_changes_what_was_forecast_before_it(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.integers(30, 300))
    cut = int(rng.integers(int(0.8 * length), length))
    x = np.where(rng.random((8, length)) < 0.1, np.nan, travelling(length, seed))
    changed = np.hstack([x[:, :cut], rng.normal(10, 9, (8, length - cut))])
    model = quick(int(rng.integers(1, 12)), model="linear")
    first, second = (clone(model).fit(RING, each, times=HOURS[:length]).backtest_ for each in (x, changed))
    is_earlier = first.origins < cut
    np.testing.assert_array_equal(first.forecasts[:, :, is_earlier], second.forecasts[:, :, is_earlier])


def test_the_printed_errors_are_those_of_the_backtest(fitted):
    origins, (values, lower, upper) = fitted.backtest_
    np.testing.assert_array_equal(origins, np.arange(119, 149))
    summary = fitted.summary_
    truth = np.pad(X[:, :150], ((0, 0), (0, 1)), constant_values=np.nan)[:, origins[:, None] + [1, 2]]
    methods = [summary, summary["baselines"]["last value"], summary["baselines"]["last season"]]
    for scores, guesses in zip(
        methods, (values, X[:, origins, None], X[:, origins[:, None] + [-23, -22]]), strict=True
    ):
        printed = [scores["scores"]["test"][f"rmse@{lead}"] for lead in (1, 2)]
        np.testing.assert_allclose(printed, np.sqrt(np.nanmean((guesses - truth) ** 2, (0, 1))), rtol=1e-5)
    is_inside = (lower <= truth) & (truth <= upper)
    assert summary["scores"]["test"]["coverage"] == pytest.approx(is_inside[~np.isnan(truth)].mean())


def test_an_origin_gives_what_predict_gives_had_x_ended_there(fitted):
    x = travelling(1500, 1)
    rolled = fitted.forecast(RING, x, origins=[3, 200, 1400]).values
    for place, origin in enumerate([3, 200, 1400]):
        np.testing.assert_allclose(rolled[:, place], fitted.predict(RING, x[:, : origin + 1]), atol=1e-4)


@pytest.mark.parametrize("model", LEARNERS)
def test_each_model_is_saved_whole(model, tmp_path):
    estimator = quick(model=model).fit(RING, X[:, :40], times=HOURS[:40])
    estimator.save(tmp_path)
    expected = estimator.forecast(RING, X[:, 40:50], times=HOURS[40:50])
    for other in lw.load(tmp_path), pickle.loads(pickle.dumps(estimator)):
        assert (other.get_params(), other.summary_) == (estimator.get_params(), estimator.summary_)
        np.testing.assert_equal(other.forecast(other.graph_, X[:, 40:50], times=HOURS[40:50]), expected)


def test_saved_trees_forecast_as_those_of_the_backtest():
    from lapwave.learn.forecasts.learners import RECIPES, TreeLearner, in_blocks
    from lapwave.learn.forecasts.readings import Readings
    from lapwave.learn.forecasts.task import ForecastTask

    task = ForecastTask(Readings(X[:, :100], RING), 3, [], 0.9)
    fit = TreeLearner(RECIPES["trees"], True, 0).fit(*task.inputs.before(60, task.truth), 10, None, np.inf)
    cases = task.inputs.cases
    torch.testing.assert_close(in_blocks(fit.network.module, cases, RING), fit.outputs(cases, RING))


def test_it_has_the_habits_of_the_other_estimators(fitted):
    assert fitted.summary_.keys() == Summary.__annotations__.keys()
    assert json.loads(json.dumps(fitted.summary_, allow_nan=False)) == fitted.summary_
    with pytest.raises(NotFittedError):
        clone(fitted).predict(RING, X)
    ahead = fitted.predict(RING, torch.tensor(X, dtype=torch.float32))
    assert (ahead.dtype, ahead.shape) == (torch.float32, (8, 2))


@pytest.mark.parametrize("start", [250, 300, 305])
def test_newer_readings_join_those_that_the_model_remembers(dated, start):
    whole = X[:, :310].copy()
    whole[:, 300:start] = np.nan
    ahead = dated.forecast(RING, X[:, start:310], times=HOURS[start:310])
    np.testing.assert_allclose(ahead.values, dated.predict(RING, whole, times=HOURS[:310]))
    np.testing.assert_array_equal(ahead.times, HOURS[310:313])


def test_remembered_readings_do_not_reach_an_earlier_forecast(dated):
    forgetful = pickle.loads(pickle.dumps(dated))
    forgetful.recent_[:, 100:] = 0
    np.testing.assert_array_equal(
        *(each.predict(RING, X[:, 90:100], times=HOURS[90:100]) for each in (dated, forgetful))
    )


def test_constant_dead_and_late_sensors():
    x = X[:, :120].copy()
    x[0] = 7.1
    x[2] = np.nan
    x[5, :110] = np.nan
    x[6, :119] = np.nan
    values, lower, upper, _ = quick(model="linear").fit(RING, x).forecast(RING, x)
    assert (np.stack([values, lower, upper])[:, 0] == 7.1).all()
    np.testing.assert_allclose(values[2], values[[1, 3]].mean(0))
    assert (values[6] == X[6, 119]).all() and (upper[6] - lower[6] > 10).all()
    assert (abs(values[5] - 20) < 10).all() and (lower <= values).all() and (values <= upper).all()


@pytest.mark.parametrize(
    ("signal", "tolerance"),
    [
        (lambda t: 0 * t, 0),
        (lambda t: 1e9 + t / 2, 1e-3),
        (lambda t: 5.5 - t / 7.5, 1e-3),
        (lambda t: t % 7 + t / 4, 0.25),
    ],
    ids=["zeros", "a line with an offset", "a line through 0", "a season on a trend"],
)
def test_exact_patterns_go_on(signal, tolerance):
    x = np.tile(signal(np.arange(44.0)), (8, 1))
    np.testing.assert_allclose(quick(4).fit(RING, x[:, :40]).predict(RING, x[:, :40]), x[:, 40:], 0, tolerance)


def test_rare_counts_are_never_forecast_below_zero_and_are_covered():
    x = np.random.default_rng(0).poisson(0.3, (8, 500))
    ahead = quick(1, model="linear").fit(RING, x[:, :150]).forecast(RING, x, origins=np.arange(149, 499))
    assert ahead.lower.min() == 0 and np.sqrt(np.mean((ahead.values - 0.3) ** 2)) < 0.1
    assert 0.85 < np.mean((ahead.lower[..., 0] <= x[:, 150:]) & (x[:, 150:] <= ahead.upper[..., 0])) < 0.95


def test_the_unit_changes_nothing_and_a_code_is_a_gap():
    x = X[:, :100].copy()
    x[3, [20, 50, 99]] = np.nan
    plain = quick().fit(RING, x).predict(RING, x)
    np.testing.assert_allclose(quick().fit(RING, x * 1e-9).predict(RING, x * 1e-9), plain * 1e-9, rtol=1e-4)
    coded = np.nan_to_num(x, nan=-999)
    model = quick().fit(RING, coded)
    np.testing.assert_array_equal(model.predict(RING, coded), plain)
    assert "-999" in model.summary_["warnings"][0]


def test_a_few_new_rows_have_the_codes_of_the_old_and_a_burst_is_none():
    counts = np.random.default_rng(0).geometric(0.02, (8, 60)) * 2.0
    counts[3, [20, 30, 40]] = -9
    model = quick().fit(RING, counts, times=np.arange(60))
    row = np.array([[np.nan, 1, 2, 3, 4, 5, 6, 99]]).T
    expected = model.set_params(as_given=True).predict(RING, row, times=[60])
    model.set_params(as_given=False)
    np.testing.assert_array_equal(model.predict(RING, np.nan_to_num(row, nan=-9), times=[60]), expected)


def test_intervals_of_a_short_record_follow_its_errors():
    x = np.random.default_rng(0).normal(size=(8, 90))
    x[:, 60:] *= 0.3
    ahead = quick(1).fit(RING, x[:, :60]).forecast(RING, x, origins=np.arange(74, 89))
    assert 0.85 < np.mean((ahead.lower[..., 0] <= x[:, 75:]) & (x[:, 75:] <= ahead.upper[..., 0])) < 0.98


def test_the_least_that_can_be_forecast():
    model = lw.Forecaster(5).fit(lw.Graph.from_edges([], [], num_nodes=1), X[:1, :10])
    assert np.isfinite(model.forecast(model.graph_, X[:1, :10])[:3]).all()
    assert np.isfinite(model.predict(model.graph_, X[:1, :1])).all()
    assert "no edges" in model.summary_["verdict"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: quick(0).fit(RING, X), "`horizon` must be above 0"),
        (lambda _: quick(21).fit(RING, X[:, :40]), "`horizon=20` or less"),
        (lambda _: quick(1).fit(RING, X[:, :9]), "takes 10 times"),
        (lambda _: quick(level=90).fit(RING, X), "between 0 and 1"),
        (lambda _: quick(model="gcn").fit(RING, X), "stgcn"),
        (lambda _: quick().fit(RING, X.T), "Transpose"),
        (lambda model: model.predict(lw.graph.ring(5), X[:5], times=HOURS), "has 8 sensors"),
        (lambda model: model.forecast(RING, X[:, :3], times=HOURS[:3]), "readings of 10 steps"),
        (lambda model: model.predict(RING, X), "needs the readings' dates"),
        (lambda model: model.predict(RING, X[:, ::24], times=HOURS[::24]), "24 of the model's steps apart"),
        (lambda model: model.forecast(RING, X, times=HOURS, origins=[5, 400]), "from 0 to 399"),
    ],
)
def test_bad_input_is_named(dated, call, message):
    with pytest.raises(lw.InputError, match=message):
        call(dated)
