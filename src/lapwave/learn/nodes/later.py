"""A later graph: how its labels serve the other nodes, and how far memory still holds in it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from lapwave.data.labels import Labels
from lapwave.data.splits import Split
from lapwave.data.targets import Classes
from lapwave.learn.nodes.baselines import LabelPropagation
from lapwave.learn.nodes.memory import Known
from lapwave.learn.nodes.networks import HIDDEN_SHARE
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import best_blend
from lapwave.learn.selection.ensemble import Ensemble

# With fewer held-out labels, the choice of a blend would be luck.
_FEWEST_HELD_OUT = 8


def informed(ensemble: Ensemble, views: Views, labels: Labels) -> tuple[Ensemble, Views] | None:
    """The model and the inputs with which these labels serve the other nodes, unless they add nothing."""
    if ensemble.familiar_blend is None or labels.known.all():
        return None
    later = Known(*labels.encoded_by(views.target))
    if isinstance(views.target, Classes):
        later = Known(later.nodes[later.truth >= 0], later.truth[later.truth >= 0])
    labelled = views.with_labels(later)
    return (_reblended(ensemble, views, later), labelled) if len(later.nodes) and labelled.has_news else None


def describe_memory(ensemble: Ensemble, views: Views) -> Iterator[str]:
    """A sentence if what the model remembers fails for some of the training graph's nodes."""
    if ensemble.familiar_blend is None:
        return
    found, _, is_changed, _ = views.recollection
    caution = "The predictions may be less good than its test score; labels in the target column would help."
    if (found < 0).all():
        yield (
            "This graph lacks the training graph's ids or most of its edges, so the labels that the run remembers "
            f"are not used. {caution}"
        )
    elif is_changed.any():
        yield (
            f"For {is_changed.sum():,} of the {(found >= 0).sum():,} nodes that the run recognises, the row or many "
            "rows around it have changed, so the labels that it remembers are not used there. A node that has changed "
            f"alone still follows its neighbours. {caution}"
        )


def _reblended(ensemble: Ensemble, views: Views, later: Known) -> Ensemble:
    """With a new blend for the nodes that memory no longer helps, chosen by how it predicts some later labels from
    the rest. What the networks learnt may be out of date too, so label propagation takes part.
    """
    held_out, shown = np.split(
        np.random.default_rng(0).permutation(later.nodes), [int(HIDDEN_SHARE * len(later.nodes))]
    )
    if len(held_out) < _FEWEST_HELD_OUT:
        return ensemble
    trial = views.with_labels(later, hidden=held_out)
    truth = np.zeros((views.graph.num_nodes, *later.truth.shape[1:]), later.truth.dtype)
    truth[later.nodes] = later.truth
    problem = Problem(trial, truth, Split(shown, held_out, held_out[:0]))
    networks = [*ensemble.networks, LabelPropagation().fit(problem, np.inf).predictor]
    for_all = cache(lambda place: trial.outputs(networks[place]))
    # A node's position stands for the labels that training saw around it.
    outputs = [None if "position" in each.inputs else for_all(place)[held_out] for place, each in enumerate(networks)]
    familiar = ensemble.leading_blend
    familiar = replace(familiar, weights=[*familiar.weights, 0.0], temperatures=[*familiar.temperatures, 1.0])
    return Ensemble(networks, best_blend(outputs, problem, lambda _, place: for_all(place)), familiar)
