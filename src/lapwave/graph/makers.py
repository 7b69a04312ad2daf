"""Standard graphs, undirected and unweighted."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from lapwave.errors import InputError
from lapwave.graph.checks import check_count
from lapwave.graph.graph import Graph
from lapwave.sparse.pattern import check_size


def _check_nodes(name: str, count: int, least: int = 1) -> None:
    check_count(name, count, least)
    check_size(count, "nodes")


def path(num_nodes: int) -> Graph:
    """0 - 1 - 2 - ... Its Fourier transform is the discrete cosine transform.

    >>> path(4)
    Graph(nodes=4, edges=3, directed=False)
    """
    _check_nodes("num_nodes", num_nodes)
    return grid(1, num_nodes)


def ring(num_nodes: int) -> Graph:
    """A path with its ends joined. Its filters are circular convolutions."""
    _check_nodes("num_nodes", num_nodes, 3)
    nodes = np.arange(num_nodes)
    return Graph.from_edges(nodes, np.roll(nodes, -1))


def grid(rows: int, columns: int | None = None, *, diagonals: bool = False) -> Graph:
    """The pixels of an image, row by row, each joined to 4 neighbours, or to 8 with `diagonals`.

    >>> grid(2, 3).num_edges, grid(2, diagonals=True).num_edges
    (7, 6)
    """
    columns = rows if columns is None else columns
    _check_nodes("rows", rows)
    _check_nodes("columns", columns)
    check_size(rows * columns, "nodes")
    ids = np.arange(rows * columns).reshape(rows, columns)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    if diagonals:
        pairs += [(ids[:-1, :-1], ids[1:, 1:]), (ids[:-1, 1:], ids[1:, :-1])]
    source, target = (np.concatenate(ends, axis=None) for ends in zip(*pairs, strict=True))
    return Graph.from_edges(source, target, num_nodes=ids.size)


def block_model(sizes: Sequence[int], probabilities: Any, *, seed: int | None = 0) -> Graph:
    """Communities of consecutive nodes; a pair from blocks a and b is joined with `probabilities[a][b]`.

    The time grows with the edges, not the pairs. A node's block is `numpy.repeat(range(len(sizes)), sizes)`.

    >>> block_model([3, 2], [[1, 0], [0, 1]]).components()
    tensor([0, 0, 0, 1, 1])
    """
    for size in sizes:
        _check_nodes("sizes", size)
    chances = np.asarray(probabilities, float)
    blocks = len(sizes)
    if (
        not blocks
        or chances.shape != (blocks, blocks)
        or not ((chances >= 0) & (chances <= 1) & np.isclose(chances, chances.T, atol=0)).all()
    ):
        raise InputError(f"`probabilities` must be a symmetric {blocks} × {blocks} matrix of numbers from 0 to 1.")
    check_size(int(sizes @ chances @ sizes), "expected stored edges")
    rng = np.random.default_rng(seed)
    starts = np.cumsum([0, *sizes])
    pairs = []
    for a, b in combinations_with_replacement(range(blocks), 2):
        cells = int(sizes[a]) * int(sizes[b])
        drawn = rng.choice(cells, rng.binomial(cells, chances[a, b]), replace=False, shuffle=False)
        pairs.append(np.stack([starts[a] + drawn // sizes[b], starts[b] + drawn % sizes[b]]))
    source, target = np.concatenate(pairs, axis=1)
    # Inside a block each pair was drawn in both orders, and only one may count.
    kept = source < target
    return Graph.from_edges(source[kept], target[kept], num_nodes=int(starts[-1]))


def scale_free(num_nodes: int, edges_per_node: int = 2, *, seed: int | None = 0) -> Graph:
    """Preferential attachment (Barabási and Albert 1999): each new node picks neighbours by their degree.

    >>> scale_free(100, 3).num_edges
    291
    """
    import networkx

    _check_nodes("edges_per_node", edges_per_node)
    _check_nodes("num_nodes", num_nodes, edges_per_node + 1)
    check_size(2 * int(num_nodes) * int(edges_per_node), "stored edges")
    drawn = networkx.barabasi_albert_graph(num_nodes, edges_per_node, np.random.default_rng(seed))
    return Graph.from_networkx(drawn)
