"""The node table of a graph file: its own, or the user's joined to it."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from lapwave.errors import InputError
from lapwave.io.graph_files.graph_file import GraphFile, are_names
from lapwave.notes import note
from lapwave.tables.id_column import id_candidates, id_rank
from lapwave.tables.ids import are_numbers, count_among, id_keys, locate
from lapwave.tables.table import Table, column_names, name_key
from lapwave.wording import count, listing


class NodeTable(NamedTuple):
    table: Table
    column: str  # of ids
    ids: pl.Series  # by which that column knows each of the file's nodes


class _Match(NamedTuple):
    found: int
    column: str
    ids: pl.Series


def own_nodes(graph: GraphFile, column: str | None, wanted: Collection[str]) -> NodeTable:
    """The file's nodes, by the ids in `column` if that is given. The `wanted` columns serve as something else."""
    nodes = graph.nodes
    taken = {nodes.find(name) for name in wanted}
    column = column or graph.id_column(taken)
    if column in graph.names and graph.ids.name not in taken:
        others = [name for name in nodes.columns[1:] if name != column]
        nodes = replace(nodes, cells=nodes.cells.select(column, *others))
    return NodeTable(nodes, column, nodes[column].cast(pl.String))


def namings(graph: GraphFile) -> list[pl.Series]:
    """Each way in which a node table may know the file's nodes, the likeliest first."""
    attributes = [
        cells
        for cells in graph.nodes.cells.get_columns()[1:]
        if are_names(cells) and (name_key(cells.name) in ("name", "label", *graph.names) or not are_numbers(cells))
    ]
    default = graph.id_column(())
    return sorted([graph.ids, *graph.other_ids, *attributes], key=lambda ids: ids.name != default)


def match_nodes(
    graph: GraphFile, table: Table, column: str | None, named: Collection[str], kept: Collection[str]
) -> NodeTable:
    """The user's table, with the file's attributes beside its own columns.

    The ids are in `column` if that is given, and not in the `named` ones. The file's names for its nodes are no
    attribute, unless they are among those to be `kept`.
    """
    taken = {table.find(name) or table.at(name) for name in named}
    candidates = [table[column]] if column else [cells for cells in id_candidates(table) if cells.name not in taken]
    found, best, ids = _best_match(graph, table, candidates)
    file = graph.nodes.file
    if graph.is_matrix and len(table) == len(graph.ids) and found < 0.9 * len(table):
        table, best = _with_ids(table, column, candidates, graph.ids)
        ids = table[best].cast(pl.String)
        note(f"No column of {table.file} numbers the rows of {file}, so its rows are matched to them in order.")
    elif not found:
        raise InputError(
            f"No column of {table.file} holds the ids of the {count(len(ids), 'node')} in {file}, such as "
            f"{listing(ids.head(3).to_list())}. Check that the two files belong together."
        )
    elif ids.name != graph.ids.name:
        note(f"Column {best!r} of {table.file} matches the attribute {ids.name!r} of the nodes in {file}.")
    elif graph.is_matrix:
        note(f"Column {best!r} of {table.file} numbers the rows of {file}, counting from {ids[0]}.")
    positions = pl.Series(locate(table[best], id_keys(ids)))
    positions = positions.set(positions < 0, None)
    names = graph.id_column({graph.nodes.find(name) for name in (*named, *kept)})
    attributes = graph.nodes.cells.get_columns()[1:]
    added = [cells for cells in attributes if cells.name != names and not table.find(cells.name)]
    return NodeTable(replace(table, cells=table.cells.hstack([cells.gather(positions) for cells in added])), best, ids)


def _best_match(graph: GraphFile, table: Table, candidates: list[pl.Series]) -> _Match:
    """The column that lists most of the file's nodes, by any of their namings."""
    ways = namings(graph)
    keys = {cells.name: id_keys(cells) for cells in candidates}
    matches = [_Match(count_among(id_keys(ids), keys[name]), name, ids) for ids in ways for name in keys]
    matches.sort(key=lambda match: (-match.found, id_rank(table, match.column)))
    if not matches:
        return _Match(0, "", ways[0])
    best = matches[0]
    by_text = next((match for match in matches if not are_numbers(match.ids)), best)
    if by_text is best or 2 * by_text.found <= best.found:
        return best
    # A rank or a row number can hold all of a file's serial numbers by chance, but no column holds its names so.
    by_numbers, by_names = (locate(table[match.column], id_keys(match.ids)) for match in (best, by_text))
    agreeing = ((by_numbers == by_names) & (by_names >= 0)).sum()
    return best if 2 * agreeing > by_text.found else by_text


def _with_ids(table: Table, column: str | None, candidates: list[pl.Series], numbers: pl.Series) -> tuple[Table, str]:
    """The table and its id column: the one given, else the first that holds names, else a new one of row numbers."""
    for cells in candidates:
        is_text = cells.dtype == pl.String and not cells.str.contains(r"^[-+.,\deE]+$").any()
        if column or ((is_text or cells.name == table.find("id")) and cells.is_unique().all()):
            return table, cells.name
    name = column_names([*table.columns, "id"])[-1]
    return replace(table, cells=table.cells.hstack([numbers.alias(name)])), name
