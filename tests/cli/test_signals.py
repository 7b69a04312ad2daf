import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lapwave as lw

FILL = ["fill", "--signals", "signals.csv", "--coordinates", "sites.csv", "--out", "out.csv"]
RNG = np.random.default_rng(0)
IDS = [str(7001 + 3 * number) for number in range(10)]
SITES = np.column_stack([RNG.uniform(48, 49, 10), RNG.uniform(-3, -2, 10)]).round(4)
TRUTH = (10 + 5 * np.sin(np.arange(60)[:, None] / 4 + SITES[:, 0]) + 2 * SITES[:, 1]).round(2)
TIMES = [str(datetime(2024, 1, 30) + timedelta(hours=hour)) for hour in range(60)]


@pytest.fixture
def lapwave(lapwave):
    """Beside the two tables."""
    cells = [[f"{value:.2f}" for value in row] for row in TRUTH]
    cells[5][2], cells[20][7], cells[30] = "", "NA", [""] * 10
    write("signals.csv", [["time", *IDS], *([time, *row] for time, row in zip(TIMES, cells, strict=True))])
    write("sites.csv", [["id", "Latitude", "Longitude"], *zip(IDS, *SITES.T, strict=True)])
    return lapwave


def write(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def read(name):
    return [line.split(",") for line in Path(name).read_text().splitlines()]


def numbers(name="out.csv", left=1):
    return np.array([row[left:] for row in read(name)[1:]], dtype=float)


def test_fill_changes_only_the_gaps_and_reports_its_error(lapwave):
    summary = json.loads(lapwave(*FILL, "--json"))
    before, after = np.array(read("signals.csv")), np.array(read("out.csv"))
    assert ((before == after) != np.isin(before, ["", "NA"])).all()
    assert abs(numbers() - TRUTH).max() < 0.3
    gaps = summary["estimates"]["gaps"]
    assert gaps["cells"] == 12 and gaps["error"] <= gaps["baselines"]["interpolation in time"]
    assert "already exists" in lapwave(*FILL, status=1)
    assert "each sensor's mean (no graph)" in lapwave(*FILL, "--overwrite")


def test_the_order_of_rows_and_columns_changes_nothing(lapwave):
    lapwave(*FILL)
    rows, columns = [0, *RNG.permutation(60) + 1], [*RNG.permutation(10) + 1, 0]
    expected = np.array(read("out.csv"))[rows][:, columns]
    write("signals.csv", np.array(read("signals.csv"))[rows][:, columns])
    write("sites.csv", [row[::-1] for row in np.array(read("sites.csv"))[[0, *range(10, 0, -1)]]])
    lapwave(*FILL, "--overwrite")
    assert read("out.csv") == expected.tolist()


@pytest.mark.parametrize("corner", [None, ""])
def test_without_times_empty_rows_and_columns_keep_their_place(lapwave, corner):
    table = np.array(read("signals.csv"))[:, 1:]
    table[1:, 4], table[-1] = "", ""
    write("signals.csv", table if corner is None else np.column_stack([["", *range(60)], table]))
    summary = json.loads(lapwave(*FILL, "--json"))
    assert read("out.csv")[0][-10:] == IDS and summary["estimates"]["sensors"]["cells"] == 60
    assert abs(numbers(left=-10) - TRUTH)[:-1].max() < 1


def test_semicolons_decimal_commas_and_markers(lapwave):
    lapwave(*FILL)
    expected, text = numbers(), Path("signals.csv").read_text()
    Path("signals.csv").write_text("Export\n\n" + text.replace("NA", "-999").replace(",", ";").replace(".", ","))
    assert "Took -999 to mark a gap" in lapwave(*FILL, "--overwrite")
    np.testing.assert_array_equal(numbers(), expected)
    Path("signals.csv").write_text(text.replace("\n", "\n" + ",°C" * 10 + "\n", 1) + "," * 10)
    lapwave(*FILL, "--overwrite")
    np.testing.assert_array_equal(numbers(), expected)
    Path("signals.csv").write_text(text.replace("NA", "mq"))
    assert "line 22: column '7022' holds 'mq'" in lapwave(*FILL, "--overwrite")
    Path("signals.csv").write_text(text.replace("NA", "0.0"))
    lapwave(*FILL, "--overwrite", "--missing", "0")
    np.testing.assert_array_equal(numbers(), expected)


@pytest.mark.parametrize(
    "times",
    [
        [["t"], [0], [1], [10]],
        [["when"], ["31/01/2024"], ["01/02/2024"], ["10/02/2024"]],
        [["date"], [20240131], [20240201], [20240210]],
        [["Date", "Time"], ["2024-01-31", "23:00"], ["2024-02-01", "0:00"], ["2024-02-01", "9:00"]],
    ],
)
def test_uneven_times_count(lapwave, times):
    cells = [[IDS[0]], [0], [""], [10]]
    write("signals.csv", [[*time, *row] for time, row in zip(times, cells, strict=True)])
    lapwave(*FILL)
    assert numbers(left=-1).ravel().tolist() == [0, 1, 10]


@pytest.mark.parametrize(
    "edges",
    [
        [["source", "target"], ["a", "b"], ["b", "c"], ["c", "d"]],
        [["a", "b"], ["b", "c"], ["c", "d"]],
        [["from", "to", "distance"], ["a", "b", 5], ["b", "c", 5], ["c", "d", 5]],
        [[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]],
        [list("abdc"), [0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 1], [0, 1, 1, 0]],
        [["", *"abcd"], ["b", 1, 0, 1, 0], ["a", 0, 1, 0, 0], ["c", 0, 1, 0, 1], ["d", 0, 0, 1, 0]],
    ],
)
def test_one_row_on_each_form_of_edges(lapwave, edges):
    write("signals.csv", [list("abcd"), [1, "", "", 4]])
    write("edges.csv", edges)
    lapwave("fill", "--signals", "signals.csv", "--edges", "edges.csv", "--out", "out.csv")
    assert read("out.csv") == [list("abcd"), ["1", "2.0", "3.0", "4"]]


def test_a_sensor_without_a_column_or_without_neighbours(lapwave):
    write("signals.csv", [["a", "c", "lone", "note"], [1, 5, "", "=windy"]])
    write("edges.csv", [["source", "target", "weight"], ["a", "b", 3], ["b", "c", 1]])
    arguments = "fill", "--signals", "signals.csv", "--edges", "edges.csv", "--out", "out.csv"
    printed = lapwave(*arguments)
    assert "--add-sensors" in printed and "no path to one, for 'lone'" in printed
    lapwave(*arguments, "--add-sensors", "--overwrite")
    assert read("out.csv") == [["a", "c", "lone", "note", "b"], ["1", "5", "3.0", "'=windy", "2.0"]]


def test_denoise_agrees_with_python_and_lists_spikes(lapwave):
    noisy = (TRUTH + RNG.normal(0, 0.5, TRUTH.shape)).round(3)
    noisy[17, 3] = 85
    pl.DataFrame({"time": TIMES} | dict(zip(IDS, noisy.T, strict=True))).write_parquet("noisy.parquet")
    printed = lapwave("denoise", "--signals", "noisy.parquet", *FILL[3:5], "--out", "out.parquet", "--flags", "f.csv")
    cleaned = pl.read_parquet("out.parquet").drop("time").to_numpy()
    np.testing.assert_allclose(
        cleaned.T, lw.signal.denoise(lw.signal.Locations(SITES, "haversine"), noisy.T), atol=1e-3
    )
    assert (cleaned - TRUTH).std() < 0.3 and "'7010' read 85" in printed
    assert read("f.csv") == [
        ["row", "time", "sensor", "reading", "rejected"],
        ["18", TIMES[17], "7010", "85.0", "true"],
    ]


def test_degrees_minutes_and_seconds(lapwave):
    write("signals.csv", [list("abc"), [1, "", 9]])
    places = [["a", "0°30'00N", "0°00'36W"], ["b", "0.5 N", "0.01W"], ["c", "0°30'S", "0°00'36E"]]
    write("sites.csv", [["name", "lat", "lon"], *places])
    lapwave(*FILL)
    assert 1 <= numbers(left=0)[0, 1] < 3


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("sites.csv", "7004,", "9,", "no coordinates for '7004'"),
        ("sites.csv", "\n7", "\ns7", "named after a sensor"),
        ("sites.csv", "Latitude", "north", "latitude and longitude or x and y"),
        ("sites.csv", ",48.", ",148.", "line 2: column 'Latitude' holds '148"),
        ("sites.csv", str(SITES[1, 1]), "", "line 3: column 'Longitude' is empty"),
        ("signals.csv", "time,7001,7004", "time,7001,7001", "names the sensor '7001' twice"),
        ("signals.csv", ".", "x", "is not a number"),
    ],
)
def test_bad_tables_get_one_message(lapwave, file, old, new, message):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert message in lapwave(*FILL, status=1)
    assert not Path("out.csv").exists()


def test_bad_options(lapwave):
    assert "either --coordinates or --edges" in lapwave(*FILL, "--edges", "sites.csv", status=1)
    assert "one of the input tables" in lapwave(*FILL[:-1], "signals.csv", "--overwrite", status=1)
    assert "Choose two names" in lapwave(*FILL, "--flags", "out.csv", status=1)
    assert "at least 0" in lapwave("denoise", *FILL[1:], "--noise", "-1", status=1)


def test_parquet_keeps_its_types(lapwave):
    table = pl.read_csv("signals.csv", null_values="NA", try_parse_dates=True)
    table = table.cast({IDS[2]: pl.Float32}).with_columns(checked=True)
    table.write_parquet("signals.parquet")
    lapwave("fill", "--signals", "signals.parquet", "--coordinates", "sites.csv", "--out", "out.parquet")
    filled = pl.read_parquet("out.parquet")
    assert filled.schema == table.schema and filled["time"].dtype == pl.Datetime
    assert all((cells == filled[cells.name]).all() and not filled[cells.name].has_nulls() for cells in table)


@pytest.mark.parametrize("left", [0, 1])
def test_a_footnote_is_no_time_and_a_huge_code_no_reading(lapwave, left):
    write("signals.csv", rows := [row[left:] for row in read("signals.csv")])
    lapwave(*FILL)
    expected = read("out.csv")
    rows = [["9.96921e36" if cell == "NA" else cell for cell in row] for row in rows]
    write("signals.csv", [*rows, [], ["Source: survey of 2024"]])
    lapwave(*FILL, "--overwrite")
    assert read("out.csv") == expected


def test_options_of_edges_are_refused_with_coordinates(lapwave):
    assert "name columns of --edges" in lapwave(*FILL, "--weight", "w", status=1)
