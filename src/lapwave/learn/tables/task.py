"""The task of predicting something of each row of a table, from the rows that its keys lead to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import torch

from lapwave.data.copies import find_copies
from lapwave.data.dataset import Dataset
from lapwave.data.inputs import frame_warnings
from lapwave.data.labels import Labels
from lapwave.data.targets import Quantity, Target
from lapwave.learn.candidates.baselines import MOST_BOOSTED_OUTPUTS, narrowing, without_edges
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.evaluation.judging import NO_GRAPH
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.selection.search import Plan
from lapwave.learn.tables.candidates import PathCandidate, PathRegression, PathTrees
from lapwave.learn.tables.cases import TableInputs
from lapwave.learn.tables.database import CASES, Database
from lapwave.learn.tables.known import Known
from lapwave.learn.tables.preprocessing import Preprocessing
from lapwave.learn.task import LabelledTask
from lapwave.notes import warn

TREES = "trees"
# Seconds of the candidates' costs.
_BUDGET = 200.0
_REPEATS = 3
_SCREENED = 100


class TableTask(LabelledTask[TableInputs]):
    """The test's labels are inputs only where they are part of dated rows, and then only to later cases."""

    edge_free_baseline = NO_GRAPH
    refits = True

    def __init__(
        self, data: Dataset, labels: Labels, options: Any, device: torch.device, recipes: Mapping[str, Recipe]
    ) -> None:
        self.recipes = recipes
        self.database = Database.of(data)
        self.has_few_times = self.database.is_dated and len(np.unique(self.database.moments[labels.known])) < 3
        if self.has_few_times:
            data = replace(data, cases=replace(data.cases, times=None))
        super().__init__(data, labels, options)
        warn(*frame_warnings(tuple(block for kind in self.database.kinds.values() for block in kind.blocks)))
        self._groups = data.cases.groups
        subjects = self.database.subjects
        if not subjects.is_own_column and data.cases.times is None:
            named = np.column_stack([rows for _, rows in subjects.keys.values()])
            _, firsts, places = np.unique(named, axis=0, return_index=True, return_inverse=True)
            self._keep_together(np.where((named < 0).any(axis=1), self.originals, firsts[places]))
        self._encode(device)
        is_open_to_copies = subjects.is_own_column and data.cases.times is None and self.inputs.own.shape[1] > 1
        if is_open_to_copies and self._keep_together(find_copies(self.inputs.own, np.flatnonzero(labels.known))):
            self._encode(device)

    def plan(self, problem: Problem[TableInputs]) -> Plan:
        has_own = self.inputs.preprocessing.paths[0].is_own
        networks = [PathCandidate(each, has_own, self.options.progress) for each in self.recipes.values()]
        if self.options.model != "auto":
            return Plan([networks] if networks else [[PathTrees()]])
        perceptron, across_paths = networks
        families: list[list[Candidate]] = [[perceptron], [PathRegression()], [across_paths]]
        if isinstance(self.target, Quantity):
            robust = PathTrees("robust boosted trees", {"loss": "absolute_error", "max_leaf_nodes": 12}, _SCREENED)
            families[2:2] = [replace(perceptron, is_robust=True)], [robust]
        if self.target.width <= MOST_BOOSTED_OUTPUTS:
            families.insert(1, [PathTrees(settings={"max_features": 0.15, "max_depth": 8})])
            shallow = {"max_features": 0.1, "max_depth": 3, "min_samples_leaf": max(len(self.split.train) // 200, 5)}
            families.append([PathTrees("shallow boosted trees", shallow)])
        return Plan(families, _BUDGET, _REPEATS)

    def baselines(self, problem: Problem[TableInputs], will_stand_in: bool) -> list[Candidate]:
        own = self.inputs.own_table()
        seed = self.options.seed
        return without_edges(own, narrowing(own, seed, self.split.train), self.target.width, seed)

    def columns_by_case(self) -> Any:
        database = self.database
        frames = [block for block in database.kinds[CASES].blocks if isinstance(block, pl.DataFrame)]
        for link in database.keys_of(CASES).values():
            for block in database.kinds[link.parent].blocks:
                if isinstance(block, pl.DataFrame):
                    kept = block.drop(database.subjects.outcomes, strict=False)
                    frames.append(pl.concat([kept, kept.clear(1)])[link.rows])
        return tuple(frame for frame in frames if frame.width)

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        super().conclude(summary, target, predictions)
        summary["rows"] = self.split.sizes
        if self.has_few_times and self.split_by == "random":
            summary["remarks"].append(
                "The labels have fewer than three dates, so they were split at random. The score does not show how "
                "the model holds on a later date."
            )

    def _keep_together(self, originals: np.ndarray) -> bool:
        if is_new := self.keep_together(originals):
            self._groups = originals
        return is_new

    def _encode(self, device: torch.device) -> None:
        database = self.database
        self.shown = np.sort(np.concatenate([self.split.train, self.split.validation]))
        if database.subjects.are_events:
            self.shown = np.flatnonzero(self.labels.known)
        if database.is_dated and self._groups is not None:
            # The labels before a case would be mostly those of its own group, which a new group lacks.
            self.shown = self.shown[:0]
        self.known = Known.of(database, self.shown, self.truth[self.shown])
        preprocessing, encoded = Preprocessing.fit(
            database, self.known, self.target, self.split.train, self._groups, self.options.as_given
        )
        self.inputs = TableInputs(encoded, preprocessing, self.target, device)
