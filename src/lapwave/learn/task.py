"""What a task supplies to the procedure: its cases, its candidates and its baselines."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic

import numpy as np

from lapwave.data.copies import describe_copies, without_copies
from lapwave.data.dataset import Dataset
from lapwave.data.labels import Labels
from lapwave.data.metrics import Resampling
from lapwave.data.splits import Split, further_folds, has_validation, split_cases
from lapwave.data.targets import Target
from lapwave.data.times import in_order
from lapwave.errors import InputError
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.evaluation.judging import graph_verdict, obstacle_to_comparing
from lapwave.learn.evaluation.leaks import find_leaks
from lapwave.learn.evaluation.remarks import describe_decisions, describe_fits, describe_periods, unscored
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.problem import InputsT, Problem
from lapwave.learn.selection.search import Plan
from lapwave.notes import warn


class Task(ABC, Generic[InputsT]):
    """The cases with their `inputs`, their `truth` and their `split`. Candidates are never shown the task itself."""

    # The name of the baseline that blends all that sees no edge, if the task has one.
    edge_free_baseline: ClassVar[str | None] = None
    # Whether the validation cases are a fair sample of those to come, so that a blend can be calibrated on them.
    is_fair_sample: ClassVar[bool] = True
    # Whether the model that is scored learns from the validation cases, whoever chose them: see `Problem`.
    refits: ClassVar[bool] = False

    # Whether a baseline may be part of the model.
    takes_stand_ins: bool = True

    inputs: InputsT
    truth: np.ndarray
    split: Split

    @property
    def scored_parts(self) -> int:
        """From how many parts of the split the model learns that is scored on the test."""
        return 2 if self.refits else 1

    @property
    def learnt_parts(self) -> int:
        """From how many parts of the split the model learns that is saved."""
        return self.scored_parts

    def folds(self) -> list[Split]:
        """Further divisions of the training and validation cases, if those of `split` are too few to choose by."""
        return []

    @abstractmethod
    def plan(self, problem: Problem[InputsT]) -> Plan: ...

    @abstractmethod
    def baselines(self, problem: Problem[InputsT], will_stand_in: bool) -> list[Candidate]:
        """The simple methods. If they `will_stand_in` for networks, they are worth more time and memory."""

    @abstractmethod
    def obstacle(self, target: Target, predictions: np.ndarray) -> str | None:
        """Why the test cases cannot tell two methods apart, if they cannot."""

    def verdict(self, summary: Summary) -> str:
        """One sentence on how the model compares with the baselines."""
        return graph_verdict(summary)

    def resampling(self) -> Resampling | None:
        """Which test cases vary together, if they are not independent."""
        return None

    @abstractmethod
    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        """Add what is the task's own to a summary that has the scores."""

    def add_further_scores(
        self, summary: Summary, candidates: Sequence[Candidate], target: Target, deadline: float
    ) -> None:
        """Add any score that takes fitting the model's `candidates` again. The heaviest comes first."""


class LabelledTask(Task[InputsT]):
    """Cases of which the user has labelled some. A subclass encodes them, and says which are copies of others."""

    def __init__(self, data: Dataset, labels: Labels, options: Any) -> None:
        self.data = data
        self.labels = labels
        self.options = options
        self.originals = np.arange(len(labels.known))
        cases = data.cases
        given = {"given": cases.split, "group": cases.groups, "time": cases.times}
        self.split_by = next((name for name, each in given.items() if each is not None), "random")
        self._divide(cases.groups)

    @property
    def scored_parts(self) -> int:
        """A split of the user's own is scored as it was given."""
        return 2 if self.refits or not self._is_validation_given else 1

    @property
    def learnt_parts(self) -> int:
        """A test of the user's own is never learnt from, so the user can score any prediction on it."""
        return 2 if self.split_by == "given" else 3

    def _folds_if_few(self, most: int) -> list[Split]:
        """Folds for up to so many training and validation cases, unless those are ordered or the user chose them."""
        cases = self.data.cases
        if sum(map(len, self.split[:2])) > most or cases.times is not None or self._is_validation_given:
            return []
        groups = self.originals if cases.groups is None else cases.groups
        return further_folds(self.split, self.labels.strata, groups, self.options.seed)

    @property
    def _is_validation_given(self) -> bool:
        return has_validation(self.data.cases.split, self.labels.known)

    def keep_together(self, originals: np.ndarray) -> bool:
        """Draw the split again if some cases are copies, which show only once the inputs are encoded."""
        cases = self.data.cases
        is_new = cases.groups is None and cases.times is None and not np.array_equal(originals, self.originals)
        self.originals = originals
        if is_new:
            self._divide(originals)
        return is_new

    def resampling(self) -> Resampling | None:
        cases = self.data.cases
        if cases.groups is not None:
            return Resampling(cases.groups[self.split.test])
        return None if cases.times is None else Resampling.by_time(in_order(cases.times)[self.split.test])

    @abstractmethod
    def columns_by_case(self) -> Any:
        """The user's features with a row for each case, in which to look for a leak."""

    def obstacle(self, target: Target, predictions: np.ndarray) -> str | None:
        return obstacle_to_comparing(
            target, predictions[self.split.test], self.truth[self.split.test], self.labels.unit
        )

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        unit = self.labels.unit
        part = "test" if len(self.split.test) else "validation"
        judged = getattr(self.split, part)
        summary["split_by"] = self.split_by
        summary["remarks"] += [*self._describe_split(), describe_fits(summary, unit)]
        describe_decisions(summary, target, predictions[judged], self.truth[judged], f"{part} {unit}s")
        summary["classes"] = [] if target.kind == "quantity" else target.state()["names"]
        summary["untrained_classes"] = self.labels.absent_from(np.concatenate(self.split[: len(summary["scored_on"])]))
        warn(*self.labels.warnings)
        warn(*find_leaks(self.columns_by_case(), self.truth, without_copies(self.originals, self.split), target, unit))
        warn(*describe_copies(self.originals, self.split, unit))
        warn(*unscored(self.labels, target))

    def _describe_split(self) -> list[str]:
        if self.split_by != "time" or (times := self.data.cases.times) is None:
            return []
        return [describe_periods(*(times[cases].min() for cases in self.split[1:]))]

    def _divide(self, groups: np.ndarray | None) -> None:
        labels = self.labels
        cases = self.data.cases
        seed = self.options.seed
        self._adopt(split_cases(labels.strata, labels.known, cases.split, seed, labels.unit, groups, cases.times))

    def _adopt(self, split: Split) -> None:
        """Take a split, and fit the target to its training and validation cases."""
        labels = self.labels
        self.split = split
        too_few = InputError(f"No class has two labelled {labels.unit}s to learn from. Label more {labels.unit}s.")
        seen = np.concatenate([self.split.train, self.split.validation])
        if len(seen) < 2:
            raise too_few
        # A target of all different values has no two of a class either, and its own message says more.
        self.target = labels.target(seen).led_by(self.options.metric)
        if not len(self.split.validation):
            raise too_few
        self.truth = self.target.encode(labels.values)
