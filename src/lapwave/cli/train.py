"""`lapwave train`: from tables to a saved run."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from lapwave.cli.arguments import typed
from lapwave.cli.flags import Flags, Given
from lapwave.cli.options import FILES, READING, RUN, SEVERAL, TARGET, WHOLE_GRAPHS, AsJson
from lapwave.cli.output import say
from lapwave.learn.options import NetworkOptions, SamplingOptions, SearchOptions, TrainingOptions

_NETWORK = [Flags(group, "The network") for group in (NetworkOptions, TrainingOptions, SamplingOptions)]


def train(
    out: Annotated[Path, typer.Option(help="The folder for the model and its predictions.", metavar="RUN")],
    data: Annotated[Given, FILES, SEVERAL, TARGET, READING, WHOLE_GRAPHS],
    settings: Annotated[Given, Flags(SearchOptions), RUN, *_NETWORK],
    task: Annotated[
        Literal["node", "graph", "link"] | None,
        typer.Option(help="Predict something of each node (the default) or graph, or predict links and recommend."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in RUN.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train on an edge table and a node table, or on several tables, predict, and write a report."""
    from lapwave.jobs.training import train_run

    settings["progress"] = sys.stderr.isatty()
    result = train_run(data, task, settings, out, overwrite, typed.get(), partial(say, aside=as_json))
    if as_json and result:
        print(json.dumps(result))
