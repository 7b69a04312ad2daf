"""Random walks, all taken a step at a time together."""

import numpy as np
import scipy.sparse as sp


class Walker:
    """Walks that step from i to j with probability A[i, j] / Σₖ A[i, k], and stay where a row is empty.

    >>> Walker(sp.csr_array([[0, 1, 0], [0, 0, 5], [0, 0, 0]])).walk(np.array([0, 1]), 3, np.random.default_rng(0))
    array([[1, 2, 2],
           [2, 2, 2]])
    """

    def __init__(self, adjacency: sp.csr_array) -> None:
        weights = sp.csr_array(adjacency, dtype=np.float64, copy=True)
        weights.eliminate_zeros()
        weights = (weights + sp.diags_array(np.diff(weights.indptr) == 0, dtype=np.float64)).sorted_indices()
        self._offsets = weights.indptr.astype(np.int64)
        self._columns = weights.indices
        # Row i's shares fill the interval from i to i + 1, so one search serves all rows.
        shares = weights.data / np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        self._cumulative = None if (weights.data == weights.data[:1]).all() else shares.cumsum()

    def walk(self, starts: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        """`(len(starts), steps)`: the node after each step."""
        visited = np.empty((len(starts), steps), np.int64)
        nodes = starts
        for step in range(steps):
            first, stop = self._offsets[nodes], self._offsets[nodes + 1]
            if self._cumulative is None:
                entries = rng.integers(first, stop)
            else:
                entries = np.searchsorted(self._cumulative, nodes + rng.random(len(nodes))).clip(first, stop - 1)
            visited[:, step] = nodes = self._columns[entries]
        return visited
