"""The usual models for a table as candidates: a constant, a linear model and boosted trees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from lapwave import scratch
from lapwave.data.features import Features
from lapwave.data.splits import Split
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.candidates.pipeline import Affine, Stage
from lapwave.learn.problem import Problem

# More rows add little to a baseline's score, and much to its time.
_MOST_TRAINING = 50_000
_MOST_VALIDATION = 20_000
# Each class or label needs trees of its own.
MOST_BOOSTED_OUTPUTS = 200


class Columns(NamedTuple):
    """A row for each case, and the stages that make such rows from a network's `inputs`, by default the features."""

    rows: Features
    stages: Sequence[Stage] = ()
    inputs: Mapping[str, int] | None = None


@dataclass(frozen=True)
class Constant(Candidate):
    """The classes' shares in training, or the mean. `stages` lead to `width` columns, which it ignores."""

    width: int
    stages: Sequence[Stage] = ()
    inputs: Mapping[str, int] | None = None
    name = "constant"
    sees_edges = False

    def fit(self, problem: Problem[Any], deadline: float) -> Member:
        bias = problem.target.outputs(torch.from_numpy(problem.prior)).float()
        affine = Affine(weight=torch.zeros(self.width, len(bias)), bias=bias)
        network = NamedNetwork.of_stages([*self.stages, affine], self.inputs)
        return Member(self, network, bias.to(problem.inputs.device).expand(len(problem.held_out), -1), refit=self.fit)


@dataclass(frozen=True)
class TableModel(Candidate):
    """A `method` of `tabular` on some `columns`. It is quick, and takes no deadline."""

    method: tabular.Method
    columns: Callable[[], Columns]
    seed: int
    name: str = ""
    sees_edges: bool = False
    most_training: int = _MOST_TRAINING

    def fit(self, problem: Problem[Any], deadline: float) -> Member:
        return fit_table(self, self.method, lambda _: self.columns(), self.seed, problem, deadline, self.most_training)


def fit_table(
    candidate: Candidate,
    method: tabular.Method,
    columns_for: Callable[[Problem[Any]], Columns],
    seed: int,
    problem: Problem[Any],
    deadline: float,
    most_training: int = _MOST_TRAINING,
) -> Member:
    """Fit a `method` of `tabular` as this candidate, on columns that may depend on the labels of the problem."""
    rng = np.random.default_rng(seed)
    split = problem.split
    cases = np.concatenate([_at_most(split.train, most_training, rng), problem.held_out])
    first_held_out = len(cases) - len(problem.held_out)
    train, validation, test = np.split(np.arange(len(cases)), [first_held_out, len(cases) - len(split.test)])
    parts = Split(train, _at_most(validation, _MOST_VALIDATION, rng), test)
    columns = columns_for(problem)
    x = scratch.taken(columns.rows, cases)
    fit = method(x, tabular.Rows(problem.truth[cases], parts, problem.target, problem.prior, seed))
    network = NamedNetwork.of_stages([*columns.stages, fit.stage, *fit.link], columns.inputs)
    refit = partial(fit_table, candidate, fit.tuned or method, columns_for, seed, most_training=most_training)
    return Member(candidate, network, fit.outputs[first_held_out:].to(problem.inputs.device), refit=refit)


def narrowing(columns: Columns, seed: int, fitted: np.ndarray | None = None) -> Callable[[], Columns]:
    """The same in a width that trees can search, worked out on first use."""

    @cache
    def narrow() -> Columns:
        rows, stages = tabular.narrowed(columns.rows, seed, fitted)
        return Columns(rows, [*columns.stages, *stages], columns.inputs)

    return narrow


def without_edges(columns: Columns, narrow: Callable[[], Columns], outputs: int, seed: int) -> list[Candidate]:
    """The baselines on columns that say nothing of the edges."""
    candidates = [
        Constant(columns.rows.shape[1], columns.stages, columns.inputs),
        TableModel(tabular.linear, lambda: columns, seed, "linear model"),
    ]
    if outputs <= MOST_BOOSTED_OUTPUTS:
        candidates.append(TableModel(tabular.trees, narrow, seed, "boosted trees without edges"))
    return candidates


def _at_most(cases: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return cases if len(cases) <= most else np.sort(rng.choice(cases, most, replace=False))
