"""From whatever the user named to a `Dataset`."""

import os
from dataclasses import replace
from pathlib import Path

import torch

from lapwave import scratch
from lapwave.capacity import check_room, shortfall
from lapwave.data.dataset import EDGE, Cases, Dataset, Unit, noted
from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.io.counts import count_edges
from lapwave.io.database.edge_cases import has_edge_target, open_with_any_edge_target, read_edge_cases
from lapwave.io.database.reading import read_database
from lapwave.io.datasets import load_dataset, load_graphs
from lapwave.io.datasets.hgb import is_hgb, read_hgb
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.opened_tables import open_tables
from lapwave.io.predictions import input_files
from lapwave.io.rich_edges import rich_files_on_disk
from lapwave.io.source import Source
from lapwave.io.store import is_store, open_store
from lapwave.io.whole_graphs import read_whole_graphs
from lapwave.notes import note
from lapwave.tables.cells.parts import read_parts
from lapwave.tables.table import name_key
from lapwave.wording import count, listing, option

# Times the files' size. Columns of numbers take more, but a refusal should be sure.
_READING = 4
# The disk is used well before that, since compressed files and the work on the cells take several times as much.
_MARGIN = 8


@noted
def read(source: Source, unit: Unit = "node") -> Dataset:
    """The tables, store or public set, for a task that predicts something of each `unit`."""
    if unit == "graph":
        data = _whole_graphs(source)
        _describe_graphs(data.graph)
        return data
    if source.several:
        with scratch.using_disk(_wants_disk(source)):
            return read_database(source.with_learnt_target())
    if source.files is None and is_hgb(str(source.dataset)):
        return read_hgb(str(source.dataset))
    if source.files is None:
        return _store(source) if is_store(str(source.dataset)) else _public_nodes(str(source.dataset))
    if _wants_disk(source) and (files := rich_files_on_disk(source)):
        with scratch.using_disk():
            return _graph_tables(replace(source, files=files), unit)
    way_out = f"Put them in a store on disk with lapwave import, and give that as {option('dataset')}."
    check_room(_reading(source), "Reading the tables", way_out)
    return _graph_tables(source, unit)


def _graph_tables(source: Source, unit: Unit) -> Dataset:
    if unit == "edge" and source.split:
        return _with_split_edges(source)
    tables = open_with_any_edge_target(source) if unit != "edge" else None
    if tables and has_edge_target(tables, source):
        return read_edge_cases(tables, source.with_learnt_target())
    data = read_graph_tables(source, "node" if unit == "row" else unit, tables)
    relation = replace(data.relations[EDGE], table=None) if unit == "edge" else data.relations[EDGE]
    # Edges with nothing of their own are all in the graph, and their list would only take memory.
    return replace(
        data, relations={EDGE: replace(relation, ends=None, weights=None) if relation.is_plain else relation}
    )


def _with_split_edges(source: Source) -> Dataset:
    """The split is a column of the edges, and has a part for each of the relation's rows."""
    tables = open_tables(replace(source, split=None))
    column = tables.edges.require(str(source.split), "the split")
    plain = replace(source, split=None, ignore=[*source.ignore, column], needs_edge_columns=True)
    data = read_graph_tables(plain, "edge", tables)
    relation = data.relations[EDGE]
    assert relation.table is not None and data.rules
    uses = {name: use for name, use in data.rules.column_uses.items() if name != column}
    return replace(
        data,
        relations={EDGE: replace(relation, table=None)},
        cases=Cases("edge", split=read_parts(relation.table, column).to_numpy(), split_column=column),
        rules=replace(data.rules, column_uses=uses),
    )


def _whole_graphs(source: Source) -> Dataset:
    if source.molecules:
        from lapwave.io.molecules import read_molecules  # It needs an extra.

        return read_molecules(source)
    return read_whole_graphs(source) if source.files else _public_graphs(str(source.dataset))


def _wants_disk(source: Source) -> bool:
    if source.disk == "if needed":
        return bool(shortfall({device: _MARGIN * need for device, need in _reading(source).items()}))
    return source.disk == "always"


def _reading(source: Source) -> dict[torch.device, float]:
    """The least memory that reading takes. A file that cannot be read is left to the readers."""
    named = [source.several.tables, source.several.labels] if source.several else []
    paths = [each for each in named if isinstance(each, Path)] + list(
        source.files.paths.values() if source.files else ()
    )
    return {CPU: _READING * sum(path.stat().st_size for path in filter(os.path.isfile, input_files(paths)))}


def _store(source: Source) -> Dataset:
    """A store has one target and one split, which may be named again."""
    data = open_store(str(source.dataset)).dataset
    split, own_split = ([name] if name else [] for name in (source.split, data.cases.split_column))
    for name, given, own in ("target", source.target, data.cases.target), ("split", split, own_split):
        if given and set(map(name_key, given)) != set(map(name_key, own)):
            imported = f"with {option(name)} {listing(own)}" if own else f"without {option(name)}"
            raise InputError(f"The store {source.dataset} was imported {imported}. Leave that out, or import it again.")
    return data


def _public_nodes(name: str) -> Dataset:
    data = load_dataset(name).dataset
    width = 0 if data.features is None else data.features.shape[1]
    sizes = count(data.graph.num_nodes, "node"), count(data.graph.num_edges, "edge"), count(width, "feature")
    note(f"Read {name}: {', '.join(sizes)}{', with its own split' if data.cases.split else ''}.")
    if data.unused:
        note(f"Not used: {listing(data.unused)}.")
    return data


def _public_graphs(name: str) -> Dataset:
    data = load_graphs(name).dataset
    columns = count(sum(frame.width for frame in data.features), "column")
    note(f"Read {name}, with {columns} of node features{', and its own split' if data.cases.split else ''}.")
    if data.unused:
        note(f"Not used: the {', '.join(data.unused)}.")
    return data


def _describe_graphs(graphs: Graph) -> None:
    assert isinstance(graphs, GraphBatch)
    least, most = map(int, graphs.sizes.aminmax())
    sizes = count(most, "node") if least == most else f"{least:,} to {count(most, 'node')}"
    note(f"Found {count(graphs.num_graphs, 'graph')} of {sizes}, with {count_edges(graphs)} in all.", topic="graph")
