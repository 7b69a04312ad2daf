"""The differentiable primitives that every layer and filter is made of.

They take signals with the nodes on the first axis, and run on the fastest kernels for their device.
"""

from lapwave.sparse.activation import Activation, activate
from lapwave.sparse.attention import attend
from lapwave.sparse.backends import use_backend
from lapwave.sparse.convolution import convolve
from lapwave.sparse.dense import linear
from lapwave.sparse.entries import at_columns, at_rows, row_sums, softmax
from lapwave.sparse.matrix import SparseMatrix
from lapwave.sparse.maximum import row_max
from lapwave.sparse.pattern import Pattern
from lapwave.sparse.products import sddmm, spmm
from lapwave.sparse.replay import empty_cache
from lapwave.sparse.scores import pair_scores
from lapwave.sparse.signals import as_signal, nodes_first, nodes_last

__all__ = [
    "Activation",
    "Pattern",
    "SparseMatrix",
    "activate",
    "as_signal",
    "at_columns",
    "at_rows",
    "attend",
    "convolve",
    "empty_cache",
    "linear",
    "nodes_first",
    "nodes_last",
    "pair_scores",
    "row_max",
    "row_sums",
    "sddmm",
    "softmax",
    "spmm",
    "use_backend",
]
