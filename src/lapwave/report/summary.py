"""The parts of a report that follow from any estimator's `summary_`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lapwave.learn.metrics import format_score, metric_name
from lapwave.report.drawing import ACCENT, GREY, INK, new_axes
from lapwave.report.section import Chart, Section, Table

_PARTS = ("validation", "test")


class Headline(NamedTuple):
    """The top of the page."""

    task: str
    score: str
    meaning: str
    detail: str
    verdict: str


def headline(summary: Mapping[str, Any]) -> Headline:
    metric, part = summary["metric"], _judged_part(summary)
    if part != "test":
        detail = "There is no test score. Validation also chose the model, so this figure is on the hopeful side."
    elif interval := summary.get("interval"):
        low, high = (format_score(metric, end) for end in interval)
        detail = f"95% interval: {low} to {high}. The test cases had no part in training or in choosing the model."
    else:
        detail = "The test cases had no part in training or in choosing the model."
    return Headline(
        summary["task"].replace("_", " ").capitalize(),
        format_score(metric, summary.get(part)),
        f"{part} {metric_name(metric)}",
        f"{detail} Model: {summary['model']}.",
        summary.get("verdict") or "",
    )


def summary_sections(summary: Mapping[str, Any]) -> Iterator[Section]:
    if summary.get("baselines"):
        yield _baselines(summary)
    if summary.get("scores"):
        yield _scores(summary["scores"])
    if summary.get("leaderboard"):
        yield _leaderboard(summary)


def _judged_part(summary: Mapping[str, Any]) -> str:
    return "validation" if summary.get("test") is None else "test"


def _baselines(summary: Mapping[str, Any]) -> Section:
    metric, part = summary["metric"], _judged_part(summary)
    methods = {"this model": summary, **summary["baselines"]}
    rows = [[name, *(format_score(metric, each.get(part)) for part in _PARTS)] for name, each in methods.items()]
    scores = [math.nan if each.get(part) is None else each[part] for each in methods.values()]

    figure, ax = new_axes(f"{part} {metric_name(metric)}", "", height=0.7 + 0.33 * len(methods), left=1.45)
    ax.scatter(scores, range(len(scores)), 45, [ACCENT, *[INK] * (len(scores) - 1)], zorder=3)
    ax.set_yticks(range(len(methods)), list(methods), parse_math=False)
    ax.set_ylim(len(methods) - 0.5, -0.5)
    ax.margins(x=0.1)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_color("none")
    ax.locator_params(axis="x", nbins=4)
    if metric.endswith("accuracy"):
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    text = "Simpler methods, fitted and scored on the same split."
    if interval := summary.get("interval"):
        ax.axvspan(*interval, color=GREY, alpha=0.25, linewidth=0)
        text += " The band is the model's 95% interval: a method inside it is about as good."
    table = Table(["Method", "Validation", "Test"], rows, marked=0)
    return Section("Against simpler methods", text, [Chart(figure)], [table])


def _scores(scores: Mapping[str, Mapping[str, float | None]]) -> Section:
    metrics = dict.fromkeys(metric for part in scores.values() for metric in part)
    rows = [[metric_name(each), *(format_score(each, part.get(each)) for part in scores.values())] for each in metrics]
    text = "Validation chose the model, so its scores tend to be higher than new data will give. Quote the test's."
    return Section("All scores", text, tables=[Table(["Metric", *map(str.capitalize, scores)], rows)])


def _leaderboard(summary: Mapping[str, Any]) -> Section:
    metric = summary["metric"]
    rows = [
        [
            entry["model"],
            format_score(metric, entry["validation"]),
            entry.get("epochs"),
            f"{entry['weight']:.0%}" if entry.get("weight") else None,
        ]
        for entry in summary["leaderboard"]
    ]
    text = f"Each model tried, with its validation {metric_name(metric)} and its weight in the predictions."
    return Section("Leaderboard", text, tables=[Table(["Model", "Validation", "Epochs", "Weight"], rows)])
