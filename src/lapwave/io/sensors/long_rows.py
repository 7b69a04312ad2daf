"""Turn a table with a row for each reading, such as `time,sensor,speed`, into a column for each sensor, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lapwave.errors import InputError
from lapwave.io.sensors.readings import Sheet, holds_words, sensor_keys
from lapwave.notes import note
from lapwave.signal.cleaning.limits import check_size
from lapwave.tables.cells.times import time_columns
from lapwave.tables.ids import canonical_order
from lapwave.tables.table import Table, column_names
from lapwave.wording import count, listing, option

# A column names sensors if this share of its distinct cells are ids; the rest are then reported by name.
_KNOWN_SHARE = 0.8
# With less of the grid filled, each sensor has its own clock, and nearly all of the result would be invented.
_LEAST_FILLED = 0.2


@dataclass(frozen=True)
class LongRows:
    """A table with a row for each reading, and the same readings as the table `wide`."""

    sheet: Sheet
    sensor: str
    reading: str
    timing: list[str]
    wide: Sheet
    sources: np.ndarray  # (sensors, times): the row of `sheet` that holds each cell of `wide`, or −1

    def restored(self, wide: pl.DataFrame, lines: pl.Series, names: Sequence[str]) -> pl.DataFrame:
        """The user's rows with the readings in `wide`, and then a row for each of its cells that had none.

        `lines` says which rows of `self.wide` these are. `names` are the sensors in its last columns.
        """
        rows = self.sheet.table.cells
        sources = np.full((len(names), len(wide)), -1)
        sources[: len(self.sources)] = self.sources_at(lines)
        readings = pl.concat(wide.get_columns()[-len(names) :], rechunk=True).alias(self.reading)
        cells = np.flatnonzero(sources >= 0)
        cells = cells[sources.flat[cells].argsort()]
        given = rows[sources.flat[cells]].with_columns(readings.gather(cells))

        # A time that stands twice, as when clocks go back, is not owed twice by every sensor.
        is_first = wide.select(pl.struct(self.timing).is_first_distinct()).to_numpy() if self.timing else True
        times, sensors = np.nonzero((sources < 0).T & is_first)
        added = pl.DataFrame(
            [
                *(wide[name].gather(times) for name in self.timing),
                pl.Series(self.sensor, names).gather(sensors),
                readings.gather(sensors * len(wide) + times),
            ]
        )
        return pl.concat([given, added], how="diagonal")

    def sources_at(self, lines: pl.Series) -> np.ndarray:
        return self.sources[:, self.wide.table.lines.search_sorted(lines).to_numpy()]

    def lengthened(self, typed: pl.DataFrame, restored: pl.DataFrame) -> pl.DataFrame:
        """The user's table in its own types, with the times and sensors of the rows that `restored` adds."""
        typed = typed.rename(dict(zip(typed.columns, column_names(typed.columns), strict=True)))
        text = self.sheet.table
        added = restored[len(text) :]
        # Text cannot be cast back to every type of time, so times are looked up.
        columns = [added[self.sensor].cast(typed[self.sensor].dtype, strict=False)]
        for name in self.timing:
            firsts = text[name].arg_unique()
            columns.append(
                typed[name].gather(
                    added[name].replace_strict(text[name].gather(firsts), firsts, return_dtype=pl.UInt32)
                )
            )
        return pl.concat([typed, pl.DataFrame(columns)], how="diagonal")


def find_long_rows(sheet: Sheet, ids: pl.Series, size: int, time: str | None, ignore: Sequence[str]) -> LongRows | None:
    """None for a table with a column for each sensor. A bare matrix has no `ids`, but only its `size`."""
    table = sheet.table
    if sensor_keys(sheet.header or []).is_in(ids.implode()).any() or (size and len(table.columns) >= size):
        return None
    ignored = [table.require(name, "to ignore") for name in ignore]
    free = [name for name in table.columns if name not in ignored]
    timing = [table.require(time, "the time")] if time else time_columns(table, free)
    # Row numbers, and the time at which each row was logged, are not the time that sensors share.
    timing = [name for name in timing if 1.5 * table[name].n_unique() <= len(table)]
    sensor = _sensor_column(table, [name for name in free if name not in timing], timing, ids, size)
    if sensor is None or (sheet.header is None and not timing):
        return None
    table = _without_stray_rows(table, sensor, timing)
    timing = _needed(table, timing, sensor)
    keys = sensor_keys(table[sensor])
    others = [name for name in free if name not in (sensor, *timing, table.index_column)]
    if not timing and keys.is_duplicated().any():
        timing = [_shared_time(table, others, sensor)]
    reading = _reading_column(table, [name for name in others if name not in timing], sensor)
    if keys.has_nulls():
        raise InputError(f"{table.first(sensor, keys.is_null())}, but a reading needs a sensor. Fill or remove it.")
    if size and (canonical_order(keys.unique(maintain_order=True)) != np.arange(size)).any():
        raise InputError(
            f"The sensors in column {sensor!r} of {table.file} do not first appear in the order of their ids, so it is "
            "unknown which row of the matrix is whose. Put the ids above the matrix."
        )
    wide, sources = _pivot(table, sensor, reading, timing)
    note(f"{table.file} has a row for each reading: the sensor in {sensor!r} and its value in {reading!r}.")
    return LongRows(replace(sheet, table=table), sensor, reading, timing, wide, sources)


def _sensor_column(table: Table, columns: list[str], timing: list[str], ids: pl.Series, size: int) -> str | None:
    def names_sensors(name: str) -> bool:
        distinct = sensor_keys(table[name].filter(table[name] != name).unique()).unique()
        if size:
            return len(distinct) == size
        return len(distinct) > 1 and distinct.is_in(ids.implode()).sum() >= _KNOWN_SHARE * len(distinct)

    # Small counts are ids by chance, but only the true column tells apart the rows of one time.
    rows = {name: table.cells.n_unique([*timing, name]) for name in columns if names_sensors(name)}
    return max(rows, key=rows.__getitem__, default=None)


def _without_stray_rows(table: Table, sensor: str, timing: list[str]) -> Table:
    """Drop copies of the header, and rows with neither sensor nor time, such as totals and units."""
    is_stray = table[sensor].is_null()
    if timing:
        is_stray &= ~table[timing[0]].str.contains(r"\d").fill_null(False)
    is_stray |= table[sensor].eq_missing(sensor)
    if is_stray.any():
        note(f"{table.where(is_stray.arg_true()[0])}: skipped this and any other row that names no sensor.")
    return table.filter(~is_stray)


def _needed(table: Table, timing: list[str], sensor: str) -> list[str]:
    """Those of `timing` that tell a sensor's rows apart. A column `t` beside a date is a temperature."""
    distinct = table.cells.n_unique([sensor, *timing])
    for name in reversed(timing):
        rest = [other for other in timing if other != name]
        # A few times may stand twice.
        if rest and table.cells.n_unique([sensor, *rest]) > 0.95 * distinct:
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
    advice = (
        f"Clean one of {listing(found)} at a time: pass the others to {option('ignore')}."
        if found
        else "None has numbers."
    )
    raise InputError(f"{table.file} names a sensor in each row, so one column must hold the readings. {advice}")


def _pivot(table: Table, sensor: str, reading: str, timing: list[str]) -> tuple[Sheet, np.ndarray]:
    """Times and sensors keep the order in which they first appear. A second reading at a time makes a second row."""
    keys = pl.DataFrame([sensor_keys(table[sensor]).alias(sensor), *(table[name] for name in timing)])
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
    frame = pl.DataFrame(dict(zip(column_names(header), columns, strict=True)))
    return Sheet(replace(table, cells=frame, lines=table.lines.gather(first_of_time), has_names=True), header), sources
