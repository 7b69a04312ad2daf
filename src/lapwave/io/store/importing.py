"""From tables of any size to a store, by the rules for tables in memory.

Memory holds a few columns of the node table and a bounded run of edges. Everything else waits on disk.
"""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.column_types import FeatureReader, describe_unlearnt
from lapwave.data.inputs import Inputs, fit_block, fit_columns
from lapwave.data.profiles import Profile
from lapwave.data.rules import Files, Rules
from lapwave.errors import InputError
from lapwave.io.edges.edge_list import EdgeList, describe_unknown, number_edges, read_edges
from lapwave.io.edges.stray_rows import without_stray_rows
from lapwave.io.graph_tables import Roles, check_features_file, find_roles, number_nodes, sparse_features
from lapwave.io.nodes.targets import read_node_target, read_parts
from lapwave.io.opened_tables import open_sources
from lapwave.io.store import adjacency
from lapwave.io.store.arrays import GrowingArray, write_frame
from lapwave.io.store.edge_pieces import read_edge_pieces
from lapwave.io.store.features import FeatureColumns, write_features
from lapwave.io.store.spilled import spill
from lapwave.notes import collecting, keep, note
from lapwave.storage.stores import check_destination, drafting, publish
from lapwave.tables.cells.numbers import decimal_mark
from lapwave.tables.ids import locate
from lapwave.tables.pieces import at_least, named_like, read_pieces
from lapwave.tables.table import Table
from lapwave.wording import count, option

_SAMPLE_WEIGHTS = 10_000  # of each piece


def import_tables(
    files: Files,
    rules: Rules,
    out: Path,
    *,
    target: Sequence[str] = (),
    target_type: str | None = None,
    split: str | None = None,
    ignore: Sequence[str] = (),
    inputs: Inputs | None = None,
    overwrite: bool = False,
    report: Callable[[str], None] = lambda stage: None,
) -> None:
    """Write the store `out`. With a run's settled `rules` and its `inputs`, features are encoded as that run's were.

    `report` is told of each stage as it begins.
    """
    check_destination(out, overwrite)
    check_features_file(files, rules)
    if files.nodes is None:
        raise InputError(f"A store needs a node table. Name one with {option('nodes')}.")
    named = [*target, *filter(None, [split])]
    with collecting() as said:
        edge_pieces = read_edge_pieces(files.edges, files.encodings.get("edges"), rules, bool(files.endpoints))
        node_pieces = read_pieces(files.nodes, files.encodings.get("nodes"))
        heads = open_sources(replace(files, edges=next(edge_pieces), nodes=next(node_pieces)), rules, named)
        assert heads.nodes is not None
        for name in named:  # A slip of the pen should not cost the wait for a large file.
            heads.nodes.require(name, "the split" if name == split else "the target")

        with drafting(out, overwrite) as folder:
            (scratch := folder / "scratch").mkdir()
            report("Reading the nodes")
            spilled = spill(named_like(heads.nodes, node_pieces), heads.edges, scratch)
            # Only now are all ids known, which can show that the first row of the edges is no header.
            sources = open_sources(replace(files, edges=heads.edges, nodes=spilled), rules, named)
            with collecting() as of_first_piece:
                roles = find_roles(sources, rules, target, split, ignore)
            keep(*(each for each in of_first_piece if each.topic != "edge rows"))
            nodes = spilled.one_row_per_node(roles.id, roles.edges.ids)
            note(roles.describe(nodes))
            labels, target_type, rules = (
                read_node_target(nodes, roles.targets, target_type, rules) if target else (None, None, rules)
            )
            parts = read_parts(nodes, roles.split) if roles.split else None

            edges = GrowingArray(
                scratch / "edges.npy", adjacency.WEIGHTED_EDGE if roles.edges.weight else adjacency.EDGE
            )
            # Each piece is joined to all ids, which would take longer than the piece itself if that were small.
            pieces = at_least(len(nodes), named_like(sources.edges, edge_pieces))
            met, profile = _number_edges(pieces, roles.edges, nodes, roles.id, rules, edges, report)
            roles = replace(roles, edges=replace(roles.edges, weight_profile=profile))
            ids = pl.concat([met[: len(nodes)], met[len(nodes) :].sort()])
            keys, numbers, rows = number_nodes(ids, len(nodes))
            report("Sorting the edges")
            counts = adjacency.write_adjacency(edges, locate(met, keys), rules.directed, folder, scratch)

            write_frame(pl.DataFrame({"id": ids, "node": numbers}), folder / "ids.parquet")
            for name, values in {"target": labels, "split": parts}.items():
                if values is not None:
                    write_frame(pl.DataFrame(values).select(pl.all().gather(rows)), folder / f"{name}.parquet")

            report("Encoding the features")
            rules, inputs, width = _encode(nodes, roles, keys, rows, files, rules, inputs, folder, scratch)

            report("Writing to the disk")
            shutil.rmtree(scratch)
            contents = {
                "nodes": len(ids),
                "counts": asdict(counts),
                "width": width,
                "target": roles.targets,
                "target_type": target_type,
                "split": roles.split,
                "rules": asdict(rules),
                "inputs": inputs and inputs.state(),
                "notes": list(map(str, said)),
            }
            publish(folder, contents)


def _number_edges(
    pieces: Iterable[Table],
    first: EdgeList,
    nodes: Table,
    id_column: str,
    rules: Rules,
    edges: GrowingArray,
    report: Callable[[str], None],
) -> tuple[pl.Series, Mapping[str, Any] | None]:
    """Add each edge to `edges` as two positions among the ids.

    Returns those, the nodes' and any added, and the profile of the weights.
    """
    ids = nodes[id_column].cast(pl.String)
    met = 0
    listed, rows, rules = len(ids), 0, replace(rules, weight=first.weight, columns={})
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
            piece = without_stray_rows(piece, first.ends, nodes)
        with collecting():
            read = read_edges(piece, nodes, first.ends, rules, ())
            ids, pairs, weights = number_edges(read, ids, nodes.file, rules)
        edges.append(adjacency.as_records(pairs[0], pairs[1], weights))
        if read.weights is not None:
            samples.append(read.weights[:: len(read.weights) // _SAMPLE_WEIGHTS + 1].copy())
        rows += len(read.table)
        met += len(read.ids) // 2
    note(first.describe(rows))
    note(*describe_unknown(dropped=met - edges.length, added=len(ids) - listed))
    return ids, asdict(Profile.fit(np.concatenate(samples), unit)) if is_learning else first.weight_profile


def _encode(
    nodes: Table,
    roles: Roles,
    keys: pl.Series,
    rows: pl.Series,
    files: Files,
    rules: Rules,
    inputs: Inputs | None,
    folder: Path,
    scratch: Path,
) -> tuple[Rules, Inputs | None, int]:
    """Write the features and the scaled weights. Inputs that come from the graph are left to the estimator."""
    columns = FeatureColumns(rows, len(roles.features), scratch)
    matrices, rules = sparse_features(files, keys, rules)
    reader = FeatureReader(nodes, roles.features, rules)
    if inputs is None:
        steps = fit_columns(0, (columns.keep(kind, values) for kind, values in reader))
        frames = int(bool(columns.kinds))
        steps += [step for matrix in matrices for step in fit_block(frames, matrix)]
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
