"""The kernels for GPUs, in Triton. `lapwave.kernels.reference` says what each one computes.

No kernel uses atomics or reads a result back, so runs repeat exactly and can be captured as CUDA graphs.
"""

from lapwave.kernels.gpu.attention import attend, attend_backward
from lapwave.kernels.gpu.dense import activate, activate_backward, matmul
from lapwave.kernels.gpu.launch import probe as probe
from lapwave.kernels.gpu.maximum import row_max, row_max_backward
from lapwave.kernels.gpu.messages import pass_messages
from lapwave.kernels.gpu.pairs import pair_scores, pair_scores_backward, sddmm
from lapwave.kernels.gpu.products import reduce_entries, spmm
from lapwave.kernels.reference import (
    compress,
    head_scores,
    head_scores_backward,
    locality_order,
    matmul_transposed,
    normalize,
    normalize_backward,
    transpose,
)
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
