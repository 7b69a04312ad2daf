"""The kernels' interface, in plain differentiable torch. It serves export, `torch.func` and any device.

A sparse structure `csr` is `(offsets, columns, rows)`: stored row `r` is row `rows[r]` of the matrix and
owns entries `offsets[r]` to `offsets[r + 1]`. Offsets are int64; columns and rows are int32. Storing rows
in any order lets a kernel visit neighbours together while all arrays stay in the caller's node order.

Signals have nodes on the first axis. Per-entry values are `(entries,)`, or `(entries, heads)` beside
signals of `(nodes, heads, ...)`. Values, diagonals, scores and biases are float32 when signals are
narrower than that, and sums are taken in their type. Results are new, contiguous tensors. Kernels check
nothing: `lapwave.sparse` does.
"""

from lapwave.kernels.reference.attention import (
    attend,
    attend_backward,
    head_scores,
    head_scores_backward,
    pair_scores,
    pair_scores_backward,
)
from lapwave.kernels.reference.dense import activate, activate_backward, matmul, matmul_transposed
from lapwave.kernels.reference.maximum import row_max, row_max_backward
from lapwave.kernels.reference.messages import pass_messages
from lapwave.kernels.reference.normalization import normalize, normalize_backward
from lapwave.kernels.reference.products import reduce_entries, sddmm, spmm
from lapwave.kernels.reference.structure import compress, locality_order, transpose
from lapwave.kernels.stepwise import stepwise

recur = stepwise(spmm)

__all__ = [
    "activate",
    "activate_backward",
    "attend",
    "attend_backward",
    "compress",
    "head_scores",
    "head_scores_backward",
    "locality_order",
    "matmul",
    "matmul_transposed",
    "normalize",
    "normalize_backward",
    "pair_scores",
    "pair_scores_backward",
    "pass_messages",
    "recur",
    "reduce_entries",
    "row_max",
    "row_max_backward",
    "sddmm",
    "spmm",
    "transpose",
]
