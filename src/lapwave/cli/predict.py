"""`lapwave predict`: from a saved run and tables to predictions."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli import options
from lapwave.cli.output import say
from lapwave.io.source import Source


def predict(
    run: Annotated[Path, typer.Argument(help="The folder that lapwave train or embed wrote.", metavar="RUN")],
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .tsv or .parquet.", metavar="FILE")],
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    features: options.Features = None,
    dataset: options.Dataset = None,
    pairs: Annotated[Path | None, typer.Option(help="For links: a table of pairs to score.", metavar="FILE")] = None,
    top: Annotated[
        int | None, typer.Option(min=1, help="For links: name this many new neighbours of each node.", metavar="K")
    ] = None,
    device: options.Device = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file named by --out.")] = False,
    graph_id: options.GraphId = None,
    graphs: options.Graphs = None,
    id_column: options.Id = None,
    endpoints: options.Endpoints = None,
    unknown_ids: options.UnknownIds = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    scale: options.Scale = None,
) -> None:
    """Predict from a saved run, on a graph that may be new or have new nodes."""
    from lapwave.io.predictions import check_output, write_predictions
    from lapwave.jobs import job_for
    from lapwave.jobs.job import saved_rules
    from lapwave.learn import load
    from lapwave.learn.distributed import cooperating, place_in
    from lapwave.wording import count

    check_output(out, overwrite, [edges, nodes, features, pairs, graphs], dataset)
    estimator = load(run, device=device)
    given = options.given_rules(unknown_ids, decimal, dates, scale)
    source = Source(dataset=dataset, graph_id=graph_id, graphs=graphs, pairs=pairs, top=top)
    if dataset:
        options.refuse_beside_dataset(edges, nodes, features, id_column, endpoints, encoding, given, graph_id, graphs)
    else:
        files = options.table_files(edges, nodes, features, id_column, endpoints, encoding)
        source = replace(source, files=files, rules=saved_rules(estimator, run, given))
    with cooperating(device) as group:
        job = job_for(estimator.task).open_later(source, estimator)
        if is_first := not place_in(group)[0]:
            say(*job.notes)
        table = job.predict(estimator)
    if not is_first:
        return
    write_predictions(table, out, overwrite)
    say(*job.cautions(estimator), f"Wrote {count(len(table), 'row')} of predictions to {out}")
