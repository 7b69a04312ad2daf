"""The account of an estimator of whole graphs: its networks and its warnings."""

from collections.abc import Sequence
from typing import Any

from lapwave.data.inputs import FeatureBlock
from lapwave.graph import GraphBatch
from lapwave.learn.evaluation.judging import tuned_score
from lapwave.learn.evaluation.leaks import find_leaks
from lapwave.learn.graphs.networks import Member, Problem


def describe_members(members: Sequence[Member], chosen: Sequence[Member], problem: Problem) -> dict[str, Any]:
    """What was tried, and what was chosen."""
    names = [member.network.model for member in chosen]
    target = problem.target
    truth = problem.truth[problem.split.validation].numpy(force=True)
    leaderboard = [
        {
            "model": member.network.model,
            "validation": tuned_score(target, target.activate(member.outputs).numpy(force=True), truth),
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


def leaks(graphs: GraphBatch, blocks: list[FeatureBlock], problem: Problem) -> list[str]:
    """Warnings of columns that give the target away. Such a column is the same in all of a graph's nodes."""
    lasts = (graphs.sizes.numpy(force=True).cumsum() - 1).clip(min=0)
    rows = tuple(block[lasts] for block in blocks)
    return find_leaks(rows, problem.truth.numpy(force=True), problem.split, problem.target, unit="graph")
