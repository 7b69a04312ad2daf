"""The baselines for nodes: models of the node's own row, label propagation, and trees that see the neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from lapwave.data.inputs import as_array
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.baselines import (
    MOST_BOOSTED_OUTPUTS,
    Columns,
    Constant,
    TableModel,
    narrowing,
    without_edges,
)
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.candidates.pipeline import (
    HOPS,
    Affine,
    ForwardPropagation,
    Propagation,
    Surroundings,
    averageable,
    link_of,
    spread,
)
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem

_STRENGTHS = (0.3, 0.6, 0.8, 0.9, 0.97)
# Where few labels arrive, they are weak evidence. The prior may weigh this share of what arrives at a usual node.
_PRIOR_SHARES = (0.0, 0.3, 1.0)
_POSITIONS = 48


def narrow_features(views: Views, has_features: bool, seed: int, early: np.ndarray | None) -> Callable[[], Columns]:
    """The features in a width that trees can search, or without any each node's position. It is made on first use."""
    own = Columns(as_array(views.features))
    return narrowing(own, seed, early) if has_features else cache(lambda: _leading_coordinates(own))


def node_baselines(views: Views, narrow: Callable[[], Columns], has_features: bool, seed: int) -> list[Candidate]:
    own = Columns(as_array(views.features))
    width = views.target.width
    candidates: list[Candidate]
    candidates = without_edges(own, narrow, width, seed) if has_features else [Constant(own.rows.shape[1])]

    def with_surroundings() -> Columns:
        rows = Surroundings()(torch.from_numpy(np.asarray(narrow().rows)).to(views.device), views.graph)
        return Columns(rows.numpy(force=True), [*narrow().stages, Surroundings()])

    candidates.append(LabelPropagation())
    if width <= MOST_BOOSTED_OUTPUTS:
        candidates.append(TableModel(tabular.trees, with_surroundings, seed, "boosted trees", sees_edges=True))
    return candidates


@dataclass(frozen=True)
class LabelPropagation(Candidate):
    """The training labels, spread along the edges at the strength and with the prior's weight that do best."""

    strengths: tuple[float, ...] = _STRENGTHS
    prior_shares: tuple[float, ...] = _PRIOR_SHARES
    name = "label propagation"
    remembers = True
    is_random = False

    def cost(self, problem: Problem[Views], epochs: int | None = None) -> float:
        graph = problem.inputs.graph
        return 1e-9 * HOPS * (problem.target.width + 8) * (graph.num_edges + 6 * graph.num_nodes)

    def fit(self, problem: Problem[Views], deadline: float) -> Member:
        graph = problem.inputs.graph
        target = problem.target
        values = averageable(target, torch.from_numpy(target.as_predictions(problem.truth[problem.split.train])))
        prior = values.mean(0)
        labels = values.new_full((graph.num_nodes, target.width), torch.nan)
        labels[problem.split.train] = values
        link = link_of(target)

        fits = {}
        kind = ForwardPropagation if problem.inputs.is_forward else Propagation
        # The test's edges may be later than those of the other nodes.
        usual = problem.split.validation if len(problem.split.validation) else problem.split.train
        all_totals = spread(labels.to(graph.device), prior.to(graph.device), kind.operator(graph), self.strengths)
        for strength, totals in zip(self.strengths, all_totals.cpu(), strict=True):
            for share in self.prior_shares:
                stage = kind(prior=prior, strength=strength, prior_weight=share * totals[usual, -1].mean())
                estimates = stage.estimate(totals[problem.held_out])
                fits[strength, share] = tabular.Fit(link[0](estimates, graph) if link else estimates, stage)
        truth = problem.truth[problem.split.validation]
        if len(truth):
            strength, share = max(fits, key=lambda key: tabular.merit(target, fits[key].outputs[: len(truth)], truth))
        best = fits[strength, share]
        network = NamedNetwork.of_stages([best.stage, *link], {"labels_or_gaps": target.width})
        tuned = LabelPropagation((strength,), (share,))
        return Member(self, network if problem.inputs.memory else None, best.outputs.to(graph.device), refit=tuned.fit)


def _leading_coordinates(position: Columns) -> Columns:
    """The inputs of nodes without features are their coordinates, and last their degree."""
    width = position.rows.shape[1]
    first = np.eye(width, min(width - 1, _POSITIONS), dtype=np.float32)
    return Columns(position.rows @ first, [Affine(weight=first, bias=torch.zeros(first.shape[1]))])
