"""Inputs for nodes that have no features: where each lies in the graph, and how many neighbours it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import scipy.sparse as sp

from lapwave.data.features import normalize_rows
from lapwave.data.identity import confirmed, find_ids, sample_edges, undirected
from lapwave.deferred import normalize, randomized_svd
from lapwave.errors import InputError
from lapwave.storage.records import Record

_DIMENSIONS = 128
_SPREADING_STEPS = 20
_COMPARED_DIMENSIONS = 16
# Along fewer edges, a correlation of 0.4 is still chance.
_FEWEST_COMPARED_EDGES = 30
# Ids that rise with a node's age correlate with its degree, and so up to about this much with its coordinates.
_LEAST_CORRELATION = 0.2
_KNOWN_BY_PLACE = "This model was trained without features, so it knows nodes by their place in the training graph"


@dataclass(frozen=True)
class Position(Record):
    """Regularised spectral coordinates (Qin and Rohe 2013), scaled to length 1, and log(1 + neighbours).

    The coordinates are the leading singular vectors of (D + τI)^-½ A (D + τI)^-½, where τ, the mean degree,
    keeps small components from taking them all. Those of another graph would be rotated at random, so they
    are kept by id, and a new node is placed at the mean of its neighbours. A sample of the `edges`, and the number
    of nodes with each degree, show whether a later graph's ids mean the same nodes.
    """

    ids: Annotated[list[str], "ids"]
    coordinates: Annotated[np.ndarray, "coordinates"]
    edges: Annotated[np.ndarray, "edges"]
    degree_counts: Annotated[np.ndarray, "degree_counts"]

    @classmethod
    def fit(cls, adjacency: sp.csr_array, ids: Sequence[str]) -> Self:
        return cls.at(leading_coordinates(adjacency), adjacency, ids)

    @classmethod
    def at(cls, coordinates: np.ndarray, adjacency: sp.csr_array, ids: Sequence[str]) -> Self:
        """The nodes of this graph at coordinates of the caller's choice."""
        adjacency = undirected(adjacency)
        return cls(list(ids), coordinates, sample_edges(adjacency), np.bincount(_degrees(adjacency)))

    def transform(self, adjacency: sp.csr_array, ids: Sequence[str], is_forward: bool = False) -> np.ndarray:
        """If the edges run forward in time, only a node's senders count as its neighbours."""
        both_ways = undirected(adjacency)
        neighbors = sp.csr_array(adjacency.T) if is_forward else both_ways
        return placed(self.coordinates, self._locate(both_ways, ids), neighbors)

    def _locate(self, adjacency: sp.csr_array, ids: Sequence[str]) -> np.ndarray:
        found = find_ids(self.ids, ids)
        if (found < 0).all():
            raise InputError(
                f"{_KNOWN_BY_PLACE}, and this graph has none of those nodes. Include them under their ids, or train "
                "again."
            )
        if ((certain := confirmed(found, self.edges, adjacency)) >= 0).any():
            return certain
        # Most edges are other ones: those of a later period, or the old ones under other numbers.
        has_same_shape = self.edges.size and np.array_equal(self.degree_counts, np.bincount(_degrees(adjacency)))
        nodes = found[found >= 0]
        if has_same_shape or not _fits(self.coordinates[found >= 0], adjacency[nodes][:, nodes]):
            raise InputError(
                f"{_KNOWN_BY_PLACE}. This graph has those ids, but its edges show that they name other nodes, as when "
                "rows are numbered anew. Give each node the id that it had in training, or train again."
            )
        return found


def leading_coordinates(adjacency: sp.csr_array) -> np.ndarray:
    """`(nodes, up to 128)`: the coordinates that `Position` describes."""
    adjacency = undirected(adjacency)
    degrees = adjacency.sum(axis=1)
    scaling = sp.diags_array((degrees + (degrees.mean() or 1)) ** -0.5)
    dimensions = min(_DIMENSIONS, max(2, len(degrees) // 8))
    vectors, values, _ = randomized_svd(scaling @ adjacency @ scaling, dimensions, n_iter=10, random_state=0)
    return normalize(vectors * values).astype(np.float32)


def placed(known: np.ndarray, found: np.ndarray, adjacency: sp.csr_array) -> np.ndarray:
    """The inputs for a symmetric `adjacency`, in which each row of `known` coordinates is `found` at a node or −1."""
    coordinates = np.zeros((adjacency.shape[0], known.shape[1]), known.dtype)
    coordinates[found[found >= 0]] = known[found >= 0]
    if (is_new := ~np.isin(np.arange(len(coordinates)), found)).any():
        mean_of_neighbors = normalize_rows(adjacency[is_new])
        for _ in range(_SPREADING_STEPS):
            coordinates[is_new] = normalize(mean_of_neighbors @ coordinates)
    return np.column_stack([coordinates * np.sqrt(coordinates.shape[1]) / 2, np.log1p(_degrees(adjacency)) / 4])


def _degrees(adjacency: sp.csr_array) -> np.ndarray:
    return (adjacency > 0).sum(axis=1)


def _fits(coordinates: np.ndarray, adjacency: sp.csr_array) -> bool:
    """Whether some coordinate goes with the edges far more than by chance, or the edges are too few to say."""
    links = sp.triu(adjacency, 1).nonzero()
    if len(links[0]) < _FEWEST_COMPARED_EDGES:
        return True

    def correlation(rows: np.ndarray) -> float:
        """The largest between the two ends of an edge. It is negative where edges join two sides."""
        ends = rows[np.stack(links), :_COMPARED_DIMENSIONS].astype(float)
        ends -= ends.mean(axis=(0, 1))
        return abs((ends[0] * ends[1]).mean(axis=0) / np.maximum(ends.var(axis=(0, 1)), 1e-12)).max()

    rng = np.random.default_rng(0)
    by_chance = np.mean([correlation(rng.permutation(coordinates[:, :_COMPARED_DIMENSIONS])) for _ in range(5)])
    return correlation(coordinates) > max(_LEAST_CORRELATION, 2 * by_chance)
