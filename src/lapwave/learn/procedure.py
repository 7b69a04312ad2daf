"""The one way from a task's split to its verdict: fit candidates, blend and calibrate them, and judge the result."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lapwave.data.splits import Split
from lapwave.data.targets import Classes, Target
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Member
from lapwave.learn.distributed import current_group
from lapwave.learn.evaluation.judging import assess
from lapwave.learn.evaluation.leaderboard import describe_members, distinct_names
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.options import ForecastOptions, SearchOptions
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import best_blend, combine, heaviest_first
from lapwave.learn.selection.ensemble import Blend, Ensemble
from lapwave.learn.selection.folds import fit_folds
from lapwave.learn.selection.refitting import HeldOut, OutOfTimeError, Refitter
from lapwave.learn.selection.search import edges_matter_little, outputs_without_edges, search
from lapwave.learn.task import Task
from lapwave.learn.training import History
from lapwave.notes import warn

# Of a time limit: what the search leaves for learning from the held-out labels.
_REFITTING_SHARE = 0.25
_NO_BASELINES = "Ctrl-C stopped the baselines, so the model is not compared with them."
_NO_FURTHER_SCORES = "Ctrl-C stopped a second fit, so any score that needs one is missing."


class Solution(NamedTuple):
    """The model, its `predictions` for all cases, the `target` with its tuned decisions, and each member's curves.

    The model was last fitted to these `inputs`. If that was after it was scored, the predictions for the `held_out`
    cases are those from before.
    """

    ensemble: Ensemble
    predictions: np.ndarray
    target: Target
    histories: dict[str, History]
    inputs: Any
    held_out: HeldOut | None


class _Learnt(NamedTuple):
    """An ensemble that has learnt from so many `parts` of the split, by a `refitter` if from more than the first."""

    ensemble: Ensemble
    inputs: Any
    parts: int = 1
    refitter: Refitter | None = None


def solve(task: Task[Any], options: SearchOptions | ForecastOptions, summary: Summary) -> Solution:
    """Fit a model, and enter in the `summary` how it came about and how good it is."""
    deadline = math.inf if options.time_limit is None else working_time() + options.time_limit
    first = replace(Problem.of(task.inputs, task.truth, task.split), refits=task.refits)
    problem = first.with_folds(folds) if (folds := task.folds()) else first
    plan = task.plan(problem)
    reserved = _REFITTING_SHARE * (options.time_limit or 0) if task.learnt_parts > 1 and deadline < math.inf else 0
    time_limit = options.time_limit and options.time_limit - reserved
    members = search(plan, problem, time_limit, deadline - reserved)

    # Networks that time has cut short may have learnt little. Where edges matter little, the model must lack nothing
    # that the baseline without them has.
    is_cut_short = plan.is_shortened_by(time_limit) or any(member.history.is_cut_short for member in members)
    is_hurried = task.takes_stand_ins and is_cut_short
    needs_no_edges = plan.is_search and edges_matter_little(members, problem)
    simple: list[Member] = []
    if options.baselines or is_hurried or needs_no_edges:
        with _skipped_on_ctrl_c(_NO_BASELINES):  # They are quick, and come on top of any time limit.
            simple = [fit_folds(each, problem, math.inf) for each in task.baselines(first, is_hurried)]
    stand_ins = [each for each in simple if is_hurried or (needs_no_edges and not each.candidate.sees_edges)]
    competing = members + [each for each in stand_ins if each.predictor is not None]
    if task.is_fair_sample:
        ensemble = combine(competing, problem)
    else:
        ensemble = Ensemble([members[0].predictor], Blend([1.0], [1.0]))

    chosen = _Learnt(ensemble, task.inputs)
    by_predictor = {id(member.predictor): member for member in competing}
    used = [by_predictor[id(predictor)] for predictor in ensemble.networks]
    scored = chosen if _any_interrupted(competing) else _refitted(chosen, used, task, task.scored_parts, deadline)
    final = scored if _any_interrupted(competing) else _refitted(scored, used, task, task.learnt_parts, deadline)
    predictions, held_out = _predictions(task.split, chosen, scored, final)
    target = problem.target.tuned(predictions[task.split.validation], task.truth[task.split.validation])

    baselines: dict[str, np.ndarray] = {}
    if options.baselines and simple:
        with _skipped_on_ctrl_c(_NO_BASELINES):
            baselines = _compared(task, problem, members, simple, used, scored, deadline)
    describe_members(summary, competing, ensemble, first, predictions)
    summary["scored_on"] = list(Split._fields[: scored.parts])
    summary["fitted_on"] = list(Split._fields[: final.parts])
    summary["folds"] = len(problem.folds) or None
    obstacle = task.obstacle(target, predictions)
    judged = first.held_out
    tested = len(task.split.test)
    assess(summary, predictions[judged], baselines, task.truth[judged], tested, target, not obstacle, task.resampling())
    if baselines:
        summary["verdict"] = obstacle or task.verdict(summary)
    task.conclude(summary, target, predictions)
    if options.baselines and not is_cut_short and not summary["interrupted"]:
        with _skipped_on_ctrl_c(_NO_FURTHER_SCORES):
            task.add_further_scores(summary, heaviest_first(used, ensemble.blend.weights), target, deadline)
    histories = {name: member.history for name, member in zip(distinct_names(competing), competing, strict=True)}
    return Solution(final.ensemble, predictions, target, histories, final.inputs, held_out)


def _any_interrupted(members: Sequence[Member]) -> bool:
    return any(member.history.is_interrupted for member in members)


def _refitted(model: _Learnt, members: Sequence[Member], task: Task[Any], parts: int, deadline: float) -> _Learnt:
    """The model of these members, fitted to so many parts of the split. If time runs out, it stays as it is."""
    split = task.split
    cases = np.sort(np.concatenate(split[:parts]))
    is_due = len(cases) > sum(map(len, split[: model.parts])) and any(member.refit for member in members)
    if not is_due:
        return model
    if isinstance(task.inputs.target, Classes):  # The networks have no output for a class that only the test has.
        cases = cases[task.truth[cases] >= 0]
    inputs = task.inputs.knowing(cases, task.truth[cases])
    problem = Problem.of(inputs, task.truth, Split(cases, cases[:0], split.test if parts < len(split) else cases[:0]))
    refitter = Refitter(problem, model.refitter)
    # Members that serve only other graphs have no part in the score.
    is_needed = [parts == task.learnt_parts or weight > 0 for weight in model.ensemble.leading_blend.weights]
    try:
        pairs = zip(members, is_needed, strict=True)
        networks = [(refitter(member, deadline) if needed else member).predictor for member, needed in pairs]
    except OutOfTimeError:
        return model
    except KeyboardInterrupt:
        if current_group():
            raise
        members[0].history.is_interrupted = True
        return model
    return _Learnt(replace(model.ensemble, networks=networks), inputs, parts, refitter)


def _predictions(split: Split, chosen: _Learnt, scored: _Learnt, final: _Learnt) -> tuple[np.ndarray, HeldOut | None]:
    """The final model's predictions, except that no validation or test case gets one that has seen its label."""
    predictions = final.inputs.predict(final.ensemble)
    if final is chosen:
        return predictions, None
    earlier = chosen.inputs.predict(chosen.ensemble)
    if scored is not chosen:
        tested = predictions if scored is final else scored.inputs.predict(scored.ensemble)
        earlier[split.test] = tested[split.test]
    held_out = HeldOut.of(np.concatenate(split[1:]), earlier, predictions)
    return held_out.put_into(predictions), held_out


@contextmanager
def _skipped_on_ctrl_c(warning: str) -> Iterator[None]:
    """The networks are ready, and worth more than their comparison."""
    try:
        yield
    except (KeyboardInterrupt, OutOfTimeError):
        if current_group():
            raise
        warn(warning)


def _compared(
    task: Task[Any],
    problem: Problem[Any],
    members: Sequence[Member],
    simple: Sequence[Member],
    used: Sequence[Member],
    scored: _Learnt,
    deadline: float,
) -> dict[str, np.ndarray]:
    """The predictions of each baseline for the task's held-out cases. It learns from the labels that the model did.

    One is a blend, chosen as the model's is, of all that sees no edge: the simple models, perceptrons of the networks'
    sizes, and the model itself with the edges taken away.
    """
    target = problem.target
    split = task.split
    # Cross-validation has judged the training cases too.
    rows = np.delete(np.arange(len(problem.held_out)), np.s_[len(split.validation) : len(problem.split.validation)])

    def tested(member: Member) -> Tensor:
        return (scored.refitter.with_new_test(member) if scored.refitter else member).outputs

    with_edges = [member for member in simple if member.candidate.sees_edges]
    baselines = {member.candidate.name: target.activate(tested(member)) for member in with_edges}
    if task.edge_free_baseline is not None:
        edge_free = [member for member in members if not member.candidate.sees_edges]
        if not edge_free and (like := members[0].candidate.without_edges()):
            edge_free.append(fit_folds(like, problem, deadline))
            if edge_free[0].history.is_interrupted:  # Half trained, it would flatter the graph.
                raise KeyboardInterrupt
        blind = [member for member in (*simple, *edge_free) if not member.candidate.sees_edges]
        if edge_free and problem.inputs.without_edges() is not None:
            blind.append(_without_edges(used, problem, scored))
        blend = best_blend([member.outputs for member in blind], problem)
        blended = blend.apply(lambda place: tested(blind[place]), problem.inputs)
        baselines = {task.edge_free_baseline: blended, **baselines}
    return {name: predictions.numpy(force=True)[rows] for name, predictions in baselines.items()}


@torch.no_grad()
def _without_edges(used: Sequence[Member], problem: Problem[Any], scored: _Learnt) -> Member:
    """The model with the edges taken away, as if it were one member."""
    blend = scored.ensemble.blend
    bare = scored.inputs.without_edges()

    def outputs(place: int) -> Tensor:
        tested = bare.outputs(scored.ensemble.networks[place], problem.split.test)
        return torch.cat([outputs_without_edges(used[place], problem), tested])

    return Member(used[0].candidate, None, problem.target.outputs(blend.apply(outputs, bare)))
