"""Measure lapwave and its peers on the chosen cells, and print a Markdown table."""

import argparse
import json
import math
import os
import re
import sys
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import report
from benchmarks.cells import DGL2, OURS, PEERS, Cell, Side
from benchmarks.graphs import is_graph
from benchmarks.runner import AVX2, ROOT, Runner
from benchmarks.suites import CELLS, SIDES, SWEEP


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("cells", nargs="*", default=["*"], help="patterns over the standard cells, or task/mode/graph/width")
    add(
        "--sweep",
        action="store_true",
        help="choose among the sweep's cells, and time them briefly in one process a side",
    )
    add("--sides", help="comma-separated patterns, such as lapwave or 'lapwave,pyg*'")
    add("--all-peers", action="store_true", help="also run the settings that are known to be slower")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--avx2", action="store_true", help="hold every side to AVX2")
    add("--cold", action="store_true", help="also time our first call with empty compilation caches")
    add("--seconds", type=float, help="time each side for at least this long (default: 1, or 0.1 in a sweep)")
    add("--brief", action="store_true", help="print only the times and the ratios")
    add("--below", type=float, default=math.inf, help="print only the cells with a smaller speed-up")
    add("--results", type=Path, help="a JSON file to which each cell is added")
    for environment in (PEERS, DGL2):
        python = ROOT / f".venv-{environment}" / "bin" / "python"
        add(f"--{environment}-python", default=str(python) if python.exists() else sys.executable)
    add("--list", action="store_true", help="print the chosen cells with their sides, and stop")
    return parser.parse_args()


def choose_cells(patterns: list[str], device: str, standard: list[Cell] = CELLS) -> list[Cell]:
    chosen: list[Cell] = []
    for pattern in patterns:
        if full_name := re.fullmatch(r"([\w-]+)/([\w-]+)/([\w-]+)/(\d+)", pattern):
            task, mode, graph, width = full_name.groups()
            cells = [Cell(task, mode, graph, int(width), device)]
        else:
            cells = [cell for cell in standard if cell.device == device and fnmatch(cell.name, pattern)]
        if not any(is_graph(cell.graph) and side.supports(cell) for cell in cells for side in SIDES):
            raise SystemExit(f"No cell matches {pattern!r}. --list shows the standard cells.")
        chosen += cells
    return list(dict.fromkeys(chosen))


def choose_sides(cell: Cell, patterns: str | None, all_peers: bool) -> list[Side]:
    supported = [side for side in SIDES if side.supports(cell)]
    if patterns is None:
        return [side for side in supported if all_peers or side.contends(cell)]
    return [side for side in supported if any(fnmatch(side.name, each) for each in patterns.split(","))]


def measure_cell(runner: Runner, cell: Cell, sides: list[Side], cold: bool) -> report.Sides:
    measured = runner.measure(cell, sides)
    for side in sides:
        outcome = measured[side.name].get("error") or f"{1000 * measured[side.name]['time']:,.2f} ms"
        print(f"{cell.name} {side.name}: {outcome}", file=sys.stderr)
        if cold and side.name == OURS:
            measured[report.COLD] = runner.measure_cold(cell, side)
    return measured


def main() -> int:
    arguments = parse_arguments()
    cells = choose_cells(arguments.cells, arguments.device, SWEEP if arguments.sweep else CELLS)
    plan = {cell: choose_sides(cell, arguments.sides, arguments.all_peers) for cell in cells}
    if arguments.list:
        for cell, sides in plan.items():
            print(cell.name, *(side.name for side in sides))
        return 0
    stored = json.loads(arguments.results.read_text()) if arguments.results and arguments.results.exists() else {}
    results = stored.setdefault(arguments.device, {})
    seconds = (0.1 if arguments.sweep else 1.0) if arguments.seconds is None else arguments.seconds
    os.environ.update(AVX2 if arguments.avx2 else {})
    pythons = {PEERS: arguments.peers_python, DGL2: arguments.dgl2_python}
    with Runner(pythons, seconds, isolated=not arguments.sweep) as runner:
        for cell, sides in plan.items():
            if sides:
                results[cell.name] = measure_cell(runner, cell, sides, arguments.cold)
            if arguments.results:
                arguments.results.write_text(json.dumps(stored))
    columns = report.BRIEF_COLUMNS if arguments.brief else report.COLUMNS
    print(report.table({cell.name: results[cell.name] for cell in cells}, columns, arguments.below), end="")
    return int(any(report.faults(results[cell.name]) for cell in cells))


if __name__ == "__main__":
    sys.exit(main())
