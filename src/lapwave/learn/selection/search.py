"""Spend a budget on the families of networks that do best on the validation nodes."""

from dataclasses import replace

import torch

from lapwave.kernels.clock import working_time
from lapwave.learn.nodes.altered import Altered
from lapwave.learn.nodes.networks import Candidate, Member, Problem, fit_candidate
from lapwave.learn.nodes.plan import Ladder, cost
from lapwave.learn.nodes.views import REMEMBERED
from lapwave.learn.selection.ensemble import choose_weights

_NODES_PER_SECOND = 60
_LEAST_BUDGET, _MOST_BUDGET = 4.0, 80.0
# Of a time limit. The rest is for blending, and for machines slower than the one that `cost` describes.
_PLANNED_SHARE = 0.8
_LEAST_MERIT = 0.12
_SMALL_SHARE = 0.1  # of the budget that is left
_REPEATS = 3
_MOST_PERCEPTRONS = 3
# Of a Brier score. Two runs of one network differ by up to about this much on a few hundred validation nodes.
_NEAR = 1.2


def search(
    plan: list[Ladder], problem: Problem, time_limit: float | None, deadline: float, progress: bool
) -> list[Member]:
    """Try the foot of each ladder, and then climb those that count most in the blend. The best rung is repeated.

    Ctrl-C and the `deadline`, a `working_time`, end the search with the members so far.
    """
    budget = _default_budget(plan, problem) if time_limit is None else _PLANNED_SHARE * time_limit
    state = _Search(plan, problem, budget, deadline, progress)
    state.fit(plan[0][0], 0)
    try:
        state.run()
    except KeyboardInterrupt:  # It came between two networks, or in a first epoch.
        state.members[-1].is_interrupted = True
    return state.members


def is_short(time_limit: float | None, plan: list[Ladder], problem: Problem) -> bool:
    """Whether the limit gives the search less than it would take by default."""
    return time_limit is not None and _PLANNED_SHARE * time_limit < _default_budget(plan, problem)


@torch.no_grad()
def edges_matter_little(members: list[Member], problem: Problem) -> bool:
    """Whether a perceptron, or the best network with the edges taken away, comes near that network."""
    best = min(members, key=lambda member: member.validation.loss)
    bare = Altered.without_edges(problem.views)
    losses = [member.validation.loss for member in members if member.candidate.model == "mlp"]
    losses.append(problem.calibration(best.network(bare, bare.graph)[problem.validation[0]])[0])
    return min(losses) <= _NEAR * best.validation.loss


def _default_budget(plan: list[Ladder], problem: Problem) -> float:
    sized = min(max(problem.views.graph.num_nodes / _NODES_PER_SECOND, _LEAST_BUDGET), _MOST_BUDGET)
    return max(sized, 1.5 * sum(cost(ladder[0], problem) for ladder in plan[:2]))


class _Search:
    def __init__(self, plan: list[Ladder], problem: Problem, budget: float, deadline: float, progress: bool) -> None:
        self.plan, self.problem, self.deadline, self.progress = plan, problem, deadline, progress
        self.left = budget
        self.members: list[Member] = []
        self.families: list[int] = []

    def run(self) -> None:
        # Trials leave some of the budget for climbing.
        reserve = 0.3 * self.left
        for family, ladder in enumerate(self.plan[1:], 1):
            if self.affords(ladder[0], reserve if family > 1 else 0):
                self.fit(ladder[0], family)
        while (chosen := self.most_promising()) is not None:
            self.fit(self.next_rung(chosen), chosen)
        # The model must also serve graphs in which it remembers no node.
        weights = self.weights()
        leader = weights.index(max(weights))
        if twin := _forgetful(self.members[leader].candidate):
            self.left = max(self.left, cost(twin, self.problem))
            if self.affords(twin):
                self.fit(twin, self.families[leader])
        if self.problem.has_features:
            self.try_without_edges()

    def try_without_edges(self) -> None:
        """The edges may be of no use. A perceptron like the weightiest network shows that, and if it comes near the
        best, the next weightiest get one too.
        """
        weights = self.weights()
        ranked = sorted(range(len(weights)), key=lambda place: -weights[place])
        leaders = [self.members[place] for place in ranked[:_MOST_PERCEPTRONS] if weights[place]]
        for leader in leaders:
            perceptron = leader.candidate.without_edges()
            self.left = max(self.left, cost(perceptron, self.problem))
            if not self.affords(perceptron):
                return
            self.fit(perceptron, len(self.plan))
            if not edges_matter_little(self.members, self.problem):
                return

    def fit(self, candidate: Candidate, family: int) -> None:
        member = fit_candidate(candidate, self.problem, self.deadline, self.progress)
        self.members.append(member)
        self.families.append(family)
        self.left -= cost(candidate, self.problem) * len(member.history.losses) / candidate.recipe.epochs

    def affords(self, candidate: Candidate, reserve: float = 0.0) -> bool:
        is_over = self.members[-1].is_interrupted or working_time() >= self.deadline
        return not is_over and cost(candidate, self.problem) + reserve <= self.left

    def next_rung(self, family: int) -> Candidate:
        """The lowest untried rung, if the one below it did best or it costs little; otherwise the best, afresh."""
        ladder, tried = self.plan[family], self.tried(family)
        best = min(tried, key=lambda member: member.validation.loss).candidate
        highest = max(ladder.index(member.candidate) for member in tried)
        above = ladder[min(highest + 1, len(ladder) - 1)]
        is_worth = best == ladder[highest] or cost(above, self.problem) < _SMALL_SHARE * self.left
        return above if is_worth and above != ladder[highest] and self.affords(above, self.twin_cost(above)) else best

    def weights(self) -> list[float]:
        return choose_weights([member.outputs for member in self.members], self.problem)[0]

    def tried(self, family: int) -> list[Member]:
        return [member for member, other in zip(self.members, self.families, strict=True) if other == family]

    def twin_cost(self, candidate: Candidate) -> float:
        return cost(twin, self.problem) if (twin := _forgetful(candidate)) else 0.0

    def most_promising(self) -> int | None:
        weights, scores = self.weights(), {}
        for family in dict.fromkeys(self.families):
            merit = sum(weight for weight, other in zip(weights, self.families, strict=True) if other == family)
            tried, rung = self.tried(family), self.next_rung(family)
            has_more = sum(member.candidate == rung for member in tried) < _REPEATS
            if merit >= _LEAST_MERIT and has_more and self.affords(rung, self.twin_cost(rung)):
                scores[family] = merit / len(tried)
        return max(scores, key=scores.__getitem__, default=None)


def _forgetful(candidate: Candidate) -> Candidate | None:
    """The same network without its remembered inputs, or None if it has none."""
    inputs = tuple(name for name in candidate.inputs if name not in REMEMBERED)
    return None if inputs == candidate.inputs else replace(candidate, inputs=inputs)
