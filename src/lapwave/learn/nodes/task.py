"""The task of predicting something of each node."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lapwave.data.copies import find_copies
from lapwave.data.dataset import Dataset
from lapwave.data.inputs import Inputs, as_array, features_of, frame_warnings
from lapwave.data.labels import Labels
from lapwave.data.splits import Split
from lapwave.data.targets import Target
from lapwave.data.times import forward_in_time, in_order, until_last_of
from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.candidates.baselines import Columns, Constant
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.distributed import current_group
from lapwave.learn.evaluation.judging import FEWEST_COMPARED, NO_GRAPH
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.footprint import Footprint
from lapwave.learn.nodes.baselines import narrow_features, node_baselines
from lapwave.learn.nodes.components import are_new, many_components, score_new_components
from lapwave.learn.nodes.echo_state import EchoState
from lapwave.learn.nodes.layerwise import LayerwiseViews
from lapwave.learn.nodes.memory import Known, Memory
from lapwave.learn.nodes.networks import NodeNetwork
from lapwave.learn.nodes.plan import plan_search
from lapwave.learn.nodes.sampled import plan_sampling
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.selection.search import Plan
from lapwave.learn.task import LabelledTask
from lapwave.models import GESN, SGFormer
from lapwave.nn.reach import needs_undirected
from lapwave.notes import warn
from lapwave.wording import option

# Labels that reach fewer of the validation nodes would teach a network to rely on what later nodes lack.
_LEAST_INFORMED = 0.1
_MOST_CROSS_VALIDATED = 400


class NodeTask(LabelledTask[Views]):
    """It trains the `named` network or, without one, searches. If memory or the options require it, it samples."""

    edge_free_baseline = NO_GRAPH

    def __init__(self, data: Dataset, labels: Labels, options: Any, device: torch.device, named: Recipe | None) -> None:
        super().__init__(data, labels, options)
        self.named = named
        self.sampled = plan_sampling(options, named, Footprint.of(data.graph, data.features, self.target.width), device)
        self.takes_stand_ins = self.sampled is None or (self.sampled.fits_whole and not current_group())
        self.components = self._find_components()
        times = data.cases.times
        self.early = None if times is None else until_last_of(self.split.train, times)
        self.preprocessing = Inputs.fit(data.graph, data.features, data.ids, options.as_given, self.early)
        if times is not None and named and named.build in (GESN, SGFormer):
            raise InputError(
                f"Dated nodes hear from no later ones, and {named.name} reads the whole graph. To let it, train with "
                f"{option('time', 'none')}."
            )
        if times is not None and (forward := forward_in_time(data.graph, times)) is not data.graph:
            self._check_forward(forward)
            self.preprocessing = replace(self.preprocessing, is_forward=True)
        self.has_features = not self.preprocessing.from_graph
        warn(*frame_warnings(data.features))
        graph, features = self.preprocessing.transform(
            data.graph, data.features, data.ids, CPU if self.sampled else device, times
        )
        if self.has_features and times is None:
            stored = features_of(data.features).matrix
            self.keep_together(
                find_copies(as_array(features) if stored is None else stored, np.flatnonzero(labels.known))
            )

        # Edges that all run forward already need no cutting, but must not be read backwards either.
        is_forward = self.preprocessing.is_forward or (times is not None and graph.directed)
        if self.sampled:
            self.inputs = LayerwiseViews(graph, features, data.ids, self.target, None, is_forward, worker=device)
            return
        groups = self.data.cases.groups
        cohorts = groups if groups is not None or times is None else in_order(times)
        uses_labels = cohorts is None or _share_informed(graph, self.split) >= _LEAST_INFORMED
        memory = None
        # Under a time limit, label propagation may have to stand in for a named network.
        if named is None or options.time_limit is not None:
            memory = Memory.fit(
                graph,
                features,
                data.ids,
                Known(self.split.train, self.truth[self.split.train]),
                int(labels.known.sum()),
                has_features=self.has_features,
                with_position=not named and uses_labels and times is None,
                early=self.early,
            )
        self.inputs = Views(
            graph, features, data.ids, self.target, memory, is_forward, cohorts=cohorts, uses_labels=uses_labels
        )

    @property
    def scored_parts(self) -> int:
        return 1 if self.sampled else super().scored_parts

    @property
    def learnt_parts(self) -> int:
        """Training by batches is not repeated, so it has all of a time limit."""
        return 1 if self.sampled else super().learnt_parts

    def folds(self) -> list[Split]:
        return [] if self.named or self.sampled else self._folds_if_few(_MOST_CROSS_VALIDATED)

    def plan(self, problem: Problem[Views]) -> Plan:
        if self.sampled:
            return Plan([[self.sampled]])
        options = self.options
        if self.named and self.named.build is GESN:
            return Plan([[EchoState(self.named)]])
        if self.named:
            return Plan([[NodeNetwork(self.named, has_features=self.has_features, progress=options.progress)]])
        return plan_search(problem, self._narrow, options, self.has_features, is_dated=self.early is not None)

    def baselines(self, problem: Problem[Views], will_stand_in: bool) -> list[Candidate]:
        if self.sampled and not will_stand_in:
            return [Constant(self.inputs.features.shape[1])]
        return node_baselines(self.inputs, self._narrow, self.has_features, self.options.seed)

    def obstacle(self, target: Target, predictions: np.ndarray) -> str | None:
        """Where hardly a test node has an edge, any difference from "no graph" is the luck of training."""
        test = self.split.test
        fewest = min(FEWEST_COMPARED, len(test) / 2)
        if obstacle := super().obstacle(target, predictions):
            return obstacle
        # Forgetting the directions is costly, and seldom needed.
        graph = self.inputs.graph
        if _linked(graph, test) >= fewest:
            return None
        if (linked := _linked(graph if graph.parts else graph.to_undirected(), test)) >= fewest:
            return None
        return f"The graph made no clear difference: its edges reach {linked} of the {len(test):,} test nodes."

    def columns_by_case(self) -> Any:
        return self.data.features

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        if self.split_by == "component":
            summary["remarks"].append(
                "The split is by component, since the nodes to be predicted lie in components that have no label."
            )
        super().conclude(summary, target, predictions)
        if self.split_by == "time" and self.early is not None and not self.inputs.uses_labels:
            gaps = np.count_nonzero(~self.labels.known[self.early])
            if 2 * gaps > np.count_nonzero(~self.labels.known):
                summary["remarks"].append(
                    f"{gaps:,} nodes of the training period have no label. To fill such gaps from the labels of the "
                    f"same time, train with {option('time', 'none')}."
                )

    def add_further_scores(
        self, summary: Summary, candidates: Sequence[Candidate], target: Target, deadline: float
    ) -> None:
        if self.components is not None and self.has_features:
            score_new_components(
                summary, self.components, candidates, self.inputs, self.truth, self.split, target, deadline
            )

    @cached_property
    def _narrow(self) -> Callable[[], Columns]:
        return narrow_features(self.inputs, self.has_features, self.options.seed, self.early)

    def _find_components(self) -> np.ndarray | None:
        """Those of a graph that has many and is split at random. To predict new ones, it is split by them instead."""
        if self.split_by != "random" or self.sampled:
            return None
        components = many_components(self.data.graph, self.labels.known)
        if components is None or not are_new(components, self.labels.known):
            return components
        self.data = replace(self.data, cases=replace(self.data.cases, groups=components))
        self.split_by = "component"
        self._divide(components)
        return None

    def _check_forward(self, forward: Graph) -> None:
        way_out = f"To pass messages both ways, train with {option('time', 'none')}."
        if self.named and needs_undirected(self.named.sketch()):
            raise InputError(
                f"Dated nodes hear from no later ones, and {self.named.name} needs edges that run both ways. {way_out}"
            )
        edges = self.data.graph.num_edges
        if self.data.graph.directed and 2 * forward.num_edges < edges:
            warn(
                f"{edges - forward.num_edges:,} of the {edges:,} edges run from a later node to an earlier one, and "
                f"are left out. Turn them round with {option('endpoints')}, or leave out {option('directed')}."
            )


def _share_informed(graph: Graph, split: Split) -> float:
    """The share of the validation nodes that lie within two edges of a training node."""
    senders = graph.to_scipy().T
    is_reached = np.isin(np.arange(graph.num_nodes), split.train)
    for _ in range(2):
        is_reached |= senders @ is_reached > 0
    return is_reached[split.validation].mean()


def _linked(graph: Graph, nodes: np.ndarray) -> int:
    """How many of the nodes receive an edge."""
    return int(np.count_nonzero(graph.degrees.numpy(force=True)[nodes]))
