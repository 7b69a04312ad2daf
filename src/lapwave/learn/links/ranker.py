"""From the evidence on a pair to the odds that it is a missing link."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from lapwave.devices import CPU, seeded
from lapwave.learn.links.evidence import Description
from lapwave.learn.optimizers import Adam
from lapwave.learn.training import train

_HIDDEN = 32
_EPOCHS = 150
_LEARNING_RATE = 0.03
# The precision of a normal prior on the weights.
_PRIOR = 3.0


class Ranker(nn.Module):
    """log odds = f(evidence) + log rate + offset, where a small network f tells edges from their negatives.

    Adding the log of the rate at which negatives were drawn turns f's odds into those among all pairs, as in
    noise-contrastive estimation. With few edges to learn from, f stays flat, and pairs rank by the walks between them.
    """

    center: Tensor
    scale: Tensor
    offset: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, 1), nn.Flatten(0))
        for name, shape in {"center": (width,), "scale": (width,), "offset": ()}.items():
            self.register_buffer(name, torch.zeros(shape))
        self.float()

    @classmethod
    def fit(cls, described: Description, is_edge: np.ndarray, missing: float) -> Self:
        """`missing` is the number of missing edges for each known one."""
        ranker = cls(described.inputs.shape[1])
        inputs = torch.from_numpy(described.inputs)
        ranker.center = inputs.mean(0)
        spread = inputs.std(0, correction=0)
        # An input that never varied must not count when it does.
        ranker.scale = torch.where(spread > 1e-3, 1 / spread, 0)
        prior = math.log(is_edge.sum() / max((~is_edge).sum(), 1))
        ranker.offset.fill_(prior + math.log(missing))
        x = ranker._standardized(described)
        truth = torch.from_numpy(is_edge).float()

        def loss(_: None) -> Tensor:
            return binary_cross_entropy_with_logits(ranker.layers(x) + prior, truth)

        optimizer = Adam(ranker.parameters(), _LEARNING_RATE, weight_decay=_PRIOR / len(x), fused=True)
        train(ranker, optimizer, [None], loss, None, epochs=_EPOCHS)
        return ranker

    def log_odds(self, described: Description) -> np.ndarray:
        with torch.no_grad():
            return (self.layers(self._standardized(described)) + self.offset).numpy() + described.log_rate

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        with seeded(0, CPU):
            ranker = cls(len(state["center"]))
        ranker.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return ranker

    def _standardized(self, described: Description) -> Tensor:
        return (torch.from_numpy(described.inputs) - self.center) * self.scale
