"""The honest account of a fitted estimator of whole graphs. Only here are test labels read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lapwave.graph import GraphBatch
from lapwave.learn import tabular
from lapwave.learn.graphs.fitting import Member, Problem
from lapwave.learn.inputs import Block
from lapwave.learn.leaks import find_leaks
from lapwave.learn.nodes.baselines import NO_GRAPH, verdict
from lapwave.learn.splits import Split
from lapwave.learn.targets import Target

_NO_EDGES = "no edges"
_MOST_BOOSTED_OUTPUTS = 200


def about_graphs(sentence: str) -> str:
    """A sentence of the code that splits and scores nodes, for when its cases are graphs."""
    return sentence.replace("node", "graph").replace("Node", "Graph")


def summarize(
    members: Sequence[Member], chosen: Sequence[Member], problem: Problem, target: Target, predictions: np.ndarray
) -> dict[str, Any]:
    """The scores and the leaderboard, from the `predictions` for all graphs."""
    split, truth = problem.split, problem.truth.numpy(force=True)
    scores = {part: target.scores(predictions[rows], truth[rows]) for part, rows in _held_out(split).items()}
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
        "metric": target.metric,
        **{part: scores[part][target.metric] for part in scores},
        "interval": target.interval(predictions[split.test], truth[split.test]),
        "scores": scores,
        "leaderboard": sorted(leaderboard, key=lambda row: (row["weight"], row["validation"] or 0), reverse=True),
        "baselines": {},
        "verdict": "",
        "classes": getattr(target, "names", []),
        "graphs": {part: len(rows) for part, rows in split._asdict().items()},
        "batch_size": problem.plan.batch_size,
    }


def compare(problem: Problem, target: Target, predictions: np.ndarray, seed: int) -> dict[str, Any]:
    """The scores of the best of a constant, a linear model and boosted trees that see no edges, and the verdict."""
    split, truth, x = problem.split, problem.truth.numpy(force=True), problem.collection.without_edges()
    rivals = [tabular.prior(truth, split, target), tabular.linear(x, truth, split, target)]
    if target.width <= _MOST_BOOSTED_OUTPUTS:
        rivals.append(tabular.trees(tabular.narrowed(x, seed), truth, split, target, seed))
    best = tabular.best_of(rivals, truth, split, target)
    rule = target.tuned(best[split.validation], truth[split.validation])
    return {
        "baselines": {_NO_EDGES: {part: rule.score(best[at], truth[at]) for part, at in _held_out(split).items()}},
        "verdict": about_graphs(verdict(predictions, {NO_GRAPH: best}, truth, split, target)),
    }


def leaks(graphs: GraphBatch, blocks: list[Block], problem: Problem) -> list[str]:
    """Warnings of columns that give the target away. Such a column is the same in all of a graph's nodes."""
    lasts = (graphs.sizes.numpy(force=True).cumsum() - 1).clip(min=0)
    rows = tuple(block[lasts] for block in blocks)
    found = find_leaks(rows, problem.truth.numpy(force=True), problem.split, problem.target)
    return [warning.replace("which nodes have", "which graphs have") for warning in found]


def _held_out(split: Split) -> dict[str, np.ndarray]:
    return {"validation": split.validation, "test": split.test}
