"""The task of predicting something of each of many graphs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lapwave.data.copies import find_graph_copies
from lapwave.data.dataset import Dataset
from lapwave.data.labels import Labels
from lapwave.data.splits import Split, split_cases
from lapwave.data.targets import Quantities, Quantity, Target
from lapwave.errors import InputError
from lapwave.graph.batch import as_batch
from lapwave.learn.candidates.baselines import narrowing, without_edges
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.evaluation.judging import FEWEST_COMPARED, NO_EDGES
from lapwave.learn.evaluation.summary import Summary, judged_part
from lapwave.learn.graphs.collection import Collection, fit_inputs, node_blocks, without_ids
from lapwave.learn.graphs.descriptors import DescriptorTrees, extra_trees_on
from lapwave.learn.graphs.edge_inputs import encode_edges, fit_edge_inputs
from lapwave.learn.graphs.gaussian_process import MOST_OUTPUTS, GaussianProcess
from lapwave.learn.graphs.networks import STEPS, ReadoutNetwork, plan_batches
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.selection.search import Plan
from lapwave.learn.task import LabelledTask
from lapwave.notes import note, warn
from lapwave.wording import listing

_STEPS_FOR_MOLECULES = 1000
_MOST_CROSS_VALIDATED = 600
# A group with more of the labelled graphs would overfill the test. So many other groups give it five.
_LARGEST_HELD_OUT_SHARE = 0.2
_FEWEST_OTHER_GROUPS = 25


class GraphTask(LabelledTask[Collection]):
    """`recipe` gives a named network with the user's options. Only training graphs have a part in the preprocessing."""

    edge_free_baseline = NO_EDGES

    def __init__(
        self, data: Dataset, labels: Labels, options: Any, device: torch.device, recipe: Callable[..., Recipe]
    ) -> None:
        super().__init__(data, labels, options)
        self.trees = None if data.cases.descriptors is None else DescriptorTrees(options.seed)
        self.graphs = as_batch(data.graph)
        self.blocks = without_ids(self.graphs, node_blocks(self.graphs, data.features))
        first = self._encode(device)
        if self.keep_together(find_graph_copies(first.graphs, first.as_array(), np.flatnonzero(labels.known))):
            first = self._encode(device)
        self.inputs = first
        if len(self.split.train) < 2:
            raise InputError("Training takes two labelled graphs, and validation one more. Label more graphs.")
        sizes = self.graphs.sizes.numpy(force=True)[self.split.train]
        steps = STEPS if self.trees is None else _STEPS_FOR_MOLECULES
        self.batch_size, self.epochs = plan_batches(sizes, options.batch_size, options.epochs, steps)
        self.recipes = self._choose(recipe)

    def _divide(self, groups: np.ndarray | None) -> None:
        """A group that is too large to hold out, such as the main scaffold of a series, is one to train on."""
        labels = self.labels
        if groups is None or self.data.cases.split is not None:
            return super()._divide(groups)
        sizes = np.bincount(groups, labels.known)
        is_large = labels.known & (sizes[groups] > _LARGEST_HELD_OUT_SHARE * sizes.sum())
        is_drawn = labels.known & ~is_large
        if not is_large.any() or len(np.unique(groups[is_drawn])) < _FEWEST_OTHER_GROUPS:
            return super()._divide(groups)
        split = split_cases(labels.strata, is_drawn, None, self.options.seed, labels.unit, groups)
        return self._adopt(split._replace(train=np.union1d(split.train, np.flatnonzero(is_large))))

    def _choose(self, recipe: Callable[..., Recipe]) -> list[Recipe]:
        model = self.options.model
        edges = self.inputs.edge_features
        on_edges = {} if edges is None else {"edge_features": edges.shape[1]}
        if model == "gine" and edges is None:
            raise InputError("The model 'gine' reads columns of the edges, and these have none. Choose 'gin'.")
        if model != "auto":
            if edges is not None and model != "gine":
                note("The edges' columns are not used, since of the models only 'gine' reads them.")
            return [recipe(model, on_edges if model == "gine" else None)]
        if (descriptors := self.inputs.descriptors) is None or edges is None:
            return [recipe("gine" if on_edges else "gin", on_edges), recipe("sage"), recipe("gcn")]
        return [recipe("gine", {"hidden": 128, "graph_features": descriptors.measures, **on_edges})]

    def folds(self) -> list[Split]:
        """Only for molecules, whose candidates differ so much that a blend needs more cases to judge them by."""
        is_search = self.trees is not None and self.options.model == "auto" and self.options.time_limit is None
        return self._folds_if_few(_MOST_CROSS_VALIDATED) if is_search else []

    def plan(self, problem: Problem[Collection]) -> Plan:
        if self.trees and self.options.model == "auto":
            return self._plan_for_molecules(self.trees)
        has_features = bool(self.blocks)
        # One without edges follows them, unless there is nothing to compare it with.
        networks = len(self.recipes)
        if has_features and (self.options.baselines or networks > 1):
            networks += 1
        families: list[list[Candidate]] = []
        for place, recipe in enumerate(self.recipes):
            planned = replace(recipe, epochs=self.epochs, patience=self.epochs)
            share = 1 / (networks - place)
            families.append([ReadoutNetwork(planned, self.batch_size, has_features, share, self.options.progress)])
        return Plan(families)

    def _plan_for_molecules(self, trees: Candidate) -> Plan:
        """Bonds always matter, so no network is tried without them."""
        descriptors = self.inputs.descriptors
        assert descriptors is not None
        seed = self.options.seed
        candidates = [trees]
        if self.target.width <= MOST_OUTPUTS:
            candidates.insert(0, GaussianProcess(seed))
            if not isinstance(self.target, Quantity):  # For quantities, they lag far behind the others.
                candidates.append(extra_trees_on(descriptors, seed))
        recipe = replace(self.recipes[0], epochs=self.epochs)
        candidates.append(ReadoutNetwork(recipe, self.batch_size, False, 1.0, self.options.progress, keeps_last=True))
        return Plan([[candidate] for candidate in candidates])

    def baselines(self, problem: Problem[Collection], will_stand_in: bool) -> list[Candidate]:
        pooled = self.inputs.pooled(self.split.train)
        seed = self.options.seed
        plain = without_edges(pooled, narrowing(pooled, seed, self.split.train), self.target.width, seed)
        return [*plain, self.trees] if self.trees else plain

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        super().conclude(summary, target, predictions)
        counts = {str(each["name"]): each["cases"] for each in summary["targets"]}
        sparse = [name for name, cases in counts.items() if 0 < cases < FEWEST_COMPARED]
        if isinstance(target, Quantities) and 0 < len(sparse) < len(counts):
            warn(
                f"Fewer than {FEWEST_COMPARED} {judged_part(summary)} graphs have a value for {listing(sparse)}. Such "
                "a target's R² is largely chance, yet counts fully in the mean. Go by the scores of each target."
            )

    def columns_by_case(self) -> Any:
        """A column that gives a graph's target away is the same in all of its nodes."""
        lasts = (self.graphs.sizes.numpy(force=True).cumsum() - 1).clip(min=0)
        return tuple(block[lasts] for block in self.blocks)

    def _encode(self, device: torch.device) -> Collection:
        preprocessing = fit_inputs(self.graphs, self.blocks, self.split.train, self.options.as_given)
        self.edge_inputs = fit_edge_inputs(self.data, self.split.train, self.options.as_given)
        edges = encode_edges(self.data, self.edge_inputs)
        descriptors = self.data.cases.descriptors
        return Collection(self.graphs, self.blocks, preprocessing, self.target, device, edges, descriptors)
