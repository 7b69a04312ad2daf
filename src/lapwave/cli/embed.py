"""`lapwave embed`: from a graph to a vector for each node."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli import options
from lapwave.cli.output import say
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.source import Source


class Method(StrEnum):
    sage = "sage"
    spectral = "spectral"


def embed(
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .tsv or .parquet.", metavar="FILE")],
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    features: options.Features = None,
    dataset: options.Dataset = None,
    method: Annotated[
        Method, typer.Option(help="GraphSAGE on edges and features, or the Fourier modes of the edges.")
    ] = Method.sage,
    dimensions: Annotated[
        int | None,
        typer.Option(min=1, help="The vectors' length. By default 128, or less if nodes are few.", metavar="N"),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(help="A folder for the model, so that lapwave predict embeds new nodes.", metavar="RUN"),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="For sage: the epochs to train.", metavar="N")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the training.", metavar="N")] = 0,
    device: options.Device = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE, and the run in RUN.")] = False,
    as_json: options.AsJson = False,
    id_column: options.Id = None,
    endpoints: options.Endpoints = None,
    weight: options.Weight = None,
    ignore: Annotated[
        list[str] | None, options.reading("--ignore", "A column to leave out, such as a label. Repeatable.", "COLUMN")
    ] = None,
    unknown_ids: options.UnknownIds = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Give each node a vector, such that nodes close together in the graph get similar ones."""
    given = options.given_rules(unknown_ids, decimal, dates)
    if epochs and method == Method.spectral:
        raise InputError("The spectral method has no training. Leave out --epochs.")
    if dataset:
        options.refuse_beside_dataset(edges, nodes, features, id_column, endpoints, weight, ignore, encoding, given)
    files = None if dataset else options.table_files(edges, nodes, features, id_column, endpoints, encoding)
    source = Source(files, dataset, Rules(weight=weight, **given), ignore=ignore or ())

    from lapwave.io.predictions import check_output, input_files, write_predictions
    from lapwave.jobs.embeddings import EmbeddingJob
    from lapwave.storage.runs import check_destination
    from lapwave.wording import count

    check_output(out, overwrite, [edges, nodes, features], dataset)
    if save:
        check_destination(save, [], overwrite, input_files([edges, nodes, features], dataset))
        if save.resolve().is_relative_to(out.resolve()):
            raise InputError(f"--out and --save both name {out}. Choose two names.")
    job = EmbeddingJob.read(source)
    say(*job.notes, aside=as_json)
    settings = {"method": str(method), "dimensions": dimensions, "epochs": epochs, "seed": seed, "device": device}
    estimator = job.fit(settings | {"progress": sys.stderr.isatty()})
    table = job.predict(estimator)
    if save:
        # First, since it deletes the earlier run's files, and --out may name one of them.
        job.save(estimator, source, save, overwrite)
    write_predictions(table, out, overwrite)
    numbers, rows = count(estimator.summary_["dimensions"], "number"), count(len(table), "node")
    say(*job.describe(estimator), f"Wrote {numbers} for each of {rows} to {out}", aside=as_json)
    if save:
        say(f"Saved the run in {save}.", aside=as_json)
    if as_json:
        print(json.dumps(estimator.summary_ | {"out": str(out), "run": save and str(save), "notes": job.notes}))
