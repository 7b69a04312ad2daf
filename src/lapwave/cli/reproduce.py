"""`lapwave reproduce`: our figures beside a paper's."""

import json
from dataclasses import asdict
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from lapwave.cli import options
from lapwave.reproduce import EXPERIMENTS, load_experiment
from lapwave.reproduce.experiment import Figure, run_row

_NAMES = "\n\n".join(f"{name}: {summary}" for name, summary in EXPERIMENTS.items())


def reproduce(
    name: Annotated[str, typer.Argument(help=_NAMES)],
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Runs to average. Each experiment has its own default.")
    ] = None,
    device: options.Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every run's score.")] = False,
) -> None:
    """Run a published experiment and print our figures beside the paper's."""
    from lapwave.devices import choose_device, explaining_memory

    experiment = load_experiment(name)
    chosen = choose_device(device)
    seeds = seeds or experiment.seeds
    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    with progress, explaining_memory(chosen):
        task = progress.add_task(name, total=seeds * len(experiment.rows))
        figures = [run_row(row, seeds, lambda: progress.advance(task), chosen) for row in experiment.rows]
    if as_json:
        summary = {"experiment": name, "source": experiment.source, "seeds": seeds, "device": str(chosen)}
        print(json.dumps(summary | {"figures": [asdict(figure) for figure in figures]}))
    else:
        Console(markup=False).print(_table(figures, experiment.source, seeds))


def _table(figures: list[Figure], source: str, seeds: int) -> Table:
    numbers = (Column(header, justify="right") for header in ("lapwave", "Paper", "Difference"))
    caption = f"Mean ± standard deviation over {seeds} seeds" if seeds > 1 else "One seed"
    table = Table("Method", "Data", "Metric", *numbers, title=source, caption=caption)
    for figure in figures:
        style = ".2f" if abs(figure.mean) >= 1 else ".2g"
        ours = f"{figure.mean:{style}}" + ("" if figure.deviation is None else f" ± {figure.deviation:{style}}")
        paper = ["", ""]
        if figure.published is not None:
            paper = [str(figure.published), f"{figure.mean - figure.published:+{style}}"]
        table.add_row(figure.method, figure.dataset, figure.metric, ours, *paper)
    return table
