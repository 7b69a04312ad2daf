"""The account of an estimator of whole graphs: its networks, its baseline and its warnings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lapwave.graph import GraphBatch
from lapwave.learn import tabular
from lapwave.learn.graphs.fitting import Member, Problem
from lapwave.learn.inputs import Block
from lapwave.learn.judging import NO_EDGES
from lapwave.learn.leaks import find_leaks
from lapwave.learn.targets import Target

_MOST_BOOSTED_OUTPUTS = 200


def describe_members(members: Sequence[Member], chosen: Sequence[Member], problem: Problem) -> dict[str, Any]:
    """What was tried, and what was chosen."""
    names = [member.network.model for member in chosen]
    leaderboard = [
        {
            "model": member.network.model,
            "validation": problem.score(member.outputs),
            "epochs": len(member.history.losses),
            "weight": (member.network.model in names) / len(names),
        }
        for member in members
    ]
    return {
        "model": names[0] if len(names) == 1 else f"mean of {', '.join(names[:-1])} and {names[-1]}",
        "leaderboard": sorted(leaderboard, key=lambda row: (row["weight"], row["validation"] or 0), reverse=True),
        "batch_size": problem.plan.batch_size,
    }


def baselines(problem: Problem, target: Target, seed: int) -> dict[str, np.ndarray]:
    """The predictions of the best of a constant, a linear model and boosted trees that see no edges."""
    split, truth, x = problem.split, problem.truth.numpy(force=True), problem.collection.without_edges()
    rivals = [tabular.prior(truth, split, target), tabular.linear(x, truth, split, target)]
    if target.width <= _MOST_BOOSTED_OUTPUTS:
        rivals.append(tabular.trees(tabular.narrowed(x, seed), truth, split, target, seed))
    return {NO_EDGES: tabular.best_of(rivals, truth, split, target)}


def leaks(graphs: GraphBatch, blocks: list[Block], problem: Problem) -> list[str]:
    """Warnings of columns that give the target away. Such a column is the same in all of a graph's nodes."""
    lasts = (graphs.sizes.numpy(force=True).cumsum() - 1).clip(min=0)
    rows = tuple(block[lasts] for block in blocks)
    found = find_leaks(rows, problem.truth.numpy(force=True), problem.split, problem.target)
    return [warning.replace("which nodes have", "which graphs have") for warning in found]
