"""Give a table of readings other values, in the form and the types in which the user wrote it."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.io.sensors.long_rows import LongRows
from lapwave.io.sensors.sensor_tables import SensorTables
from lapwave.tables.formats.parquet import is_parquet, read_stored
from lapwave.tables.layout import NUMBER
from lapwave.tables.table import column_names, named_frame

# With a sign in front, a spreadsheet would take it for a formula.
_GROUPED_NUMBER = r"^[1-9][\d, ']*(\.\d+)?$"


def rewritten(tables: SensorTables, values: np.ndarray, as_text: bool) -> pl.DataFrame:
    """The user's table with `values`, which are shaped as `readings`, in the sensors' columns."""
    places = np.ix_(np.fromiter(tables.columns.values(), int), tables.rows)
    originals = [tables.table[name] for name in tables.columns]
    columns = _as_columns(values[places], (values == tables.readings)[places], originals, as_text)
    cleaned = dict(zip(tables.columns, columns, strict=True))
    frame = pl.DataFrame([cleaned.get(cells.name, cells) for cells in tables.table.cells])
    lines = tables.table.lines
    numeric: Collection[str] = tables.columns
    header = tables.header
    if long := tables.long_rows:
        frame = _restored(long, frame, lines, (header or [])[len(long.timing) :])
        lines = long.signals.table.lines
        numeric = [long.reading]
        header = long.signals.header
    if not as_text and is_parquet(path := Path(tables.table.file)):
        original = read_stored(path)[lines - 1]
        frame = _with_types_of(frame, _lengthened(long, original, frame) if long else original, numeric)
    if header and len(set(header)) == len(header):
        frame.columns = header
    return frame


def _as_columns(values: np.ndarray, kept: np.ndarray, originals: Sequence[pl.Series], as_text: bool) -> list[pl.Series]:
    """A column for each row of `values`. Estimates are rounded to five digits of their sensor's spread.

    Cells that are `kept` stay as they were typed in `originals`, unless only the reader could make sense of them.
    """
    # The median distance, since one wild reading would round all of its sensor's estimates to 0.
    rows = values if values.shape[1] > 1 else values.T
    distances = np.sort(abs(rows - np.median(rows, axis=1, keepdims=True)), axis=1)
    middles = rows.shape[1] - 1 - np.count_nonzero(distances, axis=1, keepdims=True) // 2
    spreads = np.take_along_axis(distances, middles, axis=1)
    units = 10.0 ** np.clip(4 - np.floor(np.log10(np.where(spreads > 0, spreads, 1e-8))), 0, 22)
    cells = pl.Series(np.where(kept, values, (values * units).round() / units + 0.0).ravel())
    if as_text:
        typed = pl.concat(originals, rechunk=True)
        ungrouped = typed.str.replace_all(r"[, ']", "")
        is_plain = typed.str.contains(f"{NUMBER.pattern}|{_GROUPED_NUMBER}")
        is_same = is_plain & (ungrouped.cast(pl.Float64, strict=False) == cells)
        cells = typed.zip_with((is_same & pl.Series(kept.ravel())).fill_null(False), cells.cast(pl.String))
        if len(values) > values.shape[1]:
            cells = cells.cast(pl.Categorical)  # The writer searches each text column for formulas, at 1 ms a column.
    length = values.shape[1]
    return [cells.slice(index * length, length).alias(column.name) for index, column in enumerate(originals)]


def _restored(long: LongRows, wide: pl.DataFrame, lines: pl.Series, names: Sequence[str]) -> pl.DataFrame:
    """The user's rows with the readings in `wide`, and then a row for each of its cells that had none.

    `lines` says which rows of `long.wide` these are. `names` are the sensors in its last columns.
    """
    rows = long.signals.table.cells
    sources = np.full((len(names), len(wide)), -1)
    sources[: len(long.sources)] = long.sources_at(lines)
    readings = pl.concat(wide.get_columns()[-len(names) :], rechunk=True).alias(long.reading)
    cells = np.flatnonzero(sources >= 0)
    cells = cells[sources.flat[cells].argsort()]
    given = rows[sources.flat[cells]].with_columns(readings.gather(cells))

    # A time that stands twice, as when clocks go back, is not owed twice by every sensor.
    is_first = wide.select(pl.struct(long.timing).is_first_distinct()).to_numpy() if long.timing else True
    times, sensors = np.nonzero((sources < 0).T & is_first)
    added = pl.DataFrame(
        [
            *(wide[name].gather(times) for name in long.timing),
            pl.Series(long.sensor, names).gather(sensors),
            readings.gather(sensors * len(wide) + times),
        ]
    )
    return pl.concat([given, added], how="diagonal")


def _lengthened(long: LongRows, typed: pl.DataFrame, restored: pl.DataFrame) -> pl.DataFrame:
    """The user's table in its own types, with the times and sensors of the rows that `restored` adds."""
    typed = named_frame(typed.columns, typed)
    text = long.signals.table
    added = restored[len(text) :]
    # Text cannot be cast back to every type of time, so times are looked up.
    columns = [added[long.sensor].cast(typed[long.sensor].dtype, strict=False)]
    for name in long.timing:
        firsts = text[name].arg_unique()
        rows = added[name].replace_strict(text[name].gather(firsts), firsts, return_dtype=pl.UInt32)
        columns.append(typed[name].gather(rows))
    return pl.concat([typed, pl.DataFrame(columns)], how="diagonal")


def _with_types_of(frame: pl.DataFrame, original: pl.DataFrame, sensors: Collection[str]) -> pl.DataFrame:
    """Copied columns as they came, and sensors in their floating type. Integers could not hold the estimates."""
    originals = dict(zip(column_names(original.columns), original, strict=True))
    return frame.with_columns(
        frame[name].cast(cells.dtype) if name in sensors else cells.alias(name)
        for name, cells in originals.items()
        if name in frame and (name not in sensors or cells.dtype.is_float())
    )
