"""Labels whose windows overlap are neither inputs nor training cases of each other."""

import numpy as np
import polars as pl
import pytest
from shop import START

import lapwave as lw
from lapwave.data.splits import split_cases
from lapwave.learn.tables.overlap import separate, window_length

QUICK = {"model": "mlp", "epochs": 1, "baselines": False, "device": "cpu"}


def snapshots(every, horizon, dates, customers=200, rates=(1.0,)):
    """Each label's customer and day, and whether no order follows within the `horizon`."""
    rng = np.random.default_rng(0)
    days = every * np.arange(dates)
    orders = rng.poisson(0.7 / horizon * np.resize(rates, (customers, 1)), (customers, days[-1] + horizon + 1))
    totals = orders.cumsum(axis=1)
    is_gone = totals[:, days + horizon] == totals[:, days]
    return np.arange(customers).repeat(dates), np.tile(days, customers).astype(float), is_gone.ravel()


@pytest.mark.parametrize("rates", [(1.0,), (0.3, 2.0)])
@pytest.mark.parametrize(
    ("every", "horizon", "dates", "low", "high"),
    [(7, 90, 40, 75, 125), (30, 60, 12, 45, 90), (30, 30, 12, 0, 0), (60, 30, 5, 0, 0), (7, 365, 10, np.inf, np.inf)],
)
def test_the_length_of_a_window_shows_in_one_customers_labels(every, horizon, dates, low, high, rates):
    customers, days, is_gone = snapshots(every, horizon, dates, rates=rates)
    assert low <= window_length(customers, days, is_gone[:, None].astype(float)) <= high


def test_labels_that_never_change_or_never_recur_share_no_window():
    customers, days, is_gone = snapshots(7, 90, 10)
    assert window_length(customers, days, customers[:, None] % 2.0) == 0
    assert window_length(np.arange(len(days)), days, is_gone[:, None].astype(float)) == 0


@pytest.mark.parametrize(("dates", "apart"), [(150, (False, False)), (35, (False, True)), (12, (True, True))])
def test_no_window_of_a_customer_reaches_into_a_later_part(dates, apart):
    customers, days, is_gone = snapshots(7, 90, dates, 30)
    by_time = split_cases(is_gone, np.ones(len(days), bool), None, 0, times=days)
    (train, validation, test), *found = separate(by_time, customers, days, 90, 0)
    assert tuple(found) == apart and min(map(len, (train, validation, test))) > 0
    assert days[np.union1d(train, validation)].max() < days[test].min()
    for first, second in (train, validation), (train, test), (validation, test):
        is_same = customers[first, None] == customers[second]
        assert (days[second] - days[first, None] >= 90)[is_same].all()


def test_a_table_of_labels_gets_a_gap_and_is_an_input_only_under_a_delay():
    customers, days, is_gone = snapshots(7, 90, 40, 100)
    tables = {"customers": pl.DataFrame({"customer_id": np.arange(100), "age": np.arange(100) % 37})}
    labels = pl.DataFrame({"customer_id": customers, "date": START + days.astype(int), "gone": is_gone})
    schema = lw.read_tables(tables, labels, target="gone").schema
    for delay in 0, 90:
        schema["target"]["delay"] = delay
        data = lw.read_tables(tables, labels, target="gone", schema=schema)
        model = lw.TableClassifier(**QUICK).fit(data)
        assert any("known labels" in path.name for path in model.preprocessing_.paths) == bool(delay)
        train, validation, test = (data.dataset.cases.times[part] for part in model.split_)
        assert test.min() - max(train.max(), validation.max()) >= np.timedelta64(delay or 75, "D")
        assert any("not learnt from" in remark for remark in model.summary_["remarks"])
