"""Find the columns that date the rows of an edge table and of a node table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from lapwave.data.rules import Rules
from lapwave.data.times import as_numbers, describe_time
from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.cells.dates import date_order
from lapwave.tables.cells.times import has_time_name, may_hold_times, read_moments
from lapwave.tables.frames import MOSTLY
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, listing, option

Dates = tuple[str, np.ndarray] | tuple[None, None]  # the column, and each row's time

NO_TIME = "none"
# Fewer cannot be cut into training, validation and test.
_FEWEST_TIMES = 5
# Up to so many numbers may be the hours of a day or the days of a month, which come round again.
_LONGEST_CYCLE = 31
# Edges keep to their nodes' times if nine in ten span at most this share of the usual gap between any two nodes.
_SHORT_GAP = 0.05


def named_times(names: Sequence[str], edges: Table, nodes: Table | None) -> tuple[str | None, str | None]:
    """The columns of the edges and of the nodes that the user named. One name may serve both tables."""
    places = [_named_time(name, edges, nodes) for name in names]
    of_edges = [column for column, _ in places if column]
    of_nodes = [column for _, column in places if column]
    for columns in (of_edges, of_nodes):
        if len(set(columns)) > 1:
            raise InputError(f"A row has one time. With {option('time')}, name only one of {listing(columns)}.")
    return next(iter(of_edges), None), next(iter(of_nodes), None)


def _named_time(name: str, edges: Table, nodes: Table | None) -> tuple[str | None, str | None]:
    """A position counts the columns of the edges, if they have so many."""
    found = edges.find(name), None if nodes is None else nodes.find(name)
    if any(found) or name == NO_TIME:
        return found
    if nodes is None or edges.at(name):
        return edges.require(name, "the time"), None
    return None, nodes.require(name, "the time")


def dated_by(table: Table, column: str, rules: Rules, unit: str) -> Dates:
    times = read_moments(table, column, rules.date_orders.get(name_key(column), rules.date_order), rules.decimal)
    return _announced(column, times, unit, "")


def with_date_order(rules: Rules, table: Table, column: str | None) -> Rules:
    """The rules with the order of day and month in a column of times, which a later table may not show."""
    if column is None or not (
        order := date_order(table.filter(table[column].is_first_distinct()), column, rules.date_order)
    ):
        return rules
    return replace(rules, date_orders={**rules.date_orders, name_key(column): order})


def edge_dates(table: Table, columns: Iterable[str], ends: Sequence[str], rules: Rules) -> Dates:
    """The earliest column of dates, leaving out any that goes with one end, as a birthday does."""

    def is_of_an_end(column: str) -> bool:
        sizes = [table[end].n_unique() for end in ends]
        recurring = [(end, size) for end, size in zip(ends, sizes, strict=True) if 2 * size <= len(table)]
        return any(table.cells.n_unique([end, column]) == size for end, size in recurring)

    found = {
        column: times
        for column, times in _candidates(table, columns, rules).items()
        if (times.dtype.kind == "M" or _is_log(times))
        and (has_time_name(column, alone=True) or not is_of_an_end(column))
    }
    if not found:
        return None, None
    column = min(found, key=lambda name: (not has_time_name(name, alone=True), np.nanmedian(as_numbers(found[name]))))
    return _announced(column, found[column], "edge", _way_back())


def node_dates(table: Table, columns: Iterable[str], links: np.ndarray, is_labelled: np.ndarray, rules: Rules) -> Dates:
    """The column that says when each row happened, and not a date that merely describes it, as a birthday does.

    It is called no more than `date` or `time`; or the `links`, `(2, edges)` rows, join rows of about one time; or the
    rows with no label come after those with one.
    """
    found = {}
    others = []
    for column, times in _candidates(table, columns, rules).items():
        numbers = as_numbers(times)
        distinct = len(np.unique(numbers[is_labelled]))
        if times.dtype.kind == "M":
            is_event = has_time_name(column, alone=True) or _come_last(numbers, ~is_labelled)
            is_event = distinct >= _FEWEST_TIMES and (is_event or _keep_to(links, numbers))
            others.append(column)
        else:
            is_event = _LONGEST_CYCLE < distinct <= len(table) / 2 and _keep_to(links, numbers)
        if is_event:
            found[column] = distinct, times
    if found:
        column = max(found, key=lambda name: found[name][0])
        return _announced(column, found[column][1], "node", _way_back())
    if others:
        note(f"If {others[0]!r} says when each row happened, name it with {option('time')}, to test on the latest.")
    return None, None


def _candidates(table: Table, columns: Iterable[str], rules: Rules) -> dict[str, np.ndarray]:
    found = {}
    for column in filter(lambda name: may_hold_times(table, name), columns):
        try:
            times = read_moments(table, column, rules.date_order, rules.decimal)
        except InputError:
            if has_time_name(column, alone=True) and table.head[column].dtype == pl.String:
                raise
            continue
        known = times[~np.isnan(times)]
        if len(known) >= MOSTLY * len(times) and len(np.unique(known)) >= _FEWEST_TIMES:
            found[column] = times
    return found


def _is_log(steps: np.ndarray) -> bool:
    """Plain numbers under a time's name may be durations, which do not rise through the file."""
    return bool((np.diff(steps) >= 0).all()) and len(np.unique(steps)) > _LONGEST_CYCLE


def _come_last(times: np.ndarray, are_open: np.ndarray) -> bool:
    if are_open.sum() < _FEWEST_TIMES or np.isnan(times[~are_open]).all():
        return False
    return bool(np.mean(times[are_open] > np.nanquantile(times[~are_open], 0.99)) >= 0.9)


def _keep_to(links: np.ndarray, times: np.ndarray) -> bool:
    gaps = abs(np.diff(times[links[:, (links[0] != links[1]) & (links.max(axis=0) < len(times))]], axis=0))
    usual = np.nanmean(abs(times - np.random.default_rng(0).permutation(times)))
    return bool(gaps.size and np.mean(gaps <= _SHORT_GAP * usual) >= 0.9)


def _announced(column: str, times: np.ndarray, unit: str, advice: str) -> Dates:
    known = times[~np.isnan(times)]
    span = f", from {describe_time(known.min())} to {describe_time(known.max())}" if len(known) else ""
    undated = len(times) - len(known)
    rest = f" Took {count(undated, unit)} with no time to have been there from the start." if undated else ""
    note(f"The {unit}s are dated by {column!r}{span}.{rest}{advice}")
    return column, times


def _way_back() -> str:
    return f" To read no times, pass {option('time', NO_TIME)}."
