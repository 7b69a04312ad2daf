"""A fitted model's inputs with something cut out or changed, to see what the model makes of that."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.features import Features
from lapwave.graph import Graph
from lapwave.learn.nodes.views import Views
from lapwave.sparse import SparseMatrix


def with_added(x: Features, columns: Any, change: Features, device: torch.device) -> Tensor | SparseMatrix:
    """The input that is `x` with the `(nodes, len(columns))` `change` added to these columns."""
    total = x + sp.csr_array(change, dtype=x.dtype) @ sp.eye_array(x.shape[1], dtype=x.dtype, format="csr")[columns]
    return (torch.from_numpy(total) if isinstance(total, np.ndarray) else SparseMatrix.from_matrix(total)).to(device)


class Altered(Views):
    """The views of some `nodes` of `whole`, by default all, with another graph or other features between them.

    What the model remembers of each node stays as in `whole`, except the labels of the `forgotten` nodes.
    """

    def __init__(
        self,
        whole: Views,
        *,
        graph: Graph | None = None,
        features: Tensor | SparseMatrix | None = None,
        nodes: np.ndarray | None = None,
        forgotten: np.ndarray | None = None,
    ) -> None:
        ids = whole.ids if nodes is None else [whole.ids[node] for node in nodes]
        features = whole.features if features is None else features
        super().__init__(whole.graph if graph is None else graph, features, ids, whole.target, whole.memory)
        self.whole = whole
        self.forgotten = forgotten
        self.nodes = np.arange(len(ids)) if nodes is None else nodes

    @classmethod
    def within(cls, whole: Views, nodes: np.ndarray) -> Self:
        """The part of `whole` that consists of these nodes and the edges between them."""
        g = whole.graph
        x = whole.features
        graph = Graph.from_adjacency(g.to_scipy()[nodes][:, nodes], g.directed).to(g.device)
        features = x[nodes] if isinstance(x, Tensor) else SparseMatrix.from_matrix(x.to_scipy()[nodes]).to(g.device)
        return cls(whole, graph=graph, features=features, nodes=nodes)

    @cached_property
    def known(self) -> tuple[Tensor, Tensor]:
        numbers = np.full(self.whole.graph.num_nodes, -1)
        numbers[self.nodes] = np.arange(len(self.nodes))
        if self.forgotten is not None:
            numbers[self.forgotten] = -1
        nodes, values = self.whole.known
        nodes = torch.from_numpy(numbers).to(nodes.device)[nodes]
        return nodes[nodes >= 0], values[nodes >= 0]

    @cached_property
    def position(self) -> Tensor:
        return self.whole.position[self.nodes]

    @cached_property
    def is_familiar(self) -> Tensor | None:  # type: ignore[override]
        return None if self.whole.is_familiar is None else self.whole.is_familiar[self.nodes]
