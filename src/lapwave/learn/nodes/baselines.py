"""What simpler methods achieve on the same nodes."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch

from lapwave.data.inputs import as_array
from lapwave.data.splits import Split
from lapwave.data.targets import Quantity
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.candidates.pipeline import Affine, Log, Logit, Pipeline, Propagation, Stage, Surroundings, spread
from lapwave.learn.candidates.tabular import Fit
from lapwave.learn.nodes.networks import Candidate, Member, Problem
from lapwave.learn.recipes import Recipe

PROPAGATION = "label propagation"
TREES = "boosted trees"
PRIOR = "constant"
LINEAR = "linear model"
OWN_TREES = "boosted trees without edges"
WITHOUT_EDGES = (PRIOR, LINEAR, OWN_TREES)

_MOST_TRAINING = 50_000
_MOST_VALIDATION = 20_000
_STRENGTHS = (0.3, 0.6, 0.8, 0.9, 0.97)
# Where few labels arrive, they are weak evidence. The prior may weigh this share of what arrives at a usual node.
_TRUST_IN_PRIOR = (0.0, 0.3, 1.0)
_POSITIONS = 48


def fit_baselines(problem: Problem, seed: int) -> dict[str, Fit]:
    """By name, fits whose `(nodes, target.width)` predictions are filled in the validation and test rows alone.

    - A constant and, if there are features, a linear model and boosted trees on them.
    - Label propagation: the training labels, spread along the edges.
    - Boosted trees on the features, their means over one and two hops, and the degree. Without features, each
      node's position stands in.

    Trees are left out beyond 200 classes or labels. The fitted models see at most 50,000 training nodes.
    """
    split, target, rng = problem.split, problem.target, np.random.default_rng(seed)
    held_out = np.concatenate([split.validation, split.test])
    nodes = np.concatenate([_at_most(split.train, _MOST_TRAINING, rng), held_out])
    # From here on there is a row for each of `nodes`.
    train, validation, test = np.split(np.arange(len(nodes)), len(nodes) - np.array([len(held_out), len(split.test)]))
    task = problem.truth[nodes], Split(train, _at_most(validation, _MOST_VALIDATION, rng), test), target
    x = as_array(problem.views.features)
    has_features = problem.has_features

    fits = {PRIOR: tabular.constant(x, *task), PROPAGATION: tabular.best_of(_propagations(problem, nodes), *task)}
    if has_features:
        fits[LINEAR] = tabular.linear(x[nodes], *task)
    if target.width <= tabular.MOST_BOOSTED_OUTPUTS:
        narrow, narrowing = tabular.narrowed(x, seed) if has_features else _leading_coordinates(problem)
        around = Surroundings()(torch.from_numpy(narrow).to(problem.views.graph.device), problem.views.graph)
        fits[TREES] = tabular.trees(around.numpy(force=True)[nodes], *task, seed).after(*narrowing, Surroundings())
        if has_features:
            fits[OWN_TREES] = tabular.trees(narrow[nodes], *task, seed).after(*narrowing)

    for name, fit in fits.items():
        predictions = np.zeros((x.shape[0], target.width), fit.predictions.dtype)
        predictions[held_out] = fit.predictions[len(train) :]
        fits[name] = fit._replace(predictions=predictions)
    return fits


@torch.no_grad()
def as_members(fits: Mapping[str, Fit], problem: Problem) -> list[Member]:
    """The baselines as candidates for the blend. Label propagation is one only if the model can remember labels."""
    members = []
    for name, fit in fits.items():
        if name != PROPAGATION or problem.views.memory:
            network = as_network(name, fit, problem)
            outputs = network(problem.views, problem.views.graph)
            members.append(Member(Candidate(name, Recipe(Pipeline, epochs=0)), network, outputs=outputs))
    return members


def as_network(name: str, fit: Fit, problem: Problem) -> NamedNetwork:
    inputs = {"labels_or_gaps": problem.target.width} if name == PROPAGATION else {}
    network = NamedNetwork.of_stages(fit.stages, inputs)
    network.module.to(problem.views.graph.device)
    return network


def fit_propagation(problem: Problem) -> NamedNetwork:
    """Label propagation alone."""
    nodes = problem.split.validation
    rows = Split(nodes[:0], np.arange(len(nodes)), nodes[:0])
    best = tabular.best_of(_propagations(problem, nodes), problem.truth[nodes], rows, problem.target)
    return as_network(PROPAGATION, best, problem)


def _at_most(nodes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return nodes if len(nodes) <= most else np.sort(rng.choice(nodes, most, replace=False))


def _propagations(problem: Problem, nodes: np.ndarray) -> Iterator[Fit]:
    """At each strength, and each weight of the prior."""
    graph, target = problem.views.graph, problem.target
    train = problem.training[0]
    values = torch.from_numpy(target.as_predictions(problem.truth[problem.split.train]))
    if isinstance(target, Quantity):
        values = target.outputs(values)
    labels = values.new_full((graph.num_nodes, target.width), torch.nan, device=graph.device)
    labels[train] = values.to(graph.device)
    prior = values.mean(0)
    link = {"classes": [Log()], "labels": [Logit()], "quantity": []}[target.kind]
    for strength, totals in zip(_STRENGTHS, spread(labels, prior.to(graph.device), graph, _STRENGTHS), strict=True):
        totals = totals[nodes].cpu()
        for trust in _TRUST_IN_PRIOR:
            stage = Propagation(prior=prior, strength=strength, prior_weight=trust * totals[:, -1].mean())
            estimates = stage.estimate(totals)
            yield Fit((estimates if link else target.activate(estimates)).numpy(), [stage, *link])


def _leading_coordinates(problem: Problem) -> tuple[np.ndarray, list[Stage]]:
    """The inputs of nodes without features are their coordinates, and last their degree."""
    x = problem.views.features
    first = torch.eye(x.shape[1], min(x.shape[1] - 1, _POSITIONS))
    return as_array(x) @ first.numpy(), [Affine(weight=first, bias=torch.zeros(first.shape[1]))]
