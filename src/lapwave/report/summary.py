"""The parts of a report that follow from any estimator's `summary_`."""

from collections.abc import Iterator, Mapping, Sequence

from lapwave.data.metrics import format_score, metric_name
from lapwave.learn.evaluation.judging import MODEL, NO_EDGES, NO_GRAPH, outcome
from lapwave.learn.evaluation.summary import Comparison, Scores, Summary, judged_part
from lapwave.report.drawing import ACCENT, COLOURS, GREY, INK, new_axes
from lapwave.report.section import Chart, Section, Table
from lapwave.report.terms import explain_metric

# By `outcome`: its words, and its colour.
_OUTCOMES = {1: ("clearly better", ACCENT), 0: ("no clear difference", GREY), -1: ("clearly worse", COLOURS[5])}
_MOST_TARGETS = 40


def headline(summary: Summary) -> dict[str, str]:
    """The words at the top of the page, by their names in its template."""
    metric = summary["metric"]
    part = judged_part(summary)
    if part != "test":
        detail = "There is no test score. Validation also chose the model, so this figure is on the hopeful side."
    else:
        detail = "The test cases had no part in training or in choosing the model that is scored."
        if interval := summary["interval"]:
            low, high = (format_score(metric, end) for end in interval)
            scope = " for the next period" if summary["split_by"] == "time" and "@" not in metric else ""
            detail = f"95% interval{scope}: {low} to {high}. {detail}"
    return {
        "task": summary["task"].replace("_", " ").capitalize(),
        "score": format_score(metric, summary[part]),
        "meaning": f"{part} {metric_name(metric)}",
        "cases": _cases(summary, part),
        "detail": f"{explain_metric(metric)} {detail}",
        "verdict_terms": _verdict_terms(summary),
    }


def _cases(summary: Summary, part: str) -> str:
    """How many cases the score rests on."""
    counted = {
        "nodes": summary["nodes"],
        "graphs": summary["graphs"],
        "hidden links": summary["edges"],
        "rows": summary["rows"],
        "times": summary["times"],
    }
    sizes = [f"on {parts[part]:,} {noun}" for noun, parts in counted.items() if parts]
    if (rare := summary["rare_class"]) and rare["cases"]:
        sizes.append(f"{rare['cases']:,} of them {str(rare['name'])!r}")
    return ", ".join(sizes)


def _verdict_terms(summary: Summary) -> str:
    baselines = summary["baselines"]
    if NO_GRAPH in baselines and summary["times"]:
        return "“The graph” says which sensors are near. Without it, a model has a sensor's past and the mean of all."
    if NO_GRAPH in baselines and summary["rows"]:
        return "“The graph” is all that the keys lead to. Without it, a model has only the target's own table."
    if NO_GRAPH in baselines:
        return "Nodes are the things in your data, and the graph is the links between them."
    if NO_EDGES in baselines:
        return "Each case is a graph: its parts are nodes, and “the graph” here means the links between them."
    return "A simple method ranks by one rule, such as popularity or shared neighbours." if baselines else ""


def summary_sections(summary: Summary) -> Iterator[Section]:
    if summary["baselines"]:
        yield _baselines(summary)
    if summary["scores"]:
        yield _scores(summary["scores"])
    if summary["targets"]:
        yield _each_target(summary)
    if summary["leaderboard"]:
        yield _leaderboard(summary)


def methods(summary: Summary) -> dict[str, Scores]:
    """The model and then its baselines, by name."""
    return {MODEL: summary, **summary["baselines"]}


def _baselines(summary: Summary) -> Section:
    metric = summary["metric"]
    # Comparisons between two baselines are shown where the verdict may rest on them.
    comparisons = [each for each in summary["comparisons"] if each["method"] == MODEL or outcome(each) > 0]
    findings = {each["against"]: _OUTCOMES[outcome(each)][0] for each in comparisons if each["method"] == MODEL}
    rows = [
        [name, format_score(metric, method["validation"]), format_score(metric, method["test"]), findings.get(name)]
        for name, method in methods(summary).items()
    ]
    table = Table(["Method", "Validation", "Test", "This model is"], rows, marked=0)
    text = "Simpler methods, fitted and scored on the same split; “Terms”, below, says what each is."
    if not comparisons:
        return Section("Against simpler methods", text, tables=[table])
    text += (
        " Each bar is the 95% interval of a difference in score on the same test cases. One that crosses zero is no "
        "clear difference. The verdict comes from these bars."
    )
    return Section("Against simpler methods", text, [_differences(comparisons, metric)], [table])


def _differences(comparisons: Sequence[Comparison], metric: str) -> Chart:
    left = max(1.7, 0.5 + 0.065 * max(len(each["against"]) for each in comparisons))
    figure, ax = new_axes(
        f"difference in test {metric_name(metric)}", "", height=0.7 + 0.4 * len(comparisons), left=left
    )
    for row, comparison in enumerate(comparisons):
        colour = _OUTCOMES[outcome(comparison)][1]
        ax.hlines(row, *(comparison["interval"] or (0, 0)), color=colour, linewidth=2.5)
        ax.plot(comparison["difference"], row, "o", color=colour)
    ax.axvline(0, color=INK, linewidth=1)
    labels = [f"{each['method']}\n− {each['against']}" for each in comparisons]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.margins(x=0.1)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_color("none")
    ax.locator_params(axis="x", nbins=4)
    if metric.endswith("accuracy"):
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    shown = set(map(outcome, comparisons))
    return Chart(figure, legend=[(colour, words) for key, (words, colour) in _OUTCOMES.items() if key in shown])


def _scores(scores: Mapping[str, Mapping[str, float | None]]) -> Section:
    metrics = dict.fromkeys(metric for part in scores.values() for metric in part)
    rows = [[metric_name(each), *(format_score(each, part.get(each)) for part in scores.values())] for each in metrics]
    text = "Validation chose the model, so its scores tend to be higher than new data will give. Quote the test's."
    return Section("All scores", text, tables=[Table(["Metric", *map(str.capitalize, scores)], rows)])


def _each_target(summary: Summary) -> Section:
    targets = summary["targets"]
    metrics = dict.fromkeys(metric for each in targets for metric in each["scores"])
    rows = []
    for each in targets[:_MOST_TARGETS]:
        scores = {metric: format_score(metric, value) for metric, value in each["scores"].items()}
        rows.append([str(each["name"]), each["cases"], *map(scores.get, metrics)])
    text = f"Each is scored on the {judged_part(summary)} cases for which it is known."
    if summary["metric"] == "r2":
        text += " The leading score is the mean of their R²."
    caption = f"These are the first {_MOST_TARGETS} of {len(targets):,}." if len(targets) > _MOST_TARGETS else ""
    return Section("Each target", text, tables=[Table(["Target", "Cases", *map(metric_name, metrics)], rows, caption)])


def _leaderboard(summary: Summary) -> Section:
    metric = summary["metric"]
    rows = [
        [
            entry["model"],
            format_score(metric, entry["validation"]),
            entry["epochs"],
            f"{entry['weight']:.0%}" if entry["weight"] else None,
        ]
        for entry in summary["leaderboard"]
    ]
    text = (
        f"The model is: {summary['model']}. Here is each one that was tried, with its validation "
        f"{metric_name(metric)} and its weight in the predictions."
    )
    return Section("Leaderboard", text, tables=[Table(["Model", "Validation", "Epochs", "Weight"], rows)])
