"""The account of the networks that a node estimator tried."""

from collections.abc import Sequence
from typing import Any

from lapwave.learn.nodes.ensemble import Ensemble
from lapwave.learn.nodes.fitting import Member


def distinct_names(members: Sequence[Member]) -> list[str]:
    """The members' names, with repeats numbered."""
    names = [member.candidate.name for member in members]
    return [f"{name} (run {run})" if (run := names[:i].count(name) + 1) > 1 else name for i, name in enumerate(names)]


def describe_members(members: Sequence[Member], ensemble: Ensemble) -> dict[str, Any]:
    """What was tried, and what was chosen."""
    weights = {network.module: weight for network, weight in zip(ensemble.networks, ensemble.weights, strict=True)}
    leaderboard: list[dict[str, Any]] = [
        {
            "model": name,
            "validation": member.validation.score,
            "epochs": len(member.history.losses),
            "weight": weights.get(member.network.module, 0.0),
        }
        for name, member in zip(distinct_names(members), members, strict=True)
    ]
    used = [row["model"] for row in leaderboard if row["weight"]]
    return {
        "model": used[0] if len(used) == 1 else f"ensemble of {len(used)} networks",
        "leaderboard": sorted(leaderboard, key=lambda row: (row["weight"], row["validation"]), reverse=True),
        "epochs": sum(row["epochs"] for row in leaderboard),
        "interrupted": any(member.is_interrupted for member in members),
        "temperature": (ensemble.familiar_blend or ensemble.blend).temperature,
    }
