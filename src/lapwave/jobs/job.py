"""What a task supplies to `lapwave train` and `lapwave predict`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import polars as pl

from lapwave.data.column_types import describe_unlearnt
from lapwave.data.dataset import Dataset, Unit
from lapwave.devices import CPU, explaining_memory
from lapwave.io.reading import read
from lapwave.io.source import Source
from lapwave.jobs.sources import flag_of, refuse
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.summary import Summary, part_sizes
from lapwave.learn.options import declarations
from lapwave.report.section import Section
from lapwave.wording import listing

Say = Callable[..., None]
"""Shows lines to the user at once."""

FROM_POSITION = "With no features, the nodes' inputs come from their position in the graph and their degree."
# The options for reading and predicting that only some tasks take.
_TASKS_OPTIONS = ("target", "target_type", "split", "time", "group", "graph_id", "graphs", "smiles", "pairs", "top")


@dataclass
class Job(ABC):
    """A fitted estimator, and the data that it is to predict on: those of its training, unless `is_later`."""

    unit: ClassVar[Unit]
    options: ClassVar[tuple[str, ...]] = ()  # those of the tasks' options that this one takes
    takes_samples: ClassVar[bool] = False  # whether it can train on samples: with checkpoints, and in several processes

    data: Dataset
    estimator: Any
    is_later: bool = False

    @classmethod
    def check_options(cls, given: Mapping[str, Any]) -> None:
        """Refuse what is meant for another task."""
        refuse([flag_of(name) for name in _TASKS_OPTIONS if given.get(name) and name not in cls.options], "this task")

    @classmethod
    def read(cls, source: Source) -> Dataset:
        with explaining_memory(CPU):
            return read(source, cls.unit)

    @classmethod
    @abstractmethod
    def estimator_for(cls, data: Dataset, source: Source) -> type[Estimator]:
        """The kind of estimator that suits the data."""

    @classmethod
    def fit(cls, data: Dataset, source: Source, settings: Mapping[str, Any]) -> Self:
        """Fit an estimator with the settings that the user gave, and let it remember how the data were read."""
        kind = cls.estimator_for(data, source)
        foreign = sorted(settings.keys() - declarations(kind).keys())
        refuse([flag_of(name, settings[name]) for name in foreign], "this task")
        if data.rules and data.rules.as_given:
            settings = {**settings, "as_given": True}
        estimator = kind(**settings).fit_dataset(data)
        estimator.tables_ = data.rules.state() if data.rules else None
        estimator.source_ = source.state(data)
        return cls(data, estimator)

    @classmethod
    def later(cls, source: Source, estimator: Any) -> Self:
        """Read data for a saved run. A task that answers questions, such as `top`, takes them as further arguments."""
        return cls(cls.read(source), estimator, is_later=True)

    @abstractmethod
    def predict(self) -> pl.DataFrame:
        """The table of predictions, by the user's ids."""

    def predict_in_pieces(self) -> Iterable[pl.DataFrame]:
        """The same table, some rows at a time. All processes go through them, and the first gets the rows."""
        return [self.predict()]

    def goal(self) -> str:
        """What the run predicts, in a sentence."""
        target = self.data.cases.target
        what = listing(target, len(target)) if target else "the data set's target"
        return f"Predicts {what} for each {self.unit}."

    def contents(self) -> str:
        """What the table of predictions has, as the end of a sentence."""
        return f"a row for each {self.unit}"

    def sections(self) -> Iterable[Section]:
        """The task's own part of the report."""
        return ()

    def files(self) -> Mapping[str, bytes]:
        """Further files for the run's folder, by name."""
        return {}

    def describe(self) -> Iterable[str]:
        """What to say after training, before the scores."""
        return ()

    def cautions(self) -> Iterable[str]:
        """What to say after predicting from a saved run, beyond the notes that the estimator makes."""
        return describe_unlearnt(self.estimator.inputs_.unknown_categories(self.data.features))

    def column_of(self, kind: str) -> str:
        """The edges' column that lists a kind of node or, if that has no name, the kind."""
        assert self.data.rules and self.data.rules.endpoints
        column = self.data.rules.endpoints[self.data.kinds.index(kind)]
        return kind if column.startswith("column ") else column


def describe_parts(summary: Summary) -> str:
    return ", ".join(f"{size:,} for {part}" for part, size in part_sizes(summary).items())
