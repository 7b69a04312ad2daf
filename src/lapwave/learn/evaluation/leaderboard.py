"""The account of the networks that a node estimator tried."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lapwave.data.metrics import Score
from lapwave.learn.evaluation.judging import tuned_score
from lapwave.learn.nodes.networks import Member, Problem
from lapwave.learn.selection.ensemble import Ensemble


def distinct_names(members: Sequence[Member]) -> list[str]:
    """The members' names, with repeats numbered."""
    names = [member.candidate.name for member in members]
    return [f"{name} (run {run})" if (run := names[:i].count(name) + 1) > 1 else name for i, name in enumerate(names)]


def describe_members(
    members: Sequence[Member], ensemble: Ensemble, problem: Problem, predictions: np.ndarray
) -> dict[str, Any]:
    """What was tried, and what was chosen. `predictions` are the ensemble's, for all nodes.

    Each network is scored as the model is, by the rule of decision that suits it. A row's "network" is its place in
    `ensemble.networks`, or None.
    """
    nodes = problem.split.validation
    blend = ensemble.familiar_blend or ensemble.blend
    places = {network.module: place for place, network in enumerate(ensemble.networks)}
    is_blended = np.count_nonzero(blend.weights) > 1

    def score(member: Member, weight: float) -> Score:
        is_the_model = weight and not is_blended and not blend.smoothing
        own = predictions[nodes] if is_the_model else problem.target.activate(member.outputs[nodes]).numpy(force=True)
        return tuned_score(problem.target, own, problem.truth[nodes])

    leaderboard: list[dict[str, Any]] = []
    for name, member in zip(distinct_names(members), members, strict=True):
        place = places.get(member.network.module)
        weight = 0.0 if place is None else blend.weights[place]
        leaderboard.append(
            {
                "model": name,
                "validation": score(member, weight),
                "epochs": len(member.history.losses),
                "weight": weight,
                "network": place,
            }
        )
    used = [row for row in leaderboard if row["weight"]]
    # A baseline that stands in for a network has no epochs.
    kind = "networks" if all(row["epochs"] for row in used) else "models"
    model = f"ensemble of {len(used)} {kind}" if is_blended else used[0]["model"]
    return {
        "model": f"{model}, smoothed along the edges" if blend.smoothing else model,
        "leaderboard": sorted(leaderboard, key=lambda row: (row["weight"], row["validation"] or 0), reverse=True),
        "epochs": sum(row["epochs"] for row in leaderboard),
        "interrupted": any(member.is_interrupted for member in members),
        "temperature": blend.temperature,
    }
