"""Read some rows of a pattern, on any device, at a cost that the other rows do not add to."""

import torch
from torch import Tensor

from lapwave.sparse import Pattern
from lapwave.sparse.pattern import inverse_permutation


def stored_places(pattern: Pattern) -> Tensor:
    """Where each row is stored."""
    return pattern.cached("stored places", lambda: inverse_permutation(pattern.csr[2]))


def run_lengths(offsets: Tensor, runs: Tensor) -> Tensor:
    return offsets.index_select(0, runs + 1) - offsets.index_select(0, runs)


def run_items(offsets: Tensor, runs: Tensor) -> tuple[Tensor, Tensor]:
    """For each item of these `runs`, the place of its run among them, and its own number.

    >>> run_items(torch.tensor([0, 2, 5, 6]), torch.tensor([2, 0]))
    (tensor([0, 1, 1]), tensor([5, 0, 1]))
    """
    lengths = run_lengths(offsets, runs)
    owners = torch.repeat_interleave(lengths)
    shifts = offsets.index_select(0, runs + 1) - lengths.cumsum(0)
    return owners, torch.arange(len(owners), device=runs.device) + shifts.index_select(0, owners)


def count_entries(pattern: Pattern, rows: Tensor) -> int:
    return int(run_lengths(pattern.csr[0], stored_places(pattern).index_select(0, rows)).sum())


def row_entries(pattern: Pattern, rows: Tensor) -> tuple[Tensor, Tensor]:
    """For each entry of these `rows`, the place of its row among them, and its position in the pattern."""
    return run_items(pattern.csr[0], stored_places(pattern).index_select(0, rows))


def rows_of_entries(pattern: Pattern, entries: Tensor) -> Tensor:
    offsets, _, order = pattern.csr
    return order[torch.searchsorted(offsets, entries.long(), right=True) - 1].long()


def find_sorted(ordered: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Where each of the `wanted` belongs among the `ordered`, and whether it is there."""
    places = torch.searchsorted(ordered, wanted)
    # No number that is looked for is negative.
    return places, torch.cat([ordered, ordered.new_full((1,), -1)]).index_select(0, places) == wanted


def find_entries(pattern: Pattern, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """The position at which each pair belongs, and whether it is there. Each row's columns must be in order."""
    distinct, places = rows.unique(return_inverse=True)
    owners, entries = row_entries(pattern, distinct)
    width = pattern.shape[1]
    found, is_there = find_sorted(owners * width + pattern.columns[entries], places * width + columns)
    within = found - torch.searchsorted(owners, places)
    return pattern.csr[0][stored_places(pattern)[rows]] + within, is_there
