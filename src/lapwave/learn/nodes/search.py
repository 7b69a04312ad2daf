"""Spend a budget on the networks that do best on the validation nodes."""

from lapwave.learn.nodes.fitting import Member, Problem, fit_candidate
from lapwave.learn.nodes.plan import ladders


def search(
    problem: Problem, time_limit: float | None, deadline: float, epochs: int | None, progress: bool
) -> list[Member]:
    return [fit_candidate(ladder[0], problem, deadline, progress) for ladder in ladders(problem)]
