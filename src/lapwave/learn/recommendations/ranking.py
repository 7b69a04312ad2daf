"""The exact top k of scores that come a block at a time, and how good such lists are."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import inline, serial

K = 20


class Lists(NamedTuple):
    """A row for each query, best first. Where too few are left, −1 and −∞ fill it."""

    places: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, count: int, top: int) -> "Lists":
        return cls(np.full((count, top), -1), np.full((count, top), -np.inf, np.float32))


class Ranking(NamedTuple):
    """The best of each row and of each column of a matrix, and its entries at some pairs."""

    rows: Lists
    columns: Lists
    pairs: np.ndarray

    @property
    def transposed(self) -> "Ranking":
        return Ranking(self.columns, self.rows, self.pairs)


def rank(
    blocks: Iterable[tuple[slice, np.ndarray]], excluded: sp.sparray, tops: tuple[int, int], pairs: np.ndarray
) -> Ranking:
    """Go through a float32 matrix by `blocks` of columns, and keep so many `tops` of each row and of each column.

    No `excluded` entry is listed. Of equal scores, the first comes first.
    """
    excluded = sp.csc_array(excluded)
    rows, columns = (Lists.empty(count, top) for count, top in zip(excluded.shape, tops, strict=True))
    at_pairs = np.zeros(len(pairs), np.float32)
    order = np.argsort(pairs[:, 1])
    wanted = pairs[order, 1]
    for block, scores in blocks:
        inside = order[slice(*np.searchsorted(wanted, [block.start, block.stop]))]
        at_pairs[inside] = scores[pairs[inside, 0], pairs[inside, 1] - block.start]
        scores[excluded[:, block].tocoo().coords] = -np.inf
        if tops[0]:
            _keep_by_row(scores, block.start, *rows)
        if tops[1]:
            _keep_by_column(scores, columns.places[block], columns.scores[block])
    return Ranking(rows, columns, at_pairs)


def are_hits(lists: np.ndarray, wanted: sp.csr_array) -> np.ndarray:
    """Whether each place of each row's list is in that row of `wanted`."""
    rows, ranks = np.nonzero(lists >= 0)
    found = np.zeros(lists.shape, bool)
    if len(rows):
        found[rows, ranks] = wanted[rows, lists[rows, ranks]] != 0
    return found


def list_scores(hits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`(queries, 2)`: NDCG@20 and recall@20, from each list's `hits` and the `counts` that there were to find.

    >>> list_scores(np.array([[False, False, True]]), np.array([1])).tolist()
    [[0.5, 1.0]]
    """
    hits = hits[:, :K]
    gains = 1 / np.log2(np.arange(K) + 2)
    ideal = gains.cumsum()[counts.clip(max=K) - 1]
    return np.column_stack([hits @ gains[: hits.shape[1]] / ideal, hits.sum(axis=1) / counts])


@serial
def _keep_by_row(block: Array, first: int, places: Array, scores: Array) -> None:
    """Nearly all of a row's scores are below its last, which a loop without branches shows."""
    for row in range(len(block)):
        least = scores[row, -1]
        better = 0
        for column in range(block.shape[1]):
            better += block[row, column] > least
        if better:
            for column in range(block.shape[1]):
                insert(places[row], scores[row], first + column, block[row, column])


@serial
def _keep_by_column(block: Array, places: Array, scores: Array) -> None:
    """The same for the columns, whose last scores are kept side by side."""
    least = scores[:, -1].copy()
    for row in range(len(block)):
        better = 0
        for column in range(block.shape[1]):
            better += block[row, column] > least[column]
        if better:
            for column in range(block.shape[1]):
                if block[row, column] > least[column]:
                    insert(places[column], scores[column], row, block[row, column])
                    least[column] = scores[column, -1]


@inline
def insert(nodes: Array, scores: Array, node: int, score: float) -> None:
    """Put a node into a list that is sorted by falling score, if it beats the last."""
    place = len(nodes) - 1
    if score > scores[place]:
        while place and scores[place - 1] < score:
            nodes[place], scores[place] = nodes[place - 1], scores[place - 1]
            place -= 1
        nodes[place], scores[place] = node, score
