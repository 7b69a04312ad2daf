"""The kernels for processors, in Numba. `lapwave.kernels.reference` says what each one computes."""

from lapwave.kernels.cpu.attention import attend, attend_backward
from lapwave.kernels.cpu.dense import matmul, matmul_transposed
from lapwave.kernels.cpu.elementwise import activate, activate_backward
from lapwave.kernels.cpu.head_scores import head_scores, head_scores_backward
from lapwave.kernels.cpu.maximum import row_max, row_max_backward
from lapwave.kernels.cpu.messages import pass_messages
from lapwave.kernels.cpu.normalization import normalize, normalize_backward
from lapwave.kernels.cpu.ordering import locality_order
from lapwave.kernels.cpu.pair_scores import pair_scores, pair_scores_backward
from lapwave.kernels.cpu.products import recur, reduce_entries, sddmm, spmm
from lapwave.kernels.cpu.structure import compress, transpose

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
