import numpy as np
import pytest

import lapwave as lw
from lapwave.learn.forecasts.clock import Clock, calendar, checked_times
from lapwave.learn.forecasts.readings import Readings

PAIR = lw.graph.path(2)


def dates(*texts):
    return np.array(texts, "datetime64[us]")


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (dates("2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30"), ["2024-05-31", "2024-06-30"]),
        (dates("2023-11-15", "2023-12-15", "2024-01-15"), ["2024-02-15", "2024-03-15"]),
        (dates("2022-12-28", "2023-01-28", "2023-02-28"), ["2023-03-28", "2023-04-28"]),
        (dates("2023-01-01", "2023-04-01", "2023-07-01", "2023-10-01"), ["2024-01-01", "2024-04-01"]),
        (dates("2021-01-01", "2022-01-01", "2023-01-01", "2024-01-01"), ["2025-01-01", "2026-01-01"]),
        (dates("2024-01-01", "2024-01-29", "2024-02-26"), ["2024-03-25", "2024-04-22"]),
        (np.busday_offset("2024-01-01", np.arange(20)).astype("datetime64[us]"), ["2024-01-29", "2024-01-30"]),
        (dates("2024-01-01T22", "2024-01-01T23", "2024-01-02T03"), ["2024-01-02T04", "2024-01-02T05"]),
    ],
    ids=["month ends", "months", "the 28th", "quarters", "years", "four weeks", "working days", "hours with a hole"],
)
def test_the_times_that_follow(times, following):
    np.testing.assert_array_equal(Clock.of(times).shifted(times[-1], np.array([1, 2])), dates(*following))


def test_a_jittering_clock_keeps_its_steps():
    steps = np.delete(np.arange(3000), [7, 8, 500])
    times = 300 * steps + np.random.default_rng(0).uniform(-20, 20, len(steps))
    np.testing.assert_array_equal(Clock.of(times).places(times), steps)


def test_absent_steps_are_gaps_and_the_latest_reading_on_a_step_counts():
    times = np.array([0, 1, 2, 2.5, 3, 5, 6])
    values = np.array([[0, 1, 2, 9, 3, 5, 6], [0, 1, 2, np.nan, 3, 5, 6]])
    even = Readings.on_steps(values, PAIR, times, Clock.of(times)).values
    np.testing.assert_array_equal(even, [[0, 1, 9, 3, np.nan, 5, 6], [0, 1, 2, 3, np.nan, 5, 6]])


def test_a_stray_time_is_named():
    times = np.append(np.arange(20.0), 1e9)
    with pytest.raises(lw.InputError, match="Correct a stray time"):
        Readings.on_steps(np.ones((2, 21)), PAIR, times, Clock.of(times))


@pytest.mark.parametrize("times", [[1, 2], [1, 3, 2], [1, 2, np.nan], ["a", "b", "c"]])
def test_bad_times_are_refused(times):
    with pytest.raises(lw.InputError, match="each of the 3 columns"):
        checked_times(times, 3)


def test_the_calendar_knows_the_hour_and_the_weekend():
    columns = calendar(dates("2024-01-05T06", "2024-01-06T12", "2024-01-08T00"), ["day", "week"])
    np.testing.assert_allclose(columns[:, :2], [[1, 0], [0, -1], [0, 1]], atol=1e-9)
    assert columns[:, -1].tolist() == [0, 1, 0]
