"""`lapwave inspect`: the facts of a graph, before training."""

import json
from typing import Annotated

import typer

from lapwave.cli import options
from lapwave.cli.output import say
from lapwave.data.rules import Rules
from lapwave.io.source import Source


def inspect(
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    target: options.Target = None,
    features: options.Features = None,
    dataset: options.Dataset = None,
    split: options.Split = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the facts as one JSON object.")] = False,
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
) -> None:
    """Show how a graph is read, its size and shape, and whether neighbours are alike."""
    given, files = options.given_rules(unknown_ids, decimal, dates), None
    if dataset:
        reading = edges, nodes, target, features, split, id_column, endpoints, weight, directed, ignore, encoding, given
        options.refuse_beside_dataset(*reading, target_type)
    else:
        files = options.table_files(edges, nodes, features, id_column, endpoints, encoding)
    rules = Rules(directed=directed, weight=weight, **given)
    source = Source(files, dataset, rules, target or (), target_type and str(target_type), split, ignore or ())

    from lapwave.jobs.inspect import describe, find_facts

    facts = find_facts(source)
    say(*([json.dumps(facts)] if as_json else describe(facts)))
