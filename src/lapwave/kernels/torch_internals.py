"""Every use of torch's private interface, so that a new release of torch can break only this module.

`tests/kernels/test_internals.py` fails if one of them goes or changes its meaning.
"""

import ctypes

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils import _pytree

register_pytree_node = _pytree.register_pytree_node
tree_map_only = _pytree.tree_map_only
assert_async = torch._assert_async


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode autograd is running."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_traced() -> bool:
    """Whether `torch.jit.trace` is recording."""
    return torch._C._get_tracing_state() is not None


def stored_entries(matrix: Tensor) -> int:
    """How many entries a sparse tensor stores, in any layout and without merging repeats."""
    return matrix._nnz()


def openmp_fork() -> int:
    """The address of `GOMP_parallel` in the OpenMP runtime that torch has loaded, or 0 if it has no such function."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return ctypes.cast(function, ctypes.c_void_p).value or 0 if function else 0
