"""`lapwave forecast`: a table of sensors' readings in, their next steps out."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli.command import typed
from lapwave.cli.flags import Flags, Given
from lapwave.cli.options import READING_PANEL, RUN, AsJson, OutTable
from lapwave.cli.output import STATUS, say
from lapwave.cli.signals import FillOptions, SensorOptions, SensorTableOptions, Signals, sensor_inputs
from lapwave.learn.options import ForecastOptions


def forecast(
    signals: Signals,
    out: OutTable,
    data: Annotated[Given, Flags(SensorOptions).without("add_sensors"), Flags(SensorTableOptions, READING_PANEL)],
    settings: Annotated[Given, Flags(ForecastOptions), Flags(FillOptions).without("flags"), RUN],
    save: Annotated[Path | None, typer.Option(help="Also save the model and a report here.", metavar="RUN")] = None,
    run: Annotated[
        Path | None, typer.Option("--run", help="Forecast from this saved model, with no refit.", metavar="RUN")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace what --out and --save name.")] = False,
    as_json: AsJson = False,
) -> None:
    """Forecast the next readings of every sensor, with intervals.

    lapwave forecast --signals speeds.csv --edges roads.csv --horizon 12 --out next.csv --save run
    lapwave forecast --run run --signals today.csv --out tomorrow.csv
    """
    from lapwave.jobs.forecasts import forecast_from_run, forecast_tables

    STATUS.announce("Forecasting" if run else "Fitting and backtesting forecasters")
    tell = partial(say, aside=as_json)
    files, rules = sensor_inputs(signals, data)
    if run:
        result = forecast_from_run(run, files, rules, settings | ({"save": save} if save else {}), out, overwrite, tell)
    else:
        result = forecast_tables(files, rules, settings, out, save, overwrite, typed.get(), tell)
    if as_json:
        say(json.dumps(result))
