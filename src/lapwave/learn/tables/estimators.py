"""Classification and regression on several tables with scikit-learn's habits."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch

from lapwave import scratch
from lapwave.data.dataset import Dataset
from lapwave.data.inputs import Inputs
from lapwave.data.subjects import with_subjects
from lapwave.errors import InputError, check_choice
from lapwave.learn.evaluation.remarks import describe_score
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.options import BatchOptions, with_options
from lapwave.learn.supervised import Classifier, Regressor, SupervisedEstimator
from lapwave.learn.tables.cases import TableInputs
from lapwave.learn.tables.database import Database
from lapwave.learn.tables.footprint import needs_disk
from lapwave.learn.tables.known import Known, Memory
from lapwave.learn.tables.network import TABLE_RECIPES
from lapwave.learn.tables.preprocessing import Encoded, Preprocessing
from lapwave.learn.tables.task import TREES, TableTask
from lapwave.notes import note, warn

_SAMPLE = 400


@with_options
class TableEstimator(BatchOptions, SupervisedEstimator):
    """Predicts something of each row of a table, from the rows that keys lead to, as they were before its date.

    It takes what `lapwave.read_tables` gives, and answers in the order of the table that holds the target.
    `lapwave.learn.options` describes the arguments. "auto" blends "sehgnn", "mlp" and "trees"; or name one.
    With a `batch_size`, or if memory is too small, the inputs wait on disk.

    Attributes:
        preprocessing_: the paths and the figures along each.
        memory_: the labels of training, unless they are part of dated rows.
        sample_: the inputs of some held-out cases, for the report. They are not saved.
    """

    known_recipes = TABLE_RECIPES
    unit = "row"

    def fit(self, data: Any) -> Self:
        """Train, choose on the validation rows, train again with those, and score on the test rows."""
        dataset = _dataset(data)
        self.fit_dataset(dataset)
        self.tables_ = dataset.rules.state() if dataset.rules else None
        return self

    def predict(self, data: Any) -> np.ndarray:
        """The prediction for each row."""
        predictions = self.estimate(data)
        return self.target_.decide(predictions)

    def estimate(self, data: Any) -> np.ndarray:
        """`(rows, width)`: the probabilities of the classes, or the values of a quantity."""
        dataset = _dataset(data)
        return self.estimate_dataset(dataset)[dataset.rows.numbers]

    def score(self, data: Any) -> float:
        """The accuracy, or R², on the rows that have a label."""
        dataset = _dataset(data)
        return self._score(self.estimate_dataset(dataset), dataset.cases.labels)

    def encode(self, data: Dataset, device: torch.device) -> TableInputs:
        """The inputs of later cases. One that has a label is shown no label of its table, unless those are events."""
        with scratch.using_disk(needs_disk(data, bool(self.batch_size))):
            return self._encode(data, device)

    def _encode(self, data: Dataset, device: torch.device) -> TableInputs:
        database = Database.of(data)
        if database.is_dated != (self.preprocessing_.staleness is not None):
            raise InputError(
                "The model's cases were dated and these are not, or the reverse. Give them as in training."
            )
        size = len(database.subjects.names)
        labels = self._labels_if_any(data.cases.labels, size)
        given = Known.of(database, *labels.encoded_by(self.target_)) if labels else None

        def transformed(known: Known) -> Encoded:
            return self.preprocessing_.transform(database, known, self.target_)

        if self.memory_ is None:
            if given is None:
                warn("No row has a label, so the model lacks the earlier labels that it learnt from. Include them.")
            encoded = transformed(given or Known.none(database, self.target_))
        else:
            prints = None if self.memory_.fingerprints is None else self.preprocessing_.fingerprints(database)
            remembered = self.memory_.recall(database, prints)
            encoded = transformed(remembered)
            if labels and given and not labels.known.all():
                updated = transformed(remembered.updated(given)).features
                np.copyto(encoded.features, updated, where=~labels.known[:, None])
        return TableInputs(encoded, self.preprocessing_, self.target_, device)

    def _fit(self, data: Dataset, device: torch.device, summary: Summary) -> None:
        check_choice("model", self.model, ["auto", *TABLE_RECIPES, TREES])
        if data.cases.labels is None or data.cases.subjects is None:
            raise InputError("These data have no target. Read them with `lapwave.read_tables(..., target=...)`.")
        recipes = {name: self._recipe(name) for name in ("mlp", "sehgnn") if self.model in ("auto", name)}
        labels = self._labels(data.cases.labels, len(data.cases.subjects.names))
        with scratch.using_disk(needs_disk(data, bool(self.batch_size))):
            task = TableTask(data, labels, self, device, recipes)
            self._solve(task, summary)
            self._remember(task)
            if scratch.uses_disk():
                summary["remarks"].append("The inputs waited on disk, and were read by batches.")

    def _remember(self, task: TableTask) -> None:
        self.inputs_ = Inputs([], 0, False, 1.0)
        self.preprocessing_: Preprocessing = task.inputs.preprocessing
        held_out = task.split.test if len(task.split.test) else task.split.validation
        self.sample_: TableInputs = task.inputs.take(held_out[:: 1 + len(held_out) // _SAMPLE])
        self.memory_: Memory | None = None
        subjects = task.database.subjects
        if not subjects.are_events:
            prints = self.preprocessing_.fingerprints(task.database)[task.shown] if subjects.is_own_column else None
            self.memory_ = Memory.of(task.database, task.known, prints)

    def _estimate(self, data: Dataset, device: torch.device) -> np.ndarray:
        predictions, _ = self._predictions(self.encode(data, device))
        if labels := self._labels_if_any(data.cases.labels, len(predictions)):
            note(*describe_score(self.target_, predictions, labels, None, sees_earlier=self.memory_ is None))
        return predictions

    def _state(self) -> dict[str, Any]:
        own = {"paths": self.preprocessing_.state(), "memory": self.memory_ and self.memory_.state()}
        return super()._state() | own

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self.preprocessing_ = Preprocessing.from_state(state["paths"])
        self.memory_ = state["memory"] and Memory.from_state(state["memory"])


class TableClassifier(Classifier, TableEstimator):
    """Predicts a class for each row, or a set of labels. `TableEstimator` says more."""

    task = "table_classification"

    def predict_proba(self, data: Any) -> np.ndarray:
        """`(rows, classes)` probabilities."""
        return self.estimate(data)


class TableRegressor(Regressor, TableEstimator):
    """Predicts a number for each row. `TableEstimator` says more."""

    task = "table_regression"


def _dataset(data: Any) -> Dataset:
    dataset = getattr(data, "dataset", data)
    if not isinstance(dataset, Dataset):
        raise InputError(f"Give what `lapwave.read_tables` returns, not a {type(data).__name__}.")
    return with_subjects(dataset)
