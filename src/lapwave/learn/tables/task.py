"""The task of predicting something of each row of a table, from the rows that its keys lead to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import torch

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


class TableTask(LabelledTask[TableInputs]):
    """The test's labels are inputs only where they are part of dated rows, and then only to later cases."""

    edge_free_baseline = NO_GRAPH
    refits = True

    def __init__(
        self, data: Dataset, labels: Labels, options: Any, device: torch.device, recipes: Mapping[str, Recipe]
    ) -> None:
        super().__init__(data, labels, options)
        self.recipes = recipes
        self.database = Database.of(data)
        warn(*frame_warnings(tuple(block for kind in self.database.kinds.values() for block in kind.blocks)))
        self.shown = np.sort(np.concatenate([self.split.train, self.split.validation]))
        if self.database.subjects.are_events:
            self.shown = np.flatnonzero(labels.known)
        if self.database.is_dated and data.cases.groups is not None:
            # The labels before a case would be mostly those of its own group, which a new group lacks.
            self.shown = self.shown[:0]
        self.known = Known.of(self.database, self.shown, self.truth[self.shown])
        preprocessing, encoded = Preprocessing.fit(
            self.database, self.known, self.target, self.split.train, data.cases.groups, options.as_given
        )
        self.inputs = TableInputs(encoded, preprocessing, self.target, device)

    def plan(self, problem: Problem[TableInputs]) -> Plan:
        has_own = self.inputs.preprocessing.paths[0].is_own
        networks = [PathCandidate(each, has_own, self.options.progress) for each in self.recipes.values()]
        if self.options.model != "auto":
            return Plan([networks] if networks else [[PathTrees()]])
        perceptron, across_paths = networks
        families: list[list[Candidate]] = [[perceptron], [PathRegression()], [across_paths]]
        if isinstance(self.target, Quantity):
            families.insert(2, [replace(perceptron, is_robust=True)])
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
