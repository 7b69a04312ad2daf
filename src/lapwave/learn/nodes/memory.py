"""What a model remembers of its training graph, and how it recognises that graph's nodes later."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor

from lapwave.graph import Graph
from lapwave.learn.position import Position
from lapwave.sparse import SparseMatrix

_WITNESSES = 2000
_MOST_PLACED = 200_000


@dataclass(frozen=True)
class Memory:
    """The `ids` of the training graph, the `truth` of its training `nodes`, the nodes' `coordinates` unless
    those are the features, and the `center` of dense features.

    Two graphs often number their nodes alike without sharing any. So a sample of the edges is kept as
    `witnesses`, and ids count as the same nodes only in a graph that still has most of those between them.
    """

    ids: list[str]
    nodes: np.ndarray
    truth: np.ndarray
    witnesses: np.ndarray
    coordinates: np.ndarray | None
    center: np.ndarray | None

    @classmethod
    def fit(
        cls,
        g: Graph,
        x: Tensor | SparseMatrix,
        ids: Sequence[str],
        nodes: np.ndarray,
        truth: np.ndarray,
        with_position: bool,
    ) -> Self:
        adjacency = g.to_scipy()
        edges = np.stack(adjacency.sorted_indices().nonzero())
        edges = edges[:, edges[0] != edges[1]]
        chosen = np.random.default_rng(0).permutation(edges.shape[1])[:_WITNESSES]
        is_placed = with_position and g.num_nodes <= _MOST_PLACED
        coordinates = Position.fit(adjacency, ids).coordinates if is_placed else None
        center = x.mean(0).numpy(force=True) if isinstance(x, Tensor) else None
        return cls(list(ids), nodes, truth[nodes], edges[:, chosen], coordinates, center)

    @property
    def position(self) -> Position | None:
        return None if self.coordinates is None else Position(self.ids, self.coordinates)

    def locate(self, g: Graph, ids: Sequence[str]) -> np.ndarray:
        """The number in `g` of each node of the training graph, or −1."""
        index = {name: node for node, name in enumerate(ids)}
        found = np.array([index.get(name, -1) for name in self.ids])
        source, target = found[self.witnesses[:, (found[self.witnesses] >= 0).all(axis=0)]]
        is_same = len(source) > 0 and 2 * np.count_nonzero(g.to_scipy()[source, target]) > len(source)
        return found if is_same else np.full_like(found, -1)

    def state(self) -> dict[str, Any]:
        return vars(self)
