"""The even steps on which readings are placed, the times that follow them, and the calendar."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from lapwave.errors import InputError
from lapwave.storage.records import Record

# In microseconds.
_DAY = 86_400e6
_MONTH = 30.436875 * _DAY
_YEAR = 12 * _MONTH
# 1 January 1970 was a Thursday.
_FIRST_WEEKDAY = 3
# So many days with none on a weekend are a record of working days.
_FEWEST_WORKING_DAYS = 15
# Just under a half, so that a time halfway between two steps joins the earlier one.
_ROUNDING = 0.49
_LEAST_STEP = 0.7
# A record must hold so many of a cycle for it to be learnt.
_CYCLES = 1.25


def checked_times(times: Any, length: int) -> np.ndarray:
    """As `datetime64[us]` or float64."""
    values = np.asarray(times)
    try:
        values = values.astype(float if values.dtype.kind in "iuf" else "datetime64[us]")
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.shape != (length,) or not np.isfinite(values).all() or (values[1:] <= values[:-1]).any():
        raise InputError(f"`times` must hold a number or date for each of the {length} columns, each after the last.")
    return values


@dataclass(frozen=True)
class Clock(Record):
    """A `step` in a `unit`: "number", "microsecond", "working day" or "month".

    Months are dated on a `day`, or on their last if they are shorter.
    """

    unit: Annotated[str, "unit"]
    step: Annotated[float, "step"]
    day: Annotated[int, "day"] = 1

    @classmethod
    def of(cls, times: np.ndarray) -> Self:
        unit = _unit_of(times)
        gaps = np.diff(cls(unit, 1.0)._ticks(times))
        step = np.quantile(gaps, 0.5, method="lower")
        if 2 * np.count_nonzero(gaps == step) < len(gaps):  # A logger's clock jitters, and the median would drift.
            step = gaps.sum() / (gaps / step).round().sum()
        return cls(unit, float(step), _usual_day(times) if unit == "month" else 1)

    def check_fits(self, times: np.ndarray) -> None:
        """Refuse later times of another kind, or with another step."""
        if (times.dtype.kind == "M") == (self.unit == "number"):
            raise InputError("The model's times were dates and these are numbers, or the reverse. Give them as before.")
        steps = np.diff(self._ticks(times)) / self.step
        if len(steps) > 2 and (np.median(steps) < _LEAST_STEP or steps.min() > 1 / _LEAST_STEP):
            raise InputError(
                f"These times are {np.median(steps):.3g} of the model's steps apart. Give readings at its step, or fit "
                "a model to these."
            )

    def parsed(self, time: str) -> Any:
        return float(time) if self.unit == "number" else np.datetime64(time, "us")

    def places(self, times: np.ndarray) -> np.ndarray:
        """The nearest step to each time, counted from the first."""
        ticks = self._ticks(times)
        return np.floor((ticks - ticks[0]) / self.step + _ROUNDING).astype(np.int64)

    def shifted(self, time: Any, steps: np.ndarray) -> np.ndarray:
        """The times so many steps after `time`."""
        if self.unit == "number":
            return time + steps * self.step
        ticks = (steps * self.step).round().astype(np.int64)
        if self.unit == "microsecond":
            return time + ticks.astype("timedelta64[us]")
        day = time.astype("datetime64[D]")
        if self.unit == "working day":
            return np.busday_offset(day, ticks, roll="backward") + (time - day)
        months = time.astype("datetime64[M]") + ticks
        days = np.minimum(months.astype("datetime64[D]") + self.day, (months + 1).astype("datetime64[D]")) - 1
        return days + (time - day)

    def cycles(self, length: int) -> dict[str, float]:
        """The steps in a day, a week and a year, of those that come round in a record of `length` steps."""
        spans = {
            "number": {},
            "microsecond": {"day": _DAY, "week": 7 * _DAY, "year": _YEAR},
            "working day": {"week": 5.0, "year": 5 / 7 * _YEAR / _DAY},
            "month": {"year": 12.0},
        }[self.unit]
        return {name: span / self.step for name, span in spans.items() if 2 <= span / self.step <= length / _CYCLES}

    def _ticks(self, times: np.ndarray) -> np.ndarray:
        if self.unit == "working day":
            return np.busday_count(np.datetime64(0, "D"), times.astype("datetime64[D]")).astype(float)
        return (times.astype("datetime64[M]") if self.unit == "month" else times).astype(float)


def calendar(dates: np.ndarray, cycles: list[str]) -> np.ndarray:
    """`(dates, columns)`: the sine and cosine of the phase in each named cycle, and for a week a mark on weekends."""
    days = dates.astype(float) / _DAY
    weekdays = (days + _FIRST_WEEKDAY) % 7
    phases = {"day": days, "week": weekdays / 7, "year": days * _DAY / _YEAR}
    columns = [wave(2 * np.pi * phases[name]) for name in cycles for wave in (np.sin, np.cos)]
    if "week" in cycles:
        columns.append(weekdays >= 5)
    return np.column_stack(columns)


def _usual_day(times: np.ndarray) -> int:
    """Of the month. Each month's last counts as the 31st."""
    days = times.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    numbers = np.where((days + 1).astype("datetime64[M]") > months, 31, 1 + (days - months).astype(int))
    return int(np.quantile(numbers, 0.5, method="lower"))


def _unit_of(times: np.ndarray) -> str:
    if times.dtype.kind != "M":
        return "number"
    step = np.median(np.diff(times).astype(float))
    months = step / _MONTH
    # Four weeks and thirteen are near a month and a quarter, but keep to one weekday.
    if months > 0.9 and abs(months - round(months)) < 0.1 and (np.diff(times).astype(float) % (7 * _DAY)).any():
        return "month"
    is_working = len(times) >= _FEWEST_WORKING_DAYS and np.is_busday(times.astype("datetime64[D]")).all()
    return "working day" if step == _DAY and is_working else "microsecond"
