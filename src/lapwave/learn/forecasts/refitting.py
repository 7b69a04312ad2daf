"""The model that is kept: blended by all the backtests, the test's included, and fitted on all the readings."""

import math
from dataclasses import replace

import numpy as np
import torch

from lapwave.learn.evaluation.leaderboard import describe_members
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.forecasts.encoding import Encoding
from lapwave.learn.forecasts.examples import Examples, changes_after, spread_origins
from lapwave.learn.forecasts.intervals import Intervals
from lapwave.learn.forecasts.mixing import fit_mix
from lapwave.learn.forecasts.model import ForecastModel
from lapwave.learn.forecasts.readings import Readings
from lapwave.learn.forecasts.task import TRAINING_CELLS, ForecastTask
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import bagged_counts, pruned
from lapwave.learn.selection.ensemble import Blend, Ensemble

_STRETCHES = 8
# A lighter member is not worth fitting again.
_SMALLEST_WEIGHT = 0.05


def choose_blend(task: ForecastTask, summary: Summary) -> tuple[Ensemble, Intervals]:
    """The ensemble of backtested members, which the `summary` then describes, and the intervals for it."""
    inputs = task.inputs
    problem = Problem.of(inputs, task.truth, task.split)
    truth = inputs.shaped(task.truth[problem.held_out])
    # A model that the user named is not blended with its twin without edges.
    members = inputs.members if len(task.learners) > 1 else inputs.members[:1]
    weights = _weights([inputs.target.activate(member.outputs).view_as(truth) for member in members], truth)
    used = np.flatnonzero(weights)
    blend = Blend(weights[used].tolist(), [1.0] * len(used))
    ensemble = Ensemble([members[place].predictor for place in used], blend)
    predictions = inputs.predict(ensemble)
    describe_members(summary, members, ensemble, problem, predictions)
    return ensemble, task.intervals(inputs.outcomes(task.truth), inputs.shaped(predictions[problem.held_out]))


def _weights(forecasts: list[torch.Tensor], truth: torch.Tensor) -> np.ndarray:
    """Stretches of time are the cases. One of large errors, such as an epidemic, counts like any other."""
    # Each lead counts equally too, though the errors grow with it.
    leads = (forecasts[0] - truth).square().nanmean((0, 1)).sqrt()
    products = []
    for stretch in torch.arange(len(truth)).chunk(_STRETCHES):
        errors = torch.stack(
            [((each[stretch] - truth[stretch]) / leads).nan_to_num(0, 0, 0).flatten() for each in forecasts]
        )
        products.append((errors @ errors.T).numpy())
    sizes = np.einsum("sii->s", products)
    # A calm stretch keeps its small say, or a dry spell would decide how rain is forecast.
    shares = np.maximum(sizes, np.median(sizes))
    counts = bagged_counts(np.array(products) / np.where(shares > 0, shares, 1)[:, None, None])
    return pruned(counts, _SMALLEST_WEIGHT)


def refit(backtested: Ensemble, intervals: Intervals, readings: Readings, horizon: int) -> ForecastModel:
    sensors, times = readings.values.shape
    encoding = Encoding.fit(readings, horizon)
    origins = spread_origins(0, times, TRAINING_CELLS // (sensors * horizon))
    cases = encoding.cases(readings, origins)
    examples = Examples(cases, changes_after(readings.values, origins, cases), readings.graph)
    mix = fit_mix(examples)
    networks = [each.learner.fit(examples, mix, each.setting, None, math.inf).network for each in backtested.networks]
    return ForecastModel(encoding, replace(backtested, networks=networks), intervals)
