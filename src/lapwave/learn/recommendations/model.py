"""A recommender: a sum of filters on the user's history, scored a block at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.deferred import expit
from lapwave.learn.recommendations.emphasis import Emphasis
from lapwave.learn.recommendations.filters import (
    Filter,
    blocks,
    filter_from_state,
    filter_state,
    sparse_from_state,
    sparse_state,
)
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.recommendations.odds import Odds
from lapwave.learn.recommendations.ranking import Ranking, rank
from lapwave.sparse import SparseMatrix

NO_PAIRS = np.empty((0, 2), np.int64)
# A probability supposes one missing link for this many known ones.
KNOWN_PER_MISSING = 9
# So much of its popularity is added to each item's score. It orders only those that score nothing.
_TIE_BREAK = 1e-20


@dataclass(frozen=True)
class Term:
    """A filter with the `weights` of its bands. Its score for an item is multiplied by exp(traits · `exponents`).

    `fit` makes the filter from other interactions, and is not saved.
    """

    name: str
    filter: Filter
    fit: Callable[[Interactions], Filter] | None = None
    weights: Sequence[float] = (1.0,)
    exponents: Sequence[float] = ()

    @classmethod
    def of(cls, name: str, fit: Callable[[Interactions], Filter], known: Interactions) -> Self:
        return cls(name, fit(known), fit)

    def state(self) -> dict[str, Any]:
        numbers = {"weights": list(self.weights), "exponents": list(self.exponents)}
        return {"name": self.name, "filter": filter_state(self.filter), **numbers}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], links: sp.csr_array) -> Self:
        return cls(state["name"], filter_from_state(state["filter"], links), None, state["weights"], state["exponents"])


@dataclass(frozen=True)
class Recommender:
    """The `links` that it was fitted to, and the `traits` and `shares` of their items, stay as they were."""

    links: sp.csr_array
    traits: np.ndarray
    shares: np.ndarray
    terms: Sequence[Term]
    emphasis: Emphasis = field(default_factory=Emphasis)
    odds: Odds = field(default_factory=Odds)

    @classmethod
    def of(cls, known: Interactions, terms: Sequence[Term], emphasis: Emphasis | None = None) -> Self:
        return cls(known.matrix, known.traits, known.shares, terms, emphasis or Emphasis())

    @property
    def name(self) -> str:
        return " + ".join(term.name for term in self.terms)

    def refitted(self, known: Interactions) -> Self:
        """With the same settings and weights, on other interactions among the same users and items."""
        if known.matrix is self.links:
            return self
        terms = [replace(term, filter=term.fit(known)) if term.fit else term for term in self.terms]
        return replace(self, links=known.matrix, traits=known.traits, shares=known.shares, terms=terms)

    def rank(
        self,
        histories: Interactions,
        top: int,
        pairs: np.ndarray = NO_PAIRS,
        top_users: int = 0,
        excluded: sp.csr_array | None = None,
    ) -> Ranking:
        """Each user's `top` items, each item's `top_users`, and the scores of some (user, item) `pairs`.

        The filters are run once for each user or, if those are more, for each item. So with one side fixed, the time
        is linear in the other. By default, a user's own items are `excluded`.
        """
        excluded = histories.matrix if excluded is None else excluded
        inputs = self.encoded(histories)
        floor = (_TIE_BREAK * self.shares).astype(np.float32)
        if histories.is_offered is not None:
            floor[~histories.is_offered] = -np.inf
        if len(histories.sizes) <= len(floor):
            return rank(self._by_users(inputs, floor), excluded.T, (top_users, top), pairs[:, ::-1]).transposed
        return rank(self._by_items(inputs, floor), excluded, (top, top_users), pairs)

    def probabilities(self, scores: np.ndarray, sizes: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For the scores of `items` by users with histories of these `sizes`. One with none is the average user."""
        missing = self.links.nnz / np.count_nonzero(np.diff(self.links.indptr)) / KNOWN_PER_MISSING
        return np.where(sizes > 0, expit(self.odds.log_odds(scores)), -np.expm1(-missing * self.shares[items]))

    def encoded(self, histories: Interactions) -> list[sp.csr_array]:
        return [term.filter.encoded(x) for term, x in zip(self.terms, self.inputs(histories), strict=True)]

    def inputs(self, histories: Interactions) -> list[sp.csr_array]:
        """What each term reads, with a row for each user. A user with no history has only zeros."""
        factors = self.odds.factors(histories.sizes)[:, None]
        weighted = sp.csr_array(self.emphasis.of(histories) * factors)
        if not any(term.filter.reads_features for term in self.terms):
            return [weighted] * len(self.terms)
        # Features count for less beside a long history, whose scores grow with its length.
        features = sp.csr_array(histories.user_features * (factors * np.sqrt(histories.sizes, dtype="f4")[:, None]))
        return [features if term.filter.reads_features else weighted for term in self.terms]

    def influences(self, items: np.ndarray) -> list[Tensor]:
        """For each term, `(inputs, items)`: what a unit of each input adds to these items' scores."""
        coordinates = np.arange(len(items)), items
        units = (sp.csr_array((gains[items], coordinates), (len(items), len(gains))) for gains in self._gains)
        return [term.filter.apply(x, term.weights, transposed=True) for term, x in zip(self.terms, units, strict=True)]

    def _by_users(self, inputs: list[sp.csr_array], floor: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for block in blocks(inputs[0].shape[0]):
            scores = torch.from_numpy(floor)[:, None]
            for term, x, gains in zip(self.terms, inputs, self._gains, strict=True):
                filtered = term.filter.apply(x[block], term.weights)
                scores = torch.addcmul(scores, filtered, torch.from_numpy(gains)[:, None], out=filtered)
            yield block, scores.numpy()

    def _by_items(self, inputs: list[sp.csr_array], floor: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        matrices = {id(x): x for x in inputs}
        products = {key: SparseMatrix.from_matrix(x) for key, x in matrices.items()}
        for block in blocks(len(floor)):
            totals: dict[int, Tensor] = {}
            for x, influence in zip(inputs, self.influences(np.arange(block.start, block.stop)), strict=True):
                totals[id(x)] = influence.add_(totals.get(id(x), 0))
            scores = torch.from_numpy(floor[block])
            for key, total in totals.items():
                scores = (products[key] @ total).add_(scores)
            yield block, scores.numpy()

    @cached_property
    def _gains(self) -> list[np.ndarray]:
        exponents = (np.array(term.exponents, np.float32) for term in self.terms)
        return [np.exp(self.traits[:, : len(each)] @ each) for each in exponents]

    def state(self) -> dict[str, Any]:
        return {
            "links": sparse_state(self.links),
            "traits": self.traits,
            "shares": self.shares,
            "terms": [term.state() for term in self.terms],
            "emphasis": self.emphasis.state(),
            "odds": self.odds.state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        links = sparse_from_state(state["links"])
        terms = [Term.from_state(term, links) for term in state["terms"]]
        emphasis = Emphasis.from_state(state["emphasis"])
        return cls(links, state["traits"], state["shares"], terms, emphasis, Odds.from_state(state["odds"]))
