"""Read an edge table that holds more than a plain graph, and its nodes, by way of the disk."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from lapwave import scratch
from lapwave.io.edges.kinds import ONE_KIND, find_kinds
from lapwave.io.graph_files.graph_file import is_graph_file
from lapwave.io.source import Files, Source
from lapwave.io.store.edge_pieces import open_edge_pieces
from lapwave.notes import collecting, keep
from lapwave.tables.pieces import joined, read_whole
from lapwave.tables.table import Table


def rich_files_on_disk(source: Source) -> Files | None:
    """The files as tables on disk, or None if the first rows show a plain graph, which has a store for that."""
    files = source.files
    if files is None or not isinstance(files.edges, Path) or is_graph_file(files.edges):
        return None
    if files.edges.is_fifo():  # Looking at its first rows would use them up.
        return None
    with collecting() as notes:
        pieces = open_edge_pieces(files.edges, files.encodings.get("edges"), source.rules, bool(files.endpoints))
        first = next(pieces)
    if not _is_rich(first, source):
        return None
    keep(*notes)
    with scratch.using_disk():
        edges = joined(chain([first], pieces))
        return replace(files, edges=edges, nodes=files.nodes and read_whole(files.nodes, files.encodings.get("nodes")))


def _is_rich(edges: Table, source: Source) -> bool:
    """Whether the rows have more than ends and a weight, or ends of two kinds."""
    unused = {edges.find(name) for name in (source.rules.weight or "weight", *source.ignore)}
    columns = [column for column in edges.columns if column not in unused]
    if len(columns) != 2:
        return len(columns) > 2
    with collecting():
        return (
            find_kinds(edges, (edges[columns[0]], edges[columns[1]]), None, source.rules, is_for_links=True) != ONE_KIND
        )
