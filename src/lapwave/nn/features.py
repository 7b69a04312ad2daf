"""Node features as layers take them: dense `(..., nodes, features)`, or a sparse matrix."""

from typing import Any

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.sparse import Activation, SparseMatrix, activate, nodes_first
from lapwave.sparse.conversion import is_sparse
from lapwave.sparse.products import check_signal

Features = Tensor | SparseMatrix


def as_features(x: Any) -> Features:
    """A dense tensor as it is, and any sparse matrix as a `SparseMatrix`."""
    if isinstance(x, SparseMatrix):
        return x
    if is_sparse(x):
        return SparseMatrix.from_matrix(x)
    if isinstance(x, tuple) and len(x) == 2 and isinstance(x[0], Tensor):
        raise InputError("A network takes one kind of node. For a `Bipartite`, call its layers one by one.")
    if not isinstance(x, Tensor):
        raise InputError(
            f"Features must be a tensor or a sparse matrix, not {type(x).__name__}. "
            "Convert them with `torch.as_tensor(x, dtype=torch.float32)`."
        )
    return x


def as_dense(x: Any, dtype: torch.dtype) -> Tensor:
    """Features as a dense tensor, for steps that have no sparse form. Sparse ones are given `dtype`."""
    features = as_features(x)
    return features if isinstance(features, Tensor) else features.to(dtype).to_dense()


def layer_input(x: Any, graph: Graph, in_features: int) -> Features:
    """Checked features, with the nodes on the first axis."""
    check_graph(graph)
    return node_rows(as_features(x), graph.num_nodes, in_features, graph.device)


def node_rows(features: Features, count: int, in_features: int, device: torch.device, what: str = "nodes") -> Features:
    """Features that have a row for each of so many nodes, with those on the first axis."""
    if len(features.shape) < 2 or features.shape[-1] != in_features:
        raise InputError(
            f"The layer takes features of shape (..., nodes, {in_features}), but got {tuple(features.shape)}."
        )
    if features.shape[-2] != count and (isinstance(features, SparseMatrix) or what != "nodes"):
        raise InputError(f"The graph has {count} {what}, but the features have {features.shape[-2]} rows.")
    if isinstance(features, SparseMatrix):
        return features
    features = nodes_first(features)
    check_signal(features, count, device)
    return features


def drop_features(x: Features, dropout: float) -> Features:
    """Dropout. Sparse features stay sparse: their zeros need no mask."""
    if not dropout:
        return x
    drop = Activation(dropout=dropout)
    if isinstance(x, SparseMatrix):
        diagonal = None if x.diagonal is None else activate(x.diagonal, drop)
        return SparseMatrix(x.pattern, activate(x.values, drop), diagonal)
    return activate(x, drop)
