"""What a candidate is given: the inputs of all cases, a split, and the labels that it may see."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from lapwave.data.splits import Split
from lapwave.data.targets import Target
from lapwave.learn.training import Validation

# Enough to keep a network's overconfidence from deciding between epochs, and few enough to try after each.
_TEMPERATURES = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
_CELLS_AT_ONCE = 1 << 20


class CaseInputs(ABC):
    """The encoded inputs of a task's cases, on which any of its fitted predictors can be run."""

    target: Target
    # Inputs that remember labels mark the cases that this can help, and can smooth predictions with them.
    is_familiar: Tensor | None = None

    @property
    @abstractmethod
    def device(self) -> torch.device:
        """Where outputs are."""

    @abstractmethod
    def outputs(self, predictor: Any, cases: np.ndarray | None = None) -> Tensor:
        """`(cases, target.width)` for these cases, by default all."""

    def predict(self, ensemble: Any) -> np.ndarray:
        """An `Ensemble`'s predictions for all cases."""
        with torch.no_grad():
            return ensemble.predict(self).numpy(force=True)

    def knowing(self, cases: np.ndarray, truth: np.ndarray) -> Self:
        """The inputs of a model that learns from these cases. They differ only if labels are among them."""
        return self

    def without_edges(self) -> "CaseInputs | None":
        """The same cases with all edges taken away, if that can be had."""
        return None

    def diffused(self, predictions: Tensor, spread: float) -> Tensor:
        """The predictions for all cases, after each has taken the share `spread` from its neighbours many times."""
        raise NotImplementedError


InputsT = TypeVar("InputsT", bound=CaseInputs, covariant=True)


@dataclass(frozen=True)
class Problem(Generic[InputsT]):
    """`truth` is blank outside the training and validation cases.

    It `refits` if the validation cases are later than the training cases, and will be learnt from before the test.
    A problem with `folds` only judges: its validation cases are those of all the folds, in their order.
    """

    inputs: InputsT
    truth: np.ndarray
    split: Split
    refits: bool = False
    folds: "Sequence[Problem[InputsT]]" = ()

    @staticmethod
    def of(inputs: Any, truth: np.ndarray, split: Split) -> "Problem[Any]":
        """With the truth of the training and validation cases alone: what is never handed on cannot leak."""
        seen = np.concatenate([split.train, split.validation])
        kept = np.zeros_like(truth)
        kept[seen] = truth[seen]
        return Problem(inputs, kept, split)

    def with_folds(self, splits: Sequence[Split]) -> "Problem[InputsT]":
        """To be cross-validated on these further divisions of the training and validation cases."""
        others = [Problem(self.inputs.knowing(each.train, self.truth[each.train]), self.truth, each) for each in splits]
        folds = [self, *others]
        judged = np.concatenate([fold.split.validation for fold in folds])
        return Problem(self.inputs, self.truth, self.split._replace(validation=judged), self.refits, folds)

    @property
    def each_fold(self) -> "Sequence[Problem[InputsT]]":
        """Without cross-validation, the problem is its own one fold."""
        return self.folds or [self]

    @property
    def target(self) -> Target:
        return self.inputs.target

    @cached_property
    def held_out(self) -> np.ndarray:
        """The validation cases, and then the test cases."""
        return np.concatenate([self.split.validation, self.split.test])

    @cached_property
    def prior(self) -> np.ndarray:
        """`(width,)`: the classes' or labels' shares in training, or the mean."""
        return self.target.prior(self.truth[self.split.train])

    def validate(self, outputs: Tensor) -> Validation:
        """The Brier score at the best of a few temperatures, and the leading score.

        Like the methods below, this reads the first rows, which are those of the validation cases.
        """
        predictions = self.target.activate(outputs[: len(self.split.validation)]).numpy(force=True)
        score = self.target.score(predictions, self.truth[self.split.validation])
        return Validation(self.brier_score(outputs), score or 0.0)

    def brier_score(self, outputs: Tensor) -> float:
        return self.calibrate(outputs)[0].mean().item()

    def residuals(self, predictions: Tensor) -> Tensor:
        """Predictions less the truth. Their mean squared length is the Brier score.

        Choices go by it: it is smoother than accuracy, and unlike the log loss not ruled by a few sure mistakes.
        """
        errors = predictions[..., : len(self._expected), :] - self._expected
        return (errors / errors.new_tensor(self.target.units)).nan_to_num().float()

    def calibrate(self, outputs: Tensor, temperatures: tuple[float, ...] = _TEMPERATURES) -> tuple[Tensor, float]:
        """Each case's Brier score at the best of these temperatures (Guo et al. 2017), and that temperature."""
        outputs = outputs[: len(self._expected)]
        if not outputs.isfinite().all():
            return torch.full((len(outputs),), math.inf), 1.0
        if self.refits:  # A temperature would make up for what the fit that follows no longer lacks.
            temperatures = (1.0,)
        size = 1 + _CELLS_AT_ONCE // outputs.numel()
        groups = outputs.new_tensor(temperatures)[:, None, None].split(size)
        # Made first: small results among the large steps would keep the heap from using those steps' memory again.
        scores = outputs.new_empty(len(temperatures), len(outputs), dtype=torch.float32)
        for place, each in enumerate(groups):
            errors = self.residuals(self.target.activate(outputs / each))
            scores[place * size : (place + 1) * size] = errors.square().sum(2)
        # n cases can vouch for no less than one mistake among them, which is a total of 2 / n.
        totals = scores.sum(1).clamp(min=2 / len(outputs)).tolist()
        best = min(range(len(temperatures)), key=lambda place: (totals[place], abs(math.log(temperatures[place]))))
        return scores[best], temperatures[best]

    @cached_property
    def _expected(self) -> Tensor:
        return torch.from_numpy(self.target.with_gaps(self.truth[self.split.validation])).to(self.inputs.device)
