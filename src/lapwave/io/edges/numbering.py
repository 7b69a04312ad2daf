"""Whether the numbers at the two ends of edges count one set of nodes, or two sets that each start at the bottom.

If user 7 and item 7 are unrelated, pairing each user with the item of the same number is no more special than pairing
it with the next item's. So each trait of a graph is measured as it stands, and again with one column's numbers shifted.
Shifts keep whatever goes with a number's size, such as age and popularity.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

MOST_EDGES = 1_000_000
_MOST_TESTED = 100_000
_SHIFTS = (*range(-8, 0), *range(1, 9))
# In standard deviations. Five traits are tried, and their spread is known from under 20 shifts.
_CLEAR = 6.0
# Two counts end apart if so many of one's numbers lie beyond the other's last, and if those are this share of them.
_FEWEST_BEYOND = 10
_SHARE_BEYOND = 0.05
# By chance, so many edges all run upwards, or all downwards, once in 500 files.
_FEWEST_ORDERED = 10
_STRAY_SHARE = 0.02


@dataclass(frozen=True)
class Numbering:
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, starts: pl.Series, ends: pl.Series) -> Self | None:
        """None unless all ids are whole numbers. Of very many edges, an even sample is kept."""
        step = len(starts) // MOST_EDGES + 1
        numbers = [cells.gather_every(step).cast(pl.Float64, strict=False).to_numpy() for cells in (starts, ends)]
        if not len(starts) or not all(abs(each).max() < 2**53 and (each == each.round()).all() for each in numbers):
            return None
        return cls(*(each.astype(np.int64) for each in numbers))

    @cached_property
    def ends_apart(self) -> bool:
        """Whether one column's numbers go on well beyond the other's."""
        shorter, longer = sorted([self.starts, self.ends], key=np.max)
        beyond = len(np.unique(longer[longer > shorter.max()]))
        return beyond >= _FEWEST_BEYOND and beyond >= _SHARE_BEYOND * pl.Series(longer).n_unique()

    @property
    def is_many_to_many(self) -> bool:
        """Unlike in a hierarchy, which leaves no trace of its one set of nodes, ids recur in both columns."""
        return all(len(ids) > 1.2 * pl.Series(ids).n_unique() for ids in (self.starts, self.ends))

    def is_shared(self) -> bool:
        """Whether the edges show that a number means the same node in both columns."""
        low = max(self.starts.min(), self.ends.min())
        high = min(self.starts.max(), self.ends.max())
        edges = np.stack([self.starts, self.ends])
        inner = edges[:, (edges.min(axis=0) >= low) & (edges.max(axis=0) <= high)]
        steps = np.sign(inner[1] - inner[0])
        # Each edge listed once, or each node after its parent.
        if abs(steps.sum()) == np.count_nonzero(steps) >= _FEWEST_ORDERED:
            return True
        if np.all(self.starts < self.ends) or np.all(self.starts > self.ends):
            return True
        if inner.shape[1] > _MOST_TESTED:
            inner = inner[:, inner.max(axis=0) <= np.partition(inner.max(axis=0), _MOST_TESTED)[_MOST_TESTED]]
        inner = np.unique(inner, axis=1)
        degrees = [np.unique(ids, return_counts=True) for ids in edges]
        # Numbers that were dealt out in turn, as to ten regions, also agree when they are shifted by ten.
        gaps, sizes = np.unique(inner[0] - inner[1], return_counts=True)
        is_far = abs(gaps) > max(_SHIFTS)
        periods = gaps[is_far][np.argsort(-sizes[is_far], kind="stable")[:2]]
        own, *shifted = (
            [*_likeness(degrees[0], degrees[1], shift), *_cycles(inner[0], inner[1] + shift)]
            for shift in (0, *_SHIFTS, *periods)
        )
        usual = np.mean(shifted, axis=0)
        # Counts vary at least as Poisson's do, and the correlation is in units of its standard error.
        least = np.sqrt(np.maximum(usual, 1))
        least[1] = 1
        excess = (own - usual) / np.maximum(np.std(shifted, axis=0, ddof=1), least)
        lacks_loops = own[2] == 0 and usual[2] > 2 * _CLEAR
        return bool(excess.max() > _CLEAR or lacks_loops)


def are_nearly_sides(starts: pl.Series, ends: pl.Series) -> bool:
    """Whether the columns would share no id but for a few stray rows."""
    first, second = (cells.cast(pl.String).alias("id").value_counts() for cells in (starts, ends))
    shared = first.join(second, on="id").select(pl.min_horizontal("count", "count_right")).to_series()
    return 2 * len(shared) < min(len(first), len(second)) and shared.sum() <= max(_STRAY_SHARE * len(starts), 1)


def _likeness(starts: tuple[np.ndarray, ...], ends: tuple[np.ndarray, ...], shift: int) -> tuple[int, float]:
    """From each column's numbers and their degrees: how many both have, and how alike their degrees are there."""
    shared, *places = np.intersect1d(starts[0], ends[0] + shift, assume_unique=True, return_indices=True)
    first = np.log(starts[1][places[0]])
    second = np.log(ends[1][places[1]])
    if not len(shared) or not np.ptp(first) or not np.ptp(second):
        return len(shared), 0.0
    return len(shared), np.corrcoef(first, second)[0, 1] * np.sqrt(len(shared))


def _cycles(starts: np.ndarray, ends: np.ndarray) -> tuple[int, int, int]:
    """The self-loops, the pairs linked both ways, and a sample of the triangles, of edges sorted by their starts."""
    is_loop = starts == ends
    ids, numbers = np.unique([starts[~is_loop], ends[~is_loop]], return_inverse=True)
    starts, ends = numbers.reshape(2, -1)
    links = starts * len(ids) + ends
    mutual = np.isin(ends * len(ids) + starts, links).sum() // 2
    # Two successive neighbours of one node.
    first, second = (each[starts[1:] == starts[:-1]] for each in (ends[:-1], ends[1:]))
    closed = np.isin(np.concatenate([first * len(ids) + second, second * len(ids) + first]), links).sum()
    return int(is_loop.sum()), int(mutual), int(closed)
