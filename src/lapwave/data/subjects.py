"""The nodes of a graph as rows to predict, for a task that reads the kinds, columns and times of its edges."""

from dataclasses import replace

import numpy as np
import polars as pl

from lapwave.data.dataset import EDGE, Dataset, Rows, Subjects
from lapwave.data.rules import UNUSED_EDGE_COLUMN
from lapwave.data.times import in_order
from lapwave.errors import InputError
from lapwave.notes import Note
from lapwave.tables.ids import row_order
from lapwave.tables.table import name_key
from lapwave.wording import listing


def has_rich_edges(data: Dataset) -> bool:
    """Whether a plain graph would lose something: two kinds, the edges' columns, or their times beside the labels'."""
    relation = data.relations[EDGE]
    return relation.ends is not None and (bool(data.kinds) or relation.columns is not None or has_own_times(data))


def has_own_times(data: Dataset) -> bool:
    """Whether the edges are dated otherwise than by the later of the two dated nodes that each joins."""
    relation = data.relations[EDGE]
    if relation.ends is None or relation.times is None or data.cases.times is None:
        return False
    return not np.array_equal(in_order(relation.times), in_order(data.cases.times)[relation.ends].max(axis=0))


def with_subjects(data: Dataset) -> Dataset:
    """Data whose cases have `subjects`. In a graph, those are the nodes of the kind that its node table lists."""
    if data.cases.subjects is not None or EDGE not in data.relations:
        return data
    if data.relations[EDGE].ends is None:
        raise InputError(
            "These edges have no kinds, columns or times, which this model reads. Give them as in training."
        )
    kind = (data.rules and data.rules.node_kind) or next(iter(data.nodes))
    span = data.span(kind)
    numbers = data.rows.numbers - span.start
    cases = data.cases
    parts = {name: getattr(cases, name) for name in ("labels", "split", "groups", "times")}
    subjects = Subjects({"row": (kind, np.arange(len(numbers)))}, data.rows.ids.to_frame(), is_own_column=True)
    cases = replace(
        cases, unit="row", subjects=subjects, **{name: rows[span] for name, rows in parts.items() if rows is not None}
    )
    if cases.times is not None and np.isnan(cases.times).any():
        cases = replace(cases, times=np.where(np.isnan(cases.times), np.nanmin(cases.times), cases.times))
    return replace(with_edges_as_rows(data)[0], cases=cases, rows=Rows(data.rows.ids, numbers))


def with_edges_as_rows(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """The data with the edges sorted and their columns counted as inputs, and each edge's place in the file."""
    relation = data.relations[EDGE]
    assert relation.ends is not None
    by = [*relation.ends, *(each for each in (relation.times, relation.weights) if each is not None)]
    order = row_order([*map(pl.Series, by), *(() if relation.columns is None else relation.columns)])
    relation = relation.rows(order)
    # Nothing is merged, imputed or left unused.
    notes = [each for each in data.notes if each.topic not in ("edge columns", "graph", "gaps")]
    if rules := data.rules:
        types = rules.edge_columns or {}
        unused = [name for name, use in rules.column_uses.items() if use == UNUSED_EDGE_COLUMN]
        uses = {name: f"{types[name_key(name)]}, of the edges" for name in unused if name_key(name) in types}
        rules = replace(rules, column_uses={**rules.column_uses, **uses})
        notes += [Note(f"The edges' columns are inputs: {listing(list(uses))}.")] if uses else []
    return replace(data, relations={EDGE: relation}, notes=notes, rules=rules), order
