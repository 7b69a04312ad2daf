"""The inputs that networks can be given for the nodes of one graph."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.graph import Graph
from lapwave.learn.nodes.memory import Memory
from lapwave.learn.targets import Quantity, Target
from lapwave.nn.features import as_dense
from lapwave.sparse import SparseMatrix

_NAMES = ("features", "centered_features", "unit_features", "degree", "labels", "position")
# These describe a node by what training saw under its id, so they say nothing in another graph.
REMEMBERED = frozenset({"labels", "position"})


class Views(Mapping[str, Any]):
    """A graph and its nodes' inputs by name. Each is made on first use. The names are part of the saved format."""

    def __init__(
        self, graph: Graph, features: Tensor | SparseMatrix, ids: Sequence[str], target: Target, memory: Memory | None
    ) -> None:
        self.graph, self.features, self.ids, self.target, self.memory = graph, features, ids, target, memory

    def __getitem__(self, name: str) -> Any:
        if name not in _NAMES:
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)

    @cached_property
    def centered_features(self) -> Tensor | SparseMatrix:
        """Dense features less their mean in training. What all nodes share would take most of each step."""
        assert self.memory is not None
        center = self.memory.center
        return self.features if center is None else as_dense(self.features, torch.float32) - self._tensor(center)

    @cached_property
    def unit_features(self) -> Tensor | SparseMatrix:
        """The features, with each row scaled to length 1."""
        x = self.features
        if isinstance(x, Tensor):
            return torch.nn.functional.normalize(x)
        lengths = x.with_values(x.values.square()) @ x.values.new_ones(x.shape[1])
        return x.scaled(left=lengths.clamp_min(1e-12).rsqrt())

    @cached_property
    def degree(self) -> Tensor:
        """log(1 + weighted degree) / 2 − 1."""
        return (self.graph.degrees.log1p() / 2 - 1).float()[:, None]

    @cached_property
    def known(self) -> tuple[Tensor, Tensor]:
        """The training nodes that this graph has, and their truth in the form of predictions."""
        assert self.memory is not None
        nodes = self._located[self.memory.nodes]
        values = self.target.as_predictions(self.memory.truth[nodes >= 0])
        return self._tensor(nodes[nodes >= 0]), self._tensor(values)

    @cached_property
    def labels(self) -> Tensor:
        """The labels of training nodes, and zeros for all others."""
        nodes, values = self.known
        if isinstance(self.target, Quantity):
            values = torch.cat([self.target.outputs(values), torch.ones_like(values).float()], 1)
        return values.new_zeros(self.graph.num_nodes, values.shape[1]).index_copy(0, nodes, values)

    @cached_property
    def position(self) -> Tensor:
        assert self.memory is not None and self.memory.position is not None
        return self._tensor(self.memory.position.transform(self.graph.to_scipy(), self.ids)).float()

    @cached_property
    def is_familiar(self) -> Tensor:
        """Whether what is remembered can help each node: it was in the training graph, or hears from one that was.

        Training nodes are left out, since no network has learnt what to make of a node's own label.
        """
        was_there = self._tensor(np.isin(np.arange(self.graph.num_nodes), self._located))
        return (was_there | (self.graph.incoming() @ was_there.float() > 0)).index_fill(0, self.known[0], False)

    @cached_property
    def _located(self) -> np.ndarray:
        return np.array([], int) if self.memory is None else self.memory.locate(self.graph, self.ids)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.graph.device)
