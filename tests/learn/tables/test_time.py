"""A case sees only what is dated before it."""

import numpy as np
import polars as pl
import pytest
import torch
from shop import START, shop

import lapwave as lw
from lapwave.learn.tables.history import History, Totals
from lapwave.learn.tables.known import Staleness
from lapwave.learn.tables.task import TableTask

CPU = torch.device("cpu")
QUICK = {"model": "mlp", "epochs": 1, "baselines": False, "device": "cpu"}
TABLES, LABELS = shop()
PAID = TABLES | {"orders": TABLES["orders"].with_columns(late=(pl.col("id") * pl.col("customer_id") % 3 == 0))}


def inputs(model, data):
    """In the order of the user's rows."""
    return model.encode(data.dataset, CPU).features[data.dataset.rows.numbers]


def figure(model, data, path, column, detail):
    """One input of each case before its scaling, or NaN."""
    start = 0
    for each in model.preprocessing_.paths:
        names = list(zip(each.columns, each.details, strict=True))
        if each.name == path:
            place = names.index((column, detail))
            values = inputs(model, data)[:, start + place]
            return np.where(values == -9, np.nan, values * each.scale[place] + each.center[place])
        start += len(names)
    raise KeyError(path)


def tampered(tables, moment, rng):
    """With the orders from a moment on, and their items, deleted, changed or added to at random."""
    orders = tables["orders"]
    is_late = orders["placed"] >= moment
    late = orders.filter(is_late).sample(fraction=0.7, seed=int(rng.integers(99)))
    late = late.with_columns(
        pl.col("customer_id").shuffle(1),
        pl.col("amount") * -1.5,
        pl.col("placed") + pl.duration(days=pl.col("id") % 90),
    )
    if "late" in late:
        late = late.with_columns(~pl.col("late"))
    added = late.with_columns(pl.col("id") + 10_000)
    of_late = pl.col("order_id").is_in(orders.filter(is_late)["id"].implode())
    items = tables["items"]
    changed = (
        items.filter(of_late)
        .sample(fraction=0.8, seed=1)
        .with_columns(pl.col("sku").shuffle(2), quantity=pl.lit(77, pl.Int64))
    )
    return tables | {
        "orders": pl.concat([added, orders.filter(~is_late), late]),
        "items": pl.concat([changed, items.filter(~of_late)]),
    }


@pytest.fixture(scope="module")
def churn():
    return lw.TableClassifier(**QUICK).fit(lw.read_tables(TABLES, LABELS, target="gone"))


@pytest.mark.parametrize("day", [200, 300, 400])
def test_later_rows_change_nothing_in_a_labels_inputs(churn, day):
    moment = (START + day).item()
    before = inputs(churn, lw.read_tables(TABLES, LABELS, rules=churn.tables_))
    changed = tampered(TABLES, moment if day < 400 else (START + 390).item(), np.random.default_rng(day))
    labels = LABELS.with_columns(gone=pl.when(pl.col("date") >= moment).then(1 - pl.col("gone")).otherwise("gone"))
    after = inputs(churn, lw.read_tables(changed, labels, rules=churn.tables_))
    is_early = (LABELS["date"] <= moment if day < 400 else LABELS["date"] < moment).to_numpy()
    np.testing.assert_array_equal(after[is_early], before[is_early])
    assert (after[~is_early] != before[~is_early]).any()


def test_later_rows_change_nothing_in_an_events_inputs():
    model = lw.TableClassifier(**QUICK).fit(lw.read_tables(PAID, target="late"))
    assert any("known labels" in path.name for path in model.preprocessing_.paths)
    before = inputs(model, lw.read_tables(PAID, rules=model.tables_))
    rng = np.random.default_rng(0)
    for day in rng.integers(20, 380, 4):
        changed = tampered(PAID, (START + day).item(), rng)
        after = inputs(model, lw.read_tables(changed, rules=model.tables_))
        kept, same = ((each["orders"]["placed"] < (START + day).item()).to_numpy() for each in (changed, PAID))
        np.testing.assert_array_equal(after[kept], before[same])


def test_later_edges_change_nothing_in_an_edges_inputs():
    rng = np.random.default_rng(0)
    ends = {"from": rng.integers(30, size=600), "to": rng.integers(30, size=600)}
    edges = pl.DataFrame(ends | {"step": np.arange(600) // 3, "sum": rng.normal(size=600), "y": rng.normal(size=600)})
    model = lw.TableRegressor(**QUICK).fit(lw.read_graph(edges, target="y", time="step"))
    before = inputs(model, lw.read_graph(edges, rules=model.tables_))
    late = edges[300:].sample(200, seed=0).with_columns(pl.col("to").shuffle(0) + 5, pl.col("sum", "y") * 3)
    after = inputs(model, lw.read_graph(pl.concat([edges[:300], late]), rules=model.tables_))
    np.testing.assert_array_equal(after[:300], before[:300])


def test_rows_after_the_validation_change_nothing_in_the_model_that_is_scored(churn, monkeypatch):
    monkeypatch.setattr(TableTask, "learnt_parts", property(lambda task: task.scored_parts))
    changed = tampered(TABLES, (START + 350).item(), np.random.default_rng(0))
    labelled = [lw.read_tables(tables, LABELS, target="gone") for tables in (TABLES, changed)]
    scored, other = (lw.TableClassifier(**QUICK).fit(each) for each in labelled)
    scored.held_out_ = other.held_out_ = None
    data = lw.read_tables(TABLES, LABELS, rules=churn.tables_)
    np.testing.assert_array_equal(other.estimate(data), scored.estimate(data))
    assert scored.summary_["test"] == churn.summary_["test"]
    times = data.dataset.cases.times
    assert times[churn.split_.train].max() < times[churn.split_.validation].min() < times[churn.split_.test].min()


def test_figures_are_those_of_joins(churn):
    data = lw.read_tables(TABLES, LABELS, rules=churn.tables_)
    earlier = LABELS.with_row_index().join(TABLES["orders"], on="customer_id").filter(pl.col("placed") < pl.col("date"))
    items = earlier.join(TABLES["items"], left_on="id", right_on="order_id")
    items = items.join(TABLES["products"], left_on="sku", right_on="code")

    def by_case(rows, value):
        found = pl.DataFrame({"index": range(len(LABELS))}).join(rows.group_by("index").agg(v=value), "index", "left")
        return found.sort("index")["v"].to_numpy().astype(float)

    counts = np.nan_to_num(by_case(earlier, pl.len()))
    np.testing.assert_allclose(
        np.expm1(figure(churn, data, "customers → orders", "number of rows", "all")), counts, 1e-4, 1e-4
    )
    days = by_case(earlier, (pl.col("date") - pl.col("placed")).dt.total_days().min())
    np.testing.assert_allclose(
        np.sinh(figure(churn, data, "customers → orders", "its date", "latest")) / 24, days, 1e-4
    )
    share = by_case(items, (pl.col("aisle") == "toys").mean())
    np.testing.assert_allclose(
        figure(churn, data, "customers → items", "sku → aisle", "= toys mean, all"), share, atol=1e-5
    )


def test_totals_are_those_of_loops():
    rng = np.random.default_rng(0)
    parents = rng.integers(-1, 6, 200)
    times = np.where(rng.random(200) < 0.1, np.nan, rng.integers(30, size=200))
    values = np.where(rng.random(200) < 0.3, np.nan, rng.normal(size=200))
    asked, moments = rng.integers(-1, 8, 80), rng.integers(32, size=80).astype(float)
    history = History(parents, times)
    totals = Totals(history, values)
    whole = history.before(asked, moments)
    recent = history.since(whole, asked, moments - 5)
    found = [totals.mean(whole), totals.extreme(whole, -1), totals.extreme(whole, 1), totals.mean(recent)]
    found.append(totals.mean(history.latest(whole)))
    for parent, moment, *figures in zip(asked, moments, *found, strict=True):
        seen = (parents == parent) & (parent >= 0) & (times < moment)
        last = times == times[seen].max(initial=-1)
        chosen = [seen, seen, seen, seen & (times >= moment - 5), seen & last]
        cells = [values[rows & ~np.isnan(values)] for rows in chosen]
        rules = np.mean, np.min, np.max, np.mean, np.mean
        expected = [rule(each) if len(each) else np.nan for rule, each in zip(rules, cells, strict=True)]
        np.testing.assert_allclose(figures, expected, atol=1e-4)


def test_a_row_of_the_same_day_with_no_clock_is_not_before_a_case():
    noon = LABELS.with_columns(pl.col("date").cast(pl.Datetime) + pl.duration(hours=12))
    model = lw.TableClassifier(**QUICK).fit(lw.read_tables(TABLES, noon, target="gone"))
    counts = [
        figure(model, lw.read_tables(TABLES, each, rules=model.tables_), "customers → orders", "number of rows", "all")
        for each in (noon, LABELS)
    ]
    np.testing.assert_array_equal(*counts)


def test_training_cases_see_labels_as_stale_as_the_open_cases_do():
    moments = np.arange(1000.0)
    lags = moments - Staleness.of(moments[:900], moments).cutoffs(moments)
    assert lags[:900].min() > 0 and 90 < lags[:900].max() <= 100 and abs(lags[:900].mean() - 50) < 5
    assert not (moments - Staleness.of(moments, moments).cutoffs(moments)).any()


def test_a_delay_hides_the_latest_labels_and_an_outcome_its_own_row():
    schema = lw.read_tables(PAID, target="late").schema
    schema["target"] |= {"delay": 30, "outcomes": ["amount"]}
    data = lw.read_tables(PAID, target="late", schema=schema)
    model = lw.TableClassifier(**QUICK).fit(data)
    ages = np.sinh(figure(model, data, "orders → customers → known labels", "its date", "latest")) / 24
    assert 30 < np.nanmin(ages) < 32
    columns = {path.name: path.columns for path in model.preprocessing_.paths}
    assert all(name.endswith("known labels") for name in columns if "amount" in columns[name])
    assert "amount" in columns["orders → customers → known labels"]


def with_outcomes(orders, **target):
    """`refund`, and the key `agent_id`, are known only afterwards."""
    tables = PAID | {"orders": orders, "agents": pl.DataFrame({"agent_id": np.arange(4), "rank": [3, 1, 4, 9]})}
    schema = lw.read_tables(tables, target="late").schema
    schema["tables"]["orders"]["keys"]["agent_id"] = "agents"
    schema["target"] |= {"outcomes": ["refund", "agent_id"], **target}
    return tables, lw.TableClassifier(**QUICK).fit(lw.read_tables(tables, target="late", schema=schema))


REFUNDED = PAID["orders"].with_columns(refund=pl.col("amount") * (pl.col("late") - 0.5), agent_id=pl.col("id") % 4)


def other_outcomes(tables, is_changed):
    changes = {"refund": -3 * pl.col("refund"), "agent_id": 3 - pl.col("agent_id")}
    columns = {name: pl.when(is_changed).then(new).otherwise(name) for name, new in changes.items()}
    return tables | {"orders": tables["orders"].with_columns(**columns)}


def test_outcomes_within_the_delay_change_nothing_in_an_events_inputs():
    tables, model = with_outcomes(REFUNDED, delay=30)
    changed = other_outcomes(tables, pl.col("placed") >= (START + 200).item())
    before, after = (inputs(model, lw.read_tables(each, rules=model.tables_)) for each in (tables, changed))
    is_early = (REFUNDED["placed"] <= (START + 230).item()).to_numpy()
    np.testing.assert_array_equal(after[is_early], before[is_early])
    assert (after[~is_early] != before[~is_early]).any()
    times = REFUNDED["placed"].to_numpy()
    assert times[model.split_.test].min() - times[model.split_.validation].max() >= np.timedelta64(30, "D")


def test_without_dates_no_path_leads_back_to_a_rows_own_outcome():
    tables, model = with_outcomes(REFUNDED.drop("placed"))
    before = inputs(model, lw.read_tables(tables, rules=model.tables_))
    for row, is_shown in (model.split_.train[0], True), (model.split_.test[0], False):
        after = inputs(model, lw.read_tables(other_outcomes(tables, pl.col("id") == row + 1), rules=model.tables_))
        np.testing.assert_array_equal(after[row], before[row])
        assert (after != before).any() == is_shown


def test_an_order_sees_its_own_items_and_their_parts_but_no_others_of_its_day():
    items = PAID["items"].with_row_index("item_id")
    boxes = pl.DataFrame({"item_id": np.arange(3000) ** 2 % len(items), "weight": np.arange(3000) % 7})
    tables = PAID | {"items": items, "boxes": boxes}
    data = lw.read_tables(tables, target="late")
    model = lw.TableClassifier(**QUICK).fit(data)
    orders = items["order_id"].to_numpy() - 1
    for path, rows in ("orders → items", orders), ("orders → boxes", orders[boxes["item_id"]]):
        counts = np.expm1(figure(model, data, path, "number of rows", "all"))
        np.testing.assert_allclose(counts, np.bincount(rows, minlength=900).clip(max=counts.max() + 1e-3), atol=2e-3)

    is_other = (pl.col("order_id") % 2 == 0) & pl.col("order_id").is_in(
        PAID["orders"].filter(pl.col("placed") >= (START + 300).item())["id"].implode()
    )
    changed = tables | {"items": items.with_columns(quantity=pl.when(is_other).then(9).otherwise("quantity"))}
    is_same = PAID["orders"].select((pl.col("id") % 2 == 1) & (pl.col("placed") <= (START + 300).item())).to_series()
    after = inputs(model, lw.read_tables(changed, rules=model.tables_))
    np.testing.assert_array_equal(after[is_same], inputs(model, data)[is_same])


@pytest.mark.parametrize("period", ["1d", "1mo"])
def test_a_date_is_past_only_once_its_day_or_month_is_over(period):
    placed = pl.col("placed").cast(pl.Datetime) + pl.duration(hours=12)
    orders = (
        PAID["orders"]
        .with_columns(placed)
        .with_columns(
            closed=pl.when("late").then(pl.col("placed").dt.truncate(period).dt.date()),
            ended=pl.when("late").then(pl.col("placed").dt.epoch("ms") + 5000).otherwise(0),
            quoted=pl.when(pl.col("id") % 2 == 0).then(pl.col("placed") - pl.duration(minutes=pl.col("id"))),
        )
    )
    model = lw.TableClassifier(**QUICK).fit(lw.read_tables(PAID | {"orders": orders}, target="late"))
    columns = {column for path in model.preprocessing_.paths for column in path.columns}
    assert "quoted" in columns and not {"closed", "ended"} & columns
    assert not any("leak" in warning for warning in model.summary_["warnings"])
