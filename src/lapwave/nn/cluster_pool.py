"""Pooling of signals over the clusters of a coarsening."""

from typing import get_args

import torch
from torch import Tensor

from lapwave.errors import InputError, check_choice
from lapwave.graph import Coarsening
from lapwave.graph.operators import averaging
from lapwave.messages.edges import Reduce
from lapwave.nn.features import as_dense
from lapwave.sparse import SparseMatrix, nodes_first, nodes_last, spmm
from lapwave.sparse.maximum import row_max


def cluster_pool(x: Tensor, coarsening: Coarsening, reduce: Reduce = "max") -> Tensor:
    """Each cluster's maximum, mean or sum: `(..., nodes, features)` to `(..., clusters, features)`.

    Clusters may differ in size, so the graph needs no padding with fake nodes as in Defferrard et al. (2016).

    >>> import torch, lapwave as lw
    >>> coarse = lw.graclus(lw.Graph.from_edges([0, 1, 2], [1, 2, 3]))
    >>> cluster_pool(torch.tensor([1.0, 5.0, -3.0, -2.0]), coarse)
    tensor([ 5., -2.])
    """
    check_choice("reduce", reduce, get_args(Reduce))
    if not isinstance(coarsening, Coarsening):
        raise InputError(f"Pooling takes the whole result of `graclus(graph)`, not a {type(coarsening).__name__}.")
    x = as_dense(x, torch.get_default_dtype())
    members = coarsening.members
    if reduce == "mean":
        members = members.cached("mean", lambda: _averaging(coarsening.members))
    return nodes_last((row_max if reduce == "max" else spmm)(members, nodes_first(x)))


def _averaging(members: SparseMatrix) -> SparseMatrix:
    return averaging(members, members @ members.values.new_ones(members.shape[1]), self_loop=0.0)
