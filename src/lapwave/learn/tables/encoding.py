"""The rows of one table as numbers that can be averaged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from lapwave import scratch
from lapwave.data.encoders import Numbers, Terms, folded, is_prose
from lapwave.data.features import Features
from lapwave.data.frames import holds_ids
from lapwave.data.inputs import Encoding, FeatureBlock, Inputs, fit_block
from lapwave.deferred import randomized_svd
from lapwave.errors import InputError
from lapwave.learn.tables.database import DAY, Database
from lapwave.learn.tables.history import period_of, start_of
from lapwave.storage.records import Record

# A category with more levels than this has flags for its commonest, and is among the wide inputs as a whole.
_MOST_LEVELS = 12
_RAREST_LEVEL = 0.01
# A category with up to this many levels divides a table's rows into types.
_MOST_TYPES = 8
_MOST_FITTED = 100_000
_UNIX_UNITS = (1.0, 1e3, 1e6, 1e9)
# Smaller numbers are quantities, or stand for no date.
_EARLIEST_UNIX = 1e8
# About the cells that it takes to encode the wide inputs of one row.
WIDE_CELLS = 256
_IDS = "(id)"
_HIGH = "is high"


class Field(NamedTuple):
    """One number for each row, or NaN, that the user's `column` gave.

    A "number" is on the scale of `Numbers`, a "flag" is 0 or 1, and a "component" is a singular vector of wide inputs.
    """

    column: str
    detail: str
    nature: Literal["number", "flag", "component"]
    values: np.ndarray


@dataclass(frozen=True)
class RowEncoder(Record):
    """Numbers, flags for gaps, signs and levels, and singular vectors of what is wide: matrices, prose, many levels.

    With dated cases, the `dates` are left for `ages`, since they mean something only beside a moment. Each has
    "M" or "Y" if it holds whole months or years, and otherwise "D". Those that are Unix times have `units` per second.
    """

    numbers: Annotated[Mapping[str, Mapping[str, Any]], "numbers"]
    signed: Annotated[Sequence[str], "signed"]
    levels: Annotated[Mapping[str, Sequence[str]], "levels"]
    dates: Annotated[Mapping[str, str], "dates"]
    units: Annotated[Mapping[str, float], "units"]
    wide: Annotated[Sequence[Mapping[str, Any]], "wide"]
    projection: Annotated[np.ndarray | None, "projection"]

    @classmethod
    def fit(cls, database: Database, table: str, rows: np.ndarray, components: int, as_given: bool) -> Self:
        """From these `rows` alone."""
        rows = rows[:: 1 + len(rows) // _MOST_FITTED]
        blocks = _blocks(database, table)
        frame, *matrices = (block[rows] for block in blocks)
        assert isinstance(frame, pl.DataFrame)
        ids = [cells.name for cells in blocks[0] if holds_ids(cells)]
        keys = [key.column for key in database.keys_of(table)]
        numbers = {}
        signed = []
        levels = {}
        dates = {}
        units = {}
        wide = [step for place, matrix in enumerate(matrices, 1) for step in fit_block(place, matrix, as_given)]
        for cells in frame:
            name = cells.name
            if name == _IDS or name in ids:
                continue
            if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                if not is_prose(cells):
                    levels[name] = _common_levels(cells)
                is_wide = name not in keys and cells.n_unique() > _MOST_LEVELS
                if is_wide and (terms := Terms.fit(cells)).terms:
                    wide.append(Encoding(terms, 0, [name]))
            elif cells.dtype.is_temporal() and database.is_dated and database.is_calendar:
                dates[name] = period_of(_as_seconds(cells.drop_nulls())) or "D"
            elif unit := _unix_unit(cells, database):
                dates[name] = "D"
                units[name] = unit
            else:
                values = _as_floats(cells)
                if len(np.unique(values[~np.isnan(values)])) == 2 and np.nanmin(values) == 0 and np.nanmax(values) == 1:
                    # So that the rows with 1 are those that are high.
                    numbers[name] = replace(Numbers.fit(values[:, None], True), center=np.zeros(1)).state()
                else:
                    numbers[name] = Numbers.fit(values[:, None], as_given).state()
                if (values < 0).any() and (values > 0).any():
                    signed.append(name)
        if _IDS in frame and not (wide or numbers or levels) and (terms := _named_often(database, table)).terms:
            wide.append(Encoding(terms, 0, [_IDS]))

        projection = None
        if wide and (x := Inputs(wide, 0, False, 1.0).encode([frame, *matrices])).shape[1] > components:
            directions = randomized_svd(x, min(components, len(rows)), n_iter=3, flip_sign=False, random_state=0)[2]
            projection = np.ascontiguousarray(directions.T)
        return cls(numbers, signed, levels, dates, units, [step.state() for step in wide], projection)

    def types(self, holds_edges: bool) -> list[tuple[str, str]]:
        """The column and detail of each flag that marks a type of row: a sign, one of a few levels, or a size."""
        few = {name: levels for name, levels in self.levels.items() if 1 < len(levels) <= _MOST_TYPES}
        signs = [(name, sign) for name in self.signed for sign in ("< 0", "> 0")]
        levels = [(name, f"= {level}") for name, levels in few.items() for level in levels]
        # An edge with a large amount is a stronger tie.
        large = [(name, _HIGH) for name in self.numbers if name not in self.signed] if holds_edges else []
        return signs + levels + large


class EncodedRows:
    """A table's rows under its encoder. Each part is worked out on first use."""

    def __init__(self, database: Database, table: str, encoder: RowEncoder) -> None:
        self.encoder = encoder
        self.times = database.kinds[table].times
        self.blocks = _blocks(database, table)
        self.steps = list(map(Encoding.from_state, encoder.wide))
        frame = self.blocks[0]
        assert isinstance(frame, pl.DataFrame)
        self.frame = frame
        if missing := [name for name in (*encoder.numbers, *encoder.levels, *encoder.dates) if name not in frame]:
            raise InputError(f"{table!r} lacks the column {missing[0]!r}, which the model was trained on.")

    @cached_property
    def fields(self) -> list[Field]:
        """All but the components."""
        return [field._replace(values=scratch.kept(field.values)) for field in self._fields()]

    def _fields(self) -> Iterator[Field]:
        for name, state in self.encoder.numbers.items():
            values = _as_floats(self.frame[name])
            numbers = Numbers.from_state(state)
            encoded = numbers.transform(values[:, None])
            is_gap = ~np.isfinite(values) | np.isin(values, [code for _, code in numbers.codes])
            yield Field(name, "", "number", np.where(is_gap, np.nan, encoded[:, 0]))
            if len(numbers.flagged):
                yield Field(name, "is empty", "flag", is_gap)
            if name in self.encoder.signed:
                yield Field(name, "< 0", "flag", ~is_gap & (values < 0))
                yield Field(name, "> 0", "flag", ~is_gap & (values > 0))
        for name, levels in self.encoder.levels.items():
            if levels:
                codes = folded(self.frame[name]).cast(pl.Enum(levels), strict=False).to_physical().to_numpy()
                yield from (Field(name, f"= {level}", "flag", codes == code) for code, level in enumerate(levels))

    def wide(self, rows: np.ndarray | slice) -> Features:
        """The wide inputs of these rows, if the encoder has any `steps`."""
        return Inputs(self.steps, 0, False, 1.0).encode([block[rows] for block in self.blocks])

    @cached_property
    def components(self) -> list[Field]:
        if not self.steps:
            return []
        projection = self.encoder.projection

        def projected(rows: slice) -> np.ndarray:
            x = self.wide(rows) if projection is None else self.wide(rows) @ projection
            return x if isinstance(x, np.ndarray) else x.toarray()

        dense = scratch.by_rows((len(self.frame), WIDE_CELLS), projected)
        by_component = scratch.by_rows(dense.T.shape, lambda run: dense[:, run].T)
        column = ", ".join(dict.fromkeys(step.columns[0] if step.columns else "features" for step in self.steps))
        return [Field(column, f"component {j + 1}", "component", values) for j, values in enumerate(by_component)]

    def flag(self, column: str, detail: str) -> np.ndarray:
        by_name = {(field.column, field.detail): field.values for field in self.fields}
        return by_name[column, ""] > 0 if detail == _HIGH else by_name[column, detail]

    def amounts(self, field: Field) -> np.ndarray:
        """A number on its own scale again, as a sum needs it, in the unit of its usual spread."""
        state = self.encoder.numbers[field.column]
        return np.sinh(field.values.astype(float)) + state["center"][0] / state["scale"][0]

    def ages(self, rows: np.ndarray, moments: np.ndarray) -> Iterator[Field]:
        """How long before a moment each date of a row lies. One that is yet to come is a gap."""
        for name in self.encoder.dates:
            yield Field(name, "age", "number", np.arcsinh(self.days_since(name, rows, moments)))

    def days_since(self, column: str, rows: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """NaN for a date that is not past. One with no time of day is past once its day, month or year is over."""
        dates = np.append(_as_seconds(self.frame[column], self.encoder.units.get(column, 1)), np.nan)[rows]
        ends = np.where(dates % DAY == 0, start_of(moments, self.encoder.dates[column]), moments)
        return np.where(dates < ends, (moments - dates) / DAY, np.nan)


def _blocks(database: Database, table: str) -> list[FeatureBlock]:
    """One frame, in which each key is a category too, and then any matrices."""
    kind = database.kinds[table]
    columns = {cells.name: cells for frame in kind.frames for cells in frame}
    for key, link in database.keys_of(table).items():
        if link.goes_up and not kind.holds_edges and (ids := database.kinds[link.parent].ids) is not None:
            columns[key.column] = scratch.kept(ids.extend_constant(None, 1)[link.rows])
    # Where nothing is dated, rows that have no columns are told apart by their ids.
    columns[_IDS] = pl.repeat(None, kind.size, eager=True) if kind.ids is None or database.is_dated else kind.ids
    return [pl.DataFrame(columns), *(block for block in kind.blocks if not isinstance(block, pl.DataFrame))]


def _as_floats(cells: pl.Series) -> np.ndarray:
    """Dates become days since 1970."""
    if cells.dtype.is_temporal():
        return cells.dt.epoch("ms").cast(pl.Float64).to_numpy() / (1000 * DAY)
    return cells.cast(pl.Float64).to_numpy()


def _as_seconds(cells: pl.Series, unit: float = 1) -> np.ndarray:
    if cells.dtype.is_temporal():
        return cells.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
    seconds = _as_floats(cells) / unit
    return np.where(seconds >= _EARLIEST_UNIX, seconds, np.nan)


def _unix_unit(cells: pl.Series, database: Database) -> float | None:
    """The unit in which numbers are Unix times: nearly all but 0 and below then lie within a year of the cases."""
    if not (database.is_dated and database.is_calendar and cells.dtype.is_numeric()):
        return None
    values = _as_floats(cells)
    values = values[values > 0]
    low = max(database.moments.min() - 365 * DAY, _EARLIEST_UNIX)
    high = database.moments.max() + 365 * DAY
    shares = {unit: np.mean((low * unit < values) & (values < high * unit)) for unit in _UNIX_UNITS if len(values)}
    return next((unit for unit, share in shares.items() if share >= 0.9), None)


def _common_levels(cells: pl.Series) -> list[str]:
    counts = folded(cells).alias("level").drop_nulls().value_counts().sort("count", "level", descending=[True, False])
    fewest = 2 if len(counts) <= _MOST_LEVELS else max(2, _RAREST_LEVEL * len(cells))
    return counts.filter(pl.col("count") >= fewest)["level"].head(_MOST_LEVELS).to_list()


def _named_often(database: Database, table: str) -> Terms:
    ids = database.kinds[table].ids
    named = [link.rows[link.rows >= 0] for link in database.links.values() if link.parent == table and link.goes_down]
    if ids is None or database.is_dated or not named:
        return Terms([], False)
    return Terms.fit(ids[np.concatenate(named)], by_word=False)
