"""`lapwave fill` and `lapwave denoise`: a table of sensors' readings in, the same table cleaned out."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from lapwave.cli import options
from lapwave.cli.output import say

Signals = Annotated[
    Path, typer.Option(help="A table with a column for each sensor and a row for each time.", metavar="FILE")
]
Out = Annotated[Path, typer.Option(help="The table to write: .csv, .tsv or .parquet.", metavar="FILE")]
Coordinates = Annotated[
    Path | None, typer.Option(help="A table of each sensor's id, latitude and longitude, or x and y.", metavar="FILE")
]
Edges = Annotated[
    Path | None, typer.Option(help="In place of coordinates: pairs of ids, or an adjacency matrix.", metavar="FILE")
]
Flags = Annotated[Path | None, typer.Option(help="Also write a table of the suspect readings.", metavar="FILE")]
Noise = Annotated[
    float | None, typer.Option(help="The noise's standard deviation. By default it is estimated.", metavar="SIZE")
]
ReplaceFlagged = Annotated[
    bool, typer.Option("--replace-flagged", help="Replace all suspect readings, not only the impossible ones.")
]
AsGiven = Annotated[
    bool, typer.Option("--as-given", help="Take no number for a code for a gap, and no weight for a distance.")
]
AddSensors = Annotated[bool, typer.Option("--add-sensors", help="Add a column for each sensor that has none.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the files named by --out and --flags.")]
Time = Annotated[str | None, options.reading("--time", "The column of times. By default it is found.", "COLUMN")]
Missing = Annotated[list[str] | None, options.reading("--missing", "A cell that marks a gap. Repeatable.", "TEXT")]
Ignore = Annotated[list[str] | None, options.reading("--ignore", "A column to copy as it is. Repeatable.", "COLUMN")]
Encoding = Annotated[str | None, options.reading("--encoding", "If not UTF-8: such as cp1252.", "NAME")]


def fill(
    signals: Signals,
    out: Out,
    coordinates: Coordinates = None,
    edges: Edges = None,
    flags: Flags = None,
    add_sensors: AddSensors = False,
    as_given: AsGiven = False,
    device: options.Device = None,
    as_json: options.AsJson = False,
    overwrite: Overwrite = False,
    time: Time = None,
    missing: Missing = None,
    ignore: Ignore = None,
    endpoints: options.Endpoints = None,
    weight: options.Weight = None,
    encoding: Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Fill the gaps in a table of sensors' readings. Measured cells stay as they are."""
    _clean("fill", **locals())


def denoise(
    signals: Signals,
    out: Out,
    coordinates: Coordinates = None,
    edges: Edges = None,
    noise: Noise = None,
    replace_flagged: ReplaceFlagged = False,
    flags: Flags = None,
    add_sensors: AddSensors = False,
    as_given: AsGiven = False,
    device: options.Device = None,
    as_json: options.AsJson = False,
    overwrite: Overwrite = False,
    time: Time = None,
    missing: Missing = None,
    ignore: Ignore = None,
    endpoints: options.Endpoints = None,
    weight: options.Weight = None,
    encoding: Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Remove noise and spikes from a table of sensors' readings, and fill its gaps."""
    _clean("denoise", **locals())


def _clean(
    task: str,
    out: Path,
    flags: Path | None,
    as_given: bool,
    device: str | None,
    as_json: bool,
    overwrite: bool,
    weight: str | None,
    decimal: options.Mark | None,
    dates: options.Order | None,
    noise: float | None = None,
    replace_flagged: bool = False,
    **files: Any,
) -> None:
    from lapwave.data.rules import Rules
    from lapwave.io.sensors.sensor_tables import SensorFiles
    from lapwave.jobs.signals import clean_tables, describe

    given = SensorFiles(**{name: value for name, value in files.items() if value is not None})
    rules = Rules(weight=weight, **options.given_rules(None, decimal, dates))
    settings = {"noise": noise, "replace_flagged": replace_flagged} if task == "denoise" else {}
    summary = clean_tables(task, given, rules, out, flags, overwrite, device, as_given=as_given, **settings)
    say(*describe(summary), aside=as_json)
    if as_json:
        print(json.dumps(summary))
