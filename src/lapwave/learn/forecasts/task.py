"""Forecasting as a task: the times are cut 60/20/20, and the cases are the sensors at origins spread over each part."""

from typing import Any, NamedTuple

import numpy as np
import torch

from lapwave.data.metrics import Resampling, format_score
from lapwave.data.splits import Split
from lapwave.data.targets import Target
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.evaluation.judging import GRAPH_EFFECTS, MODEL, NO_GRAPH, find_comparison, outcome
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.forecasts import simple
from lapwave.learn.forecasts.backtests import Backtest, ForecastInputs, SimpleForecast
from lapwave.learn.forecasts.encoding import Encoding
from lapwave.learn.forecasts.examples import changes_after, spread_origins
from lapwave.learn.forecasts.intervals import Intervals, Outcomes, followed_steps
from lapwave.learn.forecasts.learners import Learner
from lapwave.learn.forecasts.readings import Readings
from lapwave.learn.forecasts.target import Changes
from lapwave.learn.problem import Problem
from lapwave.learn.selection.search import Plan
from lapwave.learn.task import Task

LAST_VALUE = "last value"
LAST_SEASON = "last season"
# Origins × sensors × leads, in training, validation and the test.
TRAINING_CELLS = 3_000_000
_VALIDATION_CELLS = 1_000_000
_TEST_CELLS = 2_000_000
# Up to so many cases, models are fitted anew several times during validation.
_FEW_CASES = 20_000
_VALIDATION_FITS = 3
_FEWEST_TEST_TIMES = 8


class Tested(NamedTuple):
    """The test's `origins`, and `(3, sensors, origins, horizon)` forecasts from them with their bounds."""

    origins: np.ndarray
    forecasts: np.ndarray


class ForecastTask(Task[ForecastInputs]):
    edge_free_baseline = NO_GRAPH
    refits = True
    takes_stand_ins = False

    def __init__(self, readings: Readings, horizon: int, learners: list[Learner], level: float) -> None:
        sensors, times = readings.values.shape
        validation = int(0.6 * times)
        test = int(0.8 * times)
        # A period is a setting like any other, so validation has a say in it.
        self.encoding = encoding = Encoding.fit(readings.between(0, test), horizon, validation)
        self.learners = learners
        self.level = level
        self.sizes = {"train": validation, "validation": test - validation, "test": times - test}
        each = sensors * horizon
        parts = [
            spread_origins(0, validation, TRAINING_CELLS // each),
            spread_origins(validation, test, _VALIDATION_CELLS // each),
            spread_origins(test, times, _TEST_CELLS // each),
        ]
        origins = np.concatenate(parts)
        cases = encoding.cases(readings, origins)
        seen = len(origins) - len(parts[2])
        earlier = changes_after(readings.values[:, :test], origins[:seen], cases[:seen])
        later = changes_after(readings.values, origins[seen:], cases[seen:])
        self.truth = torch.cat([earlier, later]).flatten(0, 1).numpy()
        self.split = Split(*np.split(np.arange(len(self.truth)), [len(parts[0]) * sensors, seen * sensors]))
        fits = np.linspace(validation, test, 2 if sensors * times > _FEW_CASES else 1 + _VALIDATION_FITS).astype(int)
        size = float(earlier.square().nanmean().nan_to_num().sqrt()) or 1.0
        target = Changes("skill", 0.0, size, encoding.horizon)
        self.inputs = ForecastInputs(cases, origins, np.unique(fits).tolist(), readings.graph, target)

    def plan(self, problem: Problem[Any]) -> Plan:
        return Plan([[Backtest(learner)] for learner in self.learners])

    def baselines(self, problem: Problem[Any], will_stand_in: bool) -> list[Candidate]:
        baselines: list[Candidate] = [SimpleForecast(LAST_VALUE, 0)]
        if self.encoding.periods:
            baselines.append(SimpleForecast(LAST_SEASON, simple.LAST_SEASON))
        return baselines

    def resampling(self) -> Resampling | None:
        return Resampling.by_time(self.split.test // self.inputs.cases.last.shape[1])

    def obstacle(self, target: Target, predictions: np.ndarray) -> str | None:
        if not self.inputs.graph.num_edges:
            return "The graph has no edges, so it could not help."
        if not any(learner.sees_edges for learner in self.learners):
            return "This model reads no edges, so the graph could not help."
        if (times := len(self.split.test) // self.inputs.cases.last.shape[1]) < _FEWEST_TEST_TIMES:
            return f"It takes {_FEWEST_TEST_TIMES} test times to tell whether the graph helped; this has {times}."
        if target.score(predictions[self.split.test], self.truth[self.split.test]) is None:
            return "No reading changes in the test's times, so they cannot tell whether the graph helped."
        return None

    def verdict(self, summary: Summary) -> str:
        errors = {
            name: each["scores"]["test"]["rmse"] for name, each in {MODEL: summary, **summary["baselines"]}.items()
        }
        shown = {name: format_score("rmse", error) for name, error in errors.items()}
        outcomes = {name: outcome(find_comparison(summary, MODEL, name)) for name in summary["baselines"]}
        effect = GRAPH_EFFECTS[outcomes.pop(NO_GRAPH)]
        sentence = f"The graph {effect}: test RMSE is {shown[MODEL]} with it and {shown[NO_GRAPH]} without"
        better = [f"; the {name} did clearly better at {shown[name]}" for name, each in outcomes.items() if each < 0]
        return "".join([sentence, *better, "."])

    def intervals(self, outcomes: Outcomes, forecasts: torch.Tensor) -> Intervals:
        window = followed_steps(self.encoding.periods, sum(self.sizes.values()))
        return Intervals.fit(outcomes, forecasts, self.level, window)

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        summary["split_by"] = "time"
        summary["times"] = self.sizes
        inputs = self.inputs
        forecasts = inputs.shaped(predictions)
        truth = inputs.shaped(self.truth)
        validation = slice(inputs.place(inputs.fits[0]), inputs.place(inputs.fits[-1]))
        test = slice(validation.stop, None)
        intervals = self.intervals(inputs.outcomes(self.truth, validation.stop), forecasts[validation])
        factors = intervals.factors(inputs.origins[test], inputs.outcomes(self.truth))
        bounded = intervals.around(inputs.cases[test], forecasts[test], factors)
        self.tested = Tested(inputs.origins[test], bounded.transpose(1, 2).numpy())
        _, lower, upper = bounded - inputs.cases.last[test, :, None]
        is_inside = ((lower <= truth[test]) & (truth[test] <= upper))[truth[test].isfinite()]
        summary["scores"]["test"]["coverage"] = float(is_inside.double().mean()) if len(is_inside) else None
