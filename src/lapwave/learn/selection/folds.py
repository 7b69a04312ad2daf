"""Cross-validation: where labels are few, each of them judges a fit that did not learn from it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.problem import Problem


def fit_folds(candidate: Candidate, problem: Problem[Any], deadline: float) -> Member:
    """Fit the candidate, once for each of the problem's folds if it has any.

    The member is then the first fold's, with the outputs of all folds. It is fitted again as the fold is that trained
    for the middle number of epochs. The folds share the time until the `deadline` equally.
    """
    if not problem.folds:
        return candidate.fit(problem, deadline)
    members: list[Member] = []
    is_interrupted = False
    while left := len(problem.folds) - len(members):
        now = working_time()
        # After Ctrl-C, as after the deadline, each fold that is left gets one epoch.
        end = -math.inf if is_interrupted else now + (deadline - now) / left
        try:
            members.append(candidate.fit(problem.folds[len(members)], end))
        except KeyboardInterrupt:
            if is_interrupted or not members:
                raise
            is_interrupted = True
        is_interrupted |= members[-1].history.is_interrupted
    first = members[0]
    judged = [member.outputs[: len(fold.split.validation)] for member, fold in zip(members, problem.folds, strict=True)]
    outputs = torch.cat([*judged, first.outputs[len(judged[0]) :]])
    middle = members[np.argsort([member.history.best_epoch for member in members], kind="stable")[len(members) // 2]]
    is_cut_short = not is_interrupted and any(member.history.is_cut_short for member in members)
    history = replace(first.history, is_interrupted=is_interrupted, is_cut_short=is_cut_short)
    return Member(first.candidate, first.predictor, outputs, history, middle.refit, members)


def cost_of_folds(candidate: Candidate, problem: Problem[Any], member: Member | None = None) -> float:
    """The seconds that `fit_folds` may take, or those that it took to give the `member`."""
    if member is None:
        return sum(candidate.cost(fold) for fold in problem.each_fold)
    fits = zip(problem.each_fold, member.each_fold, strict=True)
    return sum(candidate.cost(fold, len(fit.history.losses)) for fold, fit in fits)
