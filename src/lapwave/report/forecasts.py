"""The report's sections for forecasts."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from lapwave.data.metrics import format_score
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.forecasts.forecaster import Forecast, Forecaster
from lapwave.learn.forecasts.readings import Readings
from lapwave.report.drawing import ACCENT, COLOURS, INK, new_axes
from lapwave.report.section import Chart, Section, Table
from lapwave.report.summary import methods
from lapwave.wording import count

_MOST_LEADS = 24
# The sensors that are drawn, by their rank in the test's error.
_DRAWN = {"a typical sensor": 0.5, "the sensor with the largest error": 1.0}
_MOST_DRAWN_TIMES = 400
_BAND = "#b8d8ea"


def errors_by_lead(summary: Summary, horizon: int) -> tuple[list[str], list[list[str]]]:
    """A header, and a row of test errors for each lead, or for some of many, and for all together."""
    by_method = _test_scores(summary)
    leads = np.unique(np.linspace(0, horizon, _MOST_LEADS + 1).round().clip(1)).astype(int)
    keys = {**{str(lead): f"rmse@{lead}" for lead in leads}, "all": "rmse"}
    rows = [[name, *(format_score("rmse", each[key]) for each in by_method.values())] for name, key in keys.items()]
    return ["lead", *by_method], rows


def describe_coverage(model: Forecaster) -> str:
    if (coverage := model.summary_["scores"]["test"]["coverage"]) is None:
        return "The test's times have no reading by which to check the intervals."
    return f"The {100 * model.level:g}% intervals held {coverage:.1%} of the test's readings."


def without_leads(summary: Summary) -> Summary:
    """For the shared sections, which would list the score at every lead."""
    scores = {part: {key: each[key] for key in ("skill", "rmse", "mae")} for part, each in summary["scores"].items()}
    return {**summary, "scores": scores}


def sections(model: Forecaster, ahead: Forecast, sensors: Mapping[str, int]) -> list[Section]:
    """`sensors` has the row of each id that may be drawn."""
    readings = model.readings_
    origins, forecasts = model.backtest_
    lead = min(model.horizon, max(len(origins) // 2, 1))
    is_known = origins + lead < readings.values.shape[1]
    targets = origins[is_known] + lead
    tested = forecasts[:, :, is_known, lead - 1]
    errors = np.ma.masked_invalid((tested[0] - readings.values[:, targets]) ** 2).mean(1).filled(np.nan)
    ranked = sorted([name for name, row in sensors.items() if errors[row] >= 0], key=lambda name: errors[sensors[name]])
    drawn = {ranked[round(rank * (len(ranked) - 1))]: role for role, rank in _DRAWN.items() if ranked}

    length = readings.values.shape[1]
    coming = length + np.arange(model.horizon)
    recent = min(max(4 * model.horizon, round(1.5 * min(model.periods_, default=0)), 24), length)
    shown = targets > targets.max(initial=0) - _MOST_DRAWN_TIMES
    future = []
    past = []
    for name, role in drawn.items():
        row = sensors[name]
        caption = f"{name[:60]}: {role}"
        future.append(_course(readings, row, length - recent, coming, np.stack(ahead[:3])[:, row], caption))
        past.append(_course(readings, row, targets[shown][0], targets[shown], tested[:, row, shown], caption))
    text = f"Each forecast was made {count(lead, 'step')} earlier, by a model that had seen none of the test's times."
    promise = f"The band should hold {100 * model.level:g}% of the readings to come."
    return [
        Section("The forecast", promise, future, leads=True),
        _by_lead(model),
        Section("The backtest", f"{text} {describe_coverage(model)}", past),
    ]


def _test_scores(summary: Summary) -> dict[str, dict[str, float | None]]:
    return {name: each["scores"]["test"] for name, each in methods(summary).items()}


def _by_lead(model: Forecaster) -> Section:
    by_method = _test_scores(model.summary_)
    figure, ax = new_axes("steps ahead", "test RMSE")
    leads = range(1, model.horizon + 1)
    for rank, (scores, colour) in enumerate(zip(by_method.values(), COLOURS, strict=False)):
        errors = np.array([scores[f"rmse@{lead}"] for lead in leads], float)
        ax.plot(leads, errors, "o-", color=colour, markersize=3 * (len(leads) <= _MOST_LEADS), zorder=9 - rank)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.set_ylim(bottom=0)
    header, rows = errors_by_lead(model.summary_, model.horizon)
    chart = Chart(figure, legend=list(zip(COLOURS, by_method, strict=False)))
    text = "The root-mean-square error over all sensors, in the readings' unit. Lower is better."
    return Section("The error at each lead", text, [chart], [Table([name.capitalize() for name in header], rows)])


def _course(readings: Readings, row: int, start: int, steps: np.ndarray, forecasts: np.ndarray, caption: str) -> Chart:
    """A sensor's readings from the step `start` on, and `(3, steps)` forecasts with their bounds."""
    figure, ax = new_axes("time" if readings.clock else "step", "reading")
    known = np.arange(start, readings.values.shape[1])
    times = readings.times_at(steps) if readings.clock else steps + 1
    known_times = readings.times_at(known) if readings.clock else known + 1
    values, lower, upper = forecasts
    ax.fill_between(times, lower, upper, color=_BAND, linewidth=3 * (len(steps) == 1))
    ax.plot(known_times, readings.values[row, known], ".-", color=INK, linewidth=0.9, markersize=2)
    ax.plot(times, values, ".-", color=ACCENT, linewidth=1.4, markersize=5 if len(steps) < 8 else 0)
    if times.dtype.kind == "M":
        _label_dates(ax)
    return Chart(figure, caption, [(INK, "readings"), (ACCENT, "forecast"), (_BAND, "interval")])


def _label_dates(ax: Axes) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=6)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
