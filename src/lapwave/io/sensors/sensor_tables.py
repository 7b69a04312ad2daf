"""From a signals table and a table of coordinates or edges to readings on a network, and back."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.sensors.long_rows import LongRows, find_long_rows
from lapwave.io.sensors.readings import FIGURE, Sheet, as_columns, holds_words, read_readings, read_sheet, sensor_keys
from lapwave.io.sensors.relations import Connections, Coordinates, bare_matrix_size, possible_ids
from lapwave.notes import note
from lapwave.signal import Locations
from lapwave.tables.cells.numbers import without_gaps
from lapwave.tables.cells.times import read_times, time_columns
from lapwave.tables.formats.parquet import PARQUET
from lapwave.tables.ids import canonical_order, locate
from lapwave.tables.readers import extension, read_table
from lapwave.tables.table import Table, column_names
from lapwave.wording import count, listing, option


@dataclass(frozen=True)
class SensorFiles:
    """Where the tables are, and what the user says about them."""

    signals: Path
    edges: Path | None = None
    coordinates: Path | None = None
    time: str | None = None
    ignore: Sequence[str] = ()
    missing: Sequence[str] = ()
    add_sensors: bool = False
    endpoints: tuple[str, str] | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class SensorTables:
    """Sensors are in the order of their ids and rows in that of time, so no result depends on the files' order."""

    network: Graph | Locations
    readings: np.ndarray  # (sensors, times)
    times: np.ndarray
    ids: list[str]
    columns: dict[str, int]  # the sensor in each column of `table` that holds one
    rows: np.ndarray  # the time of each row of `table`, as a position in `times`
    time_column: str | None
    table: Table
    header: list[str] | None
    long_rows: LongRows | None = None  # the user's table, if `table` was pivoted from it

    def rewritten(self, values: np.ndarray, as_text: bool) -> pl.DataFrame:
        """The user's table with `values`, which are shaped as `readings`, in the sensors' columns."""
        places = np.ix_(np.fromiter(self.columns.values(), int), self.rows)
        originals = [self.table[name] for name in self.columns]
        columns = as_columns(values[places], (values == self.readings)[places], originals, as_text)
        cleaned = dict(zip(self.columns, columns, strict=True))
        frame = pl.DataFrame([cleaned.get(cells.name, cells) for cells in self.table.cells])
        lines = self.table.lines
        numeric: Collection[str] = self.columns
        header = self.header
        if long := self.long_rows:
            frame = long.restored(frame, lines, (header or [])[len(long.timing) :])
            lines = long.sheet.table.lines
            numeric = [long.reading]
            header = long.sheet.header
        if not as_text and extension(path := Path(self.table.file)) in PARQUET:
            original = pl.read_parquet(path, glob=False)[lines - 1]
            frame = _with_types_of(frame, long.lengthened(original, frame) if long else original, numeric)
        if header and len(set(header)) == len(header):
            frame.columns = header
        return frame

    @property
    def has_header(self) -> bool:
        return (self.long_rows.sheet.header if self.long_rows else self.header) is not None

    def lines_of(self, sensors: np.ndarray, rows: np.ndarray) -> pl.Series:
        """The line of the user's file that holds each of these sensors' readings in these rows of `table`."""
        if not (long := self.long_rows):
            return self.table.lines.gather(rows)
        columns = np.zeros(len(self.ids), int)
        columns[list(self.columns.values())] = np.arange(len(self.columns))
        return long.sheet.table.lines.gather(long.sources_at(self.table.lines)[columns[sensors], rows])


def read_sensor_tables(files: SensorFiles, rules: Rules) -> SensorTables:
    source = files.coordinates or files.edges
    if source is None or (files.coordinates and files.edges):
        raise InputError(f"Say how the sensors are related, with either {option('coordinates')} or {option('edges')}.")
    if files.coordinates and (files.endpoints or rules.weight):
        raise InputError(
            f"{option('endpoints')} and {option('weight')} name columns of {option('edges')}. "
            f"With {option('coordinates')}, leave them out."
        )
    relations = read_table(source, files.encoding)
    keys = possible_ids(relations)
    sheet = read_sheet(files.signals, files.encoding, keys)
    if files.coordinates or abs(len(relations.columns) - len(relations)) > 1:
        # Both tables may have a column named `sensor`. Only above a matrix are the names ids.
        keys = keys.filter(~keys.is_in(sensor_keys(relations.columns).implode()))
    size = bare_matrix_size(relations) if files.edges else 0
    if long := find_long_rows(sheet, keys, size, files.time, files.ignore):
        sheet = long.wide
        files = replace(files, time=next(iter(long.timing), None), ignore=())
    header = sensor_keys(sheet.header or [])
    network = (
        Coordinates.read(relations, header, rules.decimal)
        if files.coordinates
        else Connections.read(relations, header, files.endpoints, rules)
    )
    table = sheet.table
    timing = [table.require(files.time, "the time")] if files.time else []
    ignored = {*timing, *(table.require(name, "to ignore") for name in files.ignore)}
    places = _match(sheet, network, ignored, source)
    if long and (strangers := [name for name in table.columns[len(long.timing) :] if name not in places]):
        raise InputError(
            f"{source} has no sensor {listing(strangers, 4)}. Add it, or remove its rows from {table.file}."
        )
    others = [name for name in table.columns if name not in places and name not in ignored]
    timing += time_columns(table, others)
    if copied := [name for name in others if name not in timing]:
        note(f"Columns that hold no sensor, and are copied as they are: {listing(copied)}.")

    table = _without_stray_rows(table, timing, list(places))
    times = read_times(table, timing, rules.date_order, rules.decimal)
    values = read_readings(table, list(places), files.missing, rules.decimal)
    note(f"Read {count(len(places), 'sensor')} at {count(len(table), 'time')} from {table.file}.")

    absent = [] if network.ids is None else np.setdiff1d(np.arange(len(network.ids)), list(places.values())).tolist()
    extra = [] if network.ids is None else network.ids.gather(absent).to_list()
    if absent and not files.add_sensors:
        note(
            f"{source} also has {listing(extra, 4)}. "
            f"To fill sensors that have no column, pass {option('add_sensors', True)}."
        )
        if files.coordinates:  # In a graph they stay, since they may be what joins the others.
            absent, extra = [], []
    ids, chosen = [*places, *extra], np.array([*places.values(), *absent])
    order = canonical_order(sensor_keys(ids)) if network.ids is not None else np.arange(len(ids))
    readings = np.vstack([values, np.full((len(absent), len(table)), np.nan)])[np.ix_(order, times.argsort())]
    columns = dict(zip(ids if files.add_sensors else places, order.argsort().tolist(), strict=False))
    if files.add_sensors and extra:
        table = replace(table, cells=table.cells.with_columns(pl.lit(None, pl.String).alias(name) for name in extra))
    return SensorTables(
        network=network.among(chosen[order]),
        readings=readings,
        times=np.sort(times),
        ids=[ids[index] for index in order],
        columns=columns,
        rows=times.argsort().argsort(),
        time_column=next(iter(timing), None),
        table=table,
        header=sheet.header and sheet.header + (extra if files.add_sensors else []),
        long_rows=long,
    )


def _with_types_of(frame: pl.DataFrame, original: pl.DataFrame, sensors: Collection[str]) -> pl.DataFrame:
    """Copied columns as they came, and sensors in their floating type. Integers could not hold the estimates."""
    originals = dict(zip(column_names(original.columns), original, strict=True))
    return frame.with_columns(
        frame[name].cast(cells.dtype) if name in sensors else cells.alias(name)
        for name, cells in originals.items()
        if name in frame and (name not in sensors or cells.dtype.is_float())
    )


def _match(sheet: Sheet, network: Coordinates | Connections, ignored: set[str], source: Path) -> dict[str, int]:
    """The columns that hold sensors, each with its position in the network, or −1 for one that has no edges."""
    table, free = sheet.table, [name for name in sheet.table.columns if name not in ignored]
    if sheet.header is None or network.ids is None:
        size = len(network.ids) if isinstance(network, Coordinates) else network.adjacency.shape[0]
        spare = time_columns(table, free[:2])[: max(len(free) - size, 0)]
        free = [name for name in free if name not in spare]
        if isinstance(network, Connections) and network.ids is not None:
            raise InputError(f"{table.file} has no header that names the sensors of {source}. Add one.")
        if len(free) != size:
            raise InputError(
                f"{table.file} has {count(len(free), 'column')} for the {count(size, 'sensor')} of {source}, and no "
                f"ids to match them by. Name the sensors in both, "
                f"or name other columns with {option('time')} or {option('ignore')}."
            )
        note(f"Matched the columns of {table.file} with the sensors of {source} in order.")
        return dict(zip(free, range(size), strict=True))

    keys, known = sensor_keys(sheet.header), sensor_keys(network.ids)
    for cells, file in ((keys.filter(keys.is_in(known.implode())), table.file), (known, source)):
        if cells.is_duplicated().any():
            twice = cells.filter(cells.is_duplicated())[0]
            raise InputError(f"{file} names the sensor {twice!r} twice, letter case aside. Rename or remove one.")
    found = dict(zip(table.columns, locate(keys, known).tolist(), strict=True))
    if all(found[name] < 0 for name in free):
        raise InputError(
            f"No column of {table.file} ({listing(free, 4)}) is named after a sensor in {source} "
            f"({listing(network.ids.to_list(), 4)}). The table needs a column for each sensor and a row for each time."
        )
    unknown = [name for name in free if found[name] < 0]
    times = set(time_columns(table, unknown))
    unknown = [name for name in unknown if name not in times and not holds_words(table[name])]
    if unknown and isinstance(network, Coordinates):
        raise InputError(
            f"{source} has no coordinates for {listing(unknown, 4)} in {table.file}. Add them, or name such a column "
            f"with {option('time')} or {option('ignore')}."
        )
    if unknown:
        note(f"No edge names {listing(unknown, 4)}. If such a column is no sensor, pass it to {option('ignore')}.")
    isolated = set(unknown)
    return {name: found[name] for name in free if found[name] >= 0 or name in isolated}


def _without_stray_rows(table: Table, timing: Sequence[str], sensors: Sequence[str]) -> Table:
    """Drop copies of the header, totals and footnotes and, where rows have times, empty rows and rows of units."""
    first, keep = table.cells.to_series(), np.ones(len(table), bool)
    if first.name not in sensors and re.fullmatch(r"(?i)(grand )?totals?:?|sum|mean|average", first[-1] or ""):
        keep[-1] = False
    has_word = without_gaps(first).str.contains(r"\p{L}{3}").fill_null(False).to_numpy()
    if table.cells.width > 1 and 2 * has_word.sum() < len(table):
        is_alone = table.cells[:, 1:].select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        keep &= ~(has_word & np.minimum.accumulate(is_alone[::-1])[::-1])
    if table.has_names:
        is_header = (table[sensors[0]] == sensors[0]) & (table[sensors[-1]] == sensors[-1])
        keep &= ~is_header.fill_null(False).to_numpy() | (len(sensors) == 1)
    if not keep.all():
        note(f"{table.where(int(keep.argmin()))}: skipped this and any other row of totals, names or notes.")
    if timing and 0 < (timeless := ~table[timing[0]].str.contains(r"\d").fill_null(False)).sum() < len(table):
        has_figure = table.cells.filter(timeless).select(pl.any_horizontal(pl.all().str.contains(FIGURE)))
        keep[timeless.to_numpy()] &= has_figure.to_series().fill_null(False).to_numpy()
    if not keep.any():
        raise InputError(f"{table.file} has no rows of data.")
    return table if keep.all() else table.filter(pl.Series(keep))
