"""The two sides of a graph such as users and items, even where a few stray edges lie within a side.

Sides are 1 and −1, and 0 at a node whose side the edges leave open. Edges are `(edges, 2)` arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import scipy.sparse as sp

from lapwave.data.features import normalize_rows
from lapwave.data.identity import confirmed, find_ids, sample_edges
from lapwave.deferred import connected_components, dijkstra
from lapwave.graph import Graph
from lapwave.learn.links.pairs import PairSpace, both_ways, edges_of, without_edges
from lapwave.storage.records import Record

# Edges are listed by side if this share runs from nodes that mostly send to nodes that mostly receive. In random
# order, a tree reaches about 0.6.
_LISTED_BY_SIDE = 0.9
# For training, where nothing else says that there are sides. A hierarchy needs 100 members a group to reach it.
_NEARLY_ALL = 0.99
# Enough for a node's side to reflect its community's, and not only its neighbours'.
_SETTLING_STEPS = 30


@dataclass(frozen=True)
class KnownSides(Record):
    """The `sides` of the training graph's nodes, by their `ids`, and a sample of its `edges` to recognise them by."""

    ids: Annotated[list[str], "ids"]
    sides: Annotated[np.ndarray, "sides"]
    edges: Annotated[np.ndarray, "edges"]

    @classmethod
    def of(cls, g: Graph, ids: Sequence[str], sides: np.ndarray) -> Self:
        return cls(list(ids), sides, sample_edges(both_ways(edges_of(g), g.num_nodes).astype(float)))

    def find(self, g: Graph, ids: Sequence[str]) -> np.ndarray:
        """The sides in a later graph. Nodes that it shares with the training graph keep theirs."""
        edges = edges_of(g)
        links = both_ways(edges, g.num_nodes).astype(float)
        named = find_ids(self.ids, ids)
        known = self._at(confirmed(named, self.edges, links), g.num_nodes)
        sides = likeliest_sides(g)
        if not known.any():
            return sides
        # Each component's sides were named on their own. One with no known node follows the others.
        components = connected_components(links, directed=False)[1]
        agreement = np.bincount(components, sides * known)
        agreement[agreement == 0] = agreement.sum()
        sides = np.where(agreement[components] < 0, -sides, sides)
        # An id with none of its old edges may name a new node, or the old one with only stray edges.
        is_doubtful = sides * self._at(named, g.num_nodes) < 0
        return np.where(known != 0, known, sides * ~is_doubtful).astype(np.int8)

    def _at(self, found: np.ndarray, count: int) -> np.ndarray:
        sides = np.zeros(count, np.int8)
        sides[found[found >= 0]] = self.sides[found >= 0]
        return sides


def likeliest_sides(g: Graph) -> np.ndarray:
    """The sides that leave the fewest stray edges, as far as two quick guesses find them.

    One guess is the column in which a node is mostly listed. The other, for edges in any order, is whether its
    distance from a fixed node is even. Where the columns mean sides and contradict the rest, a node gets none.
    """
    edges = edges_of(g)
    links = both_ways(edges, g.num_nodes).astype(float)
    columns = _columns(edges, g.num_nodes)
    components = connected_components(links, directed=False)[1]
    roots = np.unique(components, return_index=True)[1]
    parity = 1 - 2 * (dijkstra(links, indices=roots, unweighted=True, min_only=True) % 2)
    guesses = [columns, _settled(columns, links), _settled(parity, links)]
    best = max(guesses, key=lambda sides: np.count_nonzero(sides[edges].prod(axis=1) < 0))
    # A node with as many neighbours on either side could be on either.
    sides = -np.sign(links @ best)
    sides *= np.where(np.bincount(components, sides * columns) < 0, -1, 1)[components]
    if _share_listed_by(columns, edges) >= _LISTED_BY_SIDE:
        sides[sides * columns < 0] = 0
    return sides.astype(np.int8)


def are_stray(edges: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Whether each edge lies within a side."""
    return sides[edges].prod(axis=1) > 0


def across(g: Graph, sides: np.ndarray) -> tuple[Graph, PairSpace]:
    """The graph without its stray edges, and the pairs that could be linked in it."""
    edges = edges_of(g)
    senders = np.unique(sides[edges[sides[edges].prod(axis=1) < 0, 0]])
    space = PairSpace(sides * senders[0], True) if g.directed and len(senders) == 1 else PairSpace(sides)
    return without_edges(g, are_stray(edges, sides)), space


def nearly_bipartite(g: Graph) -> Graph:
    """The graph without the very few edges that keep its two columns from being two sides; or else as it is."""
    edges = edges_of(g)
    columns = _columns(edges, g.num_nodes)
    if _share_listed_by(columns, edges) < _NEARLY_ALL or PairSpace.of(g).bipartite:
        return g
    return without_edges(g, columns[edges].prod(axis=1) >= 0)


def _columns(edges: np.ndarray, count: int) -> np.ndarray:
    """1 at a node that is mostly listed first, and −1 at one that is mostly listed second."""
    return np.sign(np.bincount(edges[:, 0], minlength=count) - np.bincount(edges[:, 1], minlength=count))


def _share_listed_by(columns: np.ndarray, edges: np.ndarray) -> float:
    return np.count_nonzero((columns[edges] == [1, -1]).all(axis=1)) / max(len(edges), 1)


def _settled(sides: np.ndarray, links: sp.csr_array) -> np.ndarray:
    """Move each node towards the opposite of its neighbours: a power iteration for the graph's highest frequency."""
    mean_of_neighbors = normalize_rows(links)
    for _ in range(_SETTLING_STEPS):
        sides = (sides - mean_of_neighbors @ sides) / 2
    return np.sign(sides)
