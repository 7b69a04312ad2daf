"""Rolling backtests: each forecast comes from a model that was fitted on the times before it."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lapwave.devices import CPU
from lapwave.graph import Graph
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.forecasts.encoding import Cases
from lapwave.learn.forecasts.examples import Examples
from lapwave.learn.forecasts.intervals import Outcomes
from lapwave.learn.forecasts.learners import Learner
from lapwave.learn.forecasts.mixing import MixFit, fit_mix
from lapwave.learn.forecasts.target import Changes
from lapwave.learn.problem import CaseInputs, Problem
from lapwave.learn.training import History

_TUNING_CASES = 12_000


class Backtested(NamedTuple):
    """A `learner` with its tuned `setting`, and its `outputs` for the held-out cases."""

    learner: Learner
    setting: Any
    outputs: Tensor


@dataclass
class ForecastInputs(CaseInputs):
    """The `cases` at rising `origins`, which are numbered by origin and then by sensor.

    A model is fitted anew at each of the `fits`, which are times. The first starts validation, and the last the test.
    The `members` are the candidates that have been backtested on these cases.
    """

    cases: Cases
    origins: np.ndarray
    fits: list[int]
    graph: Graph
    target: Changes
    members: list[Member] = field(default_factory=list)
    _mixes: dict[int, MixFit] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        return CPU

    def outputs(self, predictor: Backtested, cases: np.ndarray | None = None) -> Tensor:
        """A training case has had no backtest, and gets its last value."""
        training = self.cases.last.numel() - len(predictor.outputs)
        every = torch.nn.functional.pad(predictor.outputs, (0, 0, training, 0))
        return every if cases is None else every[cases]

    def place(self, time: int) -> int:
        """The first of the origins whose forecasts start at `time` or later."""
        return int(self.origins.searchsorted(time - 1))

    def before(self, time: int, truth: np.ndarray) -> tuple[Examples, MixFit]:
        """All that a model may learn from at this time, and the best mix of the simple forecasts there."""
        end = self.place(time)
        changes = self.shaped(truth)[:end]
        is_later = self.origins[:end, None, None] + np.arange(1, changes.shape[2] + 1) >= time
        examples = Examples(self.cases[:end], changes.masked_fill(torch.from_numpy(is_later), torch.nan), self.graph)
        if time not in self._mixes:
            self._mixes[time] = fit_mix(examples)
        return examples, self._mixes[time]

    def for_tuning(self, truth: np.ndarray) -> Examples:
        start = self.place(self.fits[0])
        end = self.place(self.fits[-1])
        some = slice(start, end, 1 + (end - start) * self.cases.last.shape[1] // _TUNING_CASES)
        return Examples(self.cases[some], self.shaped(truth)[some], self.graph)

    def outcomes(self, truth: np.ndarray, end: int | None = None) -> Outcomes:
        """Those of the held-out origins before the place `end`."""
        places = slice(self.place(self.fits[0]), end)
        origins = self.origins[places]
        stride = (origins[-1] - origins[0] + 1) / len(origins)
        return Outcomes(
            self.cases[places], origins, self.shaped(truth)[places], self._mixes[self.fits[0]].weights, stride
        )

    def shaped(self, rows: np.ndarray) -> Tensor:
        """`(origins, sensors, horizon)`, from a row for each case."""
        return torch.from_numpy(rows).unflatten(0, (-1, self.cases.last.shape[1]))


@dataclass(frozen=True)
class Backtest(Candidate):
    learner: Learner

    @property
    def name(self) -> str:
        name = self.learner.recipe.name
        if name == "mix":
            return "mix of simple forecasts"
        return name if self.sees_edges else f"{name} without edges"

    @property
    def sees_edges(self) -> bool:
        return self.learner.sees_edges

    def without_edges(self) -> "Backtest | None":
        return Backtest(replace(self.learner, sees_edges=False)) if self.sees_edges else None

    def fit(self, problem: Problem[ForecastInputs], deadline: float) -> Member:
        inputs = problem.inputs
        setting = None
        histories: list[History] = []
        changes = []
        for start, end in pairwise([*inputs.fits, inputs.origins[-1] + 2]):
            validation = None if histories else inputs.for_tuning(problem.truth)
            fit = self.learner.fit(*inputs.before(start, problem.truth), setting, validation, deadline)
            setting = fit.setting
            histories.append(fit.history or History())
            cases = inputs.cases[inputs.place(start) : inputs.place(end)]
            changes.append(cases.changes(fit.outputs(cases, inputs.graph)))
        history = histories[0]
        history.is_interrupted = any(each.is_interrupted for each in histories)
        history.is_cut_short = histories[-1].is_cut_short
        outputs = problem.target.outputs(torch.cat(changes).flatten(0, 1))
        inputs.members.append(Member(self, Backtested(self.learner, setting, outputs), outputs, history))
        return inputs.members[-1]


@dataclass(frozen=True)
class SimpleForecast(Candidate):
    """The simple forecast at a `place`. It is no part of a blend, so it is reported under its own `label`."""

    label: str
    place: int

    @property
    def name(self) -> str:
        return self.label

    def fit(self, problem: Problem[ForecastInputs], deadline: float) -> Member:
        inputs = problem.inputs
        cases = inputs.cases[inputs.place(inputs.fits[0]) :]
        changes = cases.changes(cases.simple[..., self.place])
        return Member(self, None, problem.target.outputs(changes.flatten(0, 1)))
