"""A later graph: the labels that come with it, and what to say of the predictions for it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lapwave.data.labels import Labels
from lapwave.data.metrics import format_score, metric_name
from lapwave.data.splits import Split
from lapwave.data.targets import Classes, LabelSets, Target
from lapwave.errors import InputError
from lapwave.learn.nodes.baselines import fit_propagation
from lapwave.learn.nodes.memory import Known
from lapwave.learn.nodes.networks import Problem
from lapwave.learn.nodes.views import Views
from lapwave.learn.selection.ensemble import Ensemble, best_blend

# The share of labels that training hides from a network at each step, so the others look familiar to it.
_HELD_OUT_SHARE = 0.3
# With fewer held-out labels, the choice of a blend would be luck.
_FEWEST_HELD_OUT = 8


def encode_later(labels: Labels, target: Target) -> Known:
    """The labelled nodes, with their truth as training encoded it. A class that is new is −1."""
    nodes = np.flatnonzero(labels.known)
    values = labels.values[nodes]
    if labels.kind != target.kind:
        raise InputError(f"The model predicts {target.kind}, but y holds {labels.kind}. Give it as in training.")
    if isinstance(target, LabelSets):
        # Lists give no column to a label that no node has.
        columns = dict(zip(_keys(labels.names), values.T, strict=True))
        kept = [columns.get(name, np.zeros(len(nodes))) for name in _keys(target.names)]
        return Known(nodes, np.column_stack(kept).astype(np.float32))
    truth = target.encode(values)
    if isinstance(target, Classes):
        places = {name: place for place, name in enumerate(_keys(target.names))}
        truth[truth < 0] = [places.get(name, -1) for name in _keys(values[truth < 0].tolist())]
    return Known(nodes, truth)


def informed(ensemble: Ensemble, views: Views, later: Known) -> tuple[Ensemble, Views] | None:
    """The model and the inputs with which the `later` labels serve the other nodes, unless they add nothing."""
    if isinstance(views.target, Classes):
        later = Known(later.nodes[later.truth >= 0], later.truth[later.truth >= 0])
    if ensemble.familiar_blend is None or not 0 < len(later.nodes) < views.graph.num_nodes:
        return None
    labelled = views.with_labels(later)
    return (_reblended(ensemble, views, later), labelled) if labelled.has_news else None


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
            f"For {is_changed.sum():,} of the {(found >= 0).sum():,} nodes from training, the row or many rows "
            f"around it have changed, so the labels that the run remembers are not used there. {caution}"
        )


def describe_score(predictions: np.ndarray, later: Known, views: Views) -> Iterator[str]:
    """The score on the nodes with a later label and, as far as it is known, on those that training did not fit."""
    target = views.target

    def scores(rows: np.ndarray) -> str:
        found = target.scores(predictions[later.nodes[rows]], later.truth[rows])
        return ", ".join(f"{metric_name(name)} {format_score(name, value)}" for name, value in found.items())

    every = np.ones(len(later.nodes), bool)
    yield f"Score on the {len(every):,} labelled nodes, predicted without this table's labels: {scores(every)}."
    if isinstance(target, Classes) and (unknown := np.count_nonzero(later.truth < 0)):
        yield f"The class of {unknown:,} of them is new to the run, which cannot predict it."
    if views.memory is None:
        yield "Any of them that the run was trained on make that score too good."
    elif (is_fitted := np.isin(later.nodes, views.recollection.known.nodes)).any():
        rest = f" On the others: {scores(~is_fitted)}." if not is_fitted.all() else ""
        yield f"The run was trained on {is_fitted.sum():,} of them, which makes that score too good.{rest}"


def _keys(names: list[object]) -> list[str]:
    """What spellings of a class have in common. As in tables, single letters keep their case."""
    return [name.casefold() if len(name) > 1 else name for name in map(str, names)]


def _reblended(ensemble: Ensemble, views: Views, later: Known) -> Ensemble:
    """With a new blend for the nodes that memory no longer helps, chosen by how it predicts some later labels from
    the rest. What the networks learnt may be out of date too, so label propagation takes part.
    """
    order = np.random.default_rng(0).permutation(len(later.nodes))
    held_out, shown = np.split(order, [int(_HELD_OUT_SHARE * len(order))])
    if len(held_out) < _FEWEST_HELD_OUT:
        return ensemble
    trial = views.with_labels(later, hidden=later.nodes[held_out])
    truth = np.zeros((views.graph.num_nodes, *later.truth.shape[1:]), later.truth.dtype)
    truth[later.nodes] = later.truth
    problem = Problem(trial, truth, Split(later.nodes[shown], later.nodes[held_out], later.nodes[:0]))
    networks = [*ensemble.networks, fit_propagation(problem)]
    # A node's position stands for the labels that training saw around it.
    outputs = [None if "position" in each.inputs else each(trial, trial.graph) for each in networks]
    familiar = ensemble.familiar_blend
    assert familiar is not None
    familiar = replace(familiar, weights=[*familiar.weights, 0.0], temperatures=[*familiar.temperatures, 1.0])
    return Ensemble(networks, best_blend(outputs, problem, may_smooth=True), familiar)
