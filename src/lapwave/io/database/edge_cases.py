"""Edges as the cases, where the target is a column of the edge table."""

from dataclasses import replace

import numpy as np
import polars as pl

from lapwave.data.dataset import EDGE, Dataset, Rows, Subjects
from lapwave.data.subjects import with_edges_as_rows
from lapwave.io.database.cases import read_row_cases, with_all_times
from lapwave.io.graph_files.graph_file import is_graph_file
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.nodes.sparse_features import check_features_file
from lapwave.io.opened_tables import OpenedTables, open_tables
from lapwave.io.source import Source
from lapwave.notes import note
from lapwave.tables.table import Table


def open_with_any_edge_target(source: Source) -> OpenedTables:
    """As `open_tables`, but with no node table the target may be the edges'."""
    assert source.files
    check_features_file(source)
    edges = source.files.edges
    if source.target and source.files.nodes is None and (isinstance(edges, Table) or not is_graph_file(edges)):
        tables = open_tables(replace(source, target=(), split=None))
        if has_edge_target(tables, source):
            return tables
    return open_tables(source)


def has_edge_target(tables: OpenedTables, source: Source) -> bool:
    """Whether the edge table has the target and no node table has. A number counts the node table's columns."""
    if source.rules.settled:
        return source.rules.is_of_edges
    if not source.target:
        return False
    name = source.target[0]
    if tables.nodes is None:
        return bool(tables.edges.find(name) or tables.edges.at(name))
    return not (tables.nodes.find(name) or tables.nodes.at(name)) and bool(tables.edges.find(name))


def read_edge_cases(tables: OpenedTables, source: Source) -> Dataset:
    edges = tables.edges
    if source.needs_target:
        target = list(dict.fromkeys(edges.require(name, "the target") for name in source.target))
    else:
        target = [column for name in source.target if (column := edges.find(name))]
    split = edges.require(source.split, "the split") if source.split else None
    group = edges.require(source.group, "the group") if source.group else None
    ignore = [*source.ignore, *target, *filter(None, [split])]
    plain = replace(source, target=(), split=None, group=None, ignore=ignore)
    data, order = with_edges_as_rows(read_graph_tables(plain, "row", tables))
    relation = data.relations[EDGE]
    assert relation.table is not None and data.rules and data.rules.endpoints
    note(f"The target is a column of the edges, so each of the {len(order):,} edge rows is a case.")
    cases, rules = read_row_cases(relation.table, target, split, group, source, data.rules)

    uses = {name: use for name, use in rules.column_uses.items() if name not in (*target, split, group)}
    numbers = np.argsort(order)
    shown = [*data.rules.endpoints, data.rules.edge_time]
    names: pl.DataFrame = relation.table.cells[[column for column in edges.columns if column in shown]][numbers]
    keys = {"row": (EDGE, np.arange(len(order)))}
    subjects = Subjects(keys, names, is_own_column=True, are_events=relation.times is not None)
    cases = with_all_times(replace(cases, subjects=subjects, times=relation.times), [relation.times])
    return replace(
        data,
        relations={EDGE: replace(relation, table=None)},
        cases=cases,
        rows=Rows(names[:, 0], numbers),
        rules=replace(rules, column_uses=uses, is_of_edges=True, target=target, target_type=cases.target_type),
    )
