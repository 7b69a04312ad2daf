"""The rows that name each parent, in order of time, and their sums over any stretch of it.

Sums are running totals of fixed-point numbers. Those are exact, so no row outside a stretch changes even a digit.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lapwave import scratch
from lapwave.data.times import as_numbers
from lapwave.learn.tables.database import DAY

_ONE = 2.0**16
_LARGEST = 2.0**22
_YEAR = 365 * DAY
_ROUND_LENGTHS = np.array([1, 60, 600, 3600, 6 * 3600, *(DAY * np.array([1, 3, 7, 14, 30, 60, 90, 180])), _YEAR])
# In usual gaps between one parent's rows.
_WINDOWS = (4, 16, 64)


class Span(NamedTuple):
    """For each query, the places from `start` up to `stop` in a `History`."""

    start: np.ndarray
    stop: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return self.stop - self.start


class History:
    """`rows`, sorted by parent and time. A row with no parent or an unknown time is in no history.

    >>> history = History(np.array([0, 0, 1, 0]), np.array([5.0, 1.0, 2.0, 3.0]))
    >>> span = history.before(np.array([0, 1]), np.array([5.0, 2.0]))
    >>> Totals(history, np.array([8.0, 1.0, 4.0, 2.0])).mean(span).tolist()
    [1.5, nan]
    """

    def __init__(self, parents: np.ndarray, times: np.ndarray | None) -> None:
        times = np.full(len(parents), -np.inf) if times is None else times
        rows = np.flatnonzero((parents >= 0) & ~np.isnan(times))
        self.rows = scratch.kept(rows[np.lexsort((times[rows], parents[rows]))])
        self.parents = scratch.taken(parents, self.rows)
        self.times = scratch.taken(times, self.rows)
        self._keys = scratch.kept(_pairs(self.parents, self.times))

    def before(self, parents: np.ndarray, moments: np.ndarray) -> Span:
        """Each parent's rows that are dated strictly before a moment. The parent −1 has none.

        It is several times faster if the parents are sorted.
        """
        starts = np.searchsorted(self.parents, np.arange(-1, parents.max(initial=0) + 1))[parents + 1]
        return Span(scratch.kept(starts), self._place(parents, moments))

    def since(self, span: Span, parents: np.ndarray, moments: np.ndarray) -> Span:
        """The part of what `before` gave that is dated from a moment on."""
        return Span(np.minimum(self._place(parents, moments), span.stop), span.stop)

    def latest(self, span: Span) -> Span:
        """The rows of the last time in each span."""
        firsts = np.append(np.searchsorted(self._keys, self._keys), 0)
        return Span(np.where(span.sizes > 0, firsts[span.stop - 1], span.stop), span.stop)

    def at(self, values: np.ndarray, span: Span, is_last: bool = True) -> np.ndarray:
        """Of a value for each place, the one at the end or at the start of each span, or NaN."""
        return np.append(values, np.nan)[np.where(span.sizes > 0, span.stop - 1 if is_last else span.start, -1)]

    def windows(self, until: float, is_calendar: bool) -> list[float]:
        """Lengths of time that hold a few, a dozen and many of a parent's rows, judged by the rows before `until`."""
        is_early = np.isfinite(self.times) & (self.times < until)
        times = self.times[is_early]
        gaps = np.diff(times)[np.diff(self.parents[is_early]) == 0]
        if not (gaps > 0).any():
            return []
        lengths = np.median(gaps[gaps > 0]) * np.array(_WINDOWS)
        # Where a parent has few rows, longer windows would all hold the whole history.
        lengths *= min(1, np.ptp(times) / 2 / lengths[-1])
        if is_calendar:
            nearest = _ROUND_LENGTHS[abs(np.log(lengths[:, None] / _ROUND_LENGTHS)).argmin(axis=1)]
            lengths = np.where(lengths > _YEAR, np.round(lengths / _YEAR) * _YEAR, nearest)
        return np.unique(lengths).tolist()

    def _place(self, parents: np.ndarray, moments: np.ndarray) -> np.ndarray:
        return scratch.by_rows(
            (len(parents), 4), lambda run: self._keys.searchsorted(_pairs(parents[run], moments[run]))
        )


def _pairs(parents: np.ndarray, times: np.ndarray) -> np.ndarray:
    """NumPy orders complex numbers by their real parts and then by the imaginary, so one search serves both."""
    return np.column_stack([parents, times]).astype(float, copy=False).view(complex)[:, 0]


class Totals:
    """The running totals of one value for each row of a table. NaN is skipped."""

    def __init__(self, history: History, values: np.ndarray) -> None:
        self._history = history
        ordered = values[history.rows].astype(float)
        self._is_gap = np.isnan(ordered)
        ordered[self._is_gap] = 0
        self._units = np.rint(ordered.clip(-_LARGEST, _LARGEST) * _ONE).astype(np.int64)
        self._sums = np.concatenate([[0], self._units.cumsum()])

    def sum(self, span: Span) -> np.ndarray:
        return (self._sums[span.stop] - self._sums[span.start]) / _ONE

    def mean(self, span: Span) -> np.ndarray:
        counts = span.sizes if self._counts is None else self._counts[span.stop] - self._counts[span.start]
        with np.errstate(invalid="ignore"):
            return self.sum(span) / counts

    def extreme(self, span: Span, sign: int) -> np.ndarray:
        """The largest value or, with `sign` −1, the least, in spans that start with a parent's first row."""
        # Each parent's values are lifted above all those before, so one running maximum serves them all.
        step = 1 << 32
        floor = self._history.parents * step
        units = (sign * self._units).clip(1 - step // 2, step // 2 - 1) + step // 2
        running = np.maximum.accumulate(floor + np.where(self._is_gap, 0, units)) - floor
        return sign * self._history.at(np.where(running > 0, (running - step // 2) / _ONE, np.nan), span)

    @cached_property
    def _counts(self) -> np.ndarray | None:
        return np.concatenate([[0], (~self._is_gap).cumsum()]) if self._is_gap.any() else None


def start_of(moments: np.ndarray, period: str) -> np.ndarray:
    """The start of the day, month or year in which each moment lies."""
    is_known = np.isfinite(moments)
    seconds = np.floor(np.where(is_known, moments, 0)).astype("datetime64[s]")
    return np.where(is_known, as_numbers(seconds.astype(f"datetime64[{period}]").astype("datetime64[s]")), moments)


def period_of(times: np.ndarray) -> str | None:
    """The longest of "D", "M" and "Y" for which all these dates are whole days, months or years."""
    # A few dates may fall on the first of a month by chance.
    periods = "YMD" if len(np.unique(times)) > 2 else "D"
    return next((period for period in periods if (start_of(times, period) == times).all()), None)


def describe_length(length: float, is_calendar: bool) -> str:
    """A window in words.

    >>> describe_length(90 * DAY, True), describe_length(12.0, False)
    ('90 days', '12')
    """
    if not is_calendar:
        return f"{length:,.4g}"
    units = {"year": _YEAR, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
    name = next((name for name, size in units.items() if length >= size), "second")
    return name if length == units[name] else f"{length / units[name]:,.0f} {name}s"
