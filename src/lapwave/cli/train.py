"""`lapwave train`: from tables to a saved run."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from lapwave.cli.command import typed
from lapwave.cli.flags import Flags, Given
from lapwave.cli.options import FILES, READING, RUN, SEVERAL, TARGET, WHOLE_GRAPHS, AsJson
from lapwave.cli.output import STATUS, say
from lapwave.learn.options import NetworkOptions, SamplingOptions, SearchOptions, TrainingOptions

_SEARCH = Flags(SearchOptions, "The search", leading=("time_limit",))
_NETWORK = [Flags(group, "The network") for group in (NetworkOptions, TrainingOptions, SamplingOptions)]


def train(
    out: Annotated[Path, typer.Option(help="The folder for the model and its predictions.", metavar="RUN")],
    data: Annotated[Given, FILES, SEVERAL, TARGET, READING, WHOLE_GRAPHS],
    settings: Annotated[Given, _SEARCH, RUN, *_NETWORK],
    task: Annotated[
        Literal["node", "graph", "link"] | None,
        typer.Option(help="node, graph, or link for links and recommendations.", metavar="TASK"),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in RUN.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train on your tables, predict, and write a report.

    lapwave train --edges edges.csv --nodes nodes.csv --target plan --out run
    lapwave train --tables shop --labels churn.csv --target churned --out run
    lapwave train --graphs molecules.csv --target solubility --out run
    lapwave train --task link --edges ratings.csv --out run
    """
    from lapwave.jobs.training import train_run

    settings["progress"] = sys.stderr.isatty()
    result = train_run(data, task, settings, out, overwrite, typed.get(), partial(say, aside=as_json), STATUS.announce)
    if as_json and result:
        say(json.dumps(result))
