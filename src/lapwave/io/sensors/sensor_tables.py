"""From a signals table and a table of coordinates or edges to readings on a network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.edges.edge_tables import open_edges
from lapwave.io.sensors.long_rows import LongRows, find_long_rows
from lapwave.io.sensors.readings import Signals, holds_words, read_readings, read_signals
from lapwave.io.sensors.relations import Connections, Coordinates, bare_matrix_size, is_square, possible_ids
from lapwave.notes import note
from lapwave.signal import Locations
from lapwave.tables.cells.dates import date_order
from lapwave.tables.cells.numbers import without_gaps
from lapwave.tables.cells.row_times import has_digits, read_times, time_columns
from lapwave.tables.ids import canonical_order, caseless_keys, locate
from lapwave.tables.layout import FIGURE_START
from lapwave.tables.readers import read_table
from lapwave.tables.stray_rows import repeated_headers, skip, without_headers, without_stray_rows
from lapwave.tables.table import Table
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

    geometry: Graph | Locations
    readings: np.ndarray  # (sensors, times)
    times: np.ndarray
    ids: list[str]
    columns: dict[str, int]  # the sensor in each column of `table` that holds one
    rows: np.ndarray  # the time of each row of `table`, as a position in `times`
    time_column: str | None
    table: Table
    header: list[str] | None
    long_rows: LongRows | None = None  # the user's table, if `table` was pivoted from it
    dating: str | None = None  # the column that gave the `times`, unless they only count the rows
    are_dates: bool = False  # whether the `times` are milliseconds since 1970
    date_order: str | None = None  # how the dates were read, if that mattered
    has_ids: bool = True  # whether sensors were matched by id, and not in order

    @property
    def has_header(self) -> bool:
        return (self.long_rows.signals.header if self.long_rows else self.header) is not None

    def lines_of(self, sensors: np.ndarray, rows: np.ndarray) -> pl.Series:
        """The line of the user's file that holds each of these sensors' readings in these rows of `table`."""
        if not (long := self.long_rows):
            return self.table.lines.gather(rows)
        columns = np.zeros(len(self.ids), int)
        columns[list(self.columns.values())] = np.arange(len(self.columns))
        return long.signals.table.lines.gather(long.sources_at(self.table.lines)[columns[sensors], rows])


def read_sensor_tables(files: SensorFiles, rules: Rules, is_filling: bool = True) -> SensorTables:
    """`is_filling` says whether the table will be written again, which words some notes."""
    source = files.coordinates or files.edges
    if source is None or (files.coordinates and files.edges):
        raise InputError(f"Say how the sensors are related, with either {option('coordinates')} or {option('edges')}.")
    if files.coordinates and (files.endpoints or rules.weight):
        raise InputError(
            f"{option('endpoints')} and {option('weight')} name columns of {option('edges')}. "
            f"With {option('coordinates')}, leave them out."
        )
    if files.edges:
        relations = open_edges(source, files.encoding, rules, bool(files.endpoints))
    else:
        relations = read_table(source, files.encoding)
    keys = possible_ids(relations)
    signals = read_signals(files.signals, files.encoding, keys)
    if files.coordinates or not is_square(relations):
        # Both tables may have a column named `sensor`. Only above a matrix are the names ids.
        keys = keys.filter(~keys.is_in(caseless_keys(relations.columns).implode()))
    size = bare_matrix_size(relations) if files.edges else 0
    long = find_long_rows(signals, keys, size, files.time, files.ignore)
    signals = long.wide if long else signals
    header = caseless_keys(signals.header or [])
    geometry = (
        Coordinates.read(relations, header, rules.decimal)
        if files.coordinates
        else Connections.read(relations, header, files.endpoints, rules)
    )
    return _placed(signals, long, geometry, source, files, rules, is_filling)


def read_for_graph(files: SensorFiles, rules: Rules, known: Connections, source: Path) -> SensorTables:
    """Read the signals alone, for sensors whose relations are `known` from the `source`."""
    keys = caseless_keys([] if known.ids is None else known.ids)
    signals = read_signals(files.signals, files.encoding, keys)
    size = known.adjacency.shape[0] if known.ids is None else 0
    long = find_long_rows(signals, keys, size, files.time, files.ignore)
    return _placed(long.wide if long else signals, long, known, source, files, rules, is_filling=False)


def _placed(
    signals: Signals,
    long: LongRows | None,
    geometry: Coordinates | Connections,
    source: Path,
    files: SensorFiles,
    rules: Rules,
    is_filling: bool,
) -> SensorTables:
    if long:
        files = replace(files, time=next(iter(long.timing), None), ignore=())
    table = signals.table
    timing = [table.require(files.time, "the time")] if files.time else []
    ignored = {*timing, *(table.require(name, "to ignore") for name in files.ignore)}
    places = _match(signals, geometry, ignored, source)
    if long and (strangers := [name for name in table.columns[len(long.timing) :] if name not in places]):
        raise InputError(
            f"{source} has no sensor {listing(strangers, 4)}. Add it, or remove its rows from {table.file}."
        )
    others = [name for name in table.columns if name not in places and name not in ignored]
    timing += time_columns(table, others)
    if copied := [name for name in others if name not in timing]:
        fate = "copied as they are" if is_filling else "left out"
        note(f"Columns that hold no sensor, and are {fate}: {listing(copied)}.")

    table = _only_times(table, timing, list(places))
    for_absent = " To fill them, add empty rows." if is_filling else " They count as gaps."
    times, dating, are_dates = read_times(table, timing, rules.date_order, rules.decimal, for_absent)
    values = read_readings(table, list(places), files.missing, rules.decimal)
    note(f"Read {count(len(places), 'sensor')} at {count(len(table), 'time')} from {table.file}.")

    known = [] if geometry.ids is None else geometry.ids.to_list()
    absent = sorted(set(range(len(known))).difference(places.values()))
    if absent and not files.add_sensors:
        advice = f" To fill sensors that have no column, pass {option('add_sensors', True)}." if is_filling else ""
        note(f"{source} also has {listing([known[place] for place in absent], 4)}.{advice}")
        if files.coordinates:  # In a graph they stay, since they may be what joins the others.
            absent = []
    extra = [known[place] for place in absent]
    ids = [*places, *extra]
    chosen = np.array([*places.values(), *absent])
    order = canonical_order(caseless_keys(ids)) if geometry.ids is not None else np.arange(len(ids))
    readings = np.vstack([values, np.full((len(absent), len(table)), np.nan)])[np.ix_(order, times.argsort())]
    columns = dict(zip(ids if files.add_sensors else places, order.argsort().tolist(), strict=False))
    if files.add_sensors and extra:
        table = replace(table, cells=table.cells.with_columns(pl.lit(None, pl.String).alias(name) for name in extra))
    return SensorTables(
        geometry=geometry.among(chosen[order]),
        readings=readings,
        times=np.sort(times),
        ids=[ids[index] for index in order],
        columns=columns,
        rows=times.argsort().argsort(),
        time_column=next(iter(timing), None),
        table=table,
        header=signals.header and signals.header + (extra if files.add_sensors else []),
        long_rows=long,
        dating=dating,
        are_dates=are_dates,
        date_order=date_order(table, dating, rules.date_order) if dating and are_dates else None,
        has_ids=geometry.ids is not None and signals.header is not None,
    )


def _match(signals: Signals, geometry: Coordinates | Connections, ignored: set[str], source: Path) -> dict[str, int]:
    """The columns that hold sensors, each with its position among the relations, or −1 for one that has no edges."""
    table = signals.table
    free = [name for name in table.columns if name not in ignored]
    if signals.header is None or geometry.ids is None:
        size = len(geometry.ids) if isinstance(geometry, Coordinates) else geometry.adjacency.shape[0]
        spare = time_columns(table, free[:2])[: max(len(free) - size, 0)]
        free = [name for name in free if name not in spare]
        if isinstance(geometry, Connections) and geometry.ids is not None:
            raise InputError(f"{table.file} has no header that names the sensors of {source}. Add one.")
        if len(free) != size:
            raise InputError(
                f"{table.file} has {count(len(free), 'column')} for the {count(size, 'sensor')} of {source}, and no "
                f"ids to match them by. Name the sensors in both, "
                f"or name other columns with {option('time')} or {option('ignore')}."
            )
        note(f"Matched the columns of {table.file} with the sensors of {source} in order.")
        return dict(zip(free, range(size), strict=True))

    keys = caseless_keys(signals.header)
    known = caseless_keys(geometry.ids)
    for cells, file in ((keys.filter(keys.is_in(known.implode())), table.file), (known, source)):
        if cells.is_duplicated().any():
            twice = cells.filter(cells.is_duplicated())[0]
            raise InputError(f"{file} names the sensor {twice!r} twice, letter case aside. Rename or remove one.")
    found = dict(zip(table.columns, locate(keys, known).tolist(), strict=True))
    if all(found[name] < 0 for name in free):
        raise InputError(
            f"No column of {table.file} ({listing(free, 4)}) is named after a sensor in {source} "
            f"({listing(geometry.ids.to_list(), 4)}). The table needs a column for each sensor and a row for each "
            "time, or a column of those ids and a row for each reading."
        )
    unknown = [name for name in free if found[name] < 0]
    times = set(time_columns(table, unknown))
    unknown = [name for name in unknown if name not in times and not holds_words(table[name])]
    if unknown and isinstance(geometry, Coordinates):
        raise InputError(
            f"{source} has no coordinates for {listing(unknown, 4)} in {table.file}. Add them, or name such a column "
            f"with {option('time')} or {option('ignore')}."
        )
    if unknown:
        ways = f"{option('time')} or {option('ignore')}"
        note(f"No edge names {listing(unknown, 4)}. If such a column is no sensor, pass it to {ways}.")
    isolated = set(unknown)
    return {name: found[name] for name in free if found[name] >= 0 or name in isolated}


def _only_times(table: Table, timing: Sequence[str], sensors: Sequence[str]) -> Table:
    """Drop repeated headers, totals and footnotes and, where rows have times, empty rows and rows of units."""
    first = table.columns[0]
    if first not in sensors:
        table = without_stray_rows(table, first)
    elif len(sensors) > 1:
        table = without_headers(table, sensors, repeated_headers(table, sensors))
    has_word = without_gaps(table[first]).str.contains(r"\p{L}{3}").fill_null(False)
    if table.cells.width > 1 and 0 < 2 * has_word.sum() < len(table):
        is_alone = table.cells[:, 1:].select(pl.all_horizontal(pl.all().is_null())).to_series()
        table = skip(table, has_word & is_alone.cum_min(reverse=True), "footnote")
    if timing and 0 < (is_timeless := ~has_digits(table[timing[0]])).sum() < len(table):
        has_figure = table.cells.filter(is_timeless).select(pl.any_horizontal(pl.all().str.contains(FIGURE_START)))
        table = table.filter((~is_timeless).scatter(is_timeless.arg_true(), has_figure.to_series().fill_null(False)))
    return table.nonempty()
