"""Operations on feature matrices, dense or sparse."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

Features: TypeAlias = np.ndarray | sp.csr_array

# Above this share of non-zeros, a dense product beats a sparse one.
_SPARSE_UP_TO = 0.1


def normalize_rows(x: Any) -> Features:
    """Divide each row by the sum of its absolute values: xᵢⱼ / Σₖ |xᵢₖ|.

    Rows of zeros stay zero. `x` is a (nodes, features) array or SciPy matrix and is not changed. Dense input
    gives an array and sparse input a CSR array; floats keep their dtype and the rest become float32.

    >>> normalize_rows(np.array([[1, 1], [1, 3]])).tolist()
    [[0.5, 0.5], [0.25, 0.75]]
    """
    x = sp.csr_array(x) if sp.issparse(x) else np.asarray(x)
    x = x.astype(x.dtype if x.dtype.kind == "f" else np.float32)
    totals = abs(x).sum(axis=1)
    totals[totals == 0] = 1
    if not sp.issparse(x):
        return x / totals[:, None]
    x.data /= np.repeat(totals, np.diff(x.indptr))
    return x


def join_blocks(blocks: Sequence[Features]) -> Features:
    """Put blocks side by side in one float32 matrix, which is sparse if it holds mostly zeros."""
    filled = sum(int((block != 0).sum()) for block in blocks)
    if filled > _SPARSE_UP_TO * sum(block.shape[0] * block.shape[1] for block in blocks):
        dense = [block if isinstance(block, np.ndarray) else block.toarray() for block in blocks]
        return np.hstack(dense, dtype=np.float32)
    return sp.hstack([sp.csr_array(block) for block in blocks], format="csr", dtype=np.float32)
