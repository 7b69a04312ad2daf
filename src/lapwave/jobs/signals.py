"""Fill or denoise a table of readings, write the result, and say how far to trust it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.devices import stay_on_cpu
from lapwave.errors import InputError
from lapwave.io.predictions import check_output
from lapwave.io.sensors.rewriting import rewritten
from lapwave.io.sensors.sensor_tables import SensorFiles, SensorTables, read_sensor_tables
from lapwave.jobs.rescue import rescuing
from lapwave.notes import collecting, note
from lapwave.signal import Cleaned, denoise_with_details, fill_with_details
from lapwave.storage.files import write_file
from lapwave.tables.writing import to_bytes
from lapwave.wording import count, listing

_HEADLINES = {
    "gaps": "Filled {cells} in sensors that have readings.",
    "sensors": "Filled {cells} in sensors that have none.",
    "noise": "Denoised {cells}.",
}
_SHOWN_FLAGS = 5
# Sensors whose spreads differ by more than this are unlikely to measure one thing.
_MIXED_UNITS = 30


def clean_tables(
    task: str,
    files: SensorFiles,
    rules: Rules,
    out: Path,
    flags: Path | None,
    overwrite: bool,
    device: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Do the `task`: "fill" or "denoise", with `settings`. Gives a summary that can be written as JSON."""
    for path in filter(None, (out, flags)):
        check_output(path, overwrite, [files.signals, files.edges, files.coordinates])
    if flags and flags.resolve() == out.resolve():
        raise InputError(f"--out and --flags both name {out}. Choose two names.")
    unused = stay_on_cpu(task, device)
    clean = fill_with_details if task == "fill" else denoise_with_details
    with collecting() as notes:
        tables = read_sensor_tables(files, rules)
        note(*unused)
        cleaned = clean(tables.geometry, tables.readings, times=tables.times, **settings)
        note(*_describe_reading(tables, cleaned))
    frame = rewritten(tables, cleaned.values, as_text=out.suffix.lower() != ".parquet")
    content = to_bytes(frame, out.suffix, header=tables.has_header)
    with rescuing("the cleaned readings", out.name, lambda path: write_file(path, content, overwrite=False)):
        write_file(out, content, overwrite)
    flagged = _flag_table(tables, cleaned)
    if flags:
        write_file(flags, to_bytes(flagged, flags.suffix), overwrite)
    asked = {"task": task, "out": str(out), "noise_given": settings.get("noise") is not None}
    return asked | _summary(tables, cleaned, flagged) | {"notes": list(map(str, notes))}


def _describe_reading(tables: SensorTables, cleaned: Cleaned) -> list[str]:
    """Where the numbers were not taken at face value."""
    notes = []
    for code, cells in zip(*np.unique(tables.readings[cleaned.codes], return_counts=True), strict=True):
        reason = "no reading is near it" if code else "the readings jump to it and go on as before"
        notes.append(f"Took {code:.10g} to mark a gap, since {reason} ({count(cells, 'cell')}).")
    if cleaned.weights != "strengths":
        action = "Took the edges' weights for distances" if cleaned.weights == "distances" else "Ignored the weights"
        notes.append(f"{action}, since neighbours then predict held-out sensors better.")
    return [*notes, "To take all numbers as they are, pass --as-given."] if notes else []


def _flag_table(tables: SensorTables, cleaned: Cleaned) -> pl.DataFrame:
    """A row for each flagged reading: the rejected ones first, and otherwise in the order of the user's table."""
    rows, sensors = np.nonzero(cleaned.flagged[:, tables.rows].T)
    cells = sensors, tables.rows[rows]
    time = {"time": tables.table[tables.time_column].gather(rows)} if tables.time_column else {}
    columns = {
        tables.table.unit: tables.lines_of(sensors, rows),
        **time,
        "sensor": pl.Series(tables.ids).gather(sensors),
        "reading": tables.readings[cells],
        "rejected": cleaned.rejected[cells],
    }
    return pl.DataFrame(columns).sort("rejected", descending=True, maintain_order=True)


def _summary(tables: SensorTables, cleaned: Cleaned, flagged: pl.DataFrame) -> dict[str, Any]:
    written = np.isin(np.arange(len(tables.ids)), list(tables.columns.values()))
    readings = np.where(cleaned.codes, np.nan, tables.readings)
    unseen = np.isnan(readings).all(1) & written
    estimates = dict(cleaned.estimates)
    if "sensors" in estimates:
        estimates["sensors"] = estimates["sensors"]._replace(cells=int(unseen.sum()) * len(tables.times))

    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    def names(chosen: np.ndarray) -> list[str]:
        return [tables.ids[index] for index in np.flatnonzero(chosen & written)]

    warnings = []
    if fallback := names(cleaned.fallback):
        warnings.append(f"No reading, and no path to one, for {listing(fallback, 4)}: filled with the others' mean.")
    if stuck := names(cleaned.stuck):
        warnings.append(
            f"The readings never change in {listing(stuck, 4)}; kept, and not used for other sensors. "
            "If that value marks a gap, say so with --missing."
        )
    if cleaned.doubtful_zeros:
        warnings.append("Kept the zeros, as of something switched off. If they mark gaps, pass --missing 0.")
    ranges = np.fmax.reduce(readings, axis=1) - np.fmin.reduce(readings, axis=1)
    if len(ranges := ranges[ranges > 0]) and len(tables.times) > 8:
        low, high = np.quantile(ranges, (0.2, 0.8))
        if high > _MIXED_UNITS * low:
            warnings.append(
                "The sensors seem to have different units. The largest dominate the estimated error, and a sensor "
                "with no reading cannot be filled sensibly."
            )
    noise = None if cleaned.noise is None else float(np.median(cleaned.noise[written & ~unseen]))
    return {
        "sensors": int(written.sum()),
        "times": len(tables.times),
        "metric": "rmse",
        "noise": noise,
        "estimates": {
            job: part._asdict()
            | {"error": number(part.error), "baselines": {name: number(e) for name, e in part.baselines.items()}}
            for job, part in estimates.items()
            if part.cells
        },
        "flagged": len(flagged),
        "rejected": int(cleaned.rejected.sum()),
        "first_flags": flagged.head(_SHOWN_FLAGS).to_dicts(),
        "fallback": fallback,
        "stuck": stuck,
        "warnings": warnings,
    }


def _describe_noise(noise: float, cells: int) -> list[str]:
    if not noise:
        return ["Found no noise that can be told from the signal. If you know its size, pass --noise."]
    return [
        f"Denoised {count(cells, 'cell')}, for white noise of about {noise:.3g}.",
        "  The error that is left depends on the noise's true size. If you know that, pass --noise to see it.",
    ]


def describe(summary: dict[str, Any]) -> list[str]:
    """The summary as lines of text."""
    lines = list(summary["notes"])
    if not summary["estimates"]:
        lines.append("No gap needed an estimate.")
    for job, part in summary["estimates"].items():
        lines += ["", _HEADLINES[job].format(cells=count(part["cells"], "cell"))]
        if job == "noise" and not summary["noise_given"]:
            lines[-1:] = _describe_noise(summary["noise"], part["cells"])
        elif part["error"] is None:
            lines.append("  There are too few readings to estimate the error.")
        else:
            basis = f"for noise of {summary['noise']:.3g}" if job == "noise" else "from held-out readings"
            errors = {"this result": part["error"]} | {f"{name} (no graph)": e for name, e in part["baselines"].items()}
            lines += [f"  Estimated root-mean-square error, {basis}:"]
            lines += [f"    {name:<40}{error:>10.3g}" for name, error in errors.items()]
            shares = (f"{share:.0%} {name}" for name, share in list(part["methods"].items())[:3])
            lines.append(f"  Made of: {'; '.join(shares)}.")
    if summary["flagged"]:
        fate = "Kept them all."
        if rejected := summary["rejected"]:
            action = "Replaced" if summary["task"] == "denoise" else "Kept them all, but ignored"
            fate = f"{action} the {rejected:,} most extreme."
        flagged = count(summary["flagged"], "reading")
        lines += ["", f"Flagged {flagged} far from both neighbours and history. {fate} --flags FILE lists them."]
        for flag in summary["first_flags"]:
            unit, place = next(iter(flag.items()))
            when = f" ({flag['time']})" if flag.get("time") else ""
            lines.append(f"  {unit} {place}{when}: {flag['sensor']!r} read {flag['reading']:g}")
    return [*lines, "", *(f"Warning: {warning}" for warning in summary["warnings"]), f"Wrote {summary['out']}"]
