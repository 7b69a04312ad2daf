"""The account of a fitted node estimator. Only here are test labels read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lapwave.learn.labels import Labels
from lapwave.learn.nodes.baselines import verdict
from lapwave.learn.nodes.ensemble import Ensemble
from lapwave.learn.nodes.fitting import Member
from lapwave.learn.splits import Split
from lapwave.learn.targets import LabelSets, Target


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


def unscored(labels: Labels, target: Target) -> list[str]:
    """A warning if some of several labels are left out, since a miss on them lowers no score."""
    if not isinstance(target, LabelSets) or not (places := target.left_out):
        return []
    return [
        f"No training or validation node has {len(places):,} of the {len(labels.names):,} labels, such as "
        f"{labels.names[places[0]]!r}. Such labels are neither predicted nor scored."
    ]


def judge(
    predictions: np.ndarray, baselines: Mapping[str, np.ndarray], truth: np.ndarray, split: Split, target: Target
) -> dict[str, Any]:
    """The scores of predictions for all nodes, beside those of the baselines."""
    held_out = {"validation": split.validation, "test": split.test}
    scores = {part: target.scores(predictions[nodes], truth[nodes]) for part, nodes in held_out.items()}

    def rival(guesses: np.ndarray) -> dict[str, float | None]:
        rule = target.tuned(guesses[split.validation], truth[split.validation])
        return {part: rule.score(guesses[nodes], truth[nodes]) for part, nodes in held_out.items()}

    return {
        "metric": target.metric,
        **{part: scores[part][target.metric] for part in scores},
        "interval": target.interval(predictions[split.test], truth[split.test]),
        "scores": scores,
        "baselines": {name: rival(guesses) for name, guesses in baselines.items()},
        "verdict": verdict(predictions, baselines, truth, split, target) if baselines else "",
        "classes": getattr(target, "names", []),
        "nodes": {part: len(nodes) for part, nodes in split._asdict().items()},
    }
