"""A candidate is anything that is fitted and then predicts. Fitted, it is a member of the leaderboard."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from lapwave.learn.problem import Problem
from lapwave.learn.training import History


class Candidate(ABC):
    # Whether a second fit would differ, and so be worth blending.
    is_random: ClassVar[bool] = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def sees_edges(self) -> bool:
        return True

    @abstractmethod
    def fit(self, problem: Problem[Any], deadline: float) -> "Member":
        """Learn from the training cases and tune on the validation cases, until a `working_time` at the latest."""

    def cost(self, problem: Problem[Any], epochs: int | None = None) -> float:
        """About how many seconds these epochs take, by default all. With 0, the search counts no budget."""
        return 0.0

    def without_edges(self) -> "Candidate | None":
        """The candidate that is most like this one and sees no edge."""
        return None

    def without_memory(self) -> "Candidate | None":
        """The same without what training remembers of each case by its id, or None if it reads none of that."""
        return None

    @property
    def remembers(self) -> bool:
        return self.without_memory() is not None


@dataclass
class Member:
    """A fitted `candidate`, with its `outputs` for the held-out cases.

    `CaseInputs.outputs` runs the `predictor` on other cases. A baseline that has none cannot stand in for the model.

    `refit(problem, deadline)` learns from a problem that has more training cases and none to validate on, with the
    settings that validation chose. After cross-validation, `folds` has the member of each fold.
    """

    candidate: Candidate
    predictor: Any
    outputs: Tensor
    history: History = field(default_factory=History)
    refit: "Callable[[Problem[Any], float], Member] | None" = None
    folds: "Sequence[Member]" = ()

    @property
    def each_fold(self) -> "Sequence[Member]":
        """A member for each of `Problem.each_fold`."""
        return self.folds or [self]
