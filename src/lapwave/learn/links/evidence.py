"""What a graph says about a pair of nodes: the paths between them, their degrees, and how alike they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave.data.features import Features
from lapwave.graph import Graph
from lapwave.graph.walks import Walker
from lapwave.learn.links.pairs import PairSpace, both_ways, edges_of, pieces
from lapwave.learn.links.paths import HUB_DEGREE, count_paths, walk_ends
from lapwave.learn.recommendations.tuning import POPULARITY, RECENT

# The classic scores of a pair: the length of the paths that each counts, and its column of `path_weights`.
COUNTS = {
    "common neighbours": (2, 0),
    "Adamic-Adar": (2, 1),
    "resource allocation": (2, 3),
    "paths of three edges": (3, 2),
}
# Against each edge, this many pairs are drawn evenly, as many by walks of two steps, and as many by three.
_DRAWS = 3
_PAIRS_AT_ONCE = 8192


class Description(NamedTuple):
    """For each pair: the ranker's `inputs`, the log of how often `Evidence.negatives` draws it, and classic scores."""

    inputs: np.ndarray
    log_rate: np.ndarray
    baselines: dict[str, np.ndarray]


class Evidence:
    """A graph's links, without their weights, and matrices with a row of length 1 for each node.

    Dated edges also give each node's `activity`.
    """

    def __init__(
        self, g: Graph, space: PairSpace, vectors: Sequence[Features], activity: np.ndarray | None = None
    ) -> None:
        self.activity = activity
        self.space = space
        self.vectors = vectors
        edges = edges_of(g)
        count = g.num_nodes
        self.links = both_ways(edges, count)
        self.degrees = np.diff(self.links.indptr)
        self._log_degrees = np.log1p(self.degrees)
        self._neighbors_log_degrees = self.links @ self._log_degrees / np.maximum(self.degrees, 1)
        # A directed graph is also a bipartite one, between each node as a sender and each as a receiver.
        self._to_roles = np.array([0, count])
        self._roles = both_ways(edges + self._to_roles, 2 * count) if g.directed else None

    def describe(self, pairs: np.ndarray) -> Description:
        two, three = count_paths(self.links, pairs, path_weights(self.links))
        density = (self.links.nnz // 2 or 1) / (self.space.size or 1)
        log_rate = np.log(_DRAWS * (density + two[:, 3] + three[:, 3]))
        own = self._log_degrees[pairs]
        theirs = self._neighbors_log_degrees[pairs]
        # The busier end comes last, so that a pair and its reverse are described alike.
        order = np.lexsort((theirs, own))
        columns = [log_rate, _damped(two), _damped(three), *(cosines(rows, pairs) for rows in self.vectors)]
        columns += [np.take_along_axis(ends, order, axis=1) for ends in (own, theirs)]
        if self._roles is not None:
            shared = count_paths(self._roles, pairs + self._to_roles, path_weights(self._roles))[1]
            out_and_in = np.log1p(np.diff(self._roles.indptr)).reshape(2, -1).T
            columns += [_damped(shared), *out_and_in[pairs.T]]
        baselines = {name: (two if steps == 2 else three)[:, kind] for name, (steps, kind) in COUNTS.items()}
        baselines[POPULARITY] = self.degrees[pairs].prod(axis=1, dtype=np.float64)
        if self.activity is not None:
            columns += [*self.activity[np.take_along_axis(pairs, order, axis=1).T]]
            baselines[RECENT] = np.exp(self.activity[pairs, 1].sum(axis=1))
        return Description(np.column_stack(columns).astype(np.float32), log_rate, baselines)

    def nearby(self, nodes: np.ndarray, count: int) -> np.ndarray:
        """A row for each node of those that short walks reach most often and that are not linked to it, or −1."""
        found = walk_ends(self.links, self.space.sides, nodes, count)
        if self._roles is None:
            return found
        total = len(self.degrees)
        receivers = np.maximum(walk_ends(self._roles, np.repeat([1, -1], total), nodes, count) - total, -1)
        is_linked = self.links[nodes.repeat(count), receivers.ravel()].reshape(receivers.shape)
        return np.hstack([found, np.where(is_linked | (receivers == nodes[:, None]), -1, receivers)])

    def negatives(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Pairs to set against `count` edges. Most lie close together, as those do that compete for the top.

        A walk that starts at an end of one of the m edges joins u and v in two steps with the chance
        (A D⁻¹ A)ᵤᵥ / m, and in three with (A D⁻¹ A D⁻¹ A)ᵤᵥ / m. So `describe` knows how often each pair is drawn.
        """
        walker = Walker(self.links)
        drawn = [self.space.draw(count * _DRAWS, rng)]
        for steps in (2, 3):
            starts = rng.choice(self.links.indices, count * _DRAWS)
            walks = walker.walk(starts, steps, rng)
            is_counted = (steps == 2) | (self.degrees[walks[:, :2]] <= HUB_DEGREE).all(axis=1)
            drawn.append(np.column_stack([starts, walks[:, -1]])[is_counted])
        pairs = self.space.oriented(np.vstack(drawn), rng)
        return pairs[self.space.allows(pairs)]


def cosines(rows: Features, pairs: np.ndarray) -> np.ndarray:
    """The inner product of each pair's rows, gathered a piece at a time."""
    products = (rows[piece[:, 0]] * rows[piece[:, 1]] for piece in pieces(pairs, _PAIRS_AT_ONCE))
    return np.concatenate([each.sum(axis=1) for each in products])


def path_weights(links: sp.csr_array) -> np.ndarray:
    """What a node of degree d on a path counts for: 1, 1 / log d, 1 / √d and 1 / d."""
    degrees = np.maximum(np.diff(links.indptr), 1)
    return np.column_stack([np.ones(len(degrees)), 1 / np.log(np.maximum(degrees, 2)), degrees**-0.5, 1 / degrees])


def _damped(counts: np.ndarray) -> np.ndarray:
    """Logarithms in which one usual path of each weight stands well apart from none."""
    return np.log1p(counts * np.array([1, 3, 10, 100]))
