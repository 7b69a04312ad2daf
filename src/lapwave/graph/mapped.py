"""A graph over arrays that stay where they are, as in a file that is mapped into memory."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch

from lapwave.graph.graph import Graph
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.cache import outside_inference_mode
from lapwave.sparse.pattern import check_size

ENTRIES_AT_ONCE = 1 << 21


def mapped_pattern(
    offsets: np.ndarray, columns: np.ndarray, shape: tuple[int, int], num_loops: int = 0, symmetric: bool = False
) -> Pattern:
    """The pattern of compressed rows that never change. Nothing is copied, and no index can be out of range."""
    check_size(max(shape), "nodes")
    if (offsets.dtype, offsets.shape, columns.dtype, columns.ndim) != (np.int64, (shape[0] + 1,), np.int32, 1):
        raise ValueError(f"expected {shape[0] + 1:,} int64 offsets into a vector of int32")
    if offsets[0] != 0 or offsets[-1] != len(columns) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"the offsets do not rise from 0 to {len(columns):,}")
    # A negative number is a huge one without its sign, so one pass finds both faults.
    if len(columns) and columns.view(np.uint32).max() >= shape[1]:
        raise ValueError(f"an index lies outside 0 to {shape[1] - 1:,}")
    csr = shared(offsets), shared(columns), torch.arange(shape[0], dtype=torch.int32)
    return Pattern(csr, shape, None, num_loops, symmetric)


def mapped_matrix(pattern: Pattern, weights: np.ndarray | None) -> SparseMatrix:
    """Without weights, all entries share a single 1."""
    values = torch.ones((), dtype=torch.float64).expand(pattern.num_entries) if weights is None else shared(weights)
    return SparseMatrix(pattern, values, symmetric=pattern.symmetric, keeps=True)


def mapped_graph(pattern: Pattern, weights: np.ndarray | None) -> Graph:
    """The graph with a row of `pattern` for each receiver."""

    def build() -> Graph:
        graph = Graph(mapped_matrix(pattern, weights), None)
        graph.is_mapped = True
        if weights is None:
            # A product would first give each edge a 1 of its own.
            graph.cached("row sums", lambda: pattern.csr[0].diff().double())
        return graph

    return outside_inference_mode(build)


def row_runs(offsets: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Consecutive compressed rows with a bounded number of entries: those rows, their entries, and the row of each."""
    starts = np.searchsorted(offsets, np.arange(0, offsets[-1], ENTRIES_AT_ONCE))
    for first, stop in pairwise(np.unique([0, *starts, len(offsets) - 1])):
        rows = np.arange(first, stop).repeat(np.diff(offsets[first : stop + 1]))
        yield slice(first, stop), slice(offsets[first], offsets[stop]), rows


def shared(array: np.ndarray) -> torch.Tensor:
    """A tensor on the memory of a read-only array, of which `torch.from_numpy` would warn."""
    return outside_inference_mode(lambda: torch.from_dlpack(array))
