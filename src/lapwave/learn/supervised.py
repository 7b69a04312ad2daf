"""Estimators that learn from labels: what those for nodes and for whole graphs share, and their two kinds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from lapwave.data.dataset import Dataset
from lapwave.data.labels import Labels, NoLabelsError
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, LabelSets, Target, target_from_state
from lapwave.deferred import ClassifierTags, RegressorTags, TargetTags
from lapwave.devices import choose_device, explaining_memory
from lapwave.learn.conventions import check_is_fitted
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.remarks import decision_rule
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.options import NetworkOptions, SearchOptions, TrainingOptions
from lapwave.learn.problem import CaseInputs
from lapwave.learn.procedure import Solution, solve
from lapwave.learn.selection.ensemble import Ensemble
from lapwave.learn.selection.refitting import HeldOut
from lapwave.learn.task import LabelledTask
from lapwave.notes import note


class SupervisedEstimator(SearchOptions, NetworkOptions, TrainingOptions, Estimator):
    """Trains on some cases, chooses on others, and scores on the rest. Ctrl-C keeps the best so far.

    `model` is "auto", which searches and blends; a name in `lapwave.learn.recipes`; or a network of your own that is
    called as `module(x, graph)`. Give that as a function of `(in_features, out_features)`, since encoding can change
    the number of features, or as a module, of which a copy is trained.

    Attributes:
        target_, ensemble_: the target with its rule of decision, and the blend of networks.
        held_out_: the predictions that were scored, if the model has since learnt from those cases.
        split_, truth_, predictions_: the cases of each part, and the encoded labels and the `estimate` of all cases.
            They are not saved.
    """

    unit: ClassVar[str] = "node"

    target_: Target
    ensemble_: Ensemble
    held_out_: HeldOut | None
    split_: Split
    truth_: np.ndarray
    predictions_: np.ndarray

    def estimate_dataset(self, data: Dataset) -> np.ndarray:
        """`(cases, width)`: the probabilities of the classes, or the values of a quantity.

        It makes notes on what the model could not use, and on the score for any labels of the data.
        """
        check_is_fitted(self)
        device = choose_device(self.device)
        note(*decision_rule(self.target_))
        with explaining_memory(device), torch.no_grad():
            return self._estimate(data, device)

    def __sklearn_tags__(self) -> Any:
        return replace(super().__sklearn_tags__(), target_tags=TargetTags(required=True))

    def _solve(self, task: LabelledTask[Any], summary: Summary) -> Solution:
        solution = solve(task, self, summary)
        self.ensemble_ = solution.ensemble
        self.predictions_ = solution.predictions
        self.target_ = solution.target
        self.histories_ = solution.histories
        self.held_out_ = solution.held_out
        self.split_ = task.split
        self.truth_ = task.truth
        return solution

    def _predictions(self, inputs: CaseInputs) -> tuple[np.ndarray, np.ndarray]:
        """The model's predictions, and the cases for which those are the ones that were scored in training."""
        predictions = inputs.predict(self.ensemble_)
        if self.held_out_ is None or not self.held_out_.is_among(predictions):
            return predictions, np.zeros(0, np.int64)
        return self.held_out_.put_into(predictions), self.held_out_.cases

    def _estimate(self, data: Dataset, device: torch.device) -> np.ndarray:
        raise NotImplementedError

    def _labels(self, y: Any, count: int) -> Labels:
        raise NotImplementedError

    def _labels_if_any(self, y: Any, count: int) -> Labels | None:
        try:
            return None if y is None else self._labels(y, count)
        except NoLabelsError:
            return None

    def _score(self, predictions: np.ndarray, y: Any) -> float:
        """As in scikit-learn: R², or the share of cases that get their class, or all their labels, right."""
        cases, truth = self._labels(y, len(predictions)).encoded_by(self.target_)
        if isinstance(self.target_, LabelSets):
            return float(((self.target_.decide(predictions[cases]) == truth) | np.isnan(truth)).all(axis=1).mean())
        score = self.target_.score(predictions[cases], truth, self.target_.metrics[0])
        return np.nan if score is None else score

    def _state(self) -> dict[str, Any]:
        held_out = self.held_out_ and self.held_out_.state()
        return {"target": self.target_.state(), "ensemble": self.ensemble_.state(), "held_out": held_out}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.target_ = target_from_state(state["target"])
        self.ensemble_ = Ensemble.from_state(state["ensemble"], self._recipes())
        self.held_out_ = state.get("held_out") and HeldOut.from_state(state["held_out"])


class Classifier(SupervisedEstimator):
    """Predicts a class for each case, or a set of labels.

    `y` holds a class for each case: None, NaN, "" and the number −1 mean unlabelled, except that labels of only −1
    and 1 are two classes. For several labels a case, it is an array or a frame with a 0/1 column for each label.
    A frame's column that is 1 in no training or validation case is left out; `classes_` names the others.
    """

    @property
    def classes_(self) -> np.ndarray:
        """The sorted classes, or the labels: the columns of `predict_proba`."""
        assert isinstance(self.target_, Classes | LabelSets)
        return np.array(self.target_.names)

    def __sklearn_tags__(self) -> Any:
        tags = ClassifierTags(multi_label=True)
        return replace(super().__sklearn_tags__(), estimator_type="classifier", classifier_tags=tags)

    def _labels(self, y: Any, count: int) -> Labels:
        return Labels.of_classes(y, count, self.unit)


class Regressor(SupervisedEstimator):
    """Predicts a number for each case, or one for each column of `y`, which is NaN where it is unknown."""

    def __sklearn_tags__(self) -> Any:
        tags = replace(super().__sklearn_tags__(), target_tags=TargetTags(required=True, multi_output=True))
        return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())

    def _labels(self, y: Any, count: int) -> Labels:
        return Labels.of_quantity(y, count, self.unit, self.as_given)
