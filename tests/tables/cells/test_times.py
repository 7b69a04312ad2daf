import numpy as np
import pytest

from lapwave.tables.cells.times import read_times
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
