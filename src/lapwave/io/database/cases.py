"""The labels, the split and the times of cases that are the rows of a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from lapwave.data.dataset import Cases
from lapwave.data.rules import Rules
from lapwave.data.times import describe_time
from lapwave.errors import InputError
from lapwave.io.nodes.targets import read_target
from lapwave.io.source import Source
from lapwave.notes import note, warn
from lapwave.tables.cells.parts import read_parts
from lapwave.tables.ids import group_numbers
from lapwave.tables.table import Table
from lapwave.wording import count, option


def read_row_cases(
    table: Table, target: Sequence[str], split: str | None, group: str | None, source: Source, rules: Rules
) -> tuple[Cases, Rules]:
    cases = Cases(
        "row",
        split=read_parts(table, split).to_numpy() if split else None,
        groups=group_numbers(table[group]) if group else None,
        split_column=split,
        group_column=group,
    )
    if not target or (not source.needs_target and all(table[column].is_null().all() for column in target)):
        return cases, rules
    labels, target_type, rules = read_target(table, target, source.target_type, rules, "row")
    values = labels.to_numpy() if isinstance(labels, pl.Series) else labels
    return replace(cases, labels=values, target_type=target_type, target=target), rules


def with_all_times(cases: Cases, others: Sequence[np.ndarray | None]) -> Cases:
    """A case with no time stands before all rows if it has a label, and after them if it is to be predicted."""
    dated = [times for times in others if times is not None]
    if cases.times is None:
        if dated and cases.labels is not None:
            warn(
                "The labels have no date, so each case sees all rows. If some came after its label was settled, the "
                f"scores are too good: date the labels, and name that column with {option('time')}."
            )
        return cases
    if any(times.dtype.kind != cases.times.dtype.kind for times in dated):
        raise InputError("Some times are dates and others are plain numbers. Write them all in one way.")
    is_undated = np.isnan(cases.times)
    times = cases.times
    if not is_undated.all():
        note(f"The cases run from {describe_time(np.nanmin(times))} to {describe_time(np.nanmax(times))}.")
    if is_undated.any():
        known = np.concatenate([times, *dated])
        if np.isnan(known).all():
            raise InputError("No row has a time. Fill in the column of times.")
        is_labelled = np.zeros(len(times), bool)
        if cases.labels is not None:
            labels = pl.DataFrame(
                cases.labels if isinstance(cases.labels, pl.DataFrame) else {"": cases.labels.tolist()}
            )
            is_labelled = labels.fill_nan(None).select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        after = np.nanmax(known) + (np.timedelta64(1, "D") if times.dtype.kind == "M" else 1)
        times = np.where(is_undated, np.where(is_labelled, np.nanmin(known), after), times)
        note(
            f"Of the {count(is_undated.sum(), 'case')} with no time, those with a label see no row, and the others all."
        )
    return replace(cases, times=times)
