"""What the jobs that learn a target share, whether it is of nodes or of whole graphs."""

from collections.abc import Callable, Iterator
from typing import ClassVar

import polars as pl

from lapwave.data.dataset import Dataset
from lapwave.errors import InputError
from lapwave.io.predictions import prediction_table
from lapwave.io.source import Source
from lapwave.jobs.job import Job, describe_parts
from lapwave.learn.distributed import current_group, place_in
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.summary import Summary
from lapwave.tables import writing
from lapwave.wording import count, listing


class LabelledJob(Job):
    options: ClassVar[tuple[str, ...]] = ("target", "target_type", "split")
    classifier: ClassVar[type[Estimator]]
    regressor: ClassVar[type[Estimator]]
    without_features: ClassVar[str]  # says what the inputs are then

    @classmethod
    def read(cls, source: Source) -> Dataset:
        if not source.dataset and not source.target and not source.rules.settled:
            raise InputError("Name the column to predict with --target.")
        return super().read(source)

    @classmethod
    def estimator_for(cls, data: Dataset, source: Source) -> type[Estimator]:
        if data.cases.labels is None and data.rules:
            raise InputError(f"The store {source.dataset} has no labels. Import the tables again, with --target.")
        if data.cases.labels is None:
            raise InputError(
                f"The data set has neither {cls.unit} labels nor {cls.unit} attributes, so there is nothing to learn."
            )
        return cls.regressor if data.cases.target_type == "quantity" else cls.classifier

    def predict(self) -> pl.DataFrame:
        return self._table_maker()(slice(None))

    def predict_in_pieces(self) -> Iterator[pl.DataFrame]:
        step = max(writing.PIECE_CELLS // (self.estimator.target_.width + 3), 1)
        size = 0 if place_in(current_group())[0] else step
        starts = range(0, max(len(self.data.rows.ids), 1), step)
        return map(self._table_maker(), (slice(start, start + size) for start in starts))

    def _table_maker(self) -> Callable[[slice], pl.DataFrame]:
        """Predict, and give a function that makes any rows of the table."""
        rows = self.data.rows
        predictions = self.estimator.estimate_dataset(self.data) if self.is_later else self.estimator.predictions_
        parts = None if self.is_later else self.estimator.split_.names(len(predictions))

        def make(chosen: slice) -> pl.DataFrame:
            cases = rows.numbers[chosen]
            own_parts = None if parts is None else parts[cases]
            table = prediction_table(rows.ids[chosen], self.estimator.target_, predictions[cases], own_parts)
            return table.with_columns(pl.when(pl.Series(cases >= 0)).then(pl.nth(range(1, table.width))))

        return make

    def contents(self) -> str:
        if self.data.cases.target_type == "quantity":
            return f"the prediction for each {self.unit}"
        return f"the prediction for each {self.unit}, and the probability of each answer"

    def describe(self) -> Iterator[str]:
        summary: Summary = self.estimator.summary_
        unit = self.unit
        if summary["inputs_from_graph"]:
            yield self.without_features
        if classes := [str(label) for label in summary["classes"]]:
            yield f"{self.estimator.target_.kind.capitalize()}: {listing(classes)}."
        if untrained := listing([str(label) for label in summary["untrained_classes"]]):
            yield f"No training {unit} has the label {untrained}, so it cannot be learnt. Label more such {unit}s."
        yield f"Labelled {unit}s: {describe_parts(summary)}."
        if summary["sampling"]:
            yield summary["sampling"]["note"]
        epochs = f" for {count(summary['epochs'], 'epoch')}" if summary["epochs"] else ""
        effort = f"on {summary['device']}{epochs}"
        if (tried := len(summary["leaderboard"])) == 1:
            yield f"Trained {summary['model']} {effort}{', and kept the best' if epochs else ''}."
        else:
            kind = "network" if all(entry["epochs"] for entry in summary["leaderboard"]) else "model"
            yield f"Tried {count(tried, kind)} {effort}{' in all' if epochs else ''}. The model: {summary['model']}."
        if summary["interrupted"]:
            yield "Training was interrupted, so this is the best so far."
