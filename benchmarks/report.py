"""Compares the sides of each cell and writes the Markdown table."""

import math
from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

from benchmarks.cells import OURS

COLD = "lapwave-cold"
TOLERANCE = 1e-4
"""The relative L2 distance allowed between two sides' outputs: float32 sums in different orders."""
COLUMNS = (
    "Cell",
    "Ours, ms",
    "Fastest peer, ms",
    "Speed-up",
    "Ours, MB",
    "Leanest peer, MB",
    "Memory",
    "Prepare, s",
    "First call, s",
    "Cold start, s",
    "Difference",
    "Other peers, ms",
)

BRIEF_COLUMNS = ("Cell", "Ours, ms", "Fastest peer, ms", "Speed-up", "Memory")
_FEWEST_AVERAGED = 20

Sides = dict[str, dict[str, Any]]
"""One cell's measurements, by the name of the side."""


def peers(sides: Sides) -> list[str]:
    """The peers that finished, fastest first."""
    names = [name for name in sides if name not in (OURS, COLD) and "error" not in sides[name]]
    return sorted(names, key=lambda name: sides[name]["time"])


def differences(sides: Sides) -> dict[str, float]:
    """Each side's relative distance from our output, or from the fastest peer's where we did not run."""
    names = [name for name in (OURS, *peers(sides)) if "digest" in sides.get(name, {})]
    digests = [sides[name]["digest"] for name in names]
    return {
        name: math.dist(digest, digests[0]) / math.hypot(*digests[0])
        for name, digest in zip(names[1:], digests[1:], strict=True)
    }


def faults(sides: Sides) -> list[str]:
    """What makes a cell's figures worthless: we failed, or the outputs differ."""
    found = [f"{name} failed" for name in (OURS, COLD) if "error" in sides.get(name, {})]
    return found + [f"{name} disagrees" for name, gap in differences(sides).items() if not gap <= TOLERANCE]


def speed_up(sides: Sides) -> float | None:
    """Over the fastest peer, if both ran and agree."""
    ranked = peers(sides)
    is_sound = ranked and "time" in sides.get(OURS, {}) and not faults(sides)
    return sides[ranked[0]]["time"] / sides[OURS]["time"] if is_sound else None


def table(results: dict[str, Sides], columns: Sequence[str] = COLUMNS, below: float = math.inf) -> str:
    """The columns that any cell fills. A speed-up that is not `below` the bound counts only in the mean."""
    cells = [_row(name, sides) for name, sides in results.items() if (speed_up(sides) or 0) < below]
    if len(ratios := list(filter(None, map(speed_up, results.values())))) >= _FEWEST_AVERAGED:
        mean = {"Cell": f"Geometric mean of {len(ratios)}", "Speed-up": f"**{geometric_mean(ratios):.2f}×**"}
        cells.append(dict.fromkeys(COLUMNS, "") | mean)
    shown = [column for column in columns if any(row[column] for row in cells)]
    rows = [shown, ["---"] * len(shown), *([row[column] for column in shown] for row in cells)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _row(name: str, sides: Sides) -> dict[str, str]:
    ours, cold, ranked = sides.get(OURS, {}), sides.get(COLD, {}), peers(sides)
    row = dict.fromkeys(COLUMNS, "") | {"Cell": name}
    if "time" in ours:
        row["Ours, ms"] = _milliseconds(ours)
        row["Ours, MB"] = _megabytes(ours)
        row["Prepare, s"] = f"{ours['prepare']:.2f}"
        row["First call, s"] = f"{ours['first_call']:.2f}"
    if "time" in cold:
        row["Cold start, s"] = f"{cold['prepare'] + cold['first_call']:.1f}"
    if ranked:
        fastest, leanest = ranked[0], min(ranked, key=lambda peer: sides[peer]["memory"] or math.inf)
        row["Fastest peer, ms"] = f"{_milliseconds(sides[fastest])} {fastest}"
        row["Leanest peer, MB"] = f"{_megabytes(sides[leanest])} {leanest}" if sides[leanest]["memory"] else ""
        row["Prepare, s"] += f" ({sides[fastest]['prepare']:.2f})"
        row["First call, s"] += f" ({sides[fastest]['first_call']:.2f})"
        if ratio := speed_up(sides):
            row["Speed-up"] = f"**{ratio:.2f}×**"
            if ours["memory"] and sides[leanest]["memory"]:
                row["Memory"] = f"{ours['memory'] / sides[leanest]['memory']:.2f}×"
    gaps = differences(sides).values()
    row["Difference"] = ", ".join(([f"{max(gaps):.0e}"] if gaps else []) + faults(sides))
    failed = [f"{peer} failed" for peer in sides if peer not in (OURS, COLD, *ranked)]
    row["Other peers, ms"] = ", ".join([f"{_milliseconds(sides[peer])} {peer}" for peer in ranked[1:]] + failed)
    return row


def _milliseconds(measurement: dict[str, Any]) -> str:
    value = 1000 * measurement["time"]
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _megabytes(measurement: dict[str, Any]) -> str:
    return f"{measurement['memory'] / 1e6:,.0f}" if measurement["memory"] else ""
