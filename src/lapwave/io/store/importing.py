"""From tables of any size to a store, by the rules for tables in memory.

Memory holds a few columns of the node table and a bounded run of edges. Everything else waits on disk.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.column_types import FeatureReader, describe_unlearnt
from lapwave.data.dataset import Cases
from lapwave.data.inputs import Inputs, fit_block, fit_columns
from lapwave.data.profiles import Profile
from lapwave.data.rules import Rules
from lapwave.data.splits import split_cases
from lapwave.data.times import until_last_of
from lapwave.errors import InputError
from lapwave.io.edges.edge_list import describe_unknown, number_edges, read_edges
from lapwave.io.edges.kinds import ONE_KIND, find_kinds, spelt_kinds
from lapwave.io.edges.stray_rows import without_stray_edges
from lapwave.io.graph_tables import (
    Roles,
    at_rows,
    cases_at,
    dated_cases,
    find_roles,
    labelled_rows,
    number_nodes,
    read_cases,
    with_named_times,
)
from lapwave.io.nodes.sparse_features import check_features_file, sparse_features
from lapwave.io.opened_tables import OpenedTables, open_tables
from lapwave.io.predictions import input_files
from lapwave.io.source import Source
from lapwave.io.store import adjacency
from lapwave.io.store.arrays import GrowingArray, write_frame
from lapwave.io.store.dividing import MOST_PARTS, divide
from lapwave.io.store.edge_pieces import EndSample, read_edge_pieces
from lapwave.io.store.features import FeatureColumns, write_features
from lapwave.io.store.opening import assemble
from lapwave.io.store.spilled import SpilledTable, spill
from lapwave.notes import collecting, keep, note
from lapwave.storage.stores import STORE, part_folder, writing_store
from lapwave.tables.cells.numbers import decimal_mark
from lapwave.tables.ids import id_keys, locate
from lapwave.tables.pieces import at_least, named_like, read_pieces
from lapwave.tables.table import Table
from lapwave.wording import count, listing, option

_SCRATCH = "scratch"
_SAMPLE_WEIGHTS = 10_000  # of each piece


def import_tables(
    source: Source,
    out: Path,
    *,
    inputs: Inputs | None = None,
    parts: int = 1,
    overwrite: bool = False,
    report: Callable[[str], None] = lambda stage: None,
) -> None:
    """Write the store `out`. With a run's settled rules and its `inputs`, features are encoded as that run's were.

    With several `parts`, it is divided for as many processes. `report` is told of each stage as it begins.
    """
    if not 1 <= parts <= MOST_PARTS:
        raise InputError(f"A store has 1 to {MOST_PARTS} parts, so {option('parts')} cannot be {parts}.")
    check_features_file(source)
    files = source.files
    if files is None or files.nodes is None:
        raise InputError(f"A store needs a node table. Name one with {option('nodes')}.")
    STORE.check_destination(out, overwrite, inputs=input_files(files.paths.values()))

    def opened(edges: Table, nodes: Table) -> OpenedTables:
        return open_tables(replace(source, files=replace(files, edges=edges, nodes=nodes)))

    with collecting() as notes:
        edge_pieces = read_edge_pieces(files.edges, files.encodings.get("edges"), source.rules, bool(files.endpoints))
        node_pieces = read_pieces(files.nodes, files.encodings.get("nodes"))
        heads = opened(next(edge_pieces), next(node_pieces))
        assert heads.nodes is not None
        for name in source.named:  # A slip of the pen should not cost the wait for a large file.
            heads.nodes.require(name, "the split" if name == source.split else "the target")

        with writing_store(out, overwrite) as (folder, contents):
            (folder / _SCRATCH).mkdir()
            report("Reading the nodes")
            spilled = spill(named_like(heads.nodes, node_pieces), heads.edges, folder / _SCRATCH)
            # Only now are all ids known, which can show that the first row of the edges is no header.
            tables = opened(heads.edges, spilled)
            source = with_named_times(source, tables)
            with collecting() as of_first_piece:
                roles = find_roles(tables, source, SpilledTable.one_row_per_node)
            keep(*(each for each in of_first_piece if each.topic != "edge rows"))
            contents |= _write(source, roles, named_like(tables.edges, edge_pieces), inputs, folder, report)
            shutil.rmtree(folder / _SCRATCH)
            if parts > 1:
                report("Dividing the graph")
                contents |= _divide(contents, folder, parts)

            report("Writing to the disk")
            contents["notes"] = [{"text": each.text, "warning": each.is_warning, "topic": each.topic} for each in notes]


def _write(
    source: Source,
    roles: Roles,
    pieces: Iterator[Table],
    inputs: Inputs | None,
    folder: Path,
    report: Callable[[str], None],
) -> dict[str, Any]:
    """Write the store's files, and give what its manifest says of them. `pieces` are those of the edges."""
    listed = len(roles.nodes)
    cases, rules = read_cases(roles, source, source.rules)
    edges = GrowingArray(
        folder / _SCRATCH / "edges.npy", adjacency.WEIGHTED_EDGE if roles.edges.weight else adjacency.EDGE
    )
    # Each piece is joined to all ids, which would take longer than the piece itself if that were small.
    sample = EndSample(roles.edges.ends)
    met, profile = _number_edges(at_least(listed, pieces), roles, rules, edges, sample, report)
    rules = _with_one_kind(roles, sample, rules)
    links = np.stack([locate(cells, id_keys(met)) for cells in sample.ends])
    cases, rules = dated_cases(cases, roles, links[:, (links >= 0).all(axis=0)], source, rules)
    roles = replace(roles, features=roles.features - {rules.node_time})
    roles = replace(roles, edges=replace(roles.edges, weight_profile=profile))
    ids = pl.concat([met[:listed], met[listed:].sort()])
    keys, numbers, rows = number_nodes(ids, listed)
    report("Sorting the edges")
    counts = adjacency.write_adjacency(edges, locate(met, keys), rules.directed, folder, folder / _SCRATCH)

    write_frame(pl.DataFrame({"id": ids, "node": numbers}), folder / "ids.parquet")
    for name, cells in {"target": cases.labels, "split": cases.split}.items():
        if cells is not None:
            write_frame(at_rows(pl.DataFrame(cells), rows), folder / f"{name}.parquet")
    placed = cases_at(replace(cases, labels=None, split=None), rows)
    for name, values in {"times": placed.times, "groups": placed.groups}.items():
        if values is not None:
            write_frame(pl.DataFrame({name: values}), folder / f"{name}.parquet")

    report("Encoding the features")
    matrices, rules = sparse_features(source, keys, rules)
    rules, inputs, width = _encode(roles, rows, _training_period(cases, rows), matrices, rules, inputs, folder)
    return {
        "nodes": len(ids),
        "counts": counts.state(),
        "width": width,
        "target": cases.target,
        "target_type": cases.target_type,
        "split": cases.split_column,
        "group": cases.group_column,
        "rules": rules.state(),
        "inputs": inputs and inputs.state(),
    }


def _divide(contents: Mapping[str, Any], folder: Path, parts: int) -> dict[str, Any]:
    """Write the parts beside the whole store's `folder`, and give what the manifest says of them."""
    whole = assemble({**contents, "notes": []}, {path.name: path for path in folder.iterdir()})
    if whole.graph.num_nodes < parts:
        raise InputError(f"{count(whole.graph.num_nodes, 'node')} cannot make {parts} parts. Lower {option('parts')}.")
    cut = divide(whole.graph, folder, [part_folder(folder, part) for part in range(parts)])
    keep(*whole.notes)
    note(f"The store has {parts} parts, one for each process, and {cut:.1%} of the edges join two.", topic="graph")
    values = whole.features.matrix.size if whole.features else 0
    return {"parts": parts, "edges": whole.graph.num_edges, "cut": cut, "values": values}


def _with_one_kind(roles: Roles, sample: EndSample, rules: Rules) -> Rules:
    table = roles.edges.table
    if (kinds := find_kinds(table, sample.ends, roles.nodes[roles.id].cast(pl.String), rules)) != ONE_KIND:
        raise InputError(
            f"{table.file} joins two kinds of node with ids of their own, {listing(kinds)}, and a store holds one. "
            f"Train from the tables, or give the ids prefixes. If they are one kind, pass {spelt_kinds(*ONE_KIND)}."
        )
    return replace(rules, kinds=kinds)


def _number_edges(
    pieces: Iterable[Table],
    roles: Roles,
    rules: Rules,
    edges: GrowingArray,
    sample: EndSample,
    report: Callable[[str], None],
) -> tuple[pl.Series, Mapping[str, Any] | None]:
    """Add each edge to `edges` as two positions among the ids.

    Returns those, the nodes' and any added, and the profile of the weights.
    """
    first = roles.edges
    nodes = roles.nodes
    ids = nodes[roles.id].cast(pl.String)
    rows = met = 0
    is_training = not rules.settled
    rules = replace(rules, weight=first.weight, columns={})
    samples = []
    unit = first.weight_profile["unit"] if first.weight_profile else ""
    if is_learning := bool(first.weight) and "edges" not in rules.value_profiles:
        # Every piece takes the unit of the first. Its sizes say nothing of them, since the rows may be sorted.
        rules = replace(rules, value_profiles={"edges": {"unit": unit}})
    for piece in pieces:
        report(f"Reading the edges: {count(rows, 'row')}")
        if first.weight and rules.decimal is None:
            # What one piece shows about the decimal mark holds for later ones that leave it open.
            rules = replace(rules, decimal=decimal_mark(piece, first.weight, None))
        # What was skipped in the first piece has been said.
        with nullcontext() if rows else collecting():
            piece = without_stray_edges(piece, first.ends, nodes)
        with collecting():
            read = read_edges(piece, nodes, first.ends, rules, ())
            ids, pairs, kept = number_edges(read, ids, nodes.file, rules)
        weights = read.weights if kept is None or read.weights is None else read.weights[kept]
        edges.append(adjacency.as_records(pairs[0], pairs[1], weights))
        if read.weights is not None:
            samples.append(read.weights[:: len(read.weights) // _SAMPLE_WEIGHTS + 1].copy())
        sample.add(read.table)
        rows += len(read.table)
        met += len(read.ids) // 2
    note(first.describe(rows))
    first.describe_unused(first.others, replace(rules, columns=None) if is_training else rules)
    if first.others and is_training:
        note(f"A store holds a plain graph. To use those columns, train on the tables, with {option('batch_size')}.")
    note(*describe_unknown(dropped=met - edges.length, added=len(ids) - len(nodes)))
    return ids, Profile.fit(np.concatenate(samples), unit).state() if is_learning else first.weight_profile


def _training_period(cases: Cases, rows: pl.Series) -> np.ndarray | slice:
    """The nodes from which the scaling may be learnt."""
    if cases.times is None or cases.labels is None or cases.groups is not None:
        return slice(None)
    is_labelled = labelled_rows(cases).gather(rows).fill_null(False).to_numpy()
    cases = cases_at(replace(cases, labels=None), rows)
    assert cases.times is not None
    split = split_cases(np.zeros(len(rows)), is_labelled, cases.split, 0, times=cases.times)
    return until_last_of(split.train, cases.times)


def _encode(
    roles: Roles,
    rows: pl.Series,
    early: np.ndarray | slice,
    matrices: tuple[sp.csr_array, ...],
    rules: Rules,
    inputs: Inputs | None,
    folder: Path,
) -> tuple[Rules, Inputs | None, int]:
    """Write the features and the scaled weights. Inputs that come from the graph are left to the estimator."""
    scratch = folder / _SCRATCH
    columns = FeatureColumns(rows, len(roles.features), scratch)
    reader = FeatureReader(roles.nodes, roles.features, rules)
    if inputs is None:
        steps = fit_columns(0, (columns.keep(kind, values)[early] for kind, values in reader), rules.as_given)
        frames = int(bool(columns.kinds))
        steps += [step for matrix in matrices for step in fit_block(frames, matrix[early])]
        if not steps:
            return roles.settled(reader.rules), None, 0
        inputs = Inputs(steps, frames + len(matrices), rules.directed, adjacency.median_weight(folder, scratch))
    elif inputs.from_graph:
        return rules, None, 0
    else:
        for kind, values in reader:
            note(*describe_unlearnt(inputs.unknown_categories(columns.keep(kind, values).to_frame())))
    adjacency.write_scaled_weights(folder, inputs.weight_unit)
    return roles.settled(reader.rules), inputs, write_features(inputs, columns.pieces(matrices), folder)
