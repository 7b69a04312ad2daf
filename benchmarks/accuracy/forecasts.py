"""Errors of `lw.Forecaster` with its defaults on later readings, beside simple rivals that are computed here.

    python -m benchmarks.accuracy.forecasts [NAME ...]
    python -m benchmarks.accuracy.forecasts --sweep [--seeds 500 501] [--kinds KIND ...]
    python -m benchmarks.accuracy.forecasts --scaling

LAPWAVE_DATA holds the public sets. The model is fitted on the times before the test, once, and then forecasts
from every origin of the test. The sweep does the same on made-up series of each kind in KINDS, with their last quarter
as the test. The method was designed on seeds below 500.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import lapwave as lw
from benchmarks.accuracy.folder import data_folder
from benchmarks.accuracy.output import Row, print_table, progress


class Series(NamedTuple):
    """`x` is (sensors, times). The test starts at `cut`, and rivals are told the `period`."""

    graph: Any
    x: np.ndarray
    cut: int
    leads: tuple[int, ...]
    period: int
    times: np.ndarray | None = None


class Display(NamedTuple):
    """How a public set is shown. One lead is `step` of the `unit`."""

    title: str
    step: int
    unit: str
    decimals: int


PUBLIC = {
    "los-loop": Display("Los-loop, mph", 5, "min", 2),
    "aqi36": Display("Beijing's PM2.5", 1, "h", 1),
    "influenza": Display("US influenza", 1, "weeks", 0),
}
# The times, the period and the horizon.
KINDS = {
    "noise": (60, 12, 4),
    "walk": (120, 12, 6),
    "tiny": (28, 7, 3),
    "trend": (64, 12, 6),
    "growth": (96, 12, 12),
    "two seasons": (140, 52, 8),
    "epidemics": (260, 52, 10),
    "weekdays": (120, 7, 14),
    "rare counts": (200, 7, 7),
    "rain": (400, 24, 6),
    "outbreaks": (240, 52, 4),
    "shift": (200, 7, 7),
    "gaps": (300, 24, 12),
    "waves": (300, 24, 3),
}
SCALING_SHAPES = (20, 500), (200, 500), (2000, 500), (20, 5000), (20, 50_000)


def load(data: Path, name: str) -> Series:
    if name == "los-loop":
        speeds = pl.read_csv(data / "los_loop/los_speed.csv", infer_schema=False).cast(pl.Float64).to_numpy().T
        roads = lw.Graph.from_adjacency(np.loadtxt(data / "los_loop/los_adj.csv", delimiter=","))
        return Series(roads, speeds, int(0.8 * speeds.shape[1]), (3, 6, 12), 288)
    if name == "influenza":
        counts = np.loadtxt(data / "ili_us_regions/region785.txt", delimiter=",").T
        borders = lw.Graph.from_adjacency(np.loadtxt(data / "ili_us_regions/region-adj.txt", delimiter=","))
        return Series(borders, counts, int(0.7 * counts.shape[1]), (3, 5, 10, 15), 52)
    table = pl.read_csv(data / "aqi36/pm25_ground.txt", infer_schema=False)
    places = lw.signal.Locations(pl.read_csv(data / "aqi36/pm25_latlng.txt")[:, 1:].to_numpy(), "haversine")
    hours = table[:, 0].str.to_datetime("%Y/%m/%d %H:%M:%S").to_numpy()
    return Series(places, table[:, 1:].cast(pl.Float64).to_numpy().T, int(0.8 * len(table)), (1, 6, 24), 24, hours)


def make(kind: str, seed: int, sensors: int | None = None, times: int | None = None) -> Series:
    length, period, horizon = KINDS[kind]
    rng = np.random.default_rng([seed, *kind.encode()])
    n = sensors or int(rng.choice([6, 12, 25]))
    t = np.arange(times or length)
    graph = lw.Graph.from_points(rng.random((n, 2)), k=3)
    mean = graph.mean_operator().to_scipy()
    size = rng.lognormal(0, 0.6, (n, 1))
    white = rng.normal(size=(n, len(t)))
    season = np.sin(2 * np.pi * t / period + rng.normal(0, 0.3, (n, 1)) + rng.uniform(0, 6))

    def diffused(own: float, around: float) -> np.ndarray:
        x = rng.normal(size=white.shape)
        for step in t[1:]:
            x[:, step] += own * x[:, step - 1] + around * (mean @ x[:, step - 1])
        return x / x.std()

    def epidemics() -> np.ndarray:
        starts = range(int(rng.integers(-period, 0)), len(t) + period, period)
        peaks = [(start + rng.normal(0, 3) + rng.normal(0, 1, (n, 1)), rng.lognormal(0, 0.4)) for start in starts]
        return sum(height * np.exp(-(((t - peak) / 5) ** 2)) for peak, height in peaks)

    def gaps() -> np.ndarray:
        x = 20 + 3 * season + diffused(0.6, 0.3)
        x[(rng.random(x.shape) < 0.15) | (diffused(0.95, 0) > 1.2)] = np.nan
        x[0] = 7
        x[1, len(t) // 2 :] = np.nan
        x[2, : int(0.7 * len(t))] = np.nan
        return x

    makers = {
        "noise": lambda: 10 * size + white,
        "walk": lambda: 100 + size * white.cumsum(1),
        "tiny": lambda: 10 + season + diffused(0.5, 0.2),
        "trend": lambda: 50 + rng.normal(0.5, 0.5, (n, 1)) * t + 2 * season + white,
        "growth": lambda: 100 * size * np.exp(0.015 * t) * (1 + 0.25 * season + 0.04 * white),
        "two seasons": lambda: size * (20 + 8 * season + 1.5 * diffused(0.5, 0.2)),
        "epidemics": lambda: rng.poisson(size * (5 + 300 * epidemics())),
        "weekdays": lambda: rng.poisson(40 * size * rng.uniform(0.2, 1.5, 7)[t % 7] * np.exp(0.1 * diffused(0.9, 0))),
        "rare counts": lambda: rng.poisson(0.3 * size * np.exp(0.5 * diffused(0.6, 0.3))),
        "rain": lambda: (3 * (diffused(0.4, 0.45) - 1).clip(0) ** 2).round(1),
        "outbreaks": lambda: rng.poisson(size * np.exp(1.5 * diffused(0.7, 0.22))),
        "shift": lambda: 30 + season + white + 8 * (rng.random(white.shape) < 0.01).cumsum(1),
        "gaps": gaps,
        "waves": lambda: diffused(0.1, 0.85),
    }
    return Series(graph, makers[kind]().astype(float), int(0.75 * len(t)), (1, (horizon + 1) // 2, horizon), period)


def rivals(series: Series, origins: np.ndarray, lead: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each is (sensors, origins). Where one lacks its readings, the last value stands in."""
    table = pl.DataFrame(series.x.T, nan_to_null=True)
    last = table.fill_null(strategy="forward").to_numpy().T[:, origins]
    yield "last value", last
    targets = origins + lead
    lags = series.period * np.arange(-(-lead // series.period), 1 + targets[-1] // series.period)[:, None]
    seasons = np.ma.masked_invalid(np.where(targets >= lags, series.x[:, (targets - lags).clip(0)], np.nan))
    means = table.select(pl.all().cum_sum() / pl.all().cum_count()).fill_null(strategy="forward")
    others = {
        "last season": seasons[:, 0].filled(np.nan),
        "mean season": seasons.mean(1).filled(np.nan),
        "mean": means.to_numpy().T[:, origins],
        "drift": last + lead * (last - series.x[:, :1]) / origins,
    }
    for share in (0.1, 0.3, 0.6):
        smoothed = table.select(pl.all().ewm_mean(alpha=share)).fill_null(strategy="forward")
        others[f"smoothing {share}"] = smoothed.to_numpy().T[:, origins]
    yield from ((name, np.where(np.isnan(each), last, each)) for name, each in others.items())


def judge(series: Series, **options: Any) -> tuple[lw.Forecaster, list[dict[str, float]], float, float]:
    """The model; at each lead, its RMSE and the rivals'; the intervals' coverage; and processor seconds to fit."""
    graph, x, cut, leads, _, times = series
    start = time.process_time()
    model = lw.Forecaster(max(leads), **options).fit(graph, x[:, :cut], times=None if times is None else times[:cut])
    seconds = time.process_time() - start
    origins = np.arange(cut - 1, x.shape[1] - 1)
    ahead = model.forecast(graph, x, times=times, origins=origins)
    padded = np.pad(x, ((0, 0), (0, max(leads))), constant_values=np.nan)
    truth = padded[:, origins[:, None] + np.arange(1, max(leads) + 1)]
    errors = []
    for lead in leads:
        methods = {"lapwave": ahead.values[..., lead - 1], **dict(rivals(series, origins, lead))}
        misses = np.ma.masked_invalid([each - truth[..., lead - 1] for each in methods.values()])
        misses = misses.data[:, ~np.ma.getmaskarray(misses).any(0)]
        errors.append(dict(zip(methods, np.sqrt((misses**2).mean(1)), strict=True)))
    is_inside = (ahead.lower <= truth) & (truth <= ahead.upper)
    return model, errors, is_inside[np.isfinite(truth)].mean(), seconds


def best_rival(errors: dict[str, float]) -> str:
    return min(errors.keys() - {"lapwave"}, key=errors.__getitem__)


def public_rows(name: str, model: str) -> Iterator[Row]:
    """A row for each lead. The first also has what holds for all leads."""
    series = load(data_folder(), name)
    display = PUBLIC[name]
    fitted, errors, coverage, seconds = judge(series, model=model)
    progress(fitted.summary_["verdict"])
    for lead, each in zip(series.leads, errors, strict=True):
        shown = {method: f"{error:,.{display.decimals}f}" for method, error in each.items()}
        row = {
            "Data": "",
            "Lead": f"{lead * display.step} {display.unit}",
            "lapwave": shown["lapwave"],
            "Last value": shown["last value"],
            "Last season": shown["last season"],
            "Best simple method": f"{shown[best_rival(each)]}, {best_rival(each)}",
        }
        if lead == series.leads[0]:
            row |= {"Data": display.title, "Coverage": f"{coverage:.1%}", "Processor seconds": f"{seconds:.0f}"}
        yield row


def sweep_row(kind: str, seeds: list[int], model: str) -> Row:
    _, errors, coverages, seconds = zip(*(judge(make(kind, seed), model=model) for seed in seeds), strict=True)
    ratios = np.array([[each["lapwave"] / each[best_rival(each)] for each in run] for run in errors])
    return {
        "Kind": kind.capitalize(),
        "RMSE over the best simple method's, by lead": ", ".join(f"{ratio:.2f}" for ratio in ratios.mean(0)),
        "At worst": f"{ratios.max():.2f}",
        "Coverage, by seed": ", ".join(f"{coverage:.0%}" for coverage in coverages),
        "Processor seconds": f"{np.mean(seconds):.1f}",
    }


def scaling_row(sensors: int, times: int, model: str) -> Row:
    series = make("waves", 500, sensors, times)
    start = time.process_time()
    lw.Forecaster(3, model=model).fit(series.graph, series.x).predict(series.graph, series.x)
    seconds = time.process_time() - start
    return {"Sensors": f"{sensors:,}", "Times": f"{times:,}", "Processor seconds": f"{seconds:.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=PUBLIC)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--sweep", action="store_true")
    mode.add_argument("--scaling", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[500, 501])
    parser.add_argument("--kinds", nargs="+", default=KINDS)
    parser.add_argument("--model", default="auto")
    given = parser.parse_args()
    if given.sweep:
        print_table(sweep_row(kind, given.seeds, given.model) for kind in given.kinds)
    elif given.scaling:
        print_table(scaling_row(*shape, given.model) for shape in SCALING_SHAPES)
    else:
        print_table(row for name in given.names for row in public_rows(name, given.model))


if __name__ == "__main__":
    main()
