"""An order of the nodes in which neighbours are visited close together, and so are still in cache.

Label propagation finds communities no larger than the cache; a breadth-first walk over the communities then
lines them up. Social graphs gain from the first step, meshes and road networks from the second.
"""

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import serial
from lapwave.kernels.cpu.rows import at

_FEWEST_NODES = 8192
_LARGEST_COMMUNITY = 2048
_ROUNDS = 5
_MOST_VOTES = 32


@serial
def _vote(offsets: Array, columns: Array, labels: Array, tallies: Array, heard: Array) -> None:
    """Move each node to the community, not yet full, that most of a sample of its neighbours are in.

    A community's size and its votes lie side by side in `tallies`, so that one cache line holds both.
    """
    for node in range(len(labels)):
        start, stop = offsets[node], offsets[node + 1]
        count = 0
        for entry in range(start, stop, (stop - start) // _MOST_VOTES + 1):
            heard[np.uint64(count)] = labels[at(columns, entry)]
            count += 1
        own = labels[node]
        best = np.int64(0)
        for label in heard[:count]:
            tallies[label, 1] += 1
            size = tallies[label, 0]
            # The larger community wins a tie, which makes them form in few rounds. Arithmetic spares the branches.
            score = (tallies[label, 1] * _LARGEST_COMMUNITY + size) * ((label == own) | (size < _LARGEST_COMMUNITY))
            best = score << 32 | label if score > best >> 32 else best
        for label in heard[:count]:
            tallies[label, 1] = 0
        labels[node] = best & 0xFFFFFFFF if best else own
        tallies[own, 0] -= 1
        tallies[labels[node], 0] += 1


@serial
def _walk(
    offsets: Array, columns: Array, labels: Array, members: Array, ends: Array, seen: Array, order: Array
) -> None:
    """Write the communities' members to `order`, breadth first. `order` is also the queue."""
    head = tail = 0
    for root in range(len(labels)):
        found = labels[root]
        entry = stop = 0
        while True:
            if not seen[found]:
                seen[found] = True
                for place in range(ends[found - 1] if found else 0, ends[found]):
                    order[tail] = members[place]
                    tail += 1
            while entry == stop and head < tail:
                entry, stop = offsets[order[head]], offsets[order[head] + 1]
                head += 1
            if entry == stop:
                break
            found = labels[columns[entry]]
            entry += 1


def locality_order(offsets: Tensor, columns: Tensor) -> Tensor | None:
    starts, neighbors = offsets.numpy(), columns.numpy().view(np.uint32)
    count = len(starts) - 1
    if count < _FEWEST_NODES or _is_local(starts, neighbors):
        return None
    labels, tallies = np.arange(count, dtype=np.uint32), np.tile(np.array([1, 0], np.int32), (count, 1))
    for _ in range(_ROUNDS):
        _vote(starts, neighbors, labels, tallies, np.empty(_MOST_VOTES, np.uint32))
    # Rows of equal length side by side let the processor predict where each loop ends.
    keys = torch.from_numpy(labels.astype(np.int64) << 32 | np.diff(starts))
    members, order = keys.argsort(stable=True).int().numpy(), np.empty(count, np.int32)
    ends, seen = np.cumsum(tallies[:, 0], dtype=np.int64), np.zeros(count, np.bool_)
    _walk(starts, neighbors, labels, members, ends, seen, order)
    return torch.from_numpy(order)


def _is_local(offsets: Array, columns: Array) -> bool:
    """Whether nine in ten of a sample of the entries lie near the diagonal already."""
    sample = np.arange(0, len(columns), len(columns) // 1024 + 1)
    distances = np.abs(np.searchsorted(offsets, sample, side="right") - 1 - columns[sample])
    return bool(np.count_nonzero(distances < _LARGEST_COMMUNITY) >= 0.9 * len(sample))
