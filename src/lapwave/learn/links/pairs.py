"""Pairs of nodes, as `(pairs, 2)` arrays: which could be linked, and how to draw from those."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from lapwave.deferred import connected_components
from lapwave.errors import InputError
from lapwave.graph import Graph


def edges_of(g: Graph) -> np.ndarray:
    """The graph's edges without its self-loops, in the direction first listed."""
    pairs = _listed(g)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def count_links(g: Graph) -> int:
    """How many pairs of nodes an edge joins, in either direction."""
    return len(np.unique(unordered(edges_of(g))))


def without_edges(g: Graph, is_dropped: np.ndarray) -> Graph:
    """`is_dropped` has a place for each of `edges_of(g)`, so self-loops stay."""
    if not is_dropped.any():
        return g
    source, target, weight = (part.numpy(force=True) for part in g.edges())
    is_kept = source == target
    is_kept[source != target] = ~is_dropped
    return Graph.from_edges(source[is_kept], target[is_kept], weight[is_kept], g.num_nodes, g.directed)


def both_ways(pairs: np.ndarray, num_nodes: int) -> sp.csr_array:
    """True at each of the pairs and at its reverse."""
    ends = np.vstack([pairs, pairs[:, ::-1]]).T
    return sp.csr_array((np.ones(2 * len(pairs), bool), tuple(ends)), shape=(num_nodes, num_nodes))


def pieces(items: np.ndarray, size: int) -> list[np.ndarray]:
    """Runs of up to `size` rows. There is always one, so that the results can be joined."""
    return np.split(items, range(size, len(items), size))


def ordered(pairs: np.ndarray) -> np.ndarray:
    """A number for each pair."""
    return pairs[:, 0] << 32 | pairs[:, 1]


def unordered(pairs: np.ndarray) -> np.ndarray:
    """A number for each pair, which its reverse shares."""
    return np.minimum(ordered(pairs), ordered(pairs[:, ::-1]))


def are_edges(g: Graph, pairs: np.ndarray) -> np.ndarray:
    """Whether the graph has an edge from the first node of each pair to the second."""
    number = ordered if g.directed else unordered
    return np.isin(number(pairs), number(_listed(g)))


def checked_nodes(nodes: Any, num_nodes: int, name: str, *shape: int) -> np.ndarray:
    """A user's node numbers, as an array of shape `(any, *shape)`."""
    numbers = np.asarray(nodes.cpu() if hasattr(nodes, "cpu") else nodes)
    if not numbers.size:
        return np.empty((0, *shape), np.int64)
    if not numbers.ndim or numbers.shape[1:] != shape or numbers.dtype.kind not in "iu":
        wanted = ", ".join(map(str, (name, *shape)))
        raise InputError(
            f"`{name}` must be node numbers of shape ({wanted}), but is {numbers.dtype} of shape {numbers.shape}."
        )
    if len(outside := numbers[(numbers < 0) | (numbers >= num_nodes)]):
        raise InputError(f"`{name}` names node {outside[0]}, but the graph's nodes are 0 to {num_nodes - 1}.")
    return numbers.astype(np.int64)


@dataclass(frozen=True)
class PairSpace:
    """The pairs that could be linked: any two nodes or, in a bipartite graph, one from each side.

    `sides` is 0 everywhere for the first kind. For the second it is 1 or −1, and 0 at a node that has no edge
    to show its side. With `one_way`, edges run only from side 1. Pairs are drawn `among` the nodes of a mask, or all.
    """

    sides: np.ndarray
    one_way: bool = False
    among: np.ndarray | None = None

    @classmethod
    def of(cls, g: Graph) -> Self:
        edges = edges_of(g)
        count = g.num_nodes
        sends, receives = (np.bincount(ends, minlength=count) > 0 for ends in edges.T)
        if not (sends & receives).any():
            sides = sends.astype(np.int8) - receives
            # Which end an undirected edge lists first should decide nothing.
            return cls(sides, True) if g.directed else cls(sides * sides[(sides != 0).argmax()])
        # Join each node to copies of its neighbours. Only an odd cycle leads from a node to its own copy.
        links = both_ways(edges, count)
        cover = sp.block_array([[None, links], [links, None]])
        own, copy = connected_components(cover, directed=False)[1].reshape(2, count)
        if (own == copy).any():
            return cls(np.zeros(count, np.int8))
        return cls((np.sign(copy - own) * (sends | receives)).astype(np.int8))

    @cached_property
    def bipartite(self) -> bool:
        return bool(self.sides.any())

    @property
    def size(self) -> int:
        """The number of unordered pairs."""
        return int(self._numbering[2][-1])

    def allows(self, pairs: np.ndarray) -> np.ndarray:
        """Whether each ordered pair could be linked. A node of unknown side might be on either."""
        first, second = self.sides[pairs.T]
        fits = (first >= 0) & (second <= 0) if self.one_way else first * second <= 0
        return fits & (pairs[:, 0] != pairs[:, 1])

    def oriented(self, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The pairs in the direction that edges take, or in either at random."""
        if self.one_way:
            return self.oriented_by_side(pairs)
        return np.where(rng.random((len(pairs), 1)) < 0.5, pairs[:, ::-1], pairs)

    def oriented_by_side(self, pairs: np.ndarray) -> np.ndarray:
        """The pairs with their end on side 1 first."""
        return np.where(self.sides[pairs[:, :1]] < 0, pairs[:, ::-1], pairs)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Pairs drawn evenly, with repeats."""
        return self._pairs_at(rng.integers(self.size, size=count))

    def draw_others(self, taken: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to so many different pairs, drawn evenly from those not `taken`. A dense graph is as quick as any."""
        skipped = np.unique(self._numbers_of(taken if self.among is None else taken[self.among[taken].all(axis=1)]))
        ranks = rng.choice(self.size - len(skipped), min(count, self.size - len(skipped)), replace=False)
        return self._pairs_at(ranks + np.searchsorted(skipped - np.arange(len(skipped)), ranks, side="right"))

    @cached_property
    def _numbering(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`nodes[i]` pairs with all of `nodes[firsts[i]:]`, and those pairs are numbered from `offsets[i]`."""
        among = np.ones(len(self.sides), bool) if self.among is None else self.among
        if self.bipartite:
            left = np.flatnonzero(among & (self.sides > 0))
            right = np.flatnonzero(among & (self.sides < 0))
            nodes = np.concatenate([left, right])
            firsts = np.full(len(left), len(left))
        else:
            nodes = np.flatnonzero(among)
            firsts = np.arange(len(nodes)) + 1
        return nodes, firsts, np.concatenate([[0], np.cumsum(len(nodes) - firsts)])

    def _pairs_at(self, numbers: np.ndarray) -> np.ndarray:
        nodes, firsts, offsets = self._numbering
        rows = np.searchsorted(offsets, numbers, side="right") - 1
        return nodes[np.column_stack([rows, firsts[rows] + numbers - offsets[rows]])]

    def _numbers_of(self, pairs: np.ndarray) -> np.ndarray:
        nodes, firsts, offsets = self._numbering
        places = np.empty(len(self.sides), np.int64)
        places[nodes] = np.arange(len(nodes))
        rows, columns = np.sort(places[pairs], axis=1).T
        return offsets[rows] + columns - firsts[rows]


def _listed(g: Graph) -> np.ndarray:
    return np.column_stack([end.numpy(force=True) for end in g.edges()[:2]])
