"""The account of the candidates that were fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lapwave.learn.candidates.candidate import Member
from lapwave.learn.evaluation.summary import Entry, Summary
from lapwave.learn.problem import Problem
from lapwave.learn.selection.ensemble import Ensemble


def distinct_names(members: Sequence[Member]) -> list[str]:
    """The members' names, with repeats numbered."""
    names = [member.candidate.name for member in members]
    return [f"{name} (run {run})" if (run := names[:i].count(name) + 1) > 1 else name for i, name in enumerate(names)]


def describe_members(
    summary: Summary, members: Sequence[Member], ensemble: Ensemble, problem: Problem[Any], predictions: np.ndarray
) -> None:
    """Enter what was tried, and what was chosen. `predictions` are the ensemble's, for all cases.

    Each member is scored as the model is, by the rule of decision that suits it.
    """
    validation = problem.split.validation
    truth = problem.truth[validation]
    blend = ensemble.leading_blend
    places = {id(predictor): place for place, predictor in enumerate(ensemble.networks)}
    is_blended = np.count_nonzero(blend.weights) > 1

    entries = []
    for name, member in zip(distinct_names(members), members, strict=True):
        place = places.get(id(member.predictor))
        weight = 0.0 if place is None else blend.weights[place]
        if weight and not is_blended and not blend.smoothing:
            own = predictions[validation]
        else:
            own = problem.target.activate(member.outputs[: len(validation)]).numpy(force=True)
        score = problem.target.tuned(own, truth).score(own, truth)
        epochs = len(member.history.losses)
        entries.append(Entry(model=name, validation=score, epochs=epochs, weight=weight, network=place))

    used = [entry for entry in entries if entry["weight"]]
    kind = "networks" if all(entry["epochs"] for entry in used) else "models"
    model = f"ensemble of {len(used)} {kind}" if is_blended else used[0]["model"]
    summary["model"] = f"{model}, smoothed along the edges" if blend.smoothing else model
    summary["leaderboard"] = sorted(entries, key=lambda row: (row["weight"], row["validation"] or 0), reverse=True)
    summary["epochs"] = sum(entry["epochs"] for entry in entries)
    summary["interrupted"] = any(member.history.is_interrupted for member in members)
    summary["temperature"] = blend.temperature
