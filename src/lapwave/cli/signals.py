"""`lapwave fill` and `lapwave denoise`: a table of sensors' readings in, the same table cleaned out."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lapwave.cli.flags import Flags, Given
from lapwave.cli.options import READING_PANEL, RUN, AsJson, OutTable, TableOptions, flag
from lapwave.cli.output import STATUS, say
from lapwave.learn.options import with_options

if TYPE_CHECKING:
    from lapwave.data.rules import Rules
    from lapwave.io.sensors.sensor_tables import SensorFiles


@with_options
class SensorOptions:
    coordinates: Any = flag("A table of each sensor's id, latitude and longitude, or x and y.", Path, "FILE")
    edges: Any = flag("In place of coordinates: pairs of ids, or an adjacency matrix.", Path, "FILE")
    add_sensors: Any = flag("Add a column for each sensor that has none.", bool)


@with_options
class SensorTableOptions(TableOptions):
    time: Any = flag("The column of times. By default it is found.", str, "COLUMN")
    missing: Any = flag("A cell that marks a gap. Repeatable.", list[str], "TEXT")
    ignore: Any = flag("A column that is no sensor. Repeatable.", list[str], "COLUMN")
    encoding: Any = flag("If not UTF-8: such as cp1252.", str, "NAME")


@with_options
class FillOptions:
    flags: Any = flag("Also write a table of the suspect readings.", Path, "FILE")
    as_given: Any = flag("Take no number for a code for a gap, and no weight for a distance.", bool)


@with_options
class DenoiseOptions(FillOptions):
    noise: Any = flag("The noise's standard deviation. By default it is estimated.", float, "SIZE")
    replace_flagged: Any = flag("Replace all suspect readings, not only the impossible ones.", bool)


Signals = Annotated[
    Path, typer.Option(help="A table with a column for each sensor and a row for each time.", metavar="FILE")
]
Sensors = Annotated[Given, Flags(SensorOptions), Flags(SensorTableOptions, READING_PANEL)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the files named by --out and --flags.")]


def sensor_inputs(signals: Path, data: Given) -> "tuple[SensorFiles, Rules]":
    """The files, and the rules by which their cells are read."""
    from lapwave.io.sensors.sensor_tables import SensorFiles
    from lapwave.io.source import Source

    spelling = {name: data.get(name) for name in ("weight", "decimal", "dates")}
    places = {name: value for name, value in data.items() if name not in spelling}
    return SensorFiles(signals, **places), Source.of(signals, **spelling).rules


def fill(
    signals: Signals,
    out: OutTable,
    data: Sensors,
    settings: Annotated[Given, Flags(FillOptions), RUN.without("seed")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fill the gaps in sensors' readings. Measured cells stay as they are.

    lapwave fill --signals rain.csv --coordinates stations.csv --out filled.csv
    """
    _clean("fill", signals, out, data, settings, overwrite, as_json)


def denoise(
    signals: Signals,
    out: OutTable,
    data: Sensors,
    settings: Annotated[Given, Flags(DenoiseOptions), RUN.without("seed")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Remove noise and spikes from sensors' readings, and fill gaps.

    lapwave denoise --signals speeds.csv --edges roads.csv --out clean.csv
    """
    _clean("denoise", signals, out, data, settings, overwrite, as_json)


def _clean(task: str, signals: Path, out: Path, data: Given, settings: Given, overwrite: bool, as_json: bool) -> None:
    from lapwave.jobs.signals import clean_tables, describe

    STATUS.announce("Cleaning the readings")
    flags = settings.pop("flags", None)
    summary = clean_tables(task, *sensor_inputs(signals, data), out, flags, overwrite, **settings)
    say(*describe(summary), aside=as_json)
    if as_json:
        say(json.dumps(summary))
