"""Graclus coarsening: nodes merged in pairs along their strongest edges."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph.checks import check_count, check_graph
from lapwave.graph.graph import Graph
from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import serial
from lapwave.sparse import SparseMatrix
from lapwave.sparse.cache import outside_inference_mode


class Coarsening(NamedTuple):
    """A coarse `graph`, the coarse node of each fine node, and the 0/1 matrix `(coarse, fine)` of `members`."""

    graph: Graph
    clusters: Tensor
    members: SparseMatrix


def graclus(graph: Graph, levels: int = 1) -> Coarsening:
    """Merge nodes in pairs, `levels` times, so that a cluster has at most 2^levels nodes (Dhillon et al. 2007).

    From the lowest degree up, each free node takes the free neighbour of highest wᵢⱼ (1/dᵢ + 1/dⱼ), or stays
    alone. Nothing is random. Clusters are numbered in the order of their first nodes. Edges between two clusters
    add up, with their gradients; edges within one count in its degree for the next level, and are then dropped.

    >>> coarse = graclus(Graph.from_edges([0, 1, 2], [1, 2, 3], num_nodes=5))
    >>> coarse.clusters
    tensor([0, 0, 1, 1, 2])
    >>> coarse.graph
    Graph(nodes=3, edges=1, directed=False)
    """
    check_graph(graph)
    check_count("levels", levels, 0)
    if graph.directed:
        raise InputError("Coarsening needs an undirected graph. Symmetrise it with `graph.to_undirected()`.")
    kept = graph.cached(("graclus", levels), lambda: outside_inference_mode(lambda: _coarsened(graph, levels)))
    return Coarsening(kept.graph, kept.clusters.clone(), kept.members)


def _coarsened(graph: Graph, levels: int) -> Coarsening:
    adjacency = graph.to_scipy().astype(np.float64)
    members = scipy.sparse.eye_array(graph.num_nodes, format="csr")
    for _ in range(levels):
        pairs = _paired(adjacency)
        adjacency = (pairs @ adjacency @ pairs.T).tocsr().sorted_indices()
        members = pairs @ members
    clusters = torch.from_numpy(members.tocsc().indices).to(graph.device, torch.int64)
    source, target, weight = graph.edges()
    # Parallel edges add up only if they are listed in one direction.
    low, high = torch.stack([clusters[source], clusters[target]]).sort(0).values
    coarse = Graph.from_edges(low, high, weight, members.shape[0], self_loops=False)
    return Coarsening(coarse, clusters, SparseMatrix.from_matrix(members).to(weight.dtype).to(graph.device))


def _paired(adjacency: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """One level, as a 0/1 matrix with a row for each pair or single node."""
    degrees = adjacency.sum(1)
    nodes = np.arange(adjacency.shape[0])
    partners = np.full_like(nodes, -1)
    offsets, columns = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int64)
    _match(offsets, columns, adjacency.data, degrees, np.argsort(degrees, kind="stable"), partners)
    firsts, clusters = np.unique(np.minimum(nodes, partners), return_inverse=True)
    return scipy.sparse.csr_array((np.ones(len(nodes)), (clusters, nodes)), shape=(len(firsts), len(nodes)))


@serial
def _match(offsets: Array, columns: Array, weights: Array, degrees: Array, order: Array, partners: Array) -> None:
    """Each choice depends on those before it, so this is a loop on one thread."""
    for node in order:
        if partners[node] >= 0:
            continue
        best, best_score = node, 0.0
        for entry in range(offsets[node], offsets[node + 1]):
            other = columns[entry]
            if other != node and partners[other] < 0 and weights[entry] > 0:
                score = weights[entry] * (1 / degrees[node] + 1 / degrees[other])
                if score > best_score:
                    best, best_score = other, score
        partners[node], partners[best] = best, node
