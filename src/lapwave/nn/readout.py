"""From a row for each node to a row for each graph."""

from typing import get_args

import torch
from torch import Tensor

from lapwave.errors import check_choice
from lapwave.graph import Graph
from lapwave.graph.batch import as_batch
from lapwave.messages.edges import Reduce
from lapwave.nn.features import as_dense
from lapwave.sparse import nodes_first, nodes_last, row_max, spmm


def readout(x: Tensor, graphs: Graph, reduce: Reduce = "sum") -> Tensor:
    """Each graph's sum, mean or maximum over its nodes: `(..., nodes, features)` to `(..., graphs, features)`.

    `graphs` is a `GraphBatch`, or one graph. A graph without nodes gives 0.

    >>> import lapwave as lw
    >>> both = lw.GraphBatch.from_graphs([lw.graph.path(2), lw.graph.path(3)])
    >>> readout(torch.tensor([[1.0], [3.0], [-4.0], [-5.0], [-9.0]]), both, "mean")
    tensor([[ 2.],
            [-6.]])
    """
    check_choice("reduce", reduce, get_args(Reduce))
    batch = as_batch(graphs)
    signal = nodes_first(as_dense(x, torch.get_default_dtype()))
    members = batch.members()
    if reduce == "mean":
        # The factors are applied within the sum, which could overflow 16 bits.
        sizes = batch.sizes.to(torch.promote_types(signal.dtype, torch.float32))
        members = members.scaled(1 / sizes)
    return nodes_last((row_max if reduce == "max" else spmm)(members, signal))
