"""Explain one row's prediction from a run on several tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.dataset import Dataset
from lapwave.devices import choose_device
from lapwave.errors import InputError
from lapwave.learn.evaluation.effects import as_answer
from lapwave.learn.tables.estimators import TableEstimator
from lapwave.learn.tables.explanation import RowExplanation, explain_row
from lapwave.tables.ids import id_keys
from lapwave.wording import listing


def explain_named_row(estimator: TableEstimator, data: Dataset, name: str, label: Any, top: int) -> RowExplanation:
    """`name` is a row's id, or its first cells with commas between. Of several such rows, the latest is explained."""
    assert data.cases.subjects
    names = data.cases.subjects.names
    cells = pl.DataFrame([id_keys(column).fill_null("") for column in names])
    starts = cells.select(
        pl.concat_str(cells.columns[:width], separator=",").alias(str(width)) for width in range(1, cells.width + 1)
    )
    wanted = id_keys(pl.Series([name.strip()]))[0]
    if not len(rows := np.flatnonzero(starts.select(pl.any_horizontal(pl.all() == wanted)).to_series())):
        raise InputError(f"No row is called {name!r}. Give its {listing(names.columns)}, as in {starts[0, -1]!r}.")
    cases = data.rows.numbers[rows]
    place = len(cases) - 1 if data.cases.times is None else int(data.cases.times[cases].argmax())
    case = int(cases[place])
    inputs = estimator.encode(data, choose_device(estimator.device))
    known = _known_label(data.cases.labels, data.cases.target_type, case)
    return explain_row(inputs, estimator.ensemble_, case, starts[int(rows[place]), -1], known, label, top)


def _known_label(labels: Any, kind: str | None, case: int) -> Any:
    if labels is None:
        return None
    if isinstance(labels, pl.DataFrame):
        row = labels[case].to_numpy()[0]
        return None if np.isnan(row).all() else as_answer(row, kind, labels.columns)
    (label,) = labels[case : case + 1].tolist()
    return label if label == label else None


def row_tables(explanation: RowExplanation) -> Iterator[tuple[str, list[str], list[tuple[str, str, Any]]]]:
    """The title, header and rows of each table of effects."""
    yield "The rows that it leads to:", ["path", ""], [(each.path, "", each) for each in explanation.paths]
    columns = [(f"{each.path}: {each.column}", each.value, each) for each in explanation.columns]
    yield "Their columns:", ["column", "its most unusual figure"], columns
