"""Graphs that fall into many components, of which a later graph will bring new ones."""

from collections.abc import Sequence

import numpy as np
import torch

from lapwave.data.metrics import Resampling, format_score, metric_name
from lapwave.data.splits import Split
from lapwave.data.targets import Target
from lapwave.graph import Graph
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.evaluation.summary import NewComponents, Summary
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import best_blend
from lapwave.wording import option

_FEWEST = 20
_HELD_OUT_SHARE = 0.2
_MOST_REFITTED = 2


def many_components(g: Graph, is_labelled: np.ndarray) -> np.ndarray | None:
    """Each node's component, if most labelled nodes lie with others in components that are small beside the whole."""
    components = g.components().numpy(force=True)
    sizes = np.bincount(components[is_labelled])
    small = sizes[(sizes > 1) & (sizes < _HELD_OUT_SHARE * sizes.sum())]
    return components if len(small) >= _FEWEST and 2 * small.sum() > sizes.sum() else None


def are_new(components: np.ndarray, is_labelled: np.ndarray) -> bool:
    """Whether most nodes to be predicted lie in components that have no label."""
    is_apart = ~np.isin(components[~is_labelled], components[is_labelled])
    return 2 * is_apart.sum() > len(is_apart)


def score_new_components(
    summary: Summary,
    components: np.ndarray,
    candidates: Sequence[Candidate],
    views: Views,
    truth: np.ndarray,
    split: Split,
    target: Target,
    deadline: float,
) -> None:
    """Fit the first `candidates` again without a fifth of the components, and score them on those."""
    labelled = np.sort(np.concatenate(split))
    drawn = np.random.default_rng(0).permutation(np.unique(components[labelled]))
    is_new = np.isin(components, drawn[: round(_HELD_OUT_SHARE * len(drawn))])
    train, validation = (part[~is_new[part]] for part in split[:2])
    test = labelled[is_new[labelled]]
    if not len(train) or not len(validation):
        return
    problem = Problem.of(views, truth, Split(train, validation, test))
    members = [candidate.fit(problem, deadline) for candidate in candidates[:_MOST_REFITTED]]
    if any(member.history.is_unfinished for member in members):
        return
    outputs = [member.outputs for member in members]
    with torch.no_grad():
        blended = best_blend(outputs, problem).apply(outputs.__getitem__, views)
    predictions = blended[len(validation) :].numpy(force=True)
    found = summary["new_components"] = NewComponents(
        components=len(np.unique(components[test])),
        score=target.score(predictions, truth[test]),
        interval=target.interval(predictions, truth[test], Resampling(components[test])),
    )
    score, *ends = (format_score(target.metric, each) for each in (found["score"], *(found["interval"] or ())))
    interval = " (95% interval {} to {})".format(*ends) if ends else ""
    summary["remarks"].append(
        f"The test score holds for nodes in components that have labels. In {found['components']:,} whole components "
        f"that a second fit did not see, {metric_name(target.metric)} is {score}{interval}: expect that of new ones "
        f"like them. If they follow each other in time, give their dates with {option('time')}."
    )
