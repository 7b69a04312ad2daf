"""The steps that `lapwave train` and `lapwave predict` take for every task."""

import inspect
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import polars as pl

from lapwave.data.metrics import format_score, metric_name
from lapwave.data.rules import Rules
from lapwave.devices import explaining_memory
from lapwave.errors import InputError
from lapwave.io.predictions import PREDICTIONS_FILE, in_pieces
from lapwave.io.source import Source
from lapwave.learn.estimator import Estimator
from lapwave.learn.footprint import CPU
from lapwave.report.page import render
from lapwave.report.run import Run
from lapwave.report.section import Section
from lapwave.storage.runs import understanding
from lapwave.storage.switching import Content
from lapwave.wording import listing

REPORT_FILE = "report.html"
# The fields of a `Source` that only some tasks use.
_TASKS_OPTIONS = ("target", "target_type", "split", "graph_id", "graphs", "pairs", "top")
_SHORTENED_COLUMNS = re.compile(r"(Columns read as |Left out \().* and [\d,]+ more\.")
Model = TypeVar("Model", bound=Estimator)


class Job(ABC):
    """Data that have been read for one task, and the way back to the user's ids."""

    options: ClassVar[tuple[str, ...]] = ()  # those of the task-specific options that this one takes
    cases: ClassVar[str] = "nodes"  # what is split; the summary counts them under this key

    notes: list[str]  # what was read and cleaned, a sentence each
    rules: Rules | None  # how the tables were read; None for a data set
    # A store or a data set brings these, which for tables the user names.
    target_columns: Sequence[str] = ()
    split_origin: str | None = None  # such as "the data set"

    @classmethod
    def open(cls, source: Source) -> Self:
        """`read`, after refusing what is meant for another task."""
        _refuse([name for name in _TASKS_OPTIONS if getattr(source, name) and name not in cls.options])
        with explaining_memory(CPU):
            return cls.read(source)

    @classmethod
    def open_later(cls, source: Source, estimator: Estimator) -> Self:
        """`open`, to predict from a saved run."""
        return cls.open(source)

    @classmethod
    @abstractmethod
    def read(cls, source: Source) -> Self:
        """Read the data: for training, or for prediction if the source has a run's settled rules."""

    @abstractmethod
    def fit(self, settings: Mapping[str, Any]) -> Any:
        """An estimator with these settings (see `configured`), fitted to the data."""

    @abstractmethod
    def predict(self, estimator: Any) -> pl.DataFrame:
        """The table of predictions, by the user's ids."""

    def sections(self, estimator: Any) -> Iterable[Section]:
        """The task's own part of the report."""
        return ()

    def describe(self, estimator: Any) -> Iterable[str]:
        """What to say after training, before the scores."""
        return ()

    def cautions(self, estimator: Any) -> Iterable[str]:
        """What to say after predicting from a saved run."""
        return ()

    def goal(self, estimator: Any, target: Sequence[str]) -> str:
        """What the run predicts, in a sentence. `target` holds the columns that it learnt from."""
        what = listing(target, len(target)) if target else "the data set's target"
        return f"Predicts {what} for each {self.cases.removesuffix('s')}."

    def next_step(self, source: Source, out: Path) -> str:
        return f"To predict on new data, put its files in: {_predict_command(source, out)}"

    def save(self, estimator: Estimator, source: Source, out: Path, overwrite: bool) -> None:
        """Save a fitted estimator with the rules for reading tables, its predictions and its report."""
        estimator.tables_, estimator.source_ = asdict(self.rules) if self.rules else None, source.state()
        run = self._describe_run(estimator, source, out)
        # The page has a row for each column, in place of the terminal's shortened lists.
        notes = [note for note in self.notes if not _SHORTENED_COLUMNS.fullmatch(note)]
        try:
            page = render(estimator.summary_, notes, self.sections(estimator), run)
        except KeyboardInterrupt:  # Whoever meant to stop the search cannot see that it has just ended.
            warnings = [*estimator.summary_["warnings"], "Ctrl-C cut this report short, so it lacks most figures."]
            page = render(estimator.summary_ | {"warnings": warnings}, notes, run=run)
        reports: dict[str, Content] = {PREDICTIONS_FILE: in_pieces(self.predict(estimator)), REPORT_FILE: page}
        estimator.save(out, overwrite=overwrite, reports=reports)

    def _describe_run(self, estimator: Estimator, source: Source, out: Path) -> Run:
        target = self.target_columns or source.target
        origin = self.split_origin or (source.split and f"column {source.split!r}")
        method = f"Given by {origin}" if origin else f"Drawn at random, with seed {estimator.seed}"
        sizes = "{train:,} for training, {validation:,} for validation and {test:,} for the test"
        return Run(
            goal=self.goal(estimator, target),
            split=f"{method}. {self.cases.capitalize()}: {sizes.format_map(estimator.summary_[self.cases])}.",
            command=shlex.join(["lapwave", *source.command]) if source.command else "",
            results=f"The predictions are in {PREDICTIONS_FILE}, beside this page.",
            next_command=_predict_command(source, out),
            columns=_column_uses(self.rules, source, target) if self.rules else {},
        )


def _column_uses(rules: Rules, source: Source, target: Sequence[str]) -> dict[str, str]:
    roles = [
        *((name, "the target") for name in target),
        (rules.graph_id, "the graph's id"),
        (rules.id, "the node's id"),
        *((name, "an end of each edge") for name in rules.endpoints or ()),
        (rules.weight, "the weight of each edge"),
        (source.split, "the split"),
        *((name, use if use.startswith("left out") else f"used: {use}") for name, use in rules.column_uses.items()),
        *((name, "left out: named with --ignore") for name in source.ignore),
    ]
    # Two tables may each have a column of one name.
    uses: dict[str, dict[str, None]] = {}
    for name, use in roles:
        if name:
            uses.setdefault(name, {})[use] = None
    return {name: "; ".join(each) for name, each in uses.items()}


def _predict_command(source: Source, out: Path) -> str:
    """The command that predicts from the same files again."""
    files = source.files
    inputs: dict[str, object] = {"--dataset": source.dataset}
    if files:
        inputs = {
            "--edges": files.edges,
            "--nodes": files.nodes,
            "--features": files.features,
            "--graphs": source.graphs,
        }
    options = [str(word) for option, path in inputs.items() if path for word in (option, path)]
    return shlex.join(["lapwave", "predict", str(out), *options, "--out", "new-predictions.csv"])


def configured(estimator: type[Model], settings: Mapping[str, Any]) -> Model:
    """An estimator with the settings that the user gave. Refuses one that it does not have."""
    foreign = sorted(settings.keys() - inspect.signature(estimator).parameters.keys())
    _refuse([f"no_{name}" if settings[name] is False else name for name in foreign])
    return estimator(**settings)


def _refuse(options: list[str]) -> None:
    if options:
        raise InputError(f"--{options[0].replace('_', '-')} does not apply to this task. Leave it out.")


def saved_rules(estimator: Estimator, run: Path, changes: Mapping[str, Any]) -> Rules:
    """The rules by which the run's tables were read, with the user's changes."""
    if estimator.tables_ is None:
        raise InputError(
            f"{run} was not trained on tables, so it has no rules for reading them. "
            "Use --dataset, or lapwave.load in Python."
        )
    with understanding(run):
        return Rules(**estimator.tables_).changed(changes)


def describe_scores(summary: Mapping[str, Any]) -> Iterator[str]:
    """The scores, remarks, baselines, verdict and warnings of any summary, a line each."""
    metric = summary["metric"]
    for part, scores in summary["scores"].items():
        shown = [f"{metric_name(name)} {format_score(name, value)}" for name, value in scores.items()]
        if part == "test" and summary["interval"]:
            shown[0] += " (95% interval {} to {})".format(*(format_score(metric, end) for end in summary["interval"]))
        is_scored = any(value is not None for value in scores.values())
        yield f"{part.capitalize()}: {', '.join(shown) if is_scored else 'nothing labelled'}"
    yield from summary.get("remarks", ())
    part = "validation" if summary["test"] is None else "test"
    if rivals := [f"{name} {format_score(metric, scores[part])}" for name, scores in summary["baselines"].items()]:
        yield f"Baselines, {part} {metric_name(metric)}: {', '.join(rivals)}"
    if summary["verdict"]:
        yield summary["verdict"]
    yield from (f"Warning: {warning}" for warning in summary["warnings"])
