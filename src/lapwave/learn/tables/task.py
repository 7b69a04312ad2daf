"""The task of predicting something of each row of a table, from the rows that its keys lead to."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import scipy
import torch

from lapwave import scratch
from lapwave.data.copies import find_copies
from lapwave.data.dataset import Dataset
from lapwave.data.inputs import frame_warnings
from lapwave.data.labels import Labels
from lapwave.data.metrics import Resampling
from lapwave.data.targets import Quantity, Target
from lapwave.data.times import describe_time
from lapwave.errors import InputError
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
from lapwave.learn.tables.encoding import EncodedRows
from lapwave.learn.tables.history import describe_length
from lapwave.learn.tables.known import Known
from lapwave.learn.tables.overlap import separate, window_length
from lapwave.learn.tables.preprocessing import Preprocessing
from lapwave.learn.task import LabelledTask
from lapwave.notes import warn

TREES = "trees"
# Seconds of the candidates' costs.
_BUDGET = 200.0
_REPEATS = 3
_SCREENED = 100
# A test that is shorter than so many of the labels' windows has no periods that are independent.
_FEWEST_WINDOWS = 4


class TableTask(LabelledTask[TableInputs]):
    """The test's labels are inputs only where they are part of dated rows, and then only to later cases.

    A dated table of labels does not say when each became known, so its labels are inputs only under a stated delay.
    """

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
            self._keep_together(self._subjects())
        self._gap = 0.0
        self._in_gaps = np.zeros(0, np.int64)
        self._gap_remarks: list[str] = []
        if self.split_by == "time" and self.database.is_dated:
            self._leave_gaps()
        self._encode(device)
        is_open_to_copies = subjects.is_own_column and data.cases.times is None and self.inputs.own.shape[1] > 1
        if is_open_to_copies and self._keep_together(find_copies(self.inputs.own, np.flatnonzero(labels.known))):
            self._encode(device)

    def plan(self, problem: Problem[TableInputs]) -> Plan:
        options = self.options
        has_own = self.inputs.preprocessing.paths[0].is_own
        networks = [
            PathCandidate(each, has_own, options.progress, options.batch_size) for each in self.recipes.values()
        ]
        if options.model != "auto":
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
        # However many the cases and the epochs, the first two families must fit in the budget.
        least = perceptron.cost(problem, perceptron.recipe.epochs) + families[1][0].cost(problem)
        return Plan(families, max(_BUDGET, math.ceil(least)), _REPEATS)

    def baselines(self, problem: Problem[TableInputs], will_stand_in: bool) -> list[Candidate]:
        own = self.inputs.own_table()
        seed = self.options.seed
        return without_edges(own, narrowing(own, seed, self.split.train), self.target.width, seed)

    def resampling(self) -> Resampling | None:
        test = self.split.test
        if self._gap and np.ptp(self.database.moments[test]) < _FEWEST_WINDOWS * self._gap:
            subjects = self._subjects()[test]
            if len(np.unique(subjects)) < len(test):
                return Resampling(subjects)
        return super().resampling()

    def columns_by_case(self) -> Any:
        database = self.database
        frames = list(self._as_seen(CASES, np.arange(database.kinds[CASES].size)))
        for own in database.keys_of(CASES).values():
            frames += self._as_seen(own.parent, own.rows)
            for key, link in database.links.items():
                if database.subjects.is_own_column and link.gives_time and link.parent == own.parent:
                    counts = np.bincount(link.rows[link.rows >= 0], minlength=database.kinds[own.parent].size)
                    frames.append(pl.DataFrame({f"number of rows in {key.table}": counts[own.rows]}))
        return tuple(frames)

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        super().conclude(summary, target, predictions)
        summary["rows"] = self.split.sizes
        if self.has_few_times and self.split_by == "random":
            summary["remarks"].append(
                "The labels have fewer than three dates, so they were split at random. The score does not show how "
                "the model holds on a later date."
            )

    def _as_seen(self, table: str, rows: np.ndarray) -> Iterator[pl.DataFrame]:
        """The cells of a row for each case, without the dates that are hidden from it."""
        encoded = EncodedRows(self.database, table, self.inputs.preprocessing.encoders[table])
        for frame in self.database.kinds[table].frames:
            if frame.width:
                dates = [name for name in encoded.encoder.dates if name in frame]
                is_past = {name: ~np.isnan(encoded.days_since(name, rows, self.database.moments)) for name in dates}
                seen = (pl.when(pl.Series(is_past[name])).then(pl.col(name)).alias(name) for name in dates)
                yield scratch.taken(pl.concat([frame, frame.clear(1)]), rows).with_columns(seen)

    def _subjects(self) -> np.ndarray:
        """For each case, the first that is about the same rows."""
        named = np.column_stack([rows for _, rows in self.database.subjects.keys.values()])
        _, firsts, places = np.unique(named, axis=0, return_index=True, return_inverse=True)
        return np.where((named < 0).any(axis=1), np.arange(len(named)), firsts[places])

    def _leave_gaps(self) -> None:
        """Leave out the cases whose labels were not yet known when the next part starts."""
        database = self.database
        if database.subjects.is_own_column and not database.delay:
            return
        subjects = self._subjects()
        earlier = np.union1d(self.split.train, self.split.validation)
        if not (gap := database.delay):
            values = self.target.as_predictions(self.truth[earlier])
            values = scipy.stats.rankdata(values, axis=0) if isinstance(self.target, Quantity) else values
            gap = window_length(subjects[earlier], database.moments[earlier], values)
        split, tests_apart, validates_apart = separate(self.split, subjects, database.moments, gap, self.options.seed)
        if not gap or (np.array_equal(np.union1d(split.train, split.validation), earlier) and not validates_apart):
            return
        if not len(split.train):
            raise InputError(
                "Too few labels were known before the test starts. Give labels over a longer time, or check `delay` "
                "in the schema."
            )
        self._adopt(split)
        self._gap = gap
        self._in_gaps = np.setdiff1d(earlier, np.union1d(split.train, split.validation))
        self._gap_remarks = self._describe_gaps(gap, tests_apart, validates_apart)

    def _describe_gaps(self, gap: float, tests_apart: bool, validates_apart: bool) -> list[str]:
        length = describe_length(gap, self.database.is_calendar) if np.isfinite(gap) else None
        subject = " and ".join(map(repr, self.database.subjects.keys))
        if self.database.delay:
            cause = f"A label is known after {length}"
        else:
            reach = f"for about {length}" if length else "for longer than the dates can show"
            cause = f"The labels of one {subject} seem to share their windows of time {reach} (state it as `delay`)"
        effect = f"{len(self._in_gaps):,} labels that would give away later ones are not learnt from"
        if tests_apart:
            effect = f"the test is of values of {subject} that are not learnt from"
        remarks = [f"{cause}, so {effect}."]
        if not validates_apart:
            return [*super()._describe_split(), *remarks]
        assert self.data.cases.times is not None
        start = describe_time(self.data.cases.times[self.split.test].min())
        drawn = "rows" if self.database.subjects.is_own_column else f"values of {subject}"
        return [
            f"The split is by time: the test starts at {start}. Earlier {drawn} validate, drawn at random.",
            *remarks,
        ]

    def _describe_split(self) -> list[str]:
        return self._gap_remarks or super()._describe_split()

    def _keep_together(self, originals: np.ndarray) -> bool:
        if is_new := self.keep_together(originals):
            self._groups = originals
        return is_new

    def _encode(self, device: torch.device) -> None:
        database = self.database
        self.shown = np.sort(np.concatenate([self.split.train, self.split.validation, self._in_gaps]))
        if database.subjects.are_events:
            self.shown = np.flatnonzero(self.labels.known)
        if database.is_dated and self._groups is not None:
            # The labels before a case would be mostly those of its own group, which a new group lacks.
            self.shown = self.shown[:0]
        if database.is_dated and not database.subjects.is_own_column and not database.delay:
            self.shown = self.shown[:0]
        self.known = Known.of(database, self.shown, self.truth[self.shown])
        preprocessing, encoded = Preprocessing.fit(
            database, self.known, self.target, self.split.train, self._groups, self.options.as_given
        )
        self.inputs = TableInputs(encoded, preprocessing, self.target, device)
