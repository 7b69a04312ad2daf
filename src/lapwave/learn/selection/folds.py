"""Cross-validation: where labels are few, each of them judges a fit that did not learn from it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.problem import Problem


def fit_folds(candidate: Candidate, problem: Problem[Any], deadline: float) -> Member:
    """Fit the candidate, once for each of the problem's folds if it has any.

    The member is then the first fold's, with the outputs of all folds. It is fitted again as the fold is that trained
    for the middle number of epochs.
    """
    if not problem.folds:
        return candidate.fit(problem, deadline)
    members = []
    for fold in problem.folds:
        members.append(candidate.fit(fold, deadline))
        if members[-1].history.is_interrupted and len(members) < len(problem.folds):
            raise KeyboardInterrupt
    first = members[0]
    judged = [member.outputs[: len(fold.split.validation)] for member, fold in zip(members, problem.folds, strict=True)]
    outputs = torch.cat([*judged, first.outputs[len(judged[0]) :]])
    middle = members[np.argsort([member.history.best_epoch for member in members], kind="stable")[len(members) // 2]]
    history = replace(
        first.history,
        is_interrupted=members[-1].history.is_interrupted,
        is_cut_short=any(member.history.is_cut_short for member in members),
    )
    return Member(first.candidate, first.predictor, outputs, history, middle.refit, members)


def cost_of_folds(candidate: Candidate, problem: Problem[Any], member: Member | None = None) -> float:
    """The seconds that `fit_folds` may take, or those that it took to give the `member`."""
    folds = problem.folds or [problem]
    if member is None:
        return sum(candidate.cost(fold) for fold in folds)
    fits = zip(folds, member.folds or [member], strict=True)
    return sum(candidate.cost(fold, len(fit.history.losses)) for fold, fit in fits)
