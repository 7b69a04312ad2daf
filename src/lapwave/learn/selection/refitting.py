"""Once a model is chosen, its members learn from the labels that were held out to choose it and to score it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import torch

from lapwave.learn.candidates.candidate import Member
from lapwave.learn.problem import Problem
from lapwave.storage.records import Record

# Of the spread of the predictions. Another device or thread count moves them by less.
_ROUNDING = 1e-3


class OutOfTimeError(Exception):
    """A time limit or Ctrl-C has ended a second fit."""


class Refitter:
    """Fits members to a `problem` that has more training cases than theirs, and none to validate on. Each is fitted
    once, from where an `earlier` one left it.
    """

    def __init__(self, problem: Problem[Any], earlier: "Refitter | None" = None) -> None:
        self.problem = problem
        self._earlier = {} if earlier is None else earlier._fitted
        self._fitted: dict[int, Member] = {}

    def __call__(self, member: Member, deadline: float = math.inf) -> Member:
        """The new member. One that cannot be fitted again stays as it is."""
        if member.refit is None:
            return member
        if id(member) not in self._fitted:
            refit = self._earlier.get(id(member), member).refit or member.refit
            fitted = refit(self.problem, deadline)
            if fitted.history.is_unfinished:
                member.history.is_interrupted |= fitted.history.is_interrupted
                raise OutOfTimeError
            self._fitted[id(member)] = fitted
        return self._fitted[id(member)]

    def with_new_test(self, member: Member) -> Member:
        """The member, with the new fit's outputs for the test cases."""
        tested = len(self.problem.split.test)
        if not tested or member.refit is None:
            return member
        return replace(member, outputs=torch.cat([member.outputs[:-tested], self(member).outputs]))


@dataclass(frozen=True)
class HeldOut(Record):
    """The `predictions` for the `cases` that were held out, from before the model learnt from them.

    The data of training are known again by their `count` of cases, and by the final model's own predictions for these,
    of which `fingerprints` has a number each.
    """

    count: Annotated[int, "count"]
    cases: Annotated[np.ndarray, "cases"]
    predictions: Annotated[np.ndarray, "predictions"]
    fingerprints: Annotated[np.ndarray, "fingerprints"]

    @classmethod
    def of(cls, cases: Sequence[int] | np.ndarray, earlier: np.ndarray, final: np.ndarray) -> Self:
        """From the `earlier` and the `final` predictions for all cases."""
        return cls(len(final), np.asarray(cases), earlier[cases], _fingerprints(final[cases]))

    def is_among(self, final: np.ndarray) -> bool:
        """Whether these are the final model's predictions for the data of training."""
        if len(final) != self.count:
            return False
        return bool((self.excess(final[self.cases]) <= 0).all())

    def excess(self, final: np.ndarray, places: Any = slice(None)) -> np.ndarray:
        """By how much more than rounding the `final` predictions for `cases[places]` differ from those in training."""
        return abs(_fingerprints(final) - self.fingerprints[places]) - _ROUNDING * np.ptp(self.fingerprints)

    def put_into(self, final: np.ndarray) -> np.ndarray:
        predictions = final.copy()
        predictions[self.cases] = self.predictions
        return predictions


def _fingerprints(predictions: np.ndarray) -> np.ndarray:
    return predictions @ np.linspace(1, 2, predictions.shape[1]) ** 2
