"""Whether the ids in a later graph name the nodes that they named in training.

Two graphs often number their nodes alike without sharing any, and an export may number the same nodes anew. So a
model keeps a few edges of each node, and trusts an id only if those bear it out.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

# A node that has lost half of its edges at random still has one of three, seven times in eight.
_EDGES_PER_NODE = 3


def undirected(adjacency: sp.csr_array) -> sp.csr_array:
    """The larger weight of each pair's two directions."""
    return adjacency.maximum(adjacency.T)


def without_loops(adjacency: sp.csr_array) -> sp.csr_array:
    return sp.csr_array(adjacency - sp.diags_array(adjacency.diagonal()))


def sample_edges(adjacency: sp.csr_array) -> np.ndarray:
    """`(2, edges)`: each node of a symmetric matrix, beside up to three of its neighbours."""
    links = (without_loops(adjacency) != 0).sorted_indices()
    degrees = np.diff(links.indptr)
    nodes, ranks = np.nonzero(degrees[:, None] > np.arange(_EDGES_PER_NODE))
    # Evenly spaced from a random start, since the first neighbours of many nodes would be the same few.
    starts = np.random.default_rng(0).random(len(degrees))
    spacing = np.maximum(degrees / _EDGES_PER_NODE, 1)
    places = ((ranks + starts[nodes]) * spacing[nodes]).astype(np.int64)
    return np.stack([nodes, links.indices[links.indptr[nodes] + places]]).astype(np.int32)


def find_ids(known: Sequence[str], ids: Sequence[str]) -> np.ndarray:
    """The place in `ids` of each `known` id, or −1."""
    places = {name: place for place, name in enumerate(ids)}
    return np.array([places.get(name, -1) for name in known], np.int64)


def confirmed(found: np.ndarray, edges: np.ndarray, adjacency: sp.csr_array) -> np.ndarray:
    """`found`, with −1 for each node that the sampled `edges` do not bear out in a later symmetric `adjacency`.

    That is every node, unless most of the edges are still there. Otherwise it is each node that has lost all of its
    own, and has others in their place.
    """
    edges = edges[:, (found[edges] >= 0).all(axis=0)]
    if not edges.size:
        return np.full_like(found, -1)
    is_kept = adjacency[tuple(found[edges])] != 0
    if is_kept.mean() <= 0.5:
        return np.full_like(found, -1)
    has_lost_all = np.isin(np.arange(len(found)), np.setdiff1d(edges[0], edges[0, is_kept]))
    has_edges = np.diff(adjacency.indptr)[found] > 0
    return np.where(has_lost_all & has_edges, -1, found)
