"""Divide a graph's nodes into parts of equal size with few edges between them, in a few bytes for each node.

Communities are lined up and cut into runs. Each node then moves, pass after pass, to the part that holds most of its
neighbours, less a penalty for a part that is too full (restreamed FENNEL: Nishimura and Ugander 2013). The edges are
only read, so they may lie in a file. METIS would hold several copies of them in memory.
"""

import numpy as np
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import serial
from lapwave.kernels.cpu.ordering import locality_order

_PASSES = 30
# A part may grow far beyond an equal share in the first pass, so that communities regroup, and hardly in the last.
_SLACKS = (2.0, 0.05)


@serial
def _restream(offsets: Array, columns: Array, base: float, slack: float, owners: Array, loads: Array) -> None:
    """One pass. A part that is too full by the share `slack` pays for it with all of a node's votes."""
    share = loads.sum() / len(loads)
    votes = np.empty(len(loads), np.int64)
    for node in range(len(owners)):
        degree = offsets[node + 1] - offsets[node]
        own = owners[node]
        if loads[own] < degree + 1.5 * base:  # The last node of a part stays.
            continue
        votes[:] = 0
        for entry in range(offsets[node], offsets[node + 1]):
            votes[owners[columns[entry]]] += columns[entry] != node
        loads[own] -= degree + base
        best, best_score = own, -np.inf
        for part in range(len(loads)):
            score = votes[part] - (degree + 1) * max(loads[part] + degree + base - share, 0.0) / (slack * share)
            if score > best_score or (score == best_score and loads[part] < loads[best]):
                best, best_score = part, score
        owners[node] = best
        loads[best] += degree + base


def partition(offsets: Tensor, columns: Tensor, count: int) -> np.ndarray:
    """The uint8 part of each node, for compressed rows in the order of the nodes. No part is empty.

    A node weighs its edges plus the mean degree, so that nodes and edges count alike towards a part's size.

    >>> import lapwave as lw
    >>> partition(*lw.graph.path(8).incoming().pattern.csr[:2], 2).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """
    starts = offsets.numpy()
    neighbors = columns.numpy().view(np.uint32)
    nodes = len(starts) - 1
    by_community = locality_order(offsets, columns)
    order = np.arange(nodes, dtype=np.int32) if by_community is None else by_community.numpy()
    base = max(len(neighbors) / nodes, 1.0)
    weights = np.diff(starts) + base
    totals = weights[order].cumsum()
    parts = np.arange(count)
    firsts = np.searchsorted(totals, parts * totals[-1] / count, "right")
    firsts = np.maximum.accumulate(firsts - parts).clip(max=nodes - count) + parts
    firsts[0] = 0
    owners = np.empty(nodes, np.uint8)
    owners[order] = np.repeat(parts, np.diff(firsts, append=nodes))
    loads = np.bincount(owners, weights, count)
    for slack in np.geomspace(*_SLACKS, _PASSES):
        _restream(starts, neighbors, base, slack, owners, loads)
    return owners
