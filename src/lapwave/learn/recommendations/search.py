"""Choose filters, their responses and their blend by NDCG on validation users."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from lapwave.kernels.clock import working_time
from lapwave.learn.recommendations.emphasis import Emphasis
from lapwave.learn.recommendations.factors import (
    lightgcn,
    like_items,
    like_users,
    low_rank,
    popularity,
    weighted_low_rank,
)
from lapwave.learn.recommendations.filters import Filter, Polynomial
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.recommendations.model import Recommender, Term
from lapwave.learn.recommendations.shortlists import Bands, Shortlists, Trial
from lapwave.learn.recommendations.tuning import EASE, POPULARITY, RECENT, Scored, Tuning
from lapwave.learn.training import History
from lapwave.spectral.polynomials import chebyshev_nodes, interpolation_to_chebyshev

# What `model` may name, besides "auto" and a network.
FAMILIES = ("polynomial", "low-rank", "ease", "lightgcn")
MOST_WORK = 1e12

_DEGREE = 8
_USER_POWER = 0.25
_ITEM_POWERS = (0.5, 0.25, 0.75)
# Up to so much `work`, a blend may have three polynomials, or two.
_WORK_FOR_MORE = (1e10, 1e11)
_MOST_LIGHTGCN_PAIRS = 200_000
_LIGHTGCN_EPOCHS = 80
_MOST_INVERTED_TWICE = 6000
# A shortlist has the reference's best items, those of each filter that reads no other history, and some at random.
_LISTED = (160, 30, 20)
# With fewer users who have a link on their shortlist, weights would fit chance.
_FEWEST_USERS = 20
# A blend has been picked among many, and partly by luck. So EASE gets a weight anyway, if it comes this near to the
# best blend, or to the best single filter.
_NEAR = (0.93, 0.96)
_HEDGE = 0.5


class Tried(NamedTuple):
    name: str
    ndcg: float


def work(known: Interactions) -> int:
    """What the time of all users' lists is proportional to."""
    return min(known.matrix.shape) * known.matrix.nnz


class Search:
    """`run` gives the model. `tried` then lists all trials, and `history` says whether they were cut short."""

    def __init__(
        self, tuning: Tuning, family: str, epochs: int | None, deadline: float, rng: np.random.Generator
    ) -> None:
        self.tuning = tuning
        self.known = tuning.known
        self.family = family
        self.epochs = epochs or _LIGHTGCN_EPOCHS
        self.deadline = deadline
        self.rng = rng
        self.tried: list[Tried] = []
        self.history = History()

    def run(self) -> Scored:
        """Weights are fitted on shortlists, but the last word has NDCG over all items."""
        reference = self._reference()
        extras = list(self._extras()) if self.family == "auto" else []
        lists = self._shortlists(reference, extras)
        finalists = []
        if len(lists.with_hits) >= _FEWEST_USERS:
            if (emphasis := self._emphasis(lists, reference)) is not None:
                reference = replace(reference, emphasis=emphasis)
                lists = self._shortlists(reference, extras)
            finalists.append(self.tuning.scored(self._blend(lists, reference.emphasis, extras)))
            if self.family == "auto" and not self._is_over():
                finalists.append(self.tuning.neighbors)
        elif self.family in ("auto", "polynomial"):
            finalists.append(self.tuning.scored(reference))
        else:
            finalists.append(self.tuning.scored(Recommender.of(self.known, [_flat(next(self._filters()))])))
        if self._allows("ease", self.tuning.affords_ease) and not self._is_over():
            finalists.append(self.tuning.plain_ease)
        return max(finalists, key=lambda each: each.ndcg)

    def _reference(self) -> Recommender:
        """A fixed response near EASE's, which is good enough to tell which items compete."""
        values = chebyshev_nodes(5, 1.0)
        weights = (interpolation_to_chebyshev(4) @ (values / (values + 0.2)))[1:].tolist()
        term = self._term("polynomial", partial(Polynomial.fit, user_power=_USER_POWER, item_power=0.5, degree=4))
        return Recommender.of(self.known, [replace(term, weights=weights, exponents=[0.35])])

    def _filters(self) -> Iterator[Term]:
        """Those that read the histories of other users, the surest first."""
        if self._allows("polynomial", True):
            for power in _ITEM_POWERS:
                fit = partial(Polynomial.fit, user_power=_USER_POWER, item_power=power, degree=_DEGREE)
                yield self._term(f"polynomial {power:g}", fit)
        if self._allows("ease", self.tuning.affords_ease):
            yield self.tuning.plain_ease.model.terms[0]
            if min(self.known.matrix.shape) <= _MOST_INVERTED_TWICE:
                yield self.tuning.ease("normalised EASE", 0.25).model.terms[0]
        if self._allows("low-rank", True):
            yield self._term("low-rank", low_rank)
        if self._allows("low-rank", work(self.known) <= _WORK_FOR_MORE[1]):
            yield self._term("weighted low-rank", weighted_low_rank)
        if self._allows("lightgcn", self.known.matrix.nnz <= _MOST_LIGHTGCN_PAIRS):
            yield self._term("LightGCN", partial(lightgcn, epochs=self.epochs))

    def _extras(self) -> Iterator[Term]:
        is_recent = self.known.activity is not None
        yield self._term(RECENT if is_recent else POPULARITY, partial(popularity, is_recent=is_recent))
        if self.known.item_features is not None:
            yield self._term("item features", like_items)
        if self.known.user_features is not None:
            yield self._term("user features", like_users)

    def _shortlists(self, reference: Recommender, extras: Sequence[Term]) -> Shortlists:
        histories = self.tuning.histories
        best = reference.rank(histories, _LISTED[0]).rows
        others = [replace(reference, terms=[term]).rank(histories, _LISTED[1]).rows.places for term in extras]
        drawn = self.rng.integers(len(self.known.counts), size=(len(histories.sizes), _LISTED[2]))
        items = np.hstack([best.places, *others, drawn])
        rows = np.arange(len(items))[:, None]
        order = np.argsort(items, axis=1, kind="stable")
        is_void = np.zeros(items.shape, bool)
        is_void[rows, order] = np.diff(items[rows, order], axis=1, prepend=-1) == 0
        is_void |= histories.matrix[rows, items].toarray() != 0
        if histories.is_offered is not None:
            is_void |= ~histories.is_offered[items]
        scores = np.pad(np.nan_to_num(best.scores, neginf=0), [(0, 0), (0, items.shape[1] - _LISTED[0])])
        used = ~is_void.all(axis=0)
        return Shortlists(np.where(is_void, -1, items)[:, used], scores[:, used], self.tuning.wanted, self.known.traits)

    def _emphasis(self, lists: Shortlists, reference: Recommender) -> Emphasis | None:
        """Weights for ratings and recency, if they improve the reference. Its scores are linear in them."""
        emphasis = Emphasis.possible(self.known)
        if len(signals := emphasis.signals(self.tuning.histories)) == 1:
            return None
        (term,) = reference.terms
        weights = torch.tensor(term.weights, dtype=torch.float32)
        scores = torch.stack([lists.gather(term.filter, x) @ weights for x in signals], 2)
        plain = lists.whitened(scores[..., :1])
        weighted = lists.whitened(scores)
        if not lists.prefers(lists.trial([weighted]), lists.trial([plain])):
            return None
        found = np.array(lists.weights([weighted]).bands[0])
        return replace(emphasis, weights=(found / abs(found).sum()).tolist())

    def _blend(self, lists: Shortlists, emphasis: Emphasis, extras: Sequence[Term]) -> Recommender:
        """Try each filter alone. Then start from the best, and add each other one that helps."""

        def banded(term: Term) -> Bands:
            (x,) = Recommender.of(self.known, [term], emphasis).encoded(self.tuning.histories)
            return lists.whitened(lists.gather(term.filter, x))

        trials: list[tuple[Term, Bands, Trial]] = []
        chosen: list[tuple[Term, Bands]] = []
        try:
            for term in self._filters():
                bands = banded(term)
                trials.append((term, bands, trial := lists.trial([bands])))
                self.tried.append(Tried(term.name, trial.ndcg))
                if self._is_over():
                    break
            trials.sort(key=lambda each: -each[2].ndcg)
            chosen = [trials[0][:2]]
            best = trials[0][2]
            polynomials = 1 + sum(work(self.known) <= most for most in _WORK_FOR_MORE)
            for term, bands in [*(each[:2] for each in trials[1:]), *((term, banded(term)) for term in extras)]:
                blend = [*chosen, (term, bands)]
                if sum(isinstance(each.filter, Polynomial) for each, _ in blend) > polynomials or self._is_over():
                    continue
                trial = lists.trial([bands for _, bands in blend])
                self.tried.append(Tried(" + ".join(each.name for each, _ in blend), trial.ndcg))
                if lists.prefers(trial, best):
                    chosen = blend
                    best = trial
        except KeyboardInterrupt:
            if not trials:
                raise
            self.history.is_interrupted = True
            chosen = chosen or [max(trials, key=lambda each: each[2].ndcg)[:2]]
        terms = _weighted(lists, chosen)
        least = min(_NEAR[0] * max(each.ndcg for each in self.tried), _NEAR[1] * max(each[2].ndcg for each in trials))
        for term, bands, trial in trials:
            if term.name == EASE and trial.ndcg >= least and EASE not in [each.name for each in terms]:
                terms += _weighted(lists, [(term, bands)], _HEDGE)
        return Recommender.of(self.known, terms, emphasis)

    def _term(self, name: str, fit: Callable[[Interactions], Filter]) -> Term:
        return Term.of(name, fit, self.known)

    def _allows(self, family: str, is_affordable: bool) -> bool:
        return self.family == family or (self.family == "auto" and is_affordable)

    def _is_over(self) -> bool:
        self.history.is_cut_short = working_time() >= self.deadline
        return self.history.is_cut_short or self.history.is_interrupted


def _weighted(lists: Shortlists, blend: Sequence[tuple[Term, Bands]], factor: float = 1.0) -> list[Term]:
    fitted = zip(blend, *lists.weights([bands for _, bands in blend]), strict=True)
    return [
        replace(term, weights=[factor * weight for weight in weights], exponents=exponents)
        for (term, _), weights, exponents in fitted
    ]


def _flat(term: Term) -> Term:
    """With the same weight for all bands."""
    return replace(term, weights=[1.0] * (len(getattr(term.filter, "cuts", ())) + 1))
