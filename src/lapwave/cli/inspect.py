"""`lapwave inspect`: the facts of a graph, before training."""

import json
from dataclasses import replace
from typing import Annotated

import typer

from lapwave.cli import options
from lapwave.cli.output import say
from lapwave.cli.train import TargetType
from lapwave.io.rules import Rules
from lapwave.jobs.source import Source


def inspect(
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    target: Annotated[
        list[str] | None,
        typer.Option(help="The column to compare neighbours by. Repeat it for several labels.", metavar="COLUMN"),
    ] = None,
    features: options.Features = None,
    dataset: options.Dataset = None,
    split: Annotated[str | None, typer.Option(help="A column of train, validation or test.", metavar="COLUMN")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the facts as one JSON object.")] = False,
    target_type: Annotated[TargetType | None, options.reading("--target-type", "How to read the target.")] = None,
    id_column: options.Id = None,
    endpoints: options.Endpoints = None,
    weight: Annotated[str | None, options.reading("--weight", "The edge weights.", "COLUMN")] = None,
    directed: Annotated[bool, options.reading("--directed", "Edges run only from FROM to TO.")] = False,
    ignore: Annotated[list[str] | None, options.reading("--ignore", "A column to leave out.", "COLUMN")] = None,
    unknown_ids: options.UnknownIds = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
) -> None:
    """Show how a graph is read, its size and shape, and whether neighbours are alike."""
    given, files = options.given_rules(unknown_ids, decimal, dates), None
    if dataset:
        reading = edges, nodes, target, features, split, id_column, endpoints, weight, directed, ignore, encoding, given
        options.refuse_beside_dataset(*reading, target_type)
    else:
        files = replace(
            options.table_files(edges, nodes or edges, features, id_column, endpoints, encoding), nodes=nodes
        )
    rules = Rules(directed=directed, weight=weight, **given)
    source = Source(files, dataset, rules, target or (), target_type and str(target_type), split, ignore or ())

    from lapwave.jobs.inspect import describe, find_facts

    facts = find_facts(source)
    say(*([json.dumps(facts)] if as_json else describe(facts)))
