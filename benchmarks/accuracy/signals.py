"""Errors of `lapwave denoise` and `lapwave fill` on Molène's temperatures and Los-loop's speeds.

    python -m benchmarks.accuracy.signals DATA [NAME ...] [--seeds 0 1 2] [--python]

DATA is a folder of the public data sets. For each seed s, the noise is `default_rng(s).normal`, and the missing
sensors are the first 30% of `default_rng(s).permutation(n)`. The command gets the sensors' coordinates, or for
los-loop-roads the adjacency matrix. With --python, `lapwave.signal` gets a 5-nearest-neighbour graph instead.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import scipy.io

import lapwave as lw
from lapwave.cli import app

NOISE = {"molene": 1.0, "los-loop": 5.0, "los-loop-roads": 5.0}
CASES = ("noise", "throughout", "second-half")
MERCATOR_METRES = 6_378_137


def load(data: Path, name: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Ids, readings as (sensors, times), and latitude and longitude."""
    if name == "molene":
        file = scipy.io.loadmat(data / "molene/gsp_molene_data.mat", squeeze_me=True, struct_as_record=False)
        stations = file["gsp_molene_graphs"][1]
        east, north = stations.coordinates[:, :2].T / MERCATOR_METRES
        places = np.degrees(np.column_stack([np.arctan(np.sinh(north)), east]))
        return [f"s{number}" for number in range(len(places))], stations.data[0] - 273.15, places
    speeds = pl.read_csv(data / "los_loop/los_speed.csv", infer_schema=False).cast(pl.Float64)
    places = pl.read_csv(data / "los_loop/graph_sensor_locations.csv").select("latitude", "longitude")
    return speeds.columns, speeds.to_numpy().T, places.to_numpy()


def damaged(truth: np.ndarray, case: str, noise: float, seed: int) -> np.ndarray:
    rng, (sensors, times) = np.random.default_rng(seed), truth.shape
    if case == "noise":
        return truth + rng.normal(0, noise, truth.shape)
    readings = truth.copy()
    readings[rng.permutation(sensors)[: round(0.3 * sensors)], times // 2 if case == "second-half" else 0 :] = np.nan
    return readings


def by_command(
    task: str, ids: list[str], readings: np.ndarray, network: list, folder: Path
) -> tuple[np.ndarray, float]:
    pl.DataFrame(dict(zip(ids, readings, strict=True))).fill_nan(None).write_csv(folder / "signals.csv")
    arguments = [
        task,
        "--signals",
        folder / "signals.csv",
        *network,
        "--out",
        folder / "out.csv",
        "--overwrite",
        "--json",
    ]
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(io.StringIO()):
        app(list(map(str, arguments)), standalone_mode=False)
    largest = max(json.loads(printed.getvalue())["estimates"].values(), key=lambda part: part["cells"])
    return pl.read_csv(folder / "out.csv", infer_schema=False).cast(pl.Float64).to_numpy().T, largest["error"]


def by_python(task: str, readings: np.ndarray, graph: lw.Graph) -> tuple[np.ndarray, float]:
    cleaned = (lw.signal.fill_with_details if task == "fill" else lw.signal.denoise_with_details)(graph, readings)
    return cleaned.values, cleaned.error


def measure(data: Path, name: str, seeds: list[int], in_python: bool, folder: Path) -> None:
    ids, truth, places = load(data, name)
    if name == "los-loop-roads":
        network = ["--edges", data / "los_loop/los_adj.csv"]
        graph = lw.Graph.from_adjacency(np.loadtxt(network[1], delimiter=","))
    else:
        network = ["--coordinates", folder / "places.csv"]
        pl.DataFrame({"id": ids, "latitude": places[:, 0], "longitude": places[:, 1]}).write_csv(network[1])
        graph = lw.Graph.from_points(places, 5, metric="haversine")
    for case in CASES:
        task, rows = "denoise" if case == "noise" else "fill", []
        for seed in seeds:
            readings, start = damaged(truth, case, NOISE[name], seed), time.process_time()
            cleaned, estimate = (
                by_python(task, readings, graph) if in_python else by_command(task, ids, readings, network, folder)
            )
            errors = (cleaned - truth)[readings != truth]
            rows.append([np.sqrt(np.mean(errors**2)), estimate, time.process_time() - start])
        error, estimate, seconds = np.mean(rows, axis=0)
        print(f"{name:15} {case:12} RMSE {error:6.3f}  its estimate {estimate:6.3f}  {seconds:4.1f} CPU s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(NOISE))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(10)))
    parser.add_argument("--python", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names:
            measure(options.data, name, options.seeds, options.python, Path(folder))


if __name__ == "__main__":
    main()
