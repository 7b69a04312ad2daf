"""What a model reads of each case. All of it comes from the times up to the case's origin."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Self

import numpy as np
import torch
from torch import Tensor

from lapwave.graph import Graph
from lapwave.learn.forecasts import simple
from lapwave.learn.forecasts.clock import calendar
from lapwave.learn.forecasts.leaders import find_leaders
from lapwave.learn.forecasts.periods import find_periods
from lapwave.learn.forecasts.readings import Readings
from lapwave.learn.forecasts.simple import Past, simple_forecasts
from lapwave.signal.cleaning.arrays import blocks, ratio
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.storage.records import Record

WINDOW = 24
_LAGS = (1, 2, 3, 4, 6)
_VOLATILITIES = (6, 24, 96)
# The level and the scale are taken over so many periods, or so many steps if that is more.
_SCALED_PERIODS = 4
_SCALED_STEPS = 200
# In units of the scale.
_LARGEST_INPUT = 20.0
_STALE_STEPS = 8


@dataclass(frozen=True)
class Cases:
    """Each tensor is `(origins, sensors, ...)`. The first three are in the readings' unit, and the others in `scale`s.

    Attributes:
        last: the latest reading, or NaN if there is none.
        scale: the standard deviation of the sensor's recent readings.
        floor: 0 for counts and amounts, and otherwise −∞.
        window: the latest readings less their level.
        simple: `(..., horizon, forecasts)`: the simple forecasts less `last`.
        has_season: whether a whole period lies behind the origin.
        volatility: the mean size of recent changes, and how stale `last` is.
        own, around: the features that need no edges, and those that do.
    """

    last: Tensor
    scale: Tensor
    floor: Tensor
    window: Tensor
    simple: Tensor
    has_season: Tensor
    volatility: Tensor
    own: Tensor
    around: Tensor

    def __getitem__(self, index: Any) -> "Cases":
        return Cases(*(getattr(self, each.name)[index] for each in fields(self)))

    def features(self, sees_edges: bool) -> Tensor:
        return torch.cat([self.own, self.around], -1) if sees_edges else self.own

    def changes(self, scaled: Tensor) -> Tensor:
        """Forecasts less `last` in the readings' unit, from a model's `(..., horizon)` outputs."""
        return (scaled * self.scale[..., None]).fmax((self.floor - self.last)[..., None])


@dataclass(frozen=True)
class Encoding(Record):
    """`cycles` names the calendar's. `leaders` has, for each sensor, those nearby that best foretell its changes."""

    horizon: Annotated[int, "horizon"]
    periods: Annotated[list[float], "periods"]
    cycles: Annotated[list[str], "cycles"]
    leaders: Annotated[np.ndarray, "leaders"]

    @classmethod
    def fit(cls, readings: Readings, horizon: int, trained: int | None = None) -> Self:
        """The leaders are fitted like weights, so only to the first times, on which models are `trained`."""
        values = readings.values
        cycles = readings.clock.cycles(values.shape[1]) if readings.clock else {}
        leaders = find_leaders(values[:, :trained], Geometry.of(readings.graph), horizon)
        return cls(horizon, find_periods(values, cycles.values()), list(cycles), leaders)

    @property
    def reach(self) -> int:
        return simple.reach(self.periods, self.horizon)

    def cases(self, readings: Readings, origins: np.ndarray) -> Cases:
        sensors, times = readings.values.shape
        shape = len(origins), sensors
        forecasts = torch.empty(*shape, self.horizon, simple.how_many(self.periods))
        parts = []
        for block in blocks(sensors, 4 * max(times, len(origins) * self.horizon)):
            parts.append(self._alone(np.ascontiguousarray(readings.values[block].T), origins, forecasts[:, block]))
        last, scale, floor, window, has_season, volatility, own, shared = (
            torch.from_numpy(np.concatenate(each, 1)) for each in zip(*parts, strict=True)
        )
        alive = last.isfinite().float()[..., None]
        everywhere = shared.sum(1, keepdim=True) / alive.sum(1, keepdim=True).clamp(min=1)
        usual_scale = scale.where(scale > 0, torch.nan).nanmedian(1, keepdim=True).values
        size = (scale / usual_scale).log().nan_to_num().clamp(-3, 3).float()[..., None]
        columns = [own, volatility, size, everywhere]
        if self.cycles:
            columns.append(torch.from_numpy(calendar(readings.times_at(origins), self.cycles)).float()[:, None])
        own = torch.cat([each.expand(*shape, -1) for each in columns], -1)
        around = self._around(shared, alive, readings.graph)
        return Cases(last, scale, floor, window, forecasts, has_season, volatility, own, around)

    def _alone(self, values: np.ndarray, origins: np.ndarray, forecasts: Tensor) -> tuple[np.ndarray, ...]:
        """What each of some sensors' own `(times, sensors)` values give. The simple forecasts go into `forecasts`."""
        past = Past(values)
        steps = np.arange(len(values))[:, None]
        latest = np.maximum.accumulate(np.where(np.isnan(values), -1, steps))
        is_held = (latest >= 0) & (steps - latest < self.reach - WINDOW)
        held = np.where(is_held, np.take_along_axis(values, latest.clip(0), 0), np.nan)
        last = held[origins]

        span = max(round(_SCALED_PERIODS * max(self.periods, default=0)), _SCALED_STEPS)
        level, scale = _level_and_scale(past, origins, span)
        long_level, long_scale = _level_and_scale(past, origins, self.reach)
        # After a dry spell, the next burst is of the size of those before.
        scale = np.fmax(scale, long_scale / 4)
        level = np.where(np.isnan(level), long_level, level)

        def scaled(differences: np.ndarray) -> np.ndarray:
            """`(origins, sensors, ...)` in scales, with 0 for what is unknown."""
            units = scale.reshape(scale.shape + (1,) * (differences.ndim - 2))
            return np.nan_to_num(ratio(differences, units).clip(-_LARGEST_INPUT, _LARGEST_INPUT)).astype(np.float32)

        guesses = simple_forecasts(past, held, origins, self.periods, self.horizon)
        has_season = ~np.isnan(guesses[simple.LAST_SEASON if self.periods else 0][:, 0])
        stacked = np.empty((len(guesses), len(origins), self.horizon, values.shape[1]), np.float32)
        for place, guess in enumerate(guesses):
            stacked[place] = (guess - last[:, None]) * ratio(np.ones(1), scale)[:, None]
        forecasts.copy_(
            torch.from_numpy(stacked).nan_to_num_().clamp_(-_LARGEST_INPUT, _LARGEST_INPUT).permute(1, 3, 2, 0)
        )

        recent = held[(origins[:, None] + np.arange(1 - WINDOW, 1)).clip(0)].swapaxes(1, 2)
        window = scaled(np.where(np.isnan(recent), last[..., None], recent) - level[..., None])
        moves = Past(abs(np.diff(values, axis=0, prepend=np.nan)))
        means = [moves.mean(origins, length) for length in (*_VOLATILITIES, self.reach)]
        for shorter in reversed(range(len(_VOLATILITIES))):
            means[shorter] = np.where(np.isnan(means[shorter]), means[shorter + 1], means[shorter])
        staleness = -np.expm1((latest[origins] - origins[:, None]) / _STALE_STEPS)
        volatility = np.dstack([scaled(np.dstack(means)), staleness]).astype(np.float32)

        now = window[..., -1]
        rises = {lag: now - window[..., -1 - lag] for lag in _LAGS}
        anomaly = np.zeros_like(now)
        course = np.zeros_like(now)
        if self.periods:
            usual, shifted = (forecasts[..., simple.LAST_SEASON + place].numpy() for place in (2, 5))
            anomaly = shifted[..., 0] - usual[..., 0]
            course = shifted[..., -1]
        shared = np.dstack([now, rises[1], rises[3], anomaly, course])
        height = np.arcsinh(np.nan_to_num(ratio(level, scale)).clip(-1e3, 1e3)) / 2
        extremes = window.max(-1) - now, window.min(-1) - now
        own = np.dstack([now, *rises.values(), *extremes, anomaly, height, has_season]).astype(np.float32)
        return last, scale, _floor(values, origins, self.reach), window, has_season, volatility, own, shared

    def _around(self, shared: Tensor, alive: Tensor, graph: Graph) -> Tensor:
        """How the sensors one and two hops away, and each leader, differ from the sensor itself."""
        signal = torch.cat([shared, alive], -1)
        columns = []
        for _ in range(2):
            signal = graph.mean_operator() @ signal
            columns.append((signal[..., :-1] - signal[..., -1:] * shared) / signal[..., -1:].clamp(min=0.1))
        for leaders in self.leaders.T.tolist():
            columns.append((shared[:, leaders] - shared)[..., :-1] * alive[:, leaders])
        return torch.cat(columns, -1)


def _level_and_scale(past: Past, origins: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    level = past.mean(origins, span)
    squares = Past((past.values - past.first) ** 2).mean(origins, span)
    variance = np.nan_to_num(squares - (level - past.first) ** 2)
    # A constant's variance is rounding error.
    return level, np.sqrt(np.where(variance > 1e-12 * squares, variance, 0))


def _floor(values: np.ndarray, origins: np.ndarray, span: int) -> np.ndarray:
    """Readings that are never negative may yet become so, unless they are whole numbers or have stopped at 0."""

    def seen(marks: np.ndarray) -> np.ndarray:
        totals = np.pad(marks.cumsum(0), ((1, 0), (0, 0)))
        return totals[origins + 1] > totals[(origins + 1 - span).clip(0)]

    return np.where(~seen(values < 0) & (seen(values == 0) | ~seen(values > np.floor(values))), 0, -np.inf)
