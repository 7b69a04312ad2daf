"""Building compressed rows by counting, in linear time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, views
from lapwave.kernels.cpu.launch import serial


@serial
def _transpose(
    offsets: Array, columns: Array, rows: Array, rank: Array, starts: Array, senders: Array, origin: Array
) -> None:
    """A stable counting sort of the entries by the rank of their column. `starts` has two spare places."""
    for column in columns:
        starts[rank[column] + 2] += 1
    for i in range(2, len(starts)):
        starts[i] += starts[i - 1]
    for stored in range(len(rows)):
        for entry in range(offsets[stored], offsets[stored + 1]):
            bucket = rank[columns[entry]] + 1
            place = starts[bucket]
            starts[bucket] = place + 1
            senders[place], origin[place] = rows[stored], entry


def transpose(csr: Sequence[Tensor], rank: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    starts = np.zeros(len(rank) + 2, np.int64)
    senders, origin = np.empty(len(csr[1]), np.int32), np.empty(len(csr[1]), np.int32)
    _transpose(*views(csr), rank.numpy().view(np.uint32), starts, senders, origin)
    return torch.from_numpy(starts[:-1]), torch.from_numpy(senders), torch.from_numpy(origin)


@serial
def _bucket(rows: Array, columns: Array, starts: Array, keys: Array) -> None:
    """A counting sort by row of keys that hold a pair's column above its position."""
    for row in rows:
        starts[row + 2] += 1
    for i in range(2, len(starts)):
        starts[i] += starts[i - 1]
    for pair in range(len(rows)):
        place = starts[rows[pair] + 1]
        starts[rows[pair] + 1] = place + 1
        keys[place] = np.int64(columns[pair]) << 32 | pair


@serial
def _merge(offsets: Array, keys: Array, columns: Array, entries: Array) -> int:
    """Keep each row's distinct columns, from sorted keys, and move the offsets to match."""
    count, start = 0, 0
    for row in range(len(offsets) - 1):
        stop, previous = offsets[row + 1], -1
        for place in range(start, stop):
            column = keys[place] >> 32
            if column != previous:
                columns[count], previous = column, column
                count += 1
            entries[keys[place] & 0xFFFFFFFF] = count - 1
        offsets[row + 1], start = count, stop
    return count


@serial
def _sort_short_rows(offsets: Array, keys: Array, row: Array) -> None:
    """Sort by counting the smaller keys: quadratic, but vectorised and free of branches."""
    for r in range(len(offsets) - 1):
        start, length = offsets[r], offsets[r + 1] - offsets[r]
        if 1 < length <= len(row):
            for i in range(length):
                row[i] = keys[start + i]
            for i in range(length):
                smaller = 0
                for j in range(length):
                    smaller += row[j] < row[i]
                keys[start + smaller] = row[i]


_SHORT_ROW = 96


def compress(rows: Tensor, columns: Tensor, num_rows: int, num_columns: int) -> tuple[Tensor, Tensor, Tensor]:
    starts, keys = np.zeros(num_rows + 2, np.int64), np.empty(len(rows), np.int64)
    _bucket(rows.contiguous().numpy(), columns.contiguous().numpy(), starts, keys)
    offsets = starts[:-1]
    _sort_short_rows(offsets, keys, np.empty(_SHORT_ROW, np.int64))
    for row in np.flatnonzero(np.diff(offsets) > _SHORT_ROW):
        keys[offsets[row] : offsets[row + 1]].sort()
    distinct, entries = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    distinct.resize(_merge(offsets, keys, distinct, entries), refcheck=False)
    return torch.from_numpy(offsets), torch.from_numpy(distinct), torch.from_numpy(entries)
