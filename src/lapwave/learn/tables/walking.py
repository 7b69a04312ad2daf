"""Walk a path from each case, and sum up the rows at its end as they were before the case."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave import scratch
from lapwave.learn.tables.database import CASES, DAY, LABELS, Database
from lapwave.learn.tables.encoding import EncodedRows, Field
from lapwave.learn.tables.history import History, Span, Totals, describe_length, start_of
from lapwave.learn.tables.paths import Path, Step, descents, end_of
from lapwave.storage.records import Record

COUNT = "number of rows"
SUMMED_COMPONENTS = 6
CYCLES = {"time of day": DAY, "day of the week": 7 * DAY, "time of year": 365.2425 * DAY}


@dataclass(frozen=True)
class Clock(Record):
    """How time is read. A path goes on from the `fanout` latest rows.

    `periods` has "D", "M" or "Y" for a table whose dates are whole days, months or years. Such a row is before a case
    only once its period is over. A case is told where it lies in the `cycles`, which training saw come round again.
    """

    periods: Annotated[Mapping[str, str], "periods"]
    cycles: Annotated[Sequence[str], "cycles"]
    fanout: Annotated[int, "fanout"]


class Frontier(NamedTuple):
    """Each pair of a case and a row that it has reached, and the weight of that pair."""

    cases: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    def by_row(self) -> "Frontier":
        """In the order in which histories lie in memory."""
        order = np.argsort(self.rows, kind="stable")
        return Frontier(*(scratch.taken(each, order) for each in self))


class Walker:
    """`cutoffs` has the time from which on each case sees no label."""

    def __init__(
        self,
        database: Database,
        encoded: Mapping[str, EncodedRows],
        labels: Sequence[Field],
        clock: Clock,
        cutoffs: np.ndarray,
    ) -> None:
        self.database = database
        self.encoded = encoded
        self.labels = labels
        self.clock = clock
        self.cutoffs = cutoffs
        self.size = database.kinds[CASES].size
        self._histories: dict[Step, History] = {}

    def history(self, step: Step) -> History:
        if step not in self._histories:
            parents = self.database.links[step.key].rows
            if step.where:
                parents = np.where(self.encoded[step.table].flag(*step.where), parents, -1)
            history = History(parents, self.database.kinds[step.table].times)
            if step.where:  # There are many of these, and each serves few paths.
                return history
            self._histories[step] = history
        return self._histories[step]

    def reach(self, path: Path) -> Frontier:
        """Going down, it takes the latest rows, and the nth latest weighs 1/n². A case's own parts weigh alike."""
        cases = np.arange(self.size)
        frontier = Frontier(cases, cases, np.ones(self.size))
        for length, step in enumerate(path, 1):
            cases, rows, weights = frontier.by_row() if step.is_down else frontier
            if step.is_down:
                history = self.history(step)
                span = history.before(rows, self._moments(path[:length])[cases])
                sizes = span.sizes.clip(max=self.clock.fanout)
                sources = np.arange(len(rows)).repeat(sizes)
                ranks = np.arange(len(sources)) - (sizes.cumsum() - sizes)[sources]
                is_dated = self.database.kinds[step.table].times is not None and not self.is_part(path[:length])
                weights = weights[sources] / (1 + ranks * is_dated) ** 2
                frontier = Frontier(cases[sources], history.rows[span.stop[sources] - 1 - ranks], weights)
            else:
                rows = self._up(step, rows, self.database.moments[cases])
                frontier = Frontier(cases[rows >= 0], rows[rows >= 0], weights[rows >= 0])
        return Frontier(*map(scratch.kept, frontier))

    def is_part(self, path: Path) -> bool:
        """Whether a path leads to rows that take their date from the case's own row, as an order's items do."""
        if not self.database.subjects.is_own_column or len(path) < 2:
            return False
        return all(step.is_down and self.database.links[step.key].gives_time for step in path[1:])

    def row_of(self, path: Path) -> np.ndarray:
        """The row that each case names along a path that only goes up, or −1."""
        frontier = self.reach(path)
        rows = np.full(self.size, -1)
        rows[frontier.cases] = frontier.rows
        return rows

    def look_up(self, path: Path) -> Iterator[Field]:
        """The cells of the row at the end of a path that only goes up."""
        end = end_of(path, self.database)
        rows = self.row_of(path)
        encoded = self.encoded[end]
        moments = self.database.moments
        yield from (_at(field, rows) for field in (*encoded.fields, *encoded.components))
        yield from encoded.ages(rows, moments)
        if path and encoded.times is not None:
            yield Field("its date", "age", "number", self._age(moments - np.append(encoded.times, np.nan)[rows]))
        for name in () if path else self.clock.cycles:
            angle = 2 * np.pi * (moments % CYCLES[name]) / CYCLES[name]
            yield Field(name, "sine", "number", np.sin(angle))
            yield Field(name, "cosine", "number", np.cos(angle))

    def sum_up(self, path: Path, windows: Sequence[float]) -> Iterator[Field]:
        """Counts, ages, means, sums and extremes of the rows at the end of a path whose last step goes down.

        The `windows` are lengths of time. A path that goes down twice, or along one type, gets fewer figures.
        """
        frontier = self.reach(path[:-1]).by_row()
        return self._averaged(self._figures(path, frontier, windows), frontier)

    def average(self, path: Path) -> Iterator[Field]:
        """The mean cells of the rows that a path reaches by a last step up."""
        frontier = self.reach(path)
        encoded = self.encoded[end_of(path, self.database)]
        fields = (_at(field, frontier.rows) for field in (*encoded.fields, *encoded.components))
        return self._averaged(fields, frontier)

    def _averaged(self, fields: Iterable[Field], frontier: Frontier) -> Iterator[Field]:
        """From a value for each pair in the frontier to one for each case."""
        shares = frontier.weights / np.bincount(frontier.cases, frontier.weights, self.size)[frontier.cases]
        mean = sp.csc_array((shares, frontier.cases, np.arange(len(shares) + 1)), (self.size, len(shares)))
        reached = mean @ np.ones(len(shares))
        for field in fields:
            is_gap = np.isnan(field.values)
            with np.errstate(invalid="ignore"):
                if is_gap.any():
                    values = mean @ np.where(is_gap, 0, field.values) / (mean @ ~is_gap)
                else:
                    values = mean @ field.values / reached
            yield field._replace(values=values)

    def _figures(self, path: Path, frontier: Frontier, windows: Sequence[float]) -> Iterator[Field]:
        step = path[-1]
        history = self.history(step)
        cutoffs = self._moments(path)[frontier.cases]
        whole = history.before(frontier.rows, cutoffs)
        spans = {
            f"last {describe_length(length, self.database.is_calendar)}": history.since(
                whole, frontier.rows, cutoffs - length
            )
            for length in windows
        }
        recent = dict(list(spans.items())[len(spans) // 2 :][:1])
        is_full = descents(path) == 1 and not step.where
        for name, span in {**spans, "all": whole}.items():
            yield Field(COUNT, name, "number", np.log1p(span.sizes))
        if self.database.kinds[step.table].times is not None:
            moments = self.database.moments[frontier.cases]
            yield Field("its date", "latest", "number", self._age(moments - history.at(history.times, whole)))
            if is_full:
                first = history.at(history.times, whole, is_last=False)
                yield Field("its date", "first", "number", self._age(moments - first))
            if is_full or (spans and not step.where):
                spans = {"latest": history.latest(whole), **spans}

        for field, is_own in self._fields(path):
            totals = Totals(history, field.values)
            is_main = is_own and (field.nature == "number" or step.table == LABELS)
            chosen: Mapping[str, Span] = spans if is_main and not step.where else recent
            for name, span in {**chosen, "all": whole}.items():
                yield field._replace(detail=f"{field.detail} mean, {name}".strip(), values=totals.mean(span))
            if not (is_main and field.nature == "number" and descents(path) == 1):
                continue
            if is_full:
                yield field._replace(detail="least", values=totals.extreme(whole, -1))
                yield field._replace(detail="largest", values=totals.extreme(whole, 1))
            if step.table != LABELS and not field.detail:
                amounts = Totals(history, self.encoded[step.table].amounts(field))
                for name, span in {**recent, "all": whole}.items():
                    yield field._replace(detail=f"sum, {name}", values=np.arcsinh(amounts.sum(span)))
                if is_full and (own := self._own_values(field, step.table)) is not None:
                    yield field._replace(
                        detail="the case's, less the mean", values=own[frontier.cases] - totals.mean(whole)
                    )

    def _fields(self, path: Path) -> Iterator[tuple[Field, bool]]:
        """What is summed up of each row at the end, and whether it is the row's own or of a row that it names."""
        step = path[-1]
        if step.table == LABELS:
            yield from ((field, True) for field in self.labels)
            return
        encoded = self.encoded[step.table]
        kind = self.database.kinds[step.table]
        is_full = descents(path) == 1 and not step.where
        for field in (*encoded.fields, *encoded.components[:SUMMED_COMPONENTS]):
            if is_full or field.nature == "number" or (kind.holds_edges and not step.where):
                yield field, True
        if is_full and kind.times is not None:
            yield from ((field, False) for field in encoded.ages(np.arange(kind.size), kind.times))
        # Without dates, longer paths reach these rows exactly.
        if not self.database.is_dated or not (is_full or kind.holds_edges):
            return
        for key, link in self.database.keys_of(step.table).items():
            if key == step.key or not link.goes_up or link.parent not in self.encoded:
                continue
            above = self.encoded[link.parent]
            moments = np.full(kind.size, -np.inf) if kind.times is None else kind.times
            rows = self._up(Step(*key, is_down=False), np.arange(kind.size), moments)
            fields = (_at(field, rows) for field in (*above.fields, *above.components[:SUMMED_COMPONENTS]))
            for field in (*fields, *above.ages(rows, moments)):
                yield field._replace(column=f"{key.column} → {field.column}"), False

    def _own_values(self, field: Field, table: str) -> np.ndarray | None:
        """The case's own cell, if the case is a row of the same table: an amount matters beside the usual one."""
        subjects = self.database.subjects
        ((kind, rows), *_) = subjects.keys.values()
        return field.values[rows] if subjects.is_own_column and kind == table else None

    def _up(self, step: Step, rows: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """The rows that these name, but for those that are dated after a moment."""
        link = self.database.links[step.key]
        rows = link.follow(rows)
        times = self.database.kinds[link.parent].times
        return rows if times is None else np.where(np.append(times, np.nan)[rows] > moments, -1, rows)

    def _moments(self, path: Path) -> np.ndarray:
        """The time from which on each case sees no row at the end of a path whose last step goes down."""
        if self.is_part(path):
            return np.nextafter(self.database.moments, np.inf)
        table = path[-1].table
        moments = self.cutoffs if table == LABELS else self.database.moments
        return start_of(moments, self.clock.periods[table]) if table in self.clock.periods else moments

    def _age(self, lengths: np.ndarray) -> np.ndarray:
        return np.arcsinh(lengths / (3600 if self.database.is_calendar else 1))


def _at(field: Field, rows: np.ndarray) -> Field:
    return field._replace(values=np.append(field.values.astype(np.float32), np.float32(np.nan))[rows])
