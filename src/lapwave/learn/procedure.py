"""The one way from a task's split to its verdict: fit candidates, blend and calibrate them, and judge the result."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from lapwave.data.targets import Target
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.distributed import current_group
from lapwave.learn.evaluation.judging import assess
from lapwave.learn.evaluation.leaderboard import describe_members, distinct_names
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.options import SearchOptions
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import best_blend, combine
from lapwave.learn.selection.ensemble import Blend, Ensemble
from lapwave.learn.selection.search import edges_matter_little, search
from lapwave.learn.task import Task
from lapwave.learn.training import History
from lapwave.notes import warn


class Solution(NamedTuple):
    """The model, its `predictions` for all cases, the `target` with its tuned decisions, and each member's curves."""

    ensemble: Ensemble
    predictions: np.ndarray
    target: Target
    histories: dict[str, History]


def solve(task: Task[Any], options: SearchOptions, summary: Summary) -> Solution:
    """Fit a model, and enter in the `summary` how it came about and how good it is."""
    deadline = _deadline_after(options.time_limit)
    problem = replace(Problem.of(task.inputs, task.truth, task.split), refits=task.refits)
    plan = task.plan(problem)
    members = search(plan, problem, options.time_limit, deadline)

    # Networks that time has cut short may have learnt little. Where edges matter little, the model must lack nothing
    # that the baseline without them has.
    is_cut_short = plan.is_shortened_by(options.time_limit) or any(member.history.is_cut_short for member in members)
    is_hurried = task.takes_stand_ins and is_cut_short
    needs_no_edges = plan.is_search and edges_matter_little(members, problem)
    simple: list[Member] = []
    if options.baselines or is_hurried or needs_no_edges:
        with _skipped_on_ctrl_c():  # They are quick, and come on top of any time limit.
            simple = [candidate.fit(problem, math.inf) for candidate in task.baselines(problem, is_hurried)]
    stand_ins = [each for each in simple if is_hurried or (needs_no_edges and not each.candidate.sees_edges)]
    competing = members + [each for each in stand_ins if each.predictor is not None]
    if task.is_fair_sample:
        ensemble = combine(competing, problem)
    else:
        ensemble = Ensemble([members[0].predictor], Blend([1.0], [1.0]))
    final = problem.inputs.predict(ensemble)
    predictions = _before_refitting(final, competing, ensemble, problem) if task.refits else final
    target = problem.target.tuned(predictions[task.split.validation], task.truth[task.split.validation])

    baselines: dict[str, np.ndarray] = {}
    if options.baselines and simple:
        with _skipped_on_ctrl_c():
            baselines = _compared(task, problem, members, simple, ensemble, deadline)
    describe_members(summary, competing, ensemble, problem, predictions)
    obstacle = task.obstacle(target, predictions)
    held_out = problem.held_out
    tested = len(task.split.test)
    assess(
        summary, predictions[held_out], baselines, task.truth[held_out], tested, target, not obstacle, task.resampling()
    )
    if baselines:
        summary["verdict"] = obstacle or task.verdict(summary)
    task.conclude(summary, target, predictions)
    if options.baselines and not is_cut_short and not summary["interrupted"]:
        with _skipped_on_ctrl_c():
            task.probe(summary, _weightiest(competing, ensemble), target, deadline)
    histories = {name: member.history for name, member in zip(distinct_names(competing), competing, strict=True)}
    return Solution(ensemble, final, target, histories)


def _weightiest(members: Sequence[Member], ensemble: Ensemble) -> list[Candidate]:
    """The candidates of the blend that serves any cases, the heaviest first."""
    weights = {id(network): weight for network, weight in zip(ensemble.networks, ensemble.blend.weights, strict=True)}
    used = [member for member in members if weights.get(id(member.predictor))]
    return [member.candidate for member in sorted(used, key=lambda member: -weights[id(member.predictor)])]


def _deadline_after(time_limit: float | None) -> float:
    if time_limit is None:
        return math.inf
    # torch loads its compiler with the first optimiser, which takes seconds.
    torch.optim.SGD([torch.zeros(1)])
    return working_time() + time_limit


@torch.no_grad()
def _before_refitting(
    predictions: np.ndarray, members: Sequence[Member], ensemble: Ensemble, problem: Problem[Any]
) -> np.ndarray:
    """The predictions, with those for the validation cases from before they were learnt from."""
    validation = problem.split.validation
    outputs = {id(member.predictor): member.outputs[: len(validation)] for member in members}
    blended = ensemble.blend.apply(lambda place: outputs[id(ensemble.networks[place])], problem.inputs)
    fair = predictions.copy()
    fair[validation] = blended.numpy(force=True)
    return fair


@contextmanager
def _skipped_on_ctrl_c() -> Iterator[None]:
    """The networks are ready, and worth more than their comparison."""
    try:
        yield
    except KeyboardInterrupt:
        if current_group():
            raise
        warn("Ctrl-C stopped the baselines, so the model is not compared with them.")


def _compared(
    task: Task[Any],
    problem: Problem[Any],
    members: Sequence[Member],
    simple: Sequence[Member],
    ensemble: Ensemble,
    deadline: float,
) -> dict[str, np.ndarray]:
    """The held-out predictions of each baseline. One is a blend, chosen as the model's is, of all that sees no edge:
    the simple models, the networks' likes, and the model itself with the edges taken away.
    """
    target = problem.target
    with_edges = [member for member in simple if member.candidate.sees_edges]
    baselines = {member.candidate.name: target.activate(member.outputs).numpy(force=True) for member in with_edges}
    if task.edge_free_baseline is None:
        return baselines
    edge_free = [member for member in members if not member.candidate.sees_edges]
    if not edge_free and (like := members[0].candidate.without_edges()):
        edge_free.append(like.fit(problem, deadline))
        if edge_free[0].history.is_interrupted:  # Half trained, it would flatter the graph.
            raise KeyboardInterrupt
    outputs = [member.outputs for member in (*simple, *edge_free) if not member.candidate.sees_edges]
    with torch.no_grad():
        if edge_free and (bare := problem.inputs.without_edges()) is not None:
            predictions = Ensemble(ensemble.networks, ensemble.blend).predict(bare)
            outputs.append(target.outputs(predictions[problem.held_out]))
        blended = best_blend(outputs, problem).apply(outputs.__getitem__, problem.inputs)
    return {task.edge_free_baseline: blended.numpy(force=True), **baselines}
