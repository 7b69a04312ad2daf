"""Turn a table with a row for each reading, such as `time,sensor,speed`, into a column for each sensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.io.sensors.readings import Signals, holds_words
from lapwave.notes import note
from lapwave.signal.cleaning.limits import check_size
from lapwave.tables.cells.row_times import has_digits, time_columns
from lapwave.tables.ids import canonical_order, caseless_keys, count_among
from lapwave.tables.stray_rows import skip, without_stray_rows
from lapwave.tables.table import Table, named_frame
from lapwave.wording import count, listing, option

# A column names sensors if more than this share of its distinct cells are ids; the rest are then reported by name.
_KNOWN_SHARE = 0.5
# With less of the grid filled, each sensor has its own clock, and nearly all of the result would be invented.
_LEAST_FILLED = 0.2


@dataclass(frozen=True)
class LongRows:
    """A table with a row for each reading, and the same readings as the table `wide`."""

    signals: Signals
    sensor: str
    reading: str
    timing: list[str]
    wide: Signals
    sources: np.ndarray  # (sensors, times): the row of `signals` that holds each cell of `wide`, or −1

    def sources_at(self, lines: pl.Series) -> np.ndarray:
        return self.sources[:, self.wide.table.lines.search_sorted(lines).to_numpy()]


def find_long_rows(
    signals: Signals, ids: pl.Series, size: int, time: str | None, ignore: Sequence[str]
) -> LongRows | None:
    """None for a table with a column for each sensor. A bare matrix has no `ids`, but only its `size`."""
    table = signals.table
    if count_among(caseless_keys(signals.header or []), ids) or (size and len(table.columns) >= size):
        return None
    ignored = [table.require(name, "to ignore") for name in ignore]
    free = [name for name in table.columns if name not in ignored]
    timing = [table.require(time, "the time")] if time else time_columns(table, free)
    # Row numbers, and the time at which each row was logged, are not the time that sensors share.
    timing = [name for name in timing if 1.5 * table[name].n_unique() <= len(table)]
    sensor = _sensor_column(table, [name for name in free if name not in timing], timing, ids, size)
    if sensor is None or (signals.header is None and not timing):
        return None
    table = without_stray_rows(table, sensor, ids)
    # Such as totals and units.
    is_stray = table[sensor].is_null() & ~has_digits(table[timing[0] if timing else sensor])
    table = skip(table, is_stray, "stray row")
    timing = _needed(table, timing, sensor)
    keys = caseless_keys(table[sensor])
    others = [name for name in free if name not in (sensor, *timing, table.index_column)]
    if not timing and keys.is_duplicated().any():
        timing = [_shared_time(table, others, sensor)]
    reading = _reading_column(table, [name for name in others if name not in timing], sensor)
    table.check_filled(sensor, "a reading needs a sensor")
    if size and (canonical_order(keys.unique(maintain_order=True)) != np.arange(size)).any():
        raise InputError(
            f"The sensors in column {sensor!r} of {table.file} do not first appear in the order of their ids, so it is "
            "unknown which row of the matrix is whose. Put the ids above the matrix."
        )
    wide, sources = _pivot(table, sensor, reading, timing)
    note(f"{table.file} has a row for each reading: the sensor in {sensor!r} and its value in {reading!r}.")
    return LongRows(replace(signals, table=table), sensor, reading, timing, wide, sources)


def _sensor_column(table: Table, columns: list[str], timing: list[str], ids: pl.Series, size: int) -> str | None:
    def names_sensors(name: str) -> bool:
        distinct = caseless_keys(table[name].filter(table[name] != name).unique()).unique()
        if size:
            return len(distinct) == size
        return len(distinct) > 1 and count_among(distinct, ids) > _KNOWN_SHARE * len(distinct)

    # Small counts are ids by chance, but only the true column tells apart the rows of one time.
    rows = {name: table.cells.n_unique([*timing, name]) for name in columns if names_sensors(name)}
    return max(rows, key=rows.__getitem__, default=None)


def _needed(table: Table, timing: list[str], sensor: str) -> list[str]:
    """Those of `timing` that tell a sensor's rows apart, or that the sensors share, as today's date is by its hours.

    A column `t` beside a date is a temperature.
    """
    distinct = table.cells.n_unique([sensor, *timing])
    for name in reversed(timing):
        rest = [other for other in timing if other != name]
        if not rest or table.cells.n_unique(rest) == table.cells.n_unique(timing):
            continue
        # A few times may stand twice.
        if table.cells.n_unique([sensor, *rest]) > 0.95 * distinct:
            timing = rest
    return timing


def _shared_time(table: Table, columns: list[str], sensor: str) -> str:
    """The column whose cells recur, but only once for each sensor."""
    for name in columns:
        if 1.5 * table[name].n_unique() <= len(table) == table.cells.n_unique([name, sensor]):
            return name
    raise InputError(
        f"{table.file} has several rows for each sensor in {sensor!r}, but no column of times that the sensors share. "
        f"Add one, or round the times to a common step and name the column with {option('time')}."
    )


def _reading_column(table: Table, columns: list[str], sensor: str) -> str:
    numeric = [name for name in columns if table[name].count() and not holds_words(table[name])]
    # What never changes for a sensor, such as its latitude, describes it.
    changing = [name for name in numeric if table.cells.n_unique([sensor, name]) > table[sensor].n_unique()]
    if len(found := changing or numeric) == 1:
        return found[0]
    choice = f"Take one of {listing(found)} at a time: pass the others to {option('ignore')}."
    advice = choice if found else "None has numbers."
    raise InputError(f"{table.file} names a sensor in each row, so one column must hold the readings. {advice}")


def _pivot(table: Table, sensor: str, reading: str, timing: list[str]) -> tuple[Signals, np.ndarray]:
    """Times and sensors keep the order in which they first appear. A second reading at a time makes a second row."""
    keys = pl.DataFrame([caseless_keys(table[sensor]).alias(sensor), *(table[name] for name in timing)])
    repeat = pl.int_range(pl.len()).over(keys.columns).alias(" repeat")  # Names are trimmed, so this one is free.
    keys = keys.with_columns(repeat).with_row_index(" row")
    first = pl.col(" row").min()
    first_of_sensor, sensors = np.unique(keys.select(first.over(sensor)).to_series(), return_inverse=True)
    first_of_time, times = np.unique(keys.select(first.over(*timing, " repeat")).to_series(), return_inverse=True)
    cells = len(first_of_sensor) * len(first_of_time)
    if len(table) < _LEAST_FILLED * cells:
        raise InputError(
            f"{table.file} has {count(len(table), 'reading')} of {count(len(first_of_sensor), 'sensor')} at "
            f"{count(len(first_of_time), 'time')}, so few share a time. Round the times to a common step."
        )
    check_size(table.file, cells)
    sources = np.full((len(first_of_sensor), len(first_of_time)), -1)
    sources[sensors, times] = np.arange(len(table))
    readings = table[reading].extend_constant(None, 1)  # Position −1 is a gap.
    header = [*timing, *table[sensor].gather(first_of_sensor)]
    columns = [*(table[name].gather(first_of_time) for name in timing), *map(readings.gather, sources)]
    frame = named_frame(header, columns)
    return Signals(
        replace(table, cells=frame, lines=table.lines.gather(first_of_time), has_names=True), header
    ), sources
