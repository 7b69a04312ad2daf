"""`lapwave reproduce`: our figures beside a paper's."""

import json
from dataclasses import asdict
from itertools import count
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from lapwave.cli import options
from lapwave.cli.output import STATUS, say
from lapwave.reproduce import EXPERIMENTS, load_experiment
from lapwave.reproduce.experiment import Figure, run_row

# The mark in front keeps the help from joining the lines.
_NAMES = "\b\n" + "\n".join(f"{name}: {summary}" for name, summary in EXPERIMENTS.items())


def reproduce(
    name: Annotated[str, typer.Argument(help=_NAMES, metavar="NAME")],
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Runs to average. Each experiment has its own default.", metavar="N")
    ] = None,
    device: options.Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every run's score.")] = False,
) -> None:
    """Run a paper's experiment, and print our figures beside its own.

    lapwave reproduce gcn
    lapwave reproduce gcn --seeds 10 --json
    """
    from lapwave.devices import choose_device, explaining_memory

    experiment = load_experiment(name)
    chosen = choose_device(device)
    seeds = seeds or experiment.seeds
    finished = count()

    def advance() -> None:
        STATUS.announce(f"Finished {next(finished):,} of {seeds * len(experiment.rows):,} runs")

    advance()
    with explaining_memory(chosen):
        figures = [run_row(row, seeds, advance, chosen) for row in experiment.rows]
    if as_json:
        summary = {"experiment": name, "source": experiment.source, "seeds": seeds, "device": str(chosen)}
        say(json.dumps(summary | {"figures": [asdict(figure) for figure in figures]}))
    else:
        with STATUS.wiped():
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
