"""The nodes of a graph as rows to predict, for a task that reads the kinds, columns and times of its edges."""

from dataclasses import replace

import numpy as np
import polars as pl

from lapwave.data.dataset import EDGE, Dataset, Rows, Subjects
from lapwave.errors import InputError
from lapwave.tables.ids import row_order


def has_rich_edges(data: Dataset) -> bool:
    """Whether a plain graph would lose something: two kinds, the edges' columns, or their times beside the labels'."""
    relation = data.relations[EDGE]
    are_dated = relation.times is not None and data.cases.times is not None
    return relation.ends is not None and (bool(data.kinds) or relation.columns is not None or are_dated)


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
    return replace(with_sorted_edges(data)[0], cases=cases, rows=Rows(data.rows.ids, numbers))


def with_sorted_edges(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """The data with the edges in an order that does not depend on the file's, and each one's place in the file."""
    relation = data.relations[EDGE]
    assert relation.ends is not None
    by = [*relation.ends, *(each for each in (relation.times, relation.weights) if each is not None)]
    order = row_order([*map(pl.Series, by), *(() if relation.columns is None else relation.columns)])
    relation = replace(relation.take(order), ends=relation.ends[:, order])
    return replace(data, relations={EDGE: relation}), order
