"""What is said of a trained run: on the terminal, and in its report."""

import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from lapwave import __version__
from lapwave.data.dataset import Cases
from lapwave.data.metrics import format_score, metric_name
from lapwave.data.rules import Rules
from lapwave.io.predictions import PREDICTIONS_FILE
from lapwave.io.source import Source
from lapwave.jobs.job import Job
from lapwave.learn.evaluation.remarks import describe_each
from lapwave.learn.evaluation.summary import Summary, judged_part, part_sizes
from lapwave.report import columns
from lapwave.report.page import render
from lapwave.report.section import Section

REPORT_FILE = "report.html"


def report_page(job: Job, source: Source, command: Sequence[str], next_command: str) -> bytes:
    # A store or a data set may bring the target and the split of another task.
    cases = job.data.cases if job.data.cases.unit == job.unit else Cases()
    plain = [run_section(command, ("To predict on new data", next_command), ("Split", _describe_split(job, cases)))]
    if job.data.rules and not source.several and not source.molecules:
        plain += columns.sections(_column_uses(job.data.rules, cases, source))
    # The page has a row for each column, in place of the terminal's lists.
    notes = [str(note) for note in job.data.notes if note.topic != "columns"]
    return draw_page(job.estimator.summary_, notes, job.goal(), job.contents(), job.sections, plain)


def draw_page(
    summary: Summary,
    notes: Sequence[str],
    goal: str,
    contents: str,
    draw: Callable[[], Iterable[Section]],
    plain: Sequence[Section],
) -> bytes:
    """The report, in which `contents` says what the predictions' file holds.

    The model is worth more than the figures, so if `draw` fails, the page has only the `plain` sections.
    """
    results = f"{PREDICTIONS_FILE}, beside this page, has {contents}."
    try:
        return render(summary, notes, [*draw(), *plain], goal, results)
    except KeyboardInterrupt:  # Whoever meant to stop the search cannot see that it has just ended.
        warning = "Ctrl-C cut this report short, so it has no figures."
    except Exception as error:
        warning = f"The report has no figures, since drawing them failed: {error!r}. The run is not affected."
        warnings.warn(warning, RuntimeWarning, stacklevel=1)
    undrawn: Summary = {**summary, "comparisons": [], "warnings": [*summary["warnings"], warning]}
    return render(undrawn, notes, plain, goal, results)


def run_section(command: Sequence[str], next_step: tuple[str, str], *facts: tuple[str, str]) -> Section:
    """`command` holds the arguments as they were typed, if they were. `next_step` is a purpose and its command."""
    commands = [("Command", shlex.join(["lapwave", *command]))] if command else []
    version = ("Version", f"lapwave {__version__}")
    return Section("This run", facts=[*facts, version], commands=[*commands, next_step])


def _describe_split(job: Job, cases: Cases) -> str:
    drawn = f"at random, with seed {job.estimator.seed}"
    method = {
        "given": f"Given by column {cases.split_column!r}" if cases.split_column else "Given by the data set",
        "time": "By time, with the latest for the test",
        "group": f"Whole groups of {cases.group_column!r} drawn {drawn}",
        "component": f"Whole components drawn {drawn}",
    }.get(job.estimator.summary_["split_by"], f"Drawn {drawn}")
    sizes = "{train:,} for training, {validation:,} for validation and {test:,} for the test"
    return f"{method}. {job.unit.capitalize()}s: {sizes.format_map(part_sizes(job.estimator.summary_))}."


def _column_uses(rules: Rules, cases: Cases, source: Source) -> list[tuple[str | None, str]]:
    return [
        *((name, "the target") for name in cases.target),
        (rules.graph_id, "the graph's id"),
        (rules.id, "the node's id"),
        *((name, "an end of each edge") for name in rules.endpoints or ()),
        (rules.weight, "the weight of each edge"),
        (rules.node_time, "the time of each node"),
        (rules.edge_time, "the time of each edge"),
        (cases.split_column, "the split"),
        (cases.group_column, "the groups of the split"),
        *((name, columns.describe_use(use)) for name, use in rules.column_uses.items()),
        *((name, "left out: named with --ignore") for name in source.ignore),
    ]


def predict_command(source: Source, out: Path) -> str:
    """The command that predicts from the same files again."""
    inputs: dict[str, object] = {"dataset": source.dataset}
    if files := source.files:
        inputs = {"edges": files.edges, "nodes": files.nodes, "features": files.features, "graphs": source.graphs}
    if source.molecules:
        inputs = {"graphs": source.molecules.table}
    if several := source.several:
        inputs = {"tables": several.tables, "labels": several.labels}
    options = [word for name, path in inputs.items() if path for word in (f"--{name}", str(path))]
    return shlex.join(["lapwave", "predict", str(out), *options, "--out", "new-predictions.csv"])


def describe_scores(summary: Summary) -> Iterator[str]:
    """The scores, remarks, baselines, verdict and warnings, a line each."""
    metric = summary["metric"]
    for part, scores in summary["scores"].items():
        shown = [f"{metric_name(name)} {format_score(name, value)}" for name, value in scores.items()]
        if part == "test" and summary["interval"]:
            shown[0] += " (95% interval {} to {})".format(*(format_score(metric, end) for end in summary["interval"]))
        is_scored = any(value is not None for value in scores.values())
        yield f"{part.capitalize()}: {', '.join(shown) if is_scored else 'nothing labelled'}"
    judged = judged_part(summary)
    if summary["targets"]:
        yield f"{judged.capitalize()} scores of each target:"
        yield from describe_each(summary["targets"])
    yield from summary["remarks"]
    if baselines := [f"{name} {format_score(metric, each[judged])}" for name, each in summary["baselines"].items()]:
        yield f"Baselines, {judged} {metric_name(metric)}: {', '.join(baselines)}"
    if summary["verdict"]:
        yield summary["verdict"]
    yield from (f"Warning: {warning}" for warning in summary["warnings"])
