import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import lapwave as lw

IDS = ["north", "=<b>", "007", "east"]
DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(70)]
X = (50 + 9 * (np.arange(70) % 7 > 4) + np.random.default_rng(0).normal(size=(4, 70))).round(2)
WIDE = pl.DataFrame({"day": DAYS, **dict(zip(IDS, X, strict=True))})
FIT = ("forecast", "--edges", "edges.csv", "--horizon", 3, "--model", "linear", "--overwrite")
QUICK = (*FIT, "--no-baselines")


@pytest.fixture(autouse=True)
def _tables(lapwave):
    pl.DataFrame({"from": IDS[:-1], "to": IDS[1:]}).write_csv("edges.csv")
    WIDE[:60].write_csv("wide.csv")


def read(name):
    return pl.read_csv(name, schema_overrides={"sensor": pl.String})


def test_the_table_has_each_sensors_steps_with_times_and_intervals(lapwave):
    text = lapwave(*FIT, "--signals", "wide.csv", "--out", "f.csv", "--save", "run")
    table = read("f.csv")
    assert table.columns == ["sensor", "time", "lead", "forecast", "lower", "upper"]
    assert table["sensor"].to_list() == np.repeat(["north", "'=<b>", "007", "east"], 3).tolist()
    assert table["time"].to_list() == ["2024-03-01", "2024-03-02", "2024-03-03"] * 4
    np.testing.assert_allclose(table["forecast"], [50, 59, 59] * 4, atol=1.5)
    assert (
        table.select((pl.col("lower") < pl.col("forecast")) & (pl.col("forecast") < pl.col("upper"))).to_series().all()
    )

    header, first = (line.split() for line in text.splitlines() if line.split()[:1] in (["lead"], ["1"]))
    assert " ".join(header) == "lead this model no graph last value last season"
    rivals = [np.sqrt(np.mean((X[:, 48:60] - X[:, 48 - lag : 60 - lag]) ** 2)) for lag in (1, 7)]
    np.testing.assert_allclose(list(map(float, first[3:])), rivals, rtol=1e-3)
    assert "The graph " in text and Path("run/predictions.csv").read_bytes() == Path("f.csv").read_bytes()
    page = Path("run/report.html").read_text()
    assert page.count("<img") >= 5 and "The error at each lead" in page and "=<b>" not in page


def test_long_and_shuffled_tables_give_the_same(lapwave):
    holed = WIDE[:60].with_columns(east=pl.when(pl.int_range(60) % 9 > 0).then("east"))
    holed.write_csv("wide.csv")
    rows = holed.unpivot(index="day", variable_name="site").drop_nulls().sample(fraction=1, shuffle=True, seed=0)
    rows.write_parquet("long.parquet")
    lapwave(*QUICK, "--signals", "wide.csv", "--out", "wide.parquet")
    lapwave(*QUICK, "--signals", "long.parquet", "--out", "f.parquet")
    wide, long = (pl.read_parquet(name).sort("sensor", "lead") for name in ("wide.parquet", "f.parquet"))
    assert_frame_equal(wide, long, check_exact=True)
    assert wide["time"].dtype == pl.Date


def test_a_saved_run_forecasts_from_newer_readings(lapwave):
    WIDE[:60].write_csv("wide.csv", date_format="%m/%d/%Y")
    lapwave(*QUICK, "--signals", "wide.csv", "--out", "f.csv", "--save", "run")
    # Other columns in another order, and dates that only the run can tell the order of.
    WIDE[60:].select("east", "day", "north", "007", west="east").write_csv("newer.csv", date_format="%m/%d/%Y")
    result = json.loads(lapwave("forecast", "--run", "run", "--signals", "newer.csv", "--out", "g.csv", "--json"))
    assert any("does not know 'west'" in note for note in result["notes"])
    model = lw.load("run")
    ids = model.tables_["ids"]
    x = X[[IDS.index(name) for name in ids]]
    x[ids.index("=<b>"), 60:] = np.nan
    expected = model.predict(model.graph_, x, times=DAYS)[
        [ids.index(name) for name in ("east", "north", "007", "=<b>")]
    ]
    np.testing.assert_allclose(read("g.csv")["forecast"], expected.ravel(), atol=1e-3)
    assert read("g.csv")["time"][0] == "2024-03-11"

    again = ("--signals", "newer.csv", "--out", "h.csv")
    assert "--horizon is for fitting" in lapwave("forecast", "--run", "run", *again, "--horizon", 9, status=1)
    assert "lapwave forecast --run" in lapwave("predict", "run", "--edges", "edges.csv", "--out", "h.csv", status=1)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (list(range(0, 300, 5)), "300"),
        ([f"2024-05-{1 + hour // 24:02}T{hour % 24:02}:00+02:00" for hour in range(60)], "2024-05-03T10:00:00Z"),
        ([f"{2015 + month // 12}-{1 + month % 12:02}" for month in range(60)], "2020-01-01"),
        ([f"{2022 + week // 52}{1 + week % 52:02}" for week in range(60)], None),
        ([f"{2022 + week // 52}-W{1 + week % 52:02}" for week in range(60)], "2023-02-27"),
    ],
    ids=["numbers", "a zone", "months", "years and weeks", "ISO weeks"],
)
def test_times_go_on_as_they_were_written(lapwave, times, following):
    WIDE[:60].drop("day").with_columns(time=pl.Series(times)).write_csv("wide.csv")
    lapwave(*QUICK, "--signals", "wide.csv", "--out", "f.csv")
    assert pl.read_csv("f.csv", infer_schema=False).row(0, named=True).get("time") == following


@pytest.mark.parametrize(("zero", "unit"), [(date(1899, 12, 30), 1), (date(1970, 1, 1), 86_400_000)])
def test_numbered_dates_get_the_calendar_and_stay_numbers(lapwave, zero, unit):
    numbers = [(day - zero).days * unit for day in DAYS]
    WIDE[:60].drop("day").with_columns(date=pl.Series(numbers[:60])).write_csv("wide.csv")
    assert "place in the week" in lapwave(*QUICK, "--signals", "wide.csv", "--out", "f.csv")
    assert read("f.csv")["time"][:3].to_list() == numbers[60:63]


def test_a_few_rows_of_one_day_are_enough_for_a_saved_run(lapwave):
    hours = [(DAYS[hour // 24], f"{hour % 24}:00") for hour in range(70)]
    table = WIDE.drop("day").hstack(pl.DataFrame(hours, ["date", "time"], orient="row")).rename({"east": "alone"})
    table[:48].unpivot(index=["date", "time"]).write_csv("long.csv")
    lapwave(*QUICK, "--signals", "long.csv", "--out", "f.csv", "--save", "run")
    for rows, following in ((table[48:49], 1), (table[48:51], 3), (table[50:51], 3)):
        rows.unpivot(index=["date", "time"]).write_csv("long.csv")
        text = lapwave("forecast", "--run", "run", "--signals", "long.csv", "--out", "f.csv", "--overwrite")
        assert read("f.csv")["time"][0] == f"2024-01-03 0{following}:00:00"
        assert ("missing for the 2 steps" in text) == (rows["time"][0] == "2:00")


def test_bare_matrices_are_matched_in_order_also_by_a_saved_run(lapwave):
    np.savetxt("bare.csv", X.T + 100 * np.arange(4), "%.2f", ",")
    np.savetxt("edges.csv", np.ones((4, 4)), "%d", ",")
    lapwave(*QUICK, "--signals", "bare.csv", "--out", "f.csv", "--save", "run")
    lapwave("forecast", "--run", "run", "--signals", "bare.csv", "--out", "g.csv")
    assert_frame_equal(read("f.csv"), read("g.csv"))
    np.testing.assert_allclose(read("f.csv")["forecast"][::3], [50, 150, 250, 350], atol=2)


def test_mistakes_are_named_before_any_work(lapwave):
    tables = ("forecast", "--signals", "wide.csv", "--edges", "edges.csv")
    assert "--horizon" in lapwave(*tables, "--out", "f.csv", status=1)
    assert "outside it" in lapwave(*tables, "--horizon", 2, "--out", "run/f.csv", "--save", "run", status=1)
    assert "--horizon 30 or less" in lapwave(*tables, "--horizon", 31, "--out", "f.csv", status=1)
    assert not Path("f.csv").exists()
