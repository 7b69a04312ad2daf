"""The fitted model as a whole: from readings to forecasts with their intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lapwave.graph import Graph
from lapwave.learn.forecasts.encoding import Cases, Encoding
from lapwave.learn.forecasts.examples import changes_after
from lapwave.learn.forecasts.intervals import Intervals, Outcomes
from lapwave.learn.forecasts.learners import RECIPES, in_blocks
from lapwave.learn.forecasts.readings import Readings
from lapwave.learn.selection.ensemble import Ensemble
from lapwave.signal.cleaning.arrays import blocks, mean_of, ratio

_PROBES = 32


@dataclass(frozen=True)
class ForecastModel:
    encoding: Encoding
    ensemble: Ensemble
    intervals: Intervals

    def forecast(self, readings: Readings, origins: np.ndarray, with_bounds: bool) -> np.ndarray:
        """`(3, sensors, origins, horizon)`: forecasts, and lower and upper bounds if asked for. The `origins` rise."""
        parts = []
        for block in blocks(len(origins), len(readings.values) * self.encoding.horizon // 4):
            some = origins[block]
            cases = self._cases(readings, some)
            factors = self._factors(readings, some) if with_bounds else torch.zeros(len(some))
            parts.append(self.intervals.around(cases, in_blocks(self._changes, cases, readings.graph), factors))
        forecasts = torch.cat(parts, 1).transpose(1, 2).numpy()
        # One reading shows no spread.
        forecasts[1:, np.isfinite(readings.values).cumsum(1, np.int32)[:, origins] == 1] = np.nan
        return _for_silent_sensors(forecasts, readings.graph)

    def state(self) -> dict[str, Any]:
        return {
            "encoding": self.encoding.state(),
            "ensemble": self.ensemble.state(),
            "intervals": self.intervals.state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        ensemble = Ensemble.from_state(state["ensemble"], RECIPES)
        return cls(Encoding.from_state(state["encoding"]), ensemble, Intervals.from_state(state["intervals"]))

    def _cases(self, readings: Readings, origins: np.ndarray) -> Cases:
        start = max(origins[0] + 1 - self.encoding.reach, 0)
        return self.encoding.cases(readings.between(start, origins[-1] + 1), origins - start)

    def _factors(self, readings: Readings, origins: np.ndarray) -> Tensor:
        """From the errors at some of the origins that came before these."""
        window = self.intervals.window + self.encoding.horizon
        stride = 1 + window // _PROBES
        probes = np.arange(0, origins[-1] + 1, stride)
        probes = probes[origins[origins.searchsorted(probes)] - probes < window]
        cases = self._cases(readings, probes)
        truth = changes_after(readings.values, probes, cases)
        return self.intervals.factors(
            origins, Outcomes(cases, probes, truth, self.ensemble.networks[0].module.mix, stride)
        )

    def _changes(self, cases: Cases, graph: Graph) -> Tensor:
        members = zip(self.ensemble.blend.weights, self.ensemble.networks, strict=True)
        return torch.stack([weight * cases.changes(each.module(cases, graph)) for weight, each in members]).sum(0)


def _for_silent_sensors(forecasts: np.ndarray, graph: Graph) -> np.ndarray:
    """A sensor with no forecast gets its neighbours' mean, or all sensors'. One with no bounds gets the span of all."""
    if not np.isnan(forecasts).any():
        return forecasts
    values, lower, upper = forecasts.reshape(3, graph.num_nodes, -1)
    edges = graph.to_scipy()
    overall = np.where(np.isnan(values).all(0), np.nan, mean_of(values, 0))
    guesses = ratio(edges @ np.nan_to_num(values), edges @ np.isfinite(values).astype(float), overall)
    guesses = np.where(np.isnan(values), guesses, values)
    stand_ins = np.stack([guesses, guesses.clip(max=np.fmin.reduce(lower)), guesses.clip(min=np.fmax.reduce(upper))])
    return np.where(np.isnan(forecasts), stand_ins.reshape(forecasts.shape), forecasts)
