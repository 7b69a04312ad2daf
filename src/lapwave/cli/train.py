"""`lapwave train`: from tables to a saved run."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli import options
from lapwave.cli.arguments import typed
from lapwave.cli.output import say
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.source import Source


class Task(StrEnum):
    node = "node"
    graph = "graph"
    link = "link"


def train(
    out: Annotated[Path, typer.Option(help="The folder for the model and its predictions.", metavar="RUN")],
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    target: options.Target = None,
    features: options.Features = None,
    dataset: options.Dataset = None,
    task: Annotated[
        Task | None, typer.Option(help="Predict something of each node (the default) or graph, or predict links.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="auto (the default) searches. Or name one network: gcn, sage, gat, ...", metavar="NAME"),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="The leading score. By default one that suits the target.", metavar="NAME")
    ] = None,
    split: options.Split = None,
    time_limit: Annotated[
        float | None,
        typer.Option(min=0, help="Shorten or extend the search to this long.", metavar="SECONDS"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the split and the training.", metavar="N")] = 0,
    device: options.Device = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in RUN.")] = False,
    as_json: options.AsJson = False,
    no_baselines: Annotated[bool, typer.Option("--no-baselines", help="Do not score simpler methods too.")] = False,
    batch_size: Annotated[int | None, options.network("--batch-size", "Train by batches of this size.", "N")] = None,
    fanout: Annotated[
        int | None, options.network("--fanout", "In a batch, the most neighbours drawn for a node and layer.", "N")
    ] = None,
    resume: Annotated[bool, options.network("--resume", "Go on from the checkpoint in RUN.")] = False,
    layers: Annotated[int | None, options.network("--layers", "The number of graph layers.", "N")] = None,
    hidden: Annotated[int | None, options.network("--hidden", "Their width.", "N")] = None,
    dropout: Annotated[float | None, options.network("--dropout", "The dropout rate after each.", "RATE")] = None,
    residual: Annotated[
        bool | None, options.network("--residual", "Add a learned map of each layer's input to its output.")
    ] = None,
    norm: Annotated[str | None, options.network("--norm", "layer, batch or pair.", "KIND")] = None,
    drop_edge: Annotated[
        float | None, options.network("--drop-edge", "The share of edges dropped at each step.", "RATE")
    ] = None,
    jumping_knowledge: Annotated[
        str | None, options.network("--jumping-knowledge", "Join all layers' outputs by concat, max or sum.", "RULE")
    ] = None,
    aggregator: Annotated[
        str | None,
        options.network("--aggregator", "For sage: mean, gcn, sum, max, mean_pool, max_pool or lstm.", "NAME"),
    ] = None,
    heads: Annotated[int | None, options.network("--heads", "For gat and gatv2: the attention heads.", "N")] = None,
    degree: Annotated[
        int | None, options.network("--degree", "For the spectral models: the polynomial's degree.", "N")
    ] = None,
    learning_rate: Annotated[float | None, options.network("--learning-rate", "Adam's step size.", "RATE")] = None,
    epochs: Annotated[int | None, options.network("--epochs", "The most epochs to train.", "N")] = None,
    target_type: options.TargetType = None,
    graph_id: options.GraphId = None,
    graphs: options.Graphs = None,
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
    """Train on an edge table and a node table, predict, and write a report."""
    given = options.given_rules(unknown_ids, decimal, dates)
    if dataset:
        from lapwave.io.store import is_store

        # A store knows the columns of its target and split, and checks those that are named.
        named = () if is_store(dataset) else (target, split)
        reading = edges, nodes, features, id_column, endpoints, weight, directed, ignore, encoding, given
        options.refuse_beside_dataset(*named, *reading, target_type, graph_id, graphs)
    source = Source(
        files=None if dataset else options.table_files(edges, nodes, features, id_column, endpoints, encoding),
        dataset=dataset,
        rules=Rules(directed=directed, weight=weight, **given),
        target=[name for name in target or () if name],
        target_type=target_type and str(target_type),
        split=split,
        ignore=ignore or (),
        graph_id=graph_id,
        graphs=graphs,
        command=typed.get(),
    )
    settings: dict[str, object] = {
        "model": model,
        "metric": metric,
        "layers": layers,
        "hidden": hidden,
        "dropout": dropout,
        "residual": residual,
        "norm": norm,
        "drop_edge": drop_edge,
        "jumping_knowledge": jumping_knowledge,
        "aggregator": aggregator,
        "heads": heads,
        "degree": degree,
        "learning_rate": learning_rate,
        "epochs": epochs,
        "time_limit": time_limit,
        "baselines": False if no_baselines else None,
        "batch_size": batch_size,
        "fanout": fanout,
        "resume": resume or None,
        "seed": seed,
        "device": device,
        "progress": sys.stderr.isatty(),
    }

    from lapwave.io.datasets import holds_graphs
    from lapwave.io.predictions import PREDICTIONS_FILE, input_files
    from lapwave.jobs import job_for
    from lapwave.jobs.job import REPORT_FILE, describe_scores
    from lapwave.learn.checkpoints import CHECKPOINT_FOLDER, discard_checkpoint
    from lapwave.learn.distributed import cooperating, place_in
    from lapwave.storage.runs import check_destination

    task = task or (Task.graph if graph_id or graphs or (dataset and holds_graphs(dataset)) else Task.node)
    checkpoint = out / CHECKPOINT_FOLDER
    settings["checkpoint"] = checkpoint if task == Task.node else None
    with cooperating(device) as group:
        if group and task != Task.node:
            raise InputError(f"Only --task node is shared among processes. Run --task {task} without torchrun.")
        if is_first := not place_in(group)[0]:
            inputs = input_files([edges, nodes, features, graphs], dataset)
            check_destination(out, [PREDICTIONS_FILE, REPORT_FILE], overwrite, inputs)
        job = job_for(task).open(source)
        if is_first:
            say(*job.notes, aside=as_json)
            if overwrite and not resume:
                discard_checkpoint(checkpoint)
        estimator = job.fit({name: value for name, value in settings.items() if value is not None})
    if not is_first:
        return
    job.save(estimator, source, out, overwrite)
    # A run on the whole graph wrote no checkpoint, so one that is there belongs to another training.
    is_sampled = bool(estimator.summary_.get("sampling"))
    can_go_on = is_sampled and estimator.summary_["interrupted"]
    if is_sampled and not can_go_on:
        discard_checkpoint(checkpoint)
    say(*job.describe(estimator), *describe_scores(estimator.summary_), aside=as_json)
    if can_go_on:
        say("To go on training, run the same command with --resume --overwrite.", aside=as_json)
    say(f"Saved the run in {out}. Predictions: {out / PREDICTIONS_FILE}. Report: {out / REPORT_FILE}", aside=as_json)
    say(job.next_step(source, out), aside=as_json)
    if as_json:
        print(json.dumps(estimator.summary_ | {"run": str(out), "notes": job.notes}))
