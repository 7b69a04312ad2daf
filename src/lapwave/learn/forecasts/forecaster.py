"""`Forecaster`: the next readings of every sensor, with intervals."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from lapwave.capacity import check_room
from lapwave.data.inputs import Inputs
from lapwave.data.splits import Split
from lapwave.devices import CPU, stay_on_cpu
from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.learn.conventions import check_is_fitted
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.forecasts.clock import Clock, checked_times
from lapwave.learn.forecasts.encoding import WINDOW, Encoding
from lapwave.learn.forecasts.learners import LEARNERS, RECIPES, Learner
from lapwave.learn.forecasts.model import ForecastModel
from lapwave.learn.forecasts.readings import Readings
from lapwave.learn.forecasts.refitting import choose_blend, refit
from lapwave.learn.forecasts.task import ForecastTask
from lapwave.learn.options import ForecastOptions, with_options
from lapwave.learn.procedure import solve
from lapwave.notes import warn
from lapwave.signal import Locations
from lapwave.signal.cleaning.cleaners import check_largest, checked_readings, remove_codes
from lapwave.signal.cleaning.codes import find_sentinels
from lapwave.signal.cleaning.geometry import Geometry
from lapwave.wording import count, option

FEWEST_TIMES = 10
LONGEST_HORIZON = 1000
# For each sensor and lead, at the fewest origins: the simple forecasts, and what is made of them.
_BYTES_PER_LEAD = 16_000
_BYTES_PER_SENSOR = 80_000
_REFITTED = "After the test, the model was blended and fitted again on all the times."


class Forecast(NamedTuple):
    """The `values` to come, their intervals' `lower` and `upper` bounds, and their `times` if any were given."""

    values: Any
    lower: Any
    upper: Any
    times: np.ndarray | None


@with_options
class Forecaster(ForecastOptions, Estimator):
    """Forecasts the next `horizon` readings of every sensor on a graph.

    A mix of simple forecasts is corrected by a linear filter over the graph and time, by boosted trees, by an
    echo-state reservoir with powers of the graph (SGP) and by STGCN. They are blended by rolling backtests.

    `g` is a `Graph`, whose direction is ignored, or `Locations`. `x` is `(nodes, times)`, with NaN for gaps. `times`
    has a rising number or date for each column; without it, the columns are evenly spaced.

    Attributes:
        periods_: up to two, in steps.
        graph_: the graph that the model learnt on.
        backtest_: the test's `origins` and its forecasts, from before the model learnt from them. It is not saved.

    >>> x = np.tile([0.0, 1.0, 4.0, 1.0], (2, 15))
    >>> g = Graph.from_edges([0], [1])
    >>> Forecaster(horizon=3, model="mix").fit(g, x).predict(g, x).round(2) + 0
    array([[0., 1., 4.],
           [0., 1., 4.]])
    """

    task = "forecasting"

    def fit(self, g: Graph | Locations, x: Any, *, times: Any = None) -> Self:
        self.fit_dataset((g, x, times))  # type: ignore[arg-type]
        self.summary_["device"] = str(CPU)
        return self

    def predict(self, g: Graph | Locations, x: Any, *, times: Any = None) -> Any:
        """`(nodes, horizon)`: what follows the last column of `x`, with no refit."""
        return self._forecast(g, x, times, None, with_bounds=False).values

    def forecast(self, g: Graph | Locations, x: Any, *, times: Any = None, origins: Any = None) -> Forecast:
        """As `predict`, with intervals and times.

        With `origins`, which are rising columns of `x`, the arrays are `(nodes, origins, horizon)`: what would have
        been forecast had `x` ended at each.
        """
        return self._forecast(g, x, times, origins, with_bounds=True)

    def _forecast(self, g: Graph | Locations, x: Any, times: Any, origins: Any, with_bounds: bool) -> Forecast:
        check_is_fitted(self)
        geometry = Geometry.of(g)
        if len(geometry) != self.graph_.num_nodes:
            known = count(self.graph_.num_nodes, "sensor")
            raise InputError(f"The model has {known}, but the graph has {len(geometry):,}.")
        values, restore = _values(x, len(geometry))
        columns = _checked_origins(origins, values.shape[1])
        values[np.isin(values, self.codes_)] = np.nan
        readings, steps = self._later(values, Graph.from_adjacency(geometry.adjacency), times)
        if not self.as_given:
            # Beside the remembered readings, since in a few new rows any burst could pass for a code.
            codes = find_sentinels(readings.values)
            _warn_of_codes(readings.values[codes])
            readings.values[codes] = np.nan
        check_largest(readings.values)
        if (length := steps[-1] + 1) < FEWEST_TIMES and with_bounds:
            raise InputError(
                f"Intervals take the readings of {FEWEST_TIMES} steps, and there are {length}. Give earlier ones too."
            )
        if length < (season := min(self.periods_, default=0)):
            warn(f"The readings hold less than a season of {season:g} steps, so the forecasts are rougher.")
        arrays = self.model_.forecast(readings, steps[columns], with_bounds)
        ahead = steps[columns, None] + np.arange(1, self.horizon + 1)
        if origins is None:
            arrays = arrays[:, :, 0]
            ahead = ahead[0]
        values, lower, upper = map(restore, arrays)
        return Forecast(values, lower, upper, None if times is None else readings.times_at(ahead))

    @property
    def periods_(self) -> list[float]:
        return self.model_.encoding.periods

    def _later(self, values: np.ndarray, graph: Graph, times: Any) -> tuple[Readings, np.ndarray]:
        """The readings, after any that the model remembers, and the step of each column."""
        clock = self.clock_
        length = values.shape[1]
        if times is not None:
            times = checked_times(times, length)
        if self.model_.encoding.cycles and (times is None or times.dtype.kind != "M"):
            raise InputError("The model reads the calendar, so it needs the readings' dates. Give them as their times.")
        if times is None:
            return Readings(values, graph), np.arange(length)
        if clock is None:
            raise InputError(f"The model was fitted without {option('times')}, so it knows no step. Leave them out.")
        clock.check_fits(times)
        readings = Readings.on_steps(values, graph, times, clock)
        distance = readings.steps_since(clock.parsed(self.last_time_))
        if distance > 1 and readings.end + 1 < max([WINDOW, *self.periods_]):
            warn(
                f"Readings are missing for the {count(distance - 1, 'step')} between the model's last and these, so "
                "the forecasts are rougher. Give all the rows since it was fitted."
            )
        joined = readings.after(self.recent_, distance, self.model_.encoding.reach)
        return joined, clock.places(times) + joined.end - readings.end

    def _fit(self, data: Any, device: torch.device, summary: Summary) -> None:
        learners = self._learners()
        warn(*stay_on_cpu("forecast", self.device and str(self.device)))
        readings = self._read(*data)
        self._check_size(*readings.values.shape)
        task = ForecastTask(readings, self.horizon, learners, self.level)
        self.histories_ = solve(task, self, summary).histories
        self.backtest_ = task.tested
        chosen, intervals = choose_blend(task, summary)
        del task  # Its cases are as large as those to come.
        self.model_ = refit(chosen, intervals, readings, self.horizon)
        summary["remarks"] += [_describe(self.model_.encoding), _REFITTED]
        summary["fitted_on"] = list(Split._fields)
        self.inputs_ = Inputs([], 0, False, 1.0)
        self.readings_ = readings
        self.graph_ = readings.graph
        self.clock_ = readings.clock
        self.last_time_ = str(readings.time)
        # Only times can tell where newer readings join these.
        self.recent_ = readings.values[:, -self.model_.encoding.reach :] if readings.clock else np.zeros((0, 0))

    def _read(self, g: Graph | Locations, x: Any, times: Any) -> Readings:
        geometry = Geometry.of(g)
        values, _ = _values(x, len(geometry))
        if values.shape[1] < FEWEST_TIMES:
            raise InputError(f"A forecast takes {FEWEST_TIMES} times to learn from, and there are {values.shape[1]}.")
        self.codes_: list[float] = []
        if not self.as_given:
            typed = values.copy()
            codes, _ = remove_codes(geometry, values, np.arange(values.shape[1], dtype=float))
            _warn_of_codes(typed[codes])
            # One sensor's code may be another's reading. A real 0 costs little as a gap, and an outage much.
            self.codes_ = [code for code in np.unique(typed[codes]).tolist() if code == 0 or code not in values]
        check_largest(values)
        graph = Graph.from_adjacency(geometry.adjacency)
        if times is None:
            return Readings(values, graph)
        times = checked_times(times, values.shape[1])
        return Readings.on_steps(values, graph, times, Clock.of(times))

    def _check_size(self, sensors: int, times: int) -> None:
        if self.horizon > (longest := min(times // 2, LONGEST_HORIZON)):
            raise InputError(
                f"{option('horizon', self.horizon)} is too long: the limit is half of the {times:,} times, and "
                f"{LONGEST_HORIZON:,}. Give {option('horizon', longest)} or less."
            )
        need = sensors * (_BYTES_PER_SENSOR + _BYTES_PER_LEAD * self.horizon)
        work = f"Forecasting {count(self.horizon, 'step')} of {count(sensors, 'sensor')}"
        check_room({CPU: need}, work, "Shorten the horizon, or forecast a region at a time.")

    def _learners(self) -> list[Learner]:
        check_choice("model", self.model, ["auto", *LEARNERS])
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise InputError(f"{option('level')} must lie between 0 and 1, as 0.9 does, but is {self.level!r}.")
        names = LEARNERS if self.model == "auto" else [self.model]
        return [LEARNERS[name](RECIPES[name], name != "mix", self.seed) for name in names]

    def _state(self) -> dict[str, Any]:
        sources, targets, weights = (each.numpy() for each in self.graph_.edges())
        return self.model_.state() | {
            "graph": {"nodes": self.graph_.num_nodes, "sources": sources, "targets": targets, "weights": weights},
            "codes": self.codes_,
            "clock": self.clock_ and self.clock_.state(),
            "last_time": self.last_time_,
            "recent": self.recent_,
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        graph = state["graph"]
        self.model_ = ForecastModel.from_state(state)
        self.graph_ = Graph.from_edges(graph["sources"], graph["targets"], graph["weights"], graph["nodes"])
        self.codes_ = state["codes"]
        self.clock_ = state["clock"] and Clock.from_state(state["clock"])
        self.last_time_ = state["last_time"]
        self.recent_ = state["recent"]


def _describe(encoding: Encoding) -> str:
    periods = " and ".join(f"{period:.5g}" for period in encoding.periods)
    seasons = f"The seasons last {periods} steps." if periods else "Found no seasons."
    if not encoding.cycles:
        return seasons
    return f"{seasons} The model reads each date's place in the {' and the '.join(encoding.cycles)}."


def _warn_of_codes(cells: np.ndarray) -> None:
    if len(cells):
        shown = ", ".join(f"{code:.10g}" for code in np.unique(cells))
        warn(f"Took {shown} to mark gaps. To take all numbers as they are, fit with {option('as_given', True)}.")


def _values(x: Any, nodes: int) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """The readings, and the function that gives a result their kind of array."""
    values, _ = checked_readings(x, None, nodes)
    if torch.is_tensor(x):
        return values, lambda array: torch.tensor(array).to(x.device, torch.result_type(x, 1.0))
    return values, np.array


def _checked_origins(origins: Any, length: int) -> np.ndarray:
    columns = np.asarray([length - 1] if origins is None else origins)
    is_list = columns.ndim == 1 and len(columns) and columns.dtype.kind in "iu"
    if not is_list or (np.diff(columns.astype(int), prepend=-1, append=length) <= 0).any():
        raise InputError(f"`origins` must list columns of x in rising order, from 0 to {length - 1}.")
    return columns
