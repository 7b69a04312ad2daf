"""Score recommenders on validation users, and tune the simple ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave.capacity import shortfall
from lapwave.devices import CPU
from lapwave.learn.recommendations.factors import item_neighbors, popularity
from lapwave.learn.recommendations.filters import Ease, Filter
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.recommendations.model import Recommender, Term
from lapwave.learn.recommendations.ranking import K, are_hits, list_scores

POPULARITY = "popularity"
RECENT = "recent activity"
NEIGHBORS = "item neighbours"
EASE = "EASE"
# EASE inverts a matrix with a row and a column for each user or for each item, whichever are fewer.
MOST_INVERTED = 12_000
_INVERSES_AT_ONCE = 6
# Its time is cubic in that size. Unasked, it is tried up to this one, or else with so many entries for each pair.
_ALWAYS_INVERTED = 4000
_ENTRIES_PER_PAIR = 100
_MOST_DOUBLINGS = 6
# The cosine, a random walk of three steps, and one between them.
_NEIGHBOR_POWERS = ((-0.5, 0.0, -0.5), (-1.0, -1.0, -0.3), (-0.5, -0.7, -0.3))


class Scored(NamedTuple):
    """A model, and its NDCG for each validation user."""

    model: Recommender
    by_user: np.ndarray

    @property
    def ndcg(self) -> float:
        return float(self.by_user.mean()) if len(self.by_user) else 0.0


@dataclass
class Tuning:
    """What is `known`, the links that are `hidden` from it, and a sample of the `users` who have such links."""

    known: Interactions
    hidden: sp.csr_array
    users: np.ndarray

    @cached_property
    def histories(self) -> Interactions:
        return self.known.of_users(self.users)

    @cached_property
    def wanted(self) -> sp.csr_array:
        return self.hidden[self.users]

    def scored(self, model: Recommender) -> Scored:
        return Scored(model, self.ndcg(model.rank(self.histories, K).rows.places))

    def ndcg(self, lists: np.ndarray) -> np.ndarray:
        return list_scores(are_hits(lists, self.wanted), np.diff(self.wanted.indptr))[:, 0]

    def alone(self, name: str, fit: Callable[[Interactions], Filter]) -> Recommender:
        return Recommender.of(self.known, [Term.of(name, fit, self.known)])

    def baselines(self) -> list[Recommender]:
        found = [self.alone(POPULARITY, popularity)]
        if self.known.activity is not None:
            found.append(self.alone(RECENT, partial(popularity, is_recent=True)))
        found.append(self.neighbors.model)
        return [*found, self.plain_ease.model] if self.affords_ease else found

    @cached_property
    def neighbors(self) -> Scored:
        kinds = (partial(item_neighbors, input_power=a, user_power=b, output_power=c) for a, b, c in _NEIGHBOR_POWERS)
        return max((self.scored(self.alone(NEIGHBORS, fit)) for fit in kinds), key=lambda each: each.ndcg)

    @property
    def affords_ease(self) -> bool:
        size = min(self.known.matrix.shape)
        return self.fits_ease and (size <= _ALWAYS_INVERTED or size**2 <= _ENTRIES_PER_PAIR * self.known.matrix.nnz)

    @cached_property
    def fits_ease(self) -> bool:
        size = min(self.known.matrix.shape)
        return size <= MOST_INVERTED and not shortfall({CPU: _INVERSES_AT_ONCE * 4 * size**2})

    @cached_property
    def plain_ease(self) -> Scored:
        return self.ease(EASE, 0.0)

    def ease(self, name: str, power: float) -> Scored:
        """From three times the mean eigenvalue, the ridge is doubled or halved for as long as that helps."""

        def tried(strength: float) -> Scored:
            fit = partial(Ease.fit, user_power=power, item_power=power, strength=strength)
            return self.scored(self.alone(name, fit))

        first = best = tried(3.0)
        for factor in (2.0, 0.5):
            for step in range(1, _MOST_DOUBLINGS + 1):
                if (other := tried(3.0 * factor**step)).ndcg <= best.ndcg:
                    break
                best = other
            if best is not first:
                break
        return best
