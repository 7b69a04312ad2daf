"""Times of nodes, edges and cases: `datetime64` where they are dates, or else float64, with NaT or NaN for none."""

from typing import Any

import numpy as np
import polars as pl
import torch

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.forward import mapped_forward


def checked_times(given: Any, count: int, unit: str) -> np.ndarray | None:
    """The times that a user passed to an estimator: dates or numbers, in a list, an array or a column."""
    if given is None:
        return None
    times = given.numpy(force=True) if isinstance(given, torch.Tensor) else np.asarray(given)
    try:
        if times.dtype == object:
            times = pl.Series(times.tolist()).to_numpy()
        times = times.astype(float if times.dtype.kind in "iuf" else "datetime64[us]")
    except (TypeError, ValueError) as error:
        raise InputError(f"`times` must hold dates or numbers ({error}).") from None
    if times.shape != (count,):
        raise InputError(f"`times` has shape {times.shape}, but needs a time for each of the {count:,} {unit}s.")
    return times


def as_numbers(times: np.ndarray) -> np.ndarray:
    """Float64, with dates as seconds since 1970 and NaN for no time."""
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s") if times.dtype.kind == "M" else times.astype(float)


def in_order(times: np.ndarray) -> np.ndarray:
    """As `as_numbers`, but what has no time comes before all else."""
    numbers = as_numbers(times)
    return np.where(np.isnan(numbers), -np.inf, numbers)


def until_last_of(cases: np.ndarray, times: np.ndarray) -> np.ndarray:
    """All that are no later than the last of these `cases`."""
    times = in_order(times)
    return np.flatnonzero(times <= times[cases].max())


def forward_in_time(g: Graph, times: np.ndarray) -> Graph:
    """The graph in which no node hears from a later one. It is `g` itself if none did."""
    times = in_order(times)
    if g.is_mapped:
        return mapped_forward(g, times)
    edges = g.to_scipy().tocoo()
    if (kept := times[edges.row] <= times[edges.col]).all():
        return g
    forward = Graph.from_edges(edges.row[kept], edges.col[kept], edges.data[kept], g.num_nodes, directed=True)
    return forward.to(g.device)


def describe_time(time: Any) -> str:
    """A date to the minute, or a number.

    >>> [describe_time(time) for time in (np.datetime64("2024-01-31T00:00"), np.datetime64("2024-01-31T08:30"), 7.0)]
    ['2024-01-31', '2024-01-31 08:30', '7']
    """
    if isinstance(time, np.datetime64):
        return str(time.astype("datetime64[m]")).replace("T", " ").removesuffix(" 00:00")
    return f"{time:.15g}"
