"""From a score to the probability of a link."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from lapwave.deferred import minimize
from lapwave.storage.records import Record


@dataclass(frozen=True)
class Odds(Record):
    """log odds = `slope` · asinh(`scale` · score · history's length^`power`) + `offset`. It keeps a user's order."""

    slope: Annotated[float, "slope"] = 1.0
    scale: Annotated[float, "scale"] = 1.0
    power: Annotated[float, "power"] = 0.0
    offset: Annotated[float, "offset"] = 0.0

    def factors(self, sizes: np.ndarray) -> np.ndarray:
        """What makes the scores of users with so many items comparable."""
        return (self.scale * np.maximum(sizes, 1) ** self.power).astype(np.float32)

    def log_odds(self, scaled: np.ndarray) -> np.ndarray:
        return self.slope * np.arcsinh(scaled.astype(float)) + self.offset

    @classmethod
    def fit(cls, scores: np.ndarray, sizes: np.ndarray, is_link: np.ndarray, weights: np.ndarray) -> Self:
        """By the likelihood of pairs that each stand for `weights` others."""
        scores = scores.astype(float)
        unit = np.sqrt(np.average(scores**2, weights=weights)) or 1.0
        logs = np.log(sizes)
        center = logs.mean()
        start = np.array([0, 0, 0, np.log((is_link.sum() + 0.5) / (weights.sum() + 1))])

        def loss(parameters: np.ndarray) -> float:
            slope, scale, power, offset = parameters
            logits = np.exp(slope) * np.arcsinh(scores / unit * np.exp(scale + power * (logs - center))) + offset
            prior = np.square(parameters - start).sum() / 8
            return (weights @ np.logaddexp(0, logits) - logits[is_link].sum() + prior) / (is_link.sum() + 1)

        bounds = [(-5, 3), (-8, 8), (-2, 2), (None, None)]
        slope, scale, power, offset = minimize(loss, start, bounds=bounds, options={"ftol": 1e-6}).x.tolist()
        return cls(*map(float, (np.exp(slope), np.exp(scale - power * center) / unit, power, offset)))
