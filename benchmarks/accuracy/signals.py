"""Errors of `lapwave denoise` and `lapwave fill` on Molène's temperatures and Los-loop's speeds.

    python -m benchmarks.accuracy.signals [NAME ...] [--seeds 0 1 2] [--python]
    python -m benchmarks.accuracy.signals --sweep [--seeds 500 501 502]

LAPWAVE_DATA holds the public sets. For each seed s, the noise is `default_rng(s).normal`, and the missing
sensors are the first 30% of `default_rng(s).permutation(n)`. The command gets the sensors' coordinates, or for
los-loop-roads the adjacency matrix. With --python, `lapwave.signal` gets a 5-nearest-neighbour graph instead.

The sweep denoises made-up signals of each kind in KINDS, with a size, graph and noise drawn from the seed, and
compares the error with that of doing nothing. The method was designed on seeds below 500.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import scipy.io

import lapwave as lw
from benchmarks.accuracy.folder import data_folder
from benchmarks.accuracy.output import Row, print_table
from lapwave.cli import app

NOISE = {"molene": 1.0, "los-loop": 5.0, "los-loop-roads": 5.0}
TITLES = {"molene": "Molène, °C", "los-loop": "Los-loop, mph", "los-loop-roads": "Los-loop with its road graph, mph"}
CASES = {"noise": "Noise", "throughout": "Missing throughout", "second-half": "Missing in the second half"}
MERCATOR_METRES = 6_378_137
# A kind's place seeds its signals.
KINDS = {
    "smooth": "Smooth",
    "rain": "Rain",
    "bursts": "Bursts on a smooth signal",
    "counts": "Poisson counts",
    "overdispersed": "Overdispersed counts",
    "switches": "On and off, slowly",
    "flicker": "On and off, at random",
    "walk": "Random walks",
    "gusts": "Gusts",
    "shares": "Counts out of 20",
    "daylight": "Daylight",
    "regions": "Regions",
    "ripples": "Waves of 2 to 6 steps",
}
SHAPES = (8, 100), (12, 1000), (30, 200), (60, 48), (150, 12), (600, 1)
# In standard deviations of the signal. 0 is a clean signal.
NOISE_LEVELS = 0, 0.03, 0.1, 0.3, 1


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


def public_rows(name: str, seeds: list[int], in_python: bool, folder: Path) -> Iterator[Row]:
    data = data_folder()
    ids, truth, places = load(data, name)
    if name == "los-loop-roads":
        network = ["--edges", data / "los_loop/los_adj.csv"]
        graph = lw.Graph.from_adjacency(np.loadtxt(network[1], delimiter=","))
    else:
        network = ["--coordinates", folder / "places.csv"]
        pl.DataFrame({"id": ids, "latitude": places[:, 0], "longitude": places[:, 1]}).write_csv(network[1])
        graph = lw.Graph.from_points(places, 5, metric="haversine")
    for case, damage in CASES.items():
        task, rows = "denoise" if case == "noise" else "fill", []
        for seed in seeds:
            readings, start = damaged(truth, case, NOISE[name], seed), time.process_time()
            cleaned, estimate = (
                by_python(task, readings, graph) if in_python else by_command(task, ids, readings, network, folder)
            )
            errors = (cleaned - truth)[readings != truth]
            rows.append([np.sqrt(np.mean(errors**2)), estimate, time.process_time() - start])
        error, estimate, seconds = np.mean(rows, axis=0)
        yield {
            "Data": TITLES[name],
            "Damage": damage,
            "RMSE": f"{error:.2f}",
            "Its own estimate": f"{estimate:.2f}",
            "Processor seconds": f"{seconds:.1f}",
        }


def made_up(kind: str, seed: int) -> tuple[lw.Graph, np.ndarray, np.ndarray]:
    """A graph, a signal of this kind, and the signal with noise."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    shape = SHAPES[rng.integers(len(SHAPES))]
    points = rng.random((shape[0], 2))
    layout = rng.choice(["nearest", "nearest", "ring", "random"])
    if layout == "ring":
        angles = np.linspace(0, 2 * np.pi, shape[0], endpoint=False)
        points = np.column_stack([np.cos(angles), np.sin(angles)]) / 2
    graph = lw.Graph.from_points(rng.permutation(points) if layout == "random" else points, 2 + 3 * (layout != "ring"))
    steps = np.arange(shape[1])
    waves = (points @ rng.normal(0, 3, (2, 6)) + rng.uniform(0, 7, 6)).T
    field = sum(np.sin(phase[:, None] + steps * rng.uniform(0.03, 0.4)) for phase in waves) / np.sqrt(3)
    rate = rng.choice([0.5, 3, 10, 100]) * np.exp(rng.choice([0.1, 0.3, 0.8]) * field)
    showers = rng.random(shape) < rng.choice([0.005, 0.03]) * np.exp(rng.choice([0, 1.5]) * field)
    truth = {
        "smooth": 10 + field,
        "rain": showers * rng.lognormal(0.5, 1, shape),
        "bursts": field + showers * rng.exponential(8, shape),
        "counts": rng.poisson(rate),
        "overdispersed": rng.poisson(rate * rng.gamma(4, 1 / 4, shape)),
        "switches": (field > rng.uniform(-1, 1)) * rng.uniform(1, 3, (shape[0], 1)) ** rng.integers(2),
        "flicker": rng.random(shape) < 1 / (1 + np.exp(-2 * field)),
        "walk": field + rng.normal(0, 0.3, shape).cumsum(1) * (shape[1] > 1),
        "gusts": np.exp(0.5 * field + rng.normal(0, 0.2, shape)),
        "shares": rng.binomial(20, 1 / (1 + np.exp(-field))),
        "daylight": np.sin(steps * np.pi / 12 + 1).clip(0) * np.exp(0.3 * field),
        "regions": (2 * field).round(),
        "ripples": field + np.sin(points[:, :1] * 5 + steps * rng.uniform(1, 3)),
    }[kind].astype(float)
    return graph, truth, truth + rng.choice(NOISE_LEVELS) * truth.std() * rng.normal(size=shape)


def sweep_errors(kind: str, seed: int) -> tuple[float, float]:
    """The error of doing nothing and that of `denoise`, in standard deviations of the signal."""
    graph, truth, readings = made_up(kind, seed)
    before, after = (np.sqrt(np.mean((x - truth) ** 2)) for x in (readings, lw.signal.denoise(graph, readings)))
    return before / (truth.std() or 1), after / (truth.std() or 1)


def is_harm(before: float, after: float) -> bool:
    """Worse by more than 2% of the noise and 0.5% of the signal's standard deviation."""
    return after > 1.02 * before + 0.005


def sweep_row(kind: str, seeds: list[int]) -> Row:
    before, after = np.transpose([sweep_errors(kind, seed) for seed in seeds])
    is_noisy = before > 0
    ratios = after[is_noisy] / before[is_noisy]
    return {
        "Kind": KINDS[kind],
        "Mean ratio": f"{ratios.mean():.2f}",
        "Worst ratio": f"{ratios.max():.2f}",
        "Runs made worse": f"{sum(map(is_harm, before, after))} / {len(seeds)}",
        "Largest change to a clean signal": f"{after[~is_noisy].max(initial=0):.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=TITLES)
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--python", action="store_true")
    parser.add_argument("--sweep", action="store_true")
    options = parser.parse_args()
    if options.sweep:
        print_table(sweep_row(kind, options.seeds or list(range(500, 540))) for kind in KINDS)
        return
    seeds = options.seeds or list(range(10))
    with tempfile.TemporaryDirectory() as folder:
        print_table(row for name in options.names for row in public_rows(name, seeds, options.python, Path(folder)))


if __name__ == "__main__":
    main()
