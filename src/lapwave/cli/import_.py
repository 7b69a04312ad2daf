"""`lapwave import`: from tables of any size to a store."""

from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli import options
from lapwave.cli.output import say
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.source import Source


def import_(
    out: Annotated[Path, typer.Option(help="The folder for the store.", metavar="STORE")],
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    target: options.Target = None,
    features: options.Features = None,
    split: options.Split = None,
    run: Annotated[
        Path | None,
        typer.Option("--run", help="Read and encode the tables as this run did, to predict from it.", metavar="RUN"),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the store in STORE.")] = False,
    target_type: options.TargetType = None,
    id_column: options.Id = None,
    endpoints: options.Endpoints = None,
    weight: options.Weight = None,
    directed: options.Directed = False,
    ignore: options.Ignore = None,
    unknown_ids: options.UnknownIds = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    scale: options.Scale = None,
) -> None:
    """Turn tables that are too large for memory into a store, which train and predict take as --dataset."""
    if edges is None or nodes is None:
        raise InputError("Name the tables with --edges and --nodes.")
    if run and (weight or directed or ignore):
        raise InputError(
            "--run settles the weights, direction and columns. Leave out --weight, --directed and --ignore."
        )
    given = options.given_rules(unknown_ids, decimal, dates, scale)
    source = Source(
        files=options.table_files(edges, nodes, features, id_column, endpoints, encoding),
        rules=Rules(directed=directed, weight=weight, **given),
        target=[name for name in target or () if name],
        target_type=target_type and str(target_type),
        split=split,
        ignore=ignore or (),
    )

    from rich.console import Console

    from lapwave.jobs.importing import make_store

    with Console(stderr=True).status("Starting") as status:
        notes = make_store(source, out, run, given, overwrite, status.update)
    say(*notes, f"Saved the store in {out}. Pass it to train or predict with --dataset {out}")
