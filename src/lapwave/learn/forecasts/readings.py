"""The user's readings, placed on even steps."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.forecasts.clock import Clock
from lapwave.signal.cleaning.limits import check_size
from lapwave.wording import count

# With fewer of the steps filled, the times have no common step.
_LEAST_FILLED = 0.1


@dataclass(frozen=True)
class Readings:
    """`values` are `(sensors, steps)`, with NaN for gaps. With a `clock`, the step numbered `end` has the `time`."""

    values: np.ndarray
    graph: Graph
    clock: Clock | None = None
    time: Any = None
    end: int = 0

    @classmethod
    def on_steps(cls, values: np.ndarray, graph: Graph, times: np.ndarray, clock: Clock) -> Self:
        """A step that no column has is a gap. Of several columns on one step, the latest reading counts."""
        places = clock.places(times)
        steps = int(places[-1]) + 1
        if len(times) < _LEAST_FILLED * steps:
            raise InputError(
                f"The {count(len(times), 'time')} from {times[0]} to {times[-1]} span {steps:,} of their usual steps, "
                "so nearly all would be gaps. Correct a stray time, or keep the last unbroken stretch."
            )
        check_size("The signal", len(values) * steps)
        even = np.full((len(values), steps), np.nan)
        repeats = np.arange(len(places)) - places.searchsorted(places)
        for repeat in range(repeats.max() + 1):
            columns = np.flatnonzero(repeats == repeat)
            later = values[:, columns]
            even[:, places[columns]] = np.where(np.isnan(later), even[:, places[columns]], later)
        return cls(even, graph, clock, times[-1], steps - 1)

    def times_at(self, steps: np.ndarray) -> np.ndarray:
        assert self.clock is not None
        return self.clock.shifted(self.time, steps - self.end)

    def between(self, start: int, end: int) -> Self:
        return replace(self, values=self.values[:, start:end], end=self.end - start)

    def steps_since(self, time: Any) -> int:
        """From the `time` to the first of these readings."""
        assert self.clock is not None
        return int(self.clock.places(np.array([time, self.time]))[1]) - self.end

    def after(self, earlier: np.ndarray, distance: int, reach: int) -> Self:
        """With those of the `earlier` readings in front that came before these, which start `distance` steps later."""
        kept = earlier[:, : max(earlier.shape[1] + distance - 1, 0)]
        if distance > reach or not kept.size:
            return self
        front = np.pad(kept, ((0, 0), (0, max(distance - 1, 0))), constant_values=np.nan)
        return replace(self, values=np.hstack([front, self.values]), end=self.end + front.shape[1])
