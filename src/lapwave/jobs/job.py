"""The steps that `lapwave train` and `lapwave predict` take for every task."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import polars as pl

from lapwave.errors import InputError
from lapwave.io.predictions import PREDICTIONS_FILE, in_pieces
from lapwave.io.rules import Rules
from lapwave.jobs.source import Source
from lapwave.learn.estimator import Estimator
from lapwave.learn.metrics import format_score, metric_name
from lapwave.report.page import render
from lapwave.report.section import Section
from lapwave.storage.runs import understanding
from lapwave.storage.switching import Content

REPORT_FILE = "report.html"
# The fields of a `Source` that only some tasks use.
_TASKS_OPTIONS = ("target", "target_type", "split", "graph_id", "graphs", "pairs", "top")
Model = TypeVar("Model", bound=Estimator)


class Job(ABC):
    """Data that have been read for one task, and the way back to the user's ids."""

    options: ClassVar[tuple[str, ...]] = ()  # those of the task-specific options that this one takes

    notes: list[str]  # what was read and cleaned, a sentence each
    rules: Rules | None  # how the tables were read; None for a data set

    @classmethod
    def open(cls, source: Source) -> Self:
        """`read`, after refusing what is meant for another task."""
        _refuse([name for name in _TASKS_OPTIONS if getattr(source, name) and name not in cls.options])
        return cls.read(source)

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

    def save(self, estimator: Estimator, source: Source, out: Path, overwrite: bool) -> None:
        """Save a fitted estimator with the rules for reading tables, its predictions and its report."""
        estimator.tables_, estimator.source_ = asdict(self.rules) if self.rules else None, source.state()
        try:
            page = render(estimator.summary_, self.notes, self.sections(estimator))
        except KeyboardInterrupt:  # Whoever meant to stop the search cannot see that it has just ended.
            warnings = [*estimator.summary_["warnings"], "Ctrl-C cut this report short, so it lacks most figures."]
            page = render(estimator.summary_ | {"warnings": warnings}, self.notes)
        reports: dict[str, Content] = {PREDICTIONS_FILE: in_pieces(self.predict(estimator)), REPORT_FILE: page}
        estimator.save(out, overwrite=overwrite, reports=reports)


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
    """The scores, baselines, verdict and warnings of any summary, a line each."""
    metric = summary["metric"]
    for part, scores in summary["scores"].items():
        shown = [f"{metric_name(name)} {format_score(name, value)}" for name, value in scores.items()]
        if part == "test" and summary["interval"]:
            shown[0] += " (95% interval {} to {})".format(*(format_score(metric, end) for end in summary["interval"]))
        is_scored = any(value is not None for value in scores.values())
        yield f"{part.capitalize()}: {', '.join(shown) if is_scored else 'nothing labelled'}"
    part = "validation" if summary["test"] is None else "test"
    if rivals := [f"{name} {format_score(metric, scores[part])}" for name, scores in summary["baselines"].items()]:
        yield f"Baselines, {part} {metric_name(metric)}: {', '.join(rivals)}"
    if summary["verdict"]:
        yield summary["verdict"]
    yield from (f"Warning: {warning}" for warning in summary["warnings"])
