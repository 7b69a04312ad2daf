import numpy as np
import pytest

from lapwave.tables.cells.row_times import read_times, time_columns
from lapwave.tables.formats.delimited import read_delimited

MONTHS = [(2024, 2), (2023, 11), (2023, 12), (2024, 1), (2024, 3)]


@pytest.mark.parametrize("form", ["{1:02}.{0}", "{1}/{0}", "{0}{1:02}", "{0}.{1:02}", "{0}-{1:02}", "{0}M{1:02}"])
def test_months_are_their_first_days(form):
    table = read_delimited("t.csv", "month,a\n" + "".join(f"{form.format(*month)},1\n" for month in MONTHS))
    days = read_times(table, ["month"], None, None).values / 86_400_000
    np.testing.assert_array_equal(days - days.min(), [92, 0, 30, 61, 121])


def test_a_clock_without_its_colon_has_even_steps():
    table = read_delimited("t.csv", "time,a\n0830,1\n0845,1\n0900,1\n0915,1\n")
    np.testing.assert_array_equal(np.diff(read_times(table, ["time"], None, None).values), [15, 15, 15])


@pytest.mark.parametrize(
    ("text", "dates"),
    [
        ("when\n2021-W01\n2020-W53", ["2021-01-04", "2020-12-28"]),
        ("epiweek\n202001\n202002", ["2019-12-30", "2020-01-06"]),
        ("Year,Week\n2024,52\n2025,1", ["2024-12-23", "2024-12-30"]),
        ("when\n2023Q4\n2024-Q1", ["2023-10-01", "2024-01-01"]),
        ("year,quarter\n2023,Q4\n2024,Q1", ["2023-10-01", "2024-01-01"]),
        ("when\nDec 2023\nJanuary 2024", ["2023-12-01", "2024-01-01"]),
        ("year,month\n2023,December\n2024,Jan", ["2023-12-01", "2024-01-01"]),
        ("year,month,day,hour\n2024,2,28,23\n2024,2,28,24", ["2024-02-28T23", "2024-02-29T00"]),
        ("date,hour,minute\n2024-02-28,0,0\n2024-02-28,0,30", ["2024-02-28T00", "2024-02-28T00:30"]),
        ("date,hour\n2024-02-28 00:00,0\n2024-02-28 01:00,1", ["2024-02-28T00", "2024-02-28T01"]),
        ("year,week,start\n2024,1,2023-12-31\n2024,2,2024-01-07", ["2023-12-31", "2024-01-07"]),
    ],
)
def test_dates_are_made_of_their_parts(text, dates):
    table = read_delimited("t.csv", "a," + text.replace("\n", "\n1,") + "\n")
    times = read_times(table, time_columns(table, table.columns), None, None)
    assert times.are_dates
    np.testing.assert_array_equal(times.values.astype("datetime64[ms]"), np.array(dates, "datetime64[ms]"))


def test_weeks_that_iso_lacks_are_one_step_apart():
    table = read_delimited("t.csv", "year,week,a\n2015,1,1\n2014,52,1\n2014,53,1\n")
    assert read_times(table, ["year", "week"], None, None).values.tolist() == [2, 0, 1]
