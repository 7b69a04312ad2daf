"""`lapwave embed`: from a graph to a vector for each node."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli.flags import Flags, Given
from lapwave.cli.options import FILES, READING, RUN, AsJson, OutTable
from lapwave.cli.output import STATUS, say
from lapwave.learn.options import EmbeddingOptions


def embed(
    out: OutTable,
    data: Annotated[Given, FILES, READING.without("directed")],
    settings: Annotated[Given, Flags(EmbeddingOptions), RUN],
    save: Annotated[
        Path | None,
        typer.Option(help="A folder for the model, so that lapwave predict embeds new nodes.", metavar="RUN"),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE, and the run in RUN.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give each node a vector; nearby nodes get similar ones.

    lapwave embed --edges edges.csv --out vectors.csv
    lapwave embed --edges edges.csv --nodes nodes.csv --out vectors.csv --save run
    """
    from lapwave.jobs.embeddings import embed_nodes

    settings["progress"] = sys.stderr.isatty()
    STATUS.announce("Embedding")
    result = embed_nodes(data, settings, out, save, overwrite, partial(say, aside=as_json))
    if as_json:
        say(json.dumps(result))
