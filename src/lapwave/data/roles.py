"""The structural role of each node: how it is linked, wherever in the graph it lies."""

import numpy as np
import scipy.sparse as sp

from lapwave.data.features import normalize_rows
from lapwave.data.identity import undirected, without_loops
from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import serial

WIDTH = 24


def roles(adjacency: sp.csr_array) -> np.ndarray:
    """`(nodes, 24)`: eight measures, and their means over one hop and over two (after Henderson et al. 2011).

    They are the numbers of neighbours, senders and receivers, of triangles, the core number and the neighbours' total
    of neighbours, each as log(1 + n) / 2; the clustering coefficient; and log(1 + Σ 1 / a neighbour's degree), which is
    large where a node is its neighbours' main link. An edge counts once, whatever its weight, and a loop not at all.
    """
    arrows = without_loops((adjacency > 0).astype(np.float32))
    links = undirected(arrows)
    degrees = np.diff(links.indptr).astype(float)
    closed = triangles(links)
    counts = [degrees, arrows.sum(axis=0), arrows.sum(axis=1), closed, core_numbers(links), links @ degrees]
    clustering = 2 * closed / np.maximum(degrees * (degrees - 1), 1)
    own = np.column_stack([*np.log1p(counts) / 2, clustering, np.log1p(links @ (1 / np.maximum(degrees, 1)))])
    mean = normalize_rows(links)
    one_hop = mean @ own
    return np.hstack([own, one_hop, mean @ one_hop], dtype=np.float32)


def triangles(links: sp.csr_array) -> np.ndarray:
    """How many triangles each node is in, for a symmetric matrix without loops.

    >>> triangles(sp.csr_array([[0, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]])).tolist()
    [1, 1, 1, 0]
    """
    # Edges that point to the end of higher degree leave no node more than √(2 edges) of them.
    rank = np.diff(links.indptr).argsort(kind="stable").argsort()
    rows, columns = links.nonzero()
    is_upward = rank[rows] < rank[columns]
    offsets = np.searchsorted(rows[is_upward], np.arange(len(rank) + 1))
    counts = np.zeros(len(rank), np.int64)
    _count_triangles(offsets, columns[is_upward].astype(np.int64), np.full(len(rank), -1), counts)
    return counts


def core_numbers(links: sp.csr_array) -> np.ndarray:
    """For each node, the largest k such that it is in a subgraph where all have k neighbours.

    >>> core_numbers(sp.csr_array([[0, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]])).tolist()
    [2, 2, 2, 1]
    """
    degrees = np.diff(links.indptr).astype(np.int64)
    order = degrees.argsort(kind="stable")
    starts = np.searchsorted(degrees[order], np.arange(degrees.max(initial=0) + 1))
    _peel(links.indptr.astype(np.int64), links.indices.astype(np.int64), degrees, order, order.argsort(), starts)
    return degrees


@serial
def _count_triangles(offsets: Array, columns: Array, marks: Array, counts: Array) -> None:
    """Mark a node's neighbours, and look for the marks among each of theirs."""
    for node in range(len(counts)):
        for entry in range(offsets[node], offsets[node + 1]):
            marks[columns[entry]] = node
        for entry in range(offsets[node], offsets[node + 1]):
            second = columns[entry]
            for further in range(offsets[second], offsets[second + 1]):
                if marks[columns[further]] == node:
                    counts[node] += 1
                    counts[second] += 1
                    counts[columns[further]] += 1


@serial
def _peel(offsets: Array, columns: Array, degrees: Array, order: Array, places: Array, starts: Array) -> None:
    """Take away the node of least degree until none is left (Batagelj and Zaveršnik 2003).

    `order` stays sorted by degree: a node that loses a neighbour swaps places with the first of its degree.
    """
    for turn in range(len(order)):
        node = order[turn]
        for entry in range(offsets[node], offsets[node + 1]):
            other = columns[entry]
            if degrees[other] > degrees[node]:
                front = starts[degrees[other]]
                displaced = order[front]
                order[places[other]] = displaced
                places[displaced] = places[other]
                order[front] = other
                places[other] = front
                starts[degrees[other]] += 1
                degrees[other] -= 1
