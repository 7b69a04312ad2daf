"""Spend a budget on the families of candidates that do best on the validation cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import choose_weights, heaviest_first
from lapwave.learn.selection.folds import cost_of_folds, fit_folds

# Of a time limit. The rest is for blending, and for machines slower than the one that costs describe.
_PLANNED_SHARE = 0.8
# Of the budget: what first trials leave for larger candidates, and what counts as cheap.
_RESERVED_SHARE = 0.3
_CHEAP_SHARE = 0.1
# A family that has about one round in eight of the blend is worth more.
_LEAST_WEIGHT = 0.12
_MOST_WITHOUT_EDGES = 3
# Of a Brier score. Two runs of one network differ by up to about this much on a few hundred validation cases.
_NEAR = 1.2


@dataclass(frozen=True)
class Plan:
    """Candidates in `families`, the surest first, each of which goes from a quick trial to larger candidates.

    The search spends `budget` seconds of their costs, unless there is a time limit, and fits a candidate up to
    `repeats` times. A plan of one candidate is no search: that candidate is the model.
    """

    families: Sequence[Sequence[Candidate]]
    budget: float = 0.0
    repeats: int = 1

    @property
    def is_search(self) -> bool:
        return len(self.families) > 1

    def is_shortened_by(self, time_limit: float | None) -> bool:
        return time_limit is not None and _PLANNED_SHARE * time_limit < self.budget


def search(plan: Plan, problem: Problem[Any], time_limit: float | None, deadline: float) -> list[Member]:
    """Try the first candidate of each family, and then more from those that count most in the blend.

    Ctrl-C and the `deadline`, a `working_time`, end the search with the members so far.
    """
    state = _Search(plan, problem, plan.budget if time_limit is None else _PLANNED_SHARE * time_limit, deadline)
    state.fit(plan.families[0][0], 0)
    if plan.is_search:
        try:
            state.try_each_family()
            state.pursue_the_best()
            state.try_without_memory()
            state.try_without_edges()
        except KeyboardInterrupt:  # It came between two networks, or in a first epoch.
            state.members[-1].history.is_interrupted = True
    return state.members


@torch.no_grad()
def edges_matter_little(members: Sequence[Member], problem: Problem[Any]) -> bool:
    """Whether a member that sees no edges, or the best one with the edges taken away, comes near the best."""
    if not (outputs := [member.outputs for member in members if not member.candidate.sees_edges]):
        return False
    best = min(members, key=lambda member: problem.brier_score(member.outputs))
    if problem.inputs.without_edges() is not None:
        outputs.append(outputs_without_edges(best, problem))
    return min(map(problem.brier_score, outputs)) <= _NEAR * problem.brier_score(best.outputs)


def outputs_without_edges(member: Member, problem: Problem[Any]) -> Tensor:
    """The member's outputs for the validation cases, once the edges are taken away."""
    fits = zip(member.each_fold, problem.each_fold, strict=True)
    return torch.cat([fold.inputs.without_edges().outputs(fit.predictor, fold.split.validation) for fit, fold in fits])


class _Search:
    def __init__(self, plan: Plan, problem: Problem[Any], budget: float, deadline: float) -> None:
        self.plan = plan
        self.problem = problem
        self.deadline = deadline
        self.left = budget
        self.members: list[Member] = []
        self.families: list[int | None] = []

    def try_each_family(self) -> None:
        reserve = _RESERVED_SHARE * self.left
        for family, candidates in enumerate(self.plan.families[1:], 1):
            # The first two are always worth their time.
            if self.affords(candidates[0], reserve if family > 1 else 0):
                self.fit(candidates[0], family)

    def pursue_the_best(self) -> None:
        while (family := self.most_promising()) is not None:
            self.fit(self.next_of(family), family)

    def try_without_memory(self) -> None:
        """The model must also serve graphs in which it remembers no node."""
        self.fit_beyond_budget(heaviest_first(self.members, self.weights())[0].without_memory())

    def try_without_edges(self) -> None:
        """Fit the heaviest candidate without edges. If that does nearly as well, do the same for the next ones."""
        for candidate in heaviest_first(self.members, self.weights())[:_MOST_WITHOUT_EDGES]:
            self.fit_beyond_budget(candidate.without_edges())
            if not edges_matter_little(self.members, self.problem):
                return

    def fit(self, candidate: Candidate, family: int | None) -> None:
        member = fit_folds(candidate, self.problem, self.deadline)
        self.members.append(member)
        self.families.append(family)
        self.left -= cost_of_folds(candidate, self.problem, member)

    def fit_beyond_budget(self, candidate: Candidate | None) -> None:
        if candidate is not None and not self.is_over():
            self.fit(candidate, None)

    def is_over(self) -> bool:
        return self.members[-1].history.is_interrupted or working_time() >= self.deadline

    def affords(self, candidate: Candidate, reserve: float) -> bool:
        return not self.is_over() and cost_of_folds(candidate, self.problem) + reserve <= self.left

    def affords_twice(self, candidate: Candidate) -> bool:
        """Whether the budget covers the candidate, and then the same without memory."""
        twin = candidate.without_memory()
        return self.affords(candidate, cost_of_folds(twin, self.problem) if twin else 0.0)

    def weights(self) -> list[float]:
        return choose_weights([member.outputs for member in self.members], self.problem)[0]

    def tried(self, family: int) -> list[Member]:
        return [member for member, other in zip(self.members, self.families, strict=True) if other == family]

    def next_of(self, family: int) -> Candidate:
        """The next larger candidate, if the largest so far did best or the next is cheap. Otherwise the best, again."""
        candidates = self.plan.families[family]
        tried = self.tried(family)
        best = min(tried, key=lambda member: self.problem.brier_score(member.outputs)).candidate
        largest = max(candidates.index(member.candidate) for member in tried)
        if largest + 1 == len(candidates):
            return best
        larger = candidates[largest + 1]
        is_worth = best == candidates[largest] or cost_of_folds(larger, self.problem) < _CHEAP_SHARE * self.left
        return larger if is_worth and self.affords_twice(larger) else best

    def most_promising(self) -> int | None:
        """The family with the most weight for each of its fits, among those that have more to try."""
        weights = self.weights()
        merits = {}
        for family in dict.fromkeys(each for each in self.families if each is not None):
            weight = sum(each for each, other in zip(weights, self.families, strict=True) if other == family)
            tried = self.tried(family)
            candidate = self.next_of(family)
            repeats = self.plan.repeats if candidate.is_random else 1
            has_more = sum(member.candidate == candidate for member in tried) < repeats
            if weight >= _LEAST_WEIGHT and has_more and self.affords_twice(candidate):
                merits[family] = weight / len(tried)
        return max(merits, key=merits.__getitem__, default=None)
