"""The fitted way from tables to a row of inputs for each case: which paths, which figures, and on what scale."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
import xxhash

from lapwave import scratch
from lapwave.data.features import Features, join_blocks
from lapwave.data.targets import Target
from lapwave.errors import InputError
from lapwave.learn.tables.database import CASES, LABELS, OUTCOMES, Database
from lapwave.learn.tables.encoding import WIDE_CELLS, EncodedRows, Field, RowEncoder
from lapwave.learn.tables.history import period_of
from lapwave.learn.tables.known import Known, Staleness
from lapwave.learn.tables.paths import Path, Step, all_paths, descents, describe_path, end_of
from lapwave.learn.tables.propagation import Propagator
from lapwave.learn.tables.walking import CYCLES, SUMMED_COMPONENTS, Clock, Walker
from lapwave.storage.records import Record

# Inputs are standardised and clipped, and a gap lies below them all, where trees can split it off.
GAP = -9.0
_FARTHEST = 8.0
# Paths are added until the inputs have so many cells or columns. Singular vectors count less: trees see few of them.
_MOST_CELLS = 2.5e8
_FEWEST_COLUMNS = 150
_MOST_COLUMNS = 900
_MOST_PATHS = 64
_MOST_TRIED = 200
_COMPONENTS = 256
_DATED_COMPONENTS = 16
_BOOSTED_COMPONENTS = 8
# Pairs of a case and a row that a step down may lead to.
_FRONTIER = 400_000
_FANOUTS = (3, 16)
_MOST_SCALED = 50_000


def most_inputs(cases: int) -> int:
    return int(np.clip(_MOST_CELLS / cases, _FEWEST_COLUMNS, _MOST_COLUMNS))


@dataclass(frozen=True)
class PathColumns(Record):
    """The inputs that one path gives: those at the places `kept` among all its figures, with their scaling.

    Attributes:
        name, columns, details: the path, and each input's column and figure, in words.
        is_boosted: whether trees are shown an input.
    """

    steps: Annotated[Sequence[Sequence[Any]], "steps"]
    windows: Annotated[Sequence[float], "windows"]
    name: Annotated[str, "name"]
    columns: Annotated[Sequence[str], "columns"]
    details: Annotated[Sequence[str], "details"]
    kept: Annotated[np.ndarray, "kept"]
    center: Annotated[np.ndarray, "center"]
    scale: Annotated[np.ndarray, "scale"]
    is_boosted: Annotated[np.ndarray, "is_boosted"]

    @property
    def path(self) -> Path:
        return tuple(Step(table, column, is_down, tuple(where)) for table, column, is_down, where in self.steps)

    @property
    def is_own(self) -> bool:
        """Whether it is the target's own table."""
        return len(self.steps) <= 1

    def scaled(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """`(inputs, cases)`, from the values of the figures that are kept."""
        block = np.array(values, np.float32)
        block -= self.center[:, None]
        block /= self.scale[:, None]
        return np.nan_to_num(block.clip(-_FARTHEST, _FARTHEST, out=block), copy=False, nan=GAP)


class Encoded(NamedTuple):
    """The inputs along all paths, and those of the target's own table alone, in full width and with no `GAP`."""

    features: np.ndarray
    own: Features


@dataclass(frozen=True)
class Preprocessing:
    encoders: Mapping[str, RowEncoder]
    clock: Clock
    staleness: Staleness | None
    paths: Sequence[PathColumns] = ()

    @classmethod
    def fit(
        cls,
        database: Database,
        known: Known,
        target: Target,
        train: np.ndarray,
        groups: np.ndarray | None,
        as_given: bool,
    ) -> tuple[Self, Encoded]:
        """All is fitted to the cases in `train` and, if those are dated, to the rows up to the last of them."""
        size = database.kinds[CASES].size
        until = np.nextafter(database.moments[train].max(), np.inf)
        room = most_inputs(size)
        components = _DATED_COMPONENTS if database.is_dated else min(_COMPONENTS, room // 3)
        encoders = {}
        periods = {}
        for table, kind in database.kinds.items():
            rows = np.arange(kind.size) if kind.times is None else np.flatnonzero(kind.times < until)
            rows = train if table in (CASES, OUTCOMES) else rows
            encoders[table] = RowEncoder.fit(database, table, rows, components, as_given)
            has_dates = database.is_dated and database.is_calendar
            if has_dates and kind.times is not None and (period := period_of(kind.times[rows])):
                periods[table] = period
        span = np.ptp(database.moments[train]) if database.is_calendar else 0
        cycles = [name for name, length in CYCLES.items() if span >= 2 * length]
        clock = Clock(periods, cycles, int(np.clip(_FRONTIER // len(train), *_FANOUTS)))
        staleness = None if known.times is None else Staleness.of(known.times, database.moments)
        blank = cls(encoders, clock, staleness)
        figures = _Figures(blank, database, known, target, groups)

        paths: list[PathColumns] = []
        by_path = []
        sample = train[:: 1 + len(train) // _MOST_SCALED]
        types = {table: encoder.types(database.kinds[table].holds_edges) for table, encoder in encoders.items()}
        left = float(room)
        for _, path in zip(
            range(_MOST_TRIED), filter(figures.has_any, all_paths(figures.database, types)), strict=False
        ):
            windows = (
                figures.walker.history(path[-1]).windows(until, database.is_calendar) if figures.is_summed(path) else []
            )
            columns, values = _choose(path, windows, figures.of(path, windows), sample, figures.database)
            if values:
                paths.append(columns)
                by_path.append(values)
                left -= columns.is_boosted.sum() + (~columns.is_boosted).sum() * size / _MOST_CELLS * room
            if left <= 0 or len(paths) == _MOST_PATHS:
                break
        if not paths:
            raise InputError("No column and no key tells the training rows apart, so there is nothing to learn from.")
        fitted = replace(blank, paths=paths)
        return fitted, fitted._joined(by_path, figures)

    def transform(self, database: Database, known: Known, target: Target) -> Encoded:
        """No later row and no other case has a part in a dated case's inputs."""
        figures = _Figures(self, database, known, target, None)
        for columns in self.paths:
            for step in columns.path:
                if step.key not in figures.database.links:
                    raise InputError(f"{step.table!r} lacks the key {step.column!r}, which the model was trained on.")

        by_path = []
        for columns in self.paths:
            kept = set(columns.kept.tolist())
            fields = enumerate(figures.of(columns.path, columns.windows))
            by_path.append([scratch.kept(field.values.astype(np.float32)) for place, field in fields if place in kept])
        return self._joined(by_path, figures)

    def fingerprints(self, database: Database) -> np.ndarray:
        """Where the target is a table's own column, a number for each of its rows that changes with its cells."""
        ((table, rows),) = database.subjects.keys.values()
        encoded = EncodedRows(database, table, self.encoders[table])
        total = np.zeros(database.kinds[table].size)
        for place, field in enumerate([*encoded.fields, *encoded.components]):
            total += np.cos(place) * np.nan_to_num(field.values)
        return total[rows]

    @property
    def widths(self) -> list[int]:
        return [len(columns.kept) for columns in self.paths]

    def state(self) -> dict[str, Any]:
        return {
            "encoders": {table: encoder.state() for table, encoder in self.encoders.items()},
            "clock": self.clock.state(),
            "staleness": self.staleness and self.staleness.state(),
            "paths": [columns.state() for columns in self.paths],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            {table: RowEncoder.from_state(each) for table, each in state["encoders"].items()},
            Clock.from_state(state["clock"]),
            state["staleness"] and Staleness.from_state(state["staleness"]),
            list(map(PathColumns.from_state, state["paths"])),
        )

    def _joined(self, by_path: Sequence[Sequence[np.ndarray]], figures: "_Figures") -> Encoded:
        """From the values of each path's figures."""
        size = figures.walker.size

        def scaled(cases: slice) -> np.ndarray:
            paths = zip(self.paths, by_path, strict=True)
            return np.vstack([columns.scaled([each[cases] for each in values]) for columns, values in paths]).T

        features = scratch.by_rows((size, sum(self.widths)), scaled)
        starts = np.cumsum([0, *self.widths])
        own_paths = [(start, each) for start, each in zip(starts, self.paths, strict=False) if each.is_own]
        wides = [figures.wide(columns.path) for _, columns in own_paths]

        def own(cases: slice) -> Features:
            blocks: list[Features] = [np.zeros((cases.stop - cases.start, 1), np.float32)]
            for (start, columns), wide in zip(own_paths, wides, strict=True):
                is_narrow = [not detail.startswith("component") for detail in columns.details]
                narrow = features[cases, start + np.flatnonzero(is_narrow)]
                blocks += [np.where(narrow == GAP, 0, narrow), *wide(cases)]
            return join_blocks(blocks)

        return Encoded(features, scratch.by_rows((size, WIDE_CELLS), own))


class _Figures:
    """All figures of any path. The nearest rows are summed up in detail, and without dates all are averaged exactly."""

    def __init__(
        self, fitted: Preprocessing, database: Database, known: Known, target: Target, groups: np.ndarray | None
    ) -> None:
        if missing := [table for table in fitted.encoders if table not in database.kinds]:
            raise InputError(f"The data lack {missing[0]!r}, which the model was trained on.")
        self.encoded = {table: EncodedRows(database, table, each) for table, each in fitted.encoders.items()}
        self.database = database.with_labels(known.rows, known.times)
        labels = known.fields(target)
        if outcomes := self.encoded.get(OUTCOMES):
            (rows,) = known.rows.values()
            fields = *outcomes.fields, *outcomes.components[:SUMMED_COMPONENTS]
            labels += [field._replace(values=field.values[rows]) for field in fields]
        cutoffs = database.moments
        if fitted.staleness:
            cutoffs = np.minimum(fitted.staleness.cutoffs(cutoffs), cutoffs - database.delay)
        self.walker = Walker(self.database, self.encoded, labels, fitted.clock, cutoffs)
        self.propagator = None if database.is_dated else Propagator(self.database, self.encoded, known, labels, groups)

    def has_any(self, path: Path) -> bool:
        end = self.database.kinds[end_of(path, self.database)]
        if end.nature == "pairs":
            return False
        if not descents(path) or self.propagator is not None or path[-1].is_down:
            return True
        # A summary has the rows that its rows name, but not those that are dated after the edge to them.
        return end.times is not None and self.database.kinds[path[-1].table].holds_edges

    def is_summed(self, path: Path) -> bool:
        if not path or not path[-1].is_down:
            return False
        return self.propagator is None or (descents(path) == 1 and path[-1].table != LABELS)

    def of(self, path: Path, windows: Sequence[float]) -> Iterator[Field]:
        if not descents(path):
            yield from self.walker.look_up(path)
        elif self.propagator is None:
            yield from self.walker.sum_up(path, windows) if path[-1].is_down else self.walker.average(path)
        elif path[-1].table == LABELS:
            yield from self.propagator.label_means(path)
        elif self.is_summed(path):
            yield from (field for field in self.walker.sum_up(path, windows) if field.nature != "component")
            yield from (field for field in self.propagator.means(path) if field.nature == "component")
        else:
            yield from self.propagator.means(path)

    def wide(self, path: Path) -> Callable[[slice], list[Features]]:
        """For a run of cases, any wide inputs of the row at the end of a path that only goes up."""
        encoded = self.encoded[end_of(path, self.database)]
        if not encoded.steps:
            return lambda cases: []
        rows = self.walker.row_of(path)
        return lambda cases: [sp.diags_array((rows[cases] >= 0).astype(np.float32)) @ encoded.wide(rows[cases])]


def _choose(
    path: Path, windows: Sequence[float], fields: Iterable[Field], sample: np.ndarray, database: Database
) -> tuple[PathColumns, list[np.ndarray]]:
    """The figures that vary among a `sample` of the training cases and repeat no other, and their values."""
    kept = {}
    seen = set()
    for place, field in enumerate(fields):
        values = field.values.astype(np.float32)
        shown = np.nan_to_num(values[sample], nan=np.inf)
        if (shown != shown[0]).any() and (digest := xxhash.xxh3_128_digest(shown)) not in seen:
            seen.add(digest)
            kept[place] = field._replace(values=scratch.kept(values))
    center = np.array([np.nanmean(field.values[sample]) for field in kept.values()], np.float32)
    scale = np.array([np.nanstd(field.values[sample]) for field in kept.values()], np.float32)
    is_component = np.array([field.nature == "component" for field in kept.values()], bool)
    if is_component.any():
        # To standardise each would raise the noise of the last to the size of the first.
        scale[is_component] = np.sqrt(np.mean(scale[is_component] ** 2))
    columns = PathColumns(
        steps=[[step.table, step.column, step.is_down, list(step.where)] for step in path],
        windows=windows,
        name=describe_path(path, database),
        columns=[field.column for field in kept.values()],
        details=[field.detail for field in kept.values()],
        kept=np.array(list(kept), np.int64),
        center=center,
        scale=np.where(scale > 1e-6, scale, 1).astype(np.float32),
        is_boosted=~is_component | (is_component.cumsum() <= _BOOSTED_COMPONENTS),
    )
    return columns, [field.values for field in kept.values()]
