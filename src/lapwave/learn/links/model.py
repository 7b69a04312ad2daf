"""The model of links: a network gives each node a vector, and a ranker weighs the evidence on a pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from lapwave.data.features import Features
from lapwave.data.inputs import as_array
from lapwave.deferred import normalize
from lapwave.graph import Graph
from lapwave.learn.candidates.contrast import unit_rows
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.links.evidence import Evidence
from lapwave.learn.links.history import EdgeHistory
from lapwave.learn.links.neighbors import Neighbors, best_neighbors
from lapwave.learn.links.pairs import PairSpace, pieces
from lapwave.learn.links.ranker import Ranker
from lapwave.learn.recipes import Recipe
from lapwave.sparse import SparseMatrix

_PAIRS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Encoder:
    """From a graph to the evidence on its pairs. `rarity` weighs each feature, if there are any."""

    network: NamedNetwork
    rarity: np.ndarray | None

    def evidence(
        self, g: Graph, x: torch.Tensor | SparseMatrix, space: PairSpace, history: EdgeHistory | None = None
    ) -> Evidence:
        learnt = unit_rows(self.network, g.to_undirected(), x)
        vectors = [learnt] if self.rarity is None else [learnt, normalize(as_array(x) * self.rarity)]
        return Evidence(g, space, vectors, history.activity() if history else None)


@dataclass(frozen=True)
class LinkModel:
    encoder: Encoder
    ranker: Ranker
    is_dated: bool = False  # whether the ranker reads each node's recent activity

    def log_odds(self, evidence: Evidence, pairs: np.ndarray) -> np.ndarray:
        described = map(evidence.describe, pieces(pairs, _PAIRS_AT_ONCE))
        return np.concatenate([self.ranker.log_odds(each) for each in described])

    def neighbors(self, evidence: Evidence, nodes: np.ndarray, top: int) -> Neighbors:
        return best_neighbors(evidence, partial(self.log_odds, evidence), nodes, top)

    def state(self) -> dict[str, Any]:
        return {
            "network": self.encoder.network.state(),
            "rarity": self.encoder.rarity,
            "ranker": self.ranker.state(),
            "dated": self.is_dated,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], recipes: Mapping[str, Recipe]) -> Self:
        encoder = Encoder(NamedNetwork.from_state(state["network"], recipes), state["rarity"])
        return cls(encoder, Ranker.from_state(state["ranker"]), state.get("dated", False))


def rarity(x: Features) -> np.ndarray:
    """The inverse document frequency of each column: a rare feature in common says more."""
    return (1 + np.log((1 + x.shape[0]) / (1 + (x != 0).sum(axis=0)))).astype(np.float32)
