import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import lapwave as lw
from lapwave.data.rules import Rules
from lapwave.io.sensors.sensor_tables import SensorFiles, read_sensor_tables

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


def long_rows():
    top, *rows = read("signals.csv")
    return [[row[0], name, cell] for row in rows for name, cell in zip(top[1:], row[1:], strict=True)]


@pytest.mark.parametrize("header", [["time", "sensor", "speed"], ["a", "id", "c"], None])
def test_long_rows_are_written_back_as_they_came(lapwave, header):
    lapwave(*FILL)
    expected = dict(zip([(time, name) for time in TIMES for name in IDS], numbers().ravel(), strict=True))
    rows = [row for row in np.random.default_rng(0).permutation(long_rows()).tolist() if row[2] != "NA"]
    write("signals.csv", [header, *rows[:9], header, *rows[9:], ["Total", "", 7], [""] * 3] if header else rows)
    lapwave(*FILL, "--overwrite")
    written = read("out.csv")[bool(header) :]
    assert {(time, name): float(cell) for time, name, cell in written} == expected
    assert all(old == new or old == [*new[:2], ""] for old, new in zip(rows, written, strict=False))
    assert written[-1][:2] == [TIMES[20], IDS[7]]


def test_long_rows_in_parquet_with_other_columns(lapwave):
    table = pl.DataFrame(long_rows(), ["time", "sensor", "speed"], orient="row").with_columns(
        pl.col("time").str.to_datetime(), pl.col("sensor").cast(int), pl.col("speed").cast(pl.Float32, strict=False)
    )
    table = table.with_columns(lane=pl.col("sensor") % 2, flow=pl.col("speed") * 2)[:-1]
    table[173, "speed"] = 85
    table.write_parquet("signals.parquet")
    arguments = "fill", "--signals", "signals.parquet", *FILL[3:5], "--out", "out.parquet"
    assert "Take one of 'speed', 'flow' at a time" in lapwave(*arguments, status=1)
    assert f"row 174 ({TIMES[17]}" in lapwave(*arguments, "--ignore", "flow")
    filled = pl.read_parquet("out.parquet")
    assert filled.schema == table.schema and filled[:-1].drop("speed").equals(table.drop("speed"))
    assert filled.row(-1)[:3] == (datetime.fromisoformat(TIMES[-1]), 7028, pytest.approx(TRUTH[-1, -1], abs=0.5))


def test_a_reading_may_be_named_like_a_time(lapwave):
    rows = [[name, cell and cell[:-3], time] for time, name, cell in long_rows()]
    write("signals.csv", [["station", "t", "date"], *rows])
    assert "its value in 't'" in lapwave(*FILL)
    assert float(read("out.csv")[53][1]) == pytest.approx(TRUTH[5, 2], abs=1.5)


def test_absent_times_are_named(lapwave):
    assert "no row" not in lapwave(*FILL)
    rows = read("signals.csv")
    write("signals.csv", rows[:11] + rows[17:])
    assert f"no row for 6 times, between {TIMES[9]} and {TIMES[16]}" in lapwave(*FILL, "--overwrite")


@pytest.mark.parametrize("wild", ["999999", "123456"])
def test_one_wild_cell_does_not_round_the_estimates_away(lapwave, wild):
    cells = (0.3 + TRUTH / 300).round(4).astype(str)
    cells[10, 2], cells[40, 2] = wild, ""
    write("signals.csv", [IDS, *cells])
    lapwave(*FILL)
    assert numbers(left=0)[40, 2] == pytest.approx(0.3 + TRUTH[40, 2] / 300, abs=0.002)


def test_zeros_of_an_outage_are_gaps_unless_taken_as_given(lapwave):
    cells = TRUTH + 50
    cells[10:15, 2] = cells[40:43, 6] = 0
    write("signals.csv", [IDS, *cells])
    assert "Took 0 to mark a gap" in lapwave(*FILL)
    assert abs(numbers(left=0) - TRUTH - 50).max() < 1
    lapwave(*FILL, "--overwrite", "--as-given")
    np.testing.assert_array_equal(numbers(left=0), cells)


def test_thousands_stay_as_they_were_typed(lapwave):
    cells = [[f"{value:,.0f}" for value in row] for row in (TRUTH + 15) * 1000]
    cells[5][2] = ""
    Path("signals.csv").write_text("".join("\t".join(row) + "\n" for row in [IDS, *cells]))
    arguments = *FILL[:-1], "out.tsv"
    assert "--decimal point" in lapwave(*arguments, status=1)
    lapwave(*arguments, "--decimal", "point")
    written = [line.split("\t") for line in Path("out.tsv").read_text().splitlines()[1:]]
    assert float(written[5][2]) == pytest.approx((TRUTH[5, 2] + 15) * 1000, rel=0.01)
    written[5][2] = ""
    assert written == cells


@pytest.mark.parametrize("form", ["matrix", "whole", "pairs", "km", "strengths"])
def test_distances_and_a_numeric_header_are_recognised(lapwave, form):
    points = np.random.default_rng(0).random((40, 2))
    truth = (10 + 5 * np.sin(4 * points[:, 0] + np.arange(40)[:, None] / 4) + 5 * points[:, 1]).round(2)
    distances = np.linalg.norm(points[:, None] - points, axis=2) * 300
    names = range(101, 141)
    pairs = [[names[i], names[j], distances[i, j]] for i in range(40) for j in range(i)]
    tables = {
        "matrix": distances,
        "whole": distances.round().astype(int),
        "pairs": pairs,
        "km": [["from", "to", "km"], *pairs],
        "strengths": np.exp(-((distances / 50) ** 2)),
    }
    write("edges.csv", tables[form])
    cells = truth.astype(str)
    cells[:, ::8] = ""
    write("signals.csv", [names, *cells])
    printed = lapwave("fill", "--signals", "signals.csv", "--edges", "edges.csv", "--out", "out.csv")
    assert ("for distances" in printed) == (form != "strengths")
    assert read("out.csv")[0] == list(map(str, names))
    assert np.sqrt(np.mean((numbers(left=0) - truth)[:, ::8] ** 2)) < 0.5


def test_no_error_is_printed_unless_the_noise_is_known(lapwave):
    write("signals.csv", [IDS, *(TRUTH + np.random.default_rng(0).normal(0, 0.5, TRUTH.shape))])
    assert "this result" not in lapwave("denoise", *FILL[1:])
    assert "this result" in lapwave("denoise", *FILL[1:], "--overwrite", "--noise", "0.5")


def test_too_little_memory_is_found_before_the_table_is_split(lapwave, monkeypatch):
    monkeypatch.setattr("lapwave.signal.cleaning.limits.room", lambda device: 100_000)
    monkeypatch.setattr("lapwave.io.sensors.readings.split_all", None)
    assert "signals.csv needs about" in lapwave(*FILL, status=1)


def test_a_device_is_checked_and_a_gpu_is_not_used(lapwave, monkeypatch):
    assert "no device 'tpu'" in lapwave(*FILL, "--device", "tpu", status=1)
    assert "CPU" not in lapwave(*FILL, "--device", "cpu")
    monkeypatch.setattr("lapwave.devices.choose_device", torch.device)
    assert "run on the CPU, so cuda is not used" in lapwave("denoise", *FILL[1:], "--overwrite", "--device", "cuda")


@pytest.mark.parametrize(
    "lines",
    [
        ["0 1 2 3", "1 2 4 5", "2 5"],
        ["id,neighbours", "0,1;2;3", "1,2;4;5", "2,5"],
        [f"{a} {b} {{'weight': 1}}" for a, b in ("01", "02", "03", "12", "14", "15", "25")],
        ["% sym unweighted", "0 1", "0\t2", "0 3", "1\t2", "1\t4", "1\t5", "2\t5"],
        ["6 7", "0 1", "0 2", "0 3", "1 2", "1 4", "1 5", "2 5"],
    ],
)
def test_edges_come_in_the_forms_that_training_reads(lapwave, lines):
    write("signals.csv", [["time", *range(6)], *([time, *row[:6]] for time, row in zip(TIMES, TRUTH, strict=True))])
    Path("edges.txt").write_text("\n".join(lines) + "\n")
    tables = read_sensor_tables(SensorFiles(Path("signals.csv"), Path("edges.txt")), Rules())
    pairs = np.argwhere(np.triu(tables.geometry.to_scipy().toarray()))
    assert tables.ids == list("012345")
    assert pairs.tolist() == [[0, 1], [0, 2], [0, 3], [1, 2], [1, 4], [1, 5], [2, 5]]


@pytest.mark.parametrize("name", ["id", "sensor_id"])
def test_a_counter_before_the_ids_does_not_place_the_sensors(lapwave, name):
    write("signals.csv", [["time", 1, 2, 3], *([time, *row[:3]] for time, row in zip(TIMES, TRUTH, strict=True))])
    write("sites.csv", [["no", name, "x", "y"], [1, 3, 30, 0], [2, 1, 10, 0], [3, 2, 20, 0]])
    tables = read_sensor_tables(SensorFiles(Path("signals.csv"), coordinates=Path("sites.csv")), Rules())
    assert tables.geometry.points[:, 0].tolist() == [10, 20, 30]


@pytest.mark.parametrize("folder", ["parts", "parts.parquet"])
def test_a_folder_of_parquet_files_keeps_its_types(lapwave, folder):
    frame = pl.read_csv("signals.csv", null_values="NA", try_parse_dates=True).cast({pl.Float64: pl.Float32})
    Path(folder).mkdir()
    frame[:30].write_parquet(f"{folder}/part-0.parquet")
    frame[30:].write_parquet(f"{folder}/part-1.parquet")
    Path(folder, ".part-0.parquet.crc").write_text("Spark's checksum")
    lapwave("fill", "--signals", folder, "--coordinates", "sites.csv", "--out", "out.parquet")
    filled = pl.read_parquet("out.parquet")
    assert filled.schema == frame.schema
    assert abs(filled[:, 1:].to_numpy() - TRUTH).max() < 0.3


@pytest.mark.parametrize("name", ["parts/0.parquet", "t.json", "t.jsonl"])
def test_empty_rows_keep_their_place_in_every_format(lapwave, name):
    frame = pl.DataFrame(np.where(np.isin(np.arange(60), [0, 30, 59])[:, None], np.nan, TRUTH), IDS).fill_nan(None)
    Path("parts").mkdir()
    {".parquet": frame.write_parquet, ".json": frame.write_json, ".jsonl": frame.write_ndjson}[Path(name).suffix](name)
    lapwave("fill", "--signals", Path(name).parts[0], *FILL[3:])
    np.testing.assert_array_equal(numbers(left=0)[[1, 58]], TRUTH[[1, 58]])
    assert len(numbers()) == 60
