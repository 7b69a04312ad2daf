"""What the kernels that walk compressed rows share."""

import math
from typing import Any

import numpy as np
import torch

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import inline, parts_for
from lapwave.kernels.cpu.tiles import prefetch, prefetch_far, whole_row

Csr = tuple[Array, Array, Array]
# The diagonal, two addends, and the scale, the shift and the addends' factors.
Terms = tuple[Array, Array, Array, tuple[float, ...]]

# Far enough ahead to hide a read from memory behind the entries in between.
ENTRIES_AHEAD = 48
_SHORT_ROW_BYTES = 256
ROWS_AHEAD = 4
_STREAM_AHEAD = 256
# Threads that take turns within a community would each fetch all of it, so their parts are long.
_PARTS_PER_THREAD = 8
_ELEMENT = whole_row(np.dtype("f4"), 1)


@inline
def at(array: Array, index: int) -> Any:
    """`array[index]`, without Numba's test for a negative index."""
    return array[np.uint64(index)]


@inline
def entry_ahead(columns: Array, entry: int) -> int:
    return at(columns, min(entry + ENTRIES_AHEAD, len(columns) - 1))


@inline
def neighbor_ahead(x: Array, columns: Array, entry: int) -> int:
    """The sender whose row to prefetch. Short rows are summed sooner, so they are asked for twice as far ahead."""
    return entry_ahead(columns, entry + ENTRIES_AHEAD * (x.shape[1] * x.itemsize <= _SHORT_ROW_BYTES))


@inline
def row_ahead(rows: Array, stored: int) -> int:
    return at(rows, min(stored + ROWS_AHEAD, len(rows) - 1))


@inline
def prefetch_entries(columns: Array, values: Array, entry: int, heads: int) -> None:
    """A kernel with little work for each entry outruns the processor's own prefetcher on these two arrays."""
    prefetch(_ELEMENT, columns, 0, entry + _STREAM_AHEAD)
    prefetch(_ELEMENT, values, 0, (entry + _STREAM_AHEAD) * heads)


@inline
def own_weight(diagonal: Array, rows: Array, stored: int) -> Any:
    """A stored row's value on the added diagonal. These are scattered too, and one miss would stall the row."""
    prefetch_far(_ELEMENT, diagonal, 0, row_ahead(rows, stored))
    return at(diagonal, at(rows, stored))


def by_head(x: Array, heads: int) -> Array:
    """`(nodes, heads, ...)` as a matrix with one row for each node and head."""
    if heads == 1 and x.ndim == 2:
        return x
    return x.reshape(len(x) * heads, math.prod(x.shape[1:]) // max(heads, 1))


def sparse_parts(csr: Csr, matrix: Array, heads: int) -> int:
    """The number of parts for a pass that reads `heads` rows of the matrix at each entry."""
    return long_parts((len(csr[1]) + len(csr[2])) * heads * max(matrix.shape[1] * matrix.itemsize, 16))


def long_parts(work_bytes: int) -> int:
    return min(parts_for(work_bytes), _PARTS_PER_THREAD * torch.get_num_threads())
