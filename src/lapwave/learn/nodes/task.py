"""The task of predicting something of each node."""

from typing import Any

import numpy as np
import torch

from lapwave.data.copies import find_copies
from lapwave.data.dataset import Dataset
from lapwave.data.inputs import Inputs, as_array, frame_warnings
from lapwave.data.labels import Labels
from lapwave.data.targets import Target
from lapwave.devices import CPU
from lapwave.graph import Graph
from lapwave.learn.candidates.baselines import Constant
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.distributed import current_group
from lapwave.learn.evaluation.judging import FEWEST_COMPARED, NO_GRAPH
from lapwave.learn.footprint import Footprint
from lapwave.learn.nodes.baselines import node_baselines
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
from lapwave.notes import warn


class NodeTask(LabelledTask[Views]):
    """It trains the `named` network or, without one, searches. If memory or the options require it, it samples."""

    edge_free_baseline = NO_GRAPH

    def __init__(self, data: Dataset, labels: Labels, options: Any, device: torch.device, named: Recipe | None) -> None:
        super().__init__(data, labels, options)
        self.named = named
        self.sampled = plan_sampling(options, named, Footprint.of(data.graph, data.features, self.target.width), device)
        self.takes_stand_ins = self.sampled is None or (self.sampled.fits_whole and not current_group())
        self.preprocessing = Inputs.fit(data.graph, data.features, data.ids, options.as_given)
        self.has_features = not self.preprocessing.from_graph
        warn(*frame_warnings(data.features))
        graph, features = self.preprocessing.transform(
            data.graph, data.features, data.ids, CPU if self.sampled else device
        )
        if self.has_features:
            self.keep_together(find_copies(as_array(features), np.flatnonzero(labels.known)))

        if self.sampled:
            self.inputs = LayerwiseViews(graph, features, data.ids, self.target, None, worker=device)
            return
        memory = None
        # Under a time limit, label propagation may have to stand in for a named network.
        if named is None or options.time_limit is not None:
            training = Known(self.split.train, self.truth[self.split.train])
            labelled = int(labels.known.sum())
            memory = Memory.fit(
                graph, features, data.ids, training, labelled, has_features=self.has_features, with_position=not named
            )
        self.inputs = Views(graph, features, data.ids, self.target, memory)

    def plan(self, problem: Problem[Views]) -> Plan:
        if self.sampled:
            return Plan([[self.sampled]])
        settings = {"has_features": self.has_features, "progress": self.options.progress}
        if self.named:
            return Plan([[NodeNetwork(self.named, **settings)]])
        return plan_search(problem, self.options.epochs, **settings)

    def baselines(self, problem: Problem[Views], will_stand_in: bool) -> list[Candidate]:
        if self.sampled and not will_stand_in:
            return [Constant(self.inputs.features.shape[1])]
        return node_baselines(self.inputs, self.has_features, self.options.seed)

    def obstacle(self, target: Target, predictions: np.ndarray) -> str | None:
        """Where hardly a test node has an edge, any difference from "no graph" is the luck of training."""
        test = self.split.test
        fewest = min(FEWEST_COMPARED, len(test) / 2)
        if obstacle := super().obstacle(target, predictions):
            return obstacle
        # Forgetting the directions is costly, and seldom needed.
        if _linked(self.inputs.graph, test) >= fewest:
            return None
        if (linked := _linked(self.inputs.graph.to_undirected(), test)) >= fewest:
            return None
        return f"The graph made no clear difference: its edges reach {linked} of the {len(test):,} test nodes."

    def columns_by_case(self) -> Any:
        return self.data.features


def _linked(graph: Graph, nodes: np.ndarray) -> int:
    """How many of the nodes receive an edge."""
    return int(np.count_nonzero(graph.degrees.numpy(force=True)[nodes]))
