"""From a table of readings to a table of forecasts, by fitting a model or from a saved run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.predictions import PREDICTIONS_FILE, check_output
from lapwave.io.sensors.forecasts import forecast_table, times_of
from lapwave.io.sensors.relations import Connections
from lapwave.io.sensors.sensor_tables import SensorFiles, SensorTables, read_for_graph, read_sensor_tables
from lapwave.jobs.job import Say
from lapwave.jobs.reporting import REPORT_FILE, draw_page, run_section
from lapwave.jobs.rescue import rescuing
from lapwave.jobs.sources import flag_of
from lapwave.learn.evaluation.summary import part_sizes
from lapwave.learn.forecasts.forecaster import Forecast, Forecaster
from lapwave.learn.loading import load
from lapwave.notes import collecting, note, warn
from lapwave.report import forecasts as report
from lapwave.report.section import Section
from lapwave.storage.runs import RUN, understanding
from lapwave.storage.switching import Content
from lapwave.tables.ids import caseless_keys, locate
from lapwave.tables.writing import in_pieces, write_table
from lapwave.wording import count, listing


def forecast_tables(
    files: SensorFiles,
    rules: Rules,
    settings: Mapping[str, Any],
    out: Path,
    save: Path | None,
    overwrite: bool,
    command: Sequence[str],
    say: Say,
) -> dict[str, Any]:
    """Fit with `settings`, write the forecasts, and `save` any run. Gives the result as JSON."""
    if "horizon" not in settings:
        raise InputError("Say how many steps to forecast with --horizon, or name a saved model with --run.")
    inputs = [path for path in (files.signals, files.edges, files.coordinates) if path]
    if save:
        if save.resolve() in (out.resolve(), *out.resolve().parents):
            raise InputError(f"--out lies in --save {save}, which holds the run's own files. Name a file outside it.")
        RUN.check_destination(save, overwrite, [PREDICTIONS_FILE, REPORT_FILE], inputs)
    check_output(out, overwrite, inputs)
    with collecting() as notes:
        tables = read_sensor_tables(files, rules, is_filling=False)
        times = times_of(tables)
    say(*map(str, notes))
    model = Forecaster(**settings).fit(tables.geometry, tables.readings, times=times)
    model.tables_ = {
        "ids": tables.ids,
        "has_ids": tables.has_ids,
        "options": {name: getattr(files, name) for name in ("time", "ignore", "missing")},
        "decimal": rules.decimal,
        "date_order": rules.date_order or tables.date_order,
    }
    summary = model.summary_
    with rescuing("the fitted model", "run", model.save):
        with collecting() as later:
            ahead = model.forecast(tables.geometry, tables.readings, times=times)
            _warn_of_silence(tables.readings, tables.columns)
        summary["warnings"] += [each.text for each in later if each.text not in summary["warnings"]]
        write_table(_table(tables, ahead, slice(None), out), out, overwrite)
        say(*describe(model), f"Wrote {_extent(tables, model)} to {out}")
        if save:
            again = ["lapwave", "forecast", "--run", str(save), "--signals", str(files.signals), "--out", "newer.csv"]
            run = run_section(command, ("For newer readings", shlex.join(again)))
            model.save(save, overwrite=overwrite, reports=_reports(model, tables, ahead, list(map(str, notes)), run))
            say(f"Saved the run in {save}. Report: {save / REPORT_FILE}", f"For newer readings: {shlex.join(again)}")
    return {
        **summary,
        "periods": model.periods_,
        "out": str(out),
        "run": save and str(save),
        "notes": list(map(str, notes)),
    }


def _reports(
    model: Forecaster, tables: SensorTables, ahead: Forecast, notes: Sequence[str], run: Section
) -> dict[str, Content]:
    page = draw_page(
        report.without_leads(model.summary_),
        notes,
        f"Forecasts {_extent(tables, model)}.",
        f"each sensor's forecasts, with bounds that should hold {100 * model.level:g}% of the readings",
        lambda: report.sections(model, ahead, tables.columns),
        [run],
    )
    return {PREDICTIONS_FILE: in_pieces(_table(tables, ahead, slice(None), Path(PREDICTIONS_FILE))), REPORT_FILE: page}


def forecast_from_run(
    run: Path, files: SensorFiles, rules: Rules, settings: Mapping[str, Any], out: Path, overwrite: bool, say: Say
) -> dict[str, Any]:
    """Read the signals as the run's were read, but for what `files` and `rules` say, and write what follows them."""
    check_output(out, overwrite, [files.signals, files.edges, files.coordinates])
    model = load(run, device=settings.get("device"))
    if not isinstance(model, Forecaster):
        raise InputError(f"{run} holds a model for {model.task.replace('_', ' ')}. Use lapwave predict.")
    if model.tables_ is None:
        raise InputError(f"{run} was not fitted on tables, so it knows no ids. Use lapwave.load in Python.")
    for name, value in settings.items():
        if name != "device" and value != getattr(model, name, None):
            flag = flag_of(name, value)
            raise InputError(f"{flag} is for fitting a model, and {run} holds a fitted one. Leave it out.")
    with understanding(run):
        saved = model.tables_
        ids = pl.Series(saved["ids"], dtype=pl.String)
        known = Connections(ids if saved["has_ids"] else None, model.graph_.to_scipy())
        files = replace(files, **{name: getattr(files, name) or value for name, value in saved["options"].items()})
        rules = replace(rules, **{name: getattr(rules, name) or saved[name] for name in ("decimal", "date_order")})

    with collecting() as notes:
        if relations := files.edges or files.coordinates:
            note(f"{run} has its own graph, so {relations} is not read.")
        tables = read_for_graph(replace(files, edges=None, coordinates=None), rules, known, run)
        places = _places(tables, known, run)
        readings = np.full((len(ids), len(tables.times)), np.nan)
        readings[places[places >= 0]] = tables.readings[places >= 0]
        tables = replace(tables, columns=_forecast_rows(tables, places, model))
        ahead = model.forecast(model.graph_, readings, times=times_of(tables) if model.clock_ else None)
        _warn_of_silence(tables.readings, tables.columns)
    write_table(_table(tables, ahead, places, out), out, overwrite)
    say(*map(str, notes), f"Wrote {_extent(tables, model)} to {out}")
    return {"out": str(out), "run": str(run), "notes": list(map(str, notes))}


def _places(tables: SensorTables, known: Connections, run: Path) -> np.ndarray:
    """The run's number for each of the tables' sensors, or −1."""
    if known.ids is None:
        return np.arange(len(tables.ids))
    places = locate(caseless_keys(tables.ids), caseless_keys(known.ids))
    if strangers := [name for name, place in zip(tables.ids, places, strict=True) if place < 0]:
        warn(f"{run} does not know {listing(strangers, 4)}, and leaves that out. To forecast it, fit again.")
    return places


def _forecast_rows(tables: SensorTables, places: np.ndarray, model: Forecaster) -> dict[str, int]:
    """The table's sensors that the run knows, and then the others that it remembers: no row is only a gap."""
    remembered = np.isin(places, np.flatnonzero(np.isfinite(model.recent_).any(1)))
    own = {name: row for name, row in tables.columns.items() if places[row] >= 0}
    return own | {name: row for row, name in enumerate(tables.ids) if remembered[row]}


def _warn_of_silence(readings: np.ndarray, columns: Mapping[str, int]) -> None:
    if silent := [name for name, row in columns.items() if np.isnan(readings[row]).all()]:
        warn(f"The table has no reading of {listing(silent, 4)}, so those forecasts are rough.")


def _table(tables: SensorTables, ahead: Forecast, rows: Any, out: Path) -> pl.DataFrame:
    return forecast_table(tables, np.stack(ahead[:3])[:, rows], ahead.times, as_text=out.suffix.lower() != ".parquet")


def _extent(tables: SensorTables, model: Forecaster) -> str:
    return f"{count(model.horizon, 'step')} of {count(len(tables.columns), 'sensor')}"


def describe(model: Forecaster) -> Iterator[str]:
    """The backtest, as lines of text."""
    summary = model.summary_
    yield from summary["remarks"]
    header, rows = report.errors_by_lead(summary, model.horizon)
    yield ""
    tested = count(part_sizes(summary)["test"], "time")
    yield f"Root-mean-square error on the last {tested}, before learning from them:"
    yield from ("".join(f"{cell:>13}" for cell in row) for row in (header, *rows))
    yield ""
    yield report.describe_coverage(model)
    if summary["verdict"]:
        yield summary["verdict"]
    shares = (f"{entry['weight']:.0%} {entry['model']}" for entry in summary["leaderboard"] if entry["weight"])
    yield f"Made of: {'; '.join(shares)}."
    yield from (f"Warning: {warning}" for warning in summary["warnings"])
