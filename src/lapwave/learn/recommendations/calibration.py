"""Fit a recommender's odds on a sample of all pairs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lapwave.deferred import brentq, expit
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.recommendations.model import Recommender
from lapwave.learn.recommendations.odds import Odds
from lapwave.learn.recommendations.ranking import are_hits

_USERS = 1000
_PAIRS = 40


class _Sample(NamedTuple):
    """For each pair: its score, the length of its user's history, and how many pairs it stands for."""

    scores: np.ndarray
    sizes: np.ndarray
    is_link: np.ndarray
    weights: np.ndarray


def calibrated(model: Recommender, known: Interactions, hidden: sp.csr_array) -> Recommender:
    """With the odds by which the `hidden` links are likeliest."""
    users = _some_users(known)
    return replace(model, odds=Odds.fit(*_sample(model, known.of_users(users), hidden[users])))


def expecting(model: Recommender, known: Interactions, missing: float) -> Recommender:
    """With all odds scaled so that `missing` links are expected for each known one. A refit changes their level."""
    histories = known.of_users(_some_users(known))
    scores, _, _, weights = _sample(model, histories, sp.csr_array(histories.matrix.shape, dtype=np.float32))
    if not len(scores):
        return model
    log_odds = model.odds.log_odds(scores)
    expected = min(missing * histories.matrix.nnz, weights.sum() / 2)
    reach = abs(log_odds).max() + 50
    shift = brentq(lambda shift: weights @ expit(log_odds + shift) - expected, -reach, reach)
    return replace(model, odds=replace(model.odds, offset=model.odds.offset + shift))


def _some_users(known: Interactions) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(known.sizes))[:_USERS]


def _sample(model: Recommender, histories: Interactions, hidden: sp.csr_array) -> _Sample:
    """Each user's hidden links and best items, and some of the others."""
    users, items = histories.matrix.shape
    offered = np.arange(items) if histories.is_offered is None else np.flatnonzero(histories.is_offered)
    drawn = np.arange(users).repeat(_PAIRS), np.random.default_rng(0).choice(offered, users * _PAIRS)
    pairs = np.vstack([np.transpose(hidden.nonzero()), np.transpose(drawn)[(hidden + histories.matrix)[drawn] == 0]])
    (best, best_scores), _, scores = model.rank(histories, _PAIRS, pairs)

    is_link = np.arange(len(pairs)) < hidden.nnz
    is_kept = np.isfinite(scores) & (is_link | (best[pairs[:, 0]] != pairs[:, 1:]).all(axis=1))
    rows, ranks = np.nonzero((best >= 0) & ~are_hits(best, hidden))
    return _Sample(
        np.append(scores[is_kept], best_scores[rows, ranks]),
        histories.sizes[np.append(pairs[is_kept, 0], rows)],
        np.append(is_link[is_kept], np.zeros(len(rows), bool)),
        np.append(np.where(is_link, 1, len(offered) / _PAIRS)[is_kept], np.ones(len(rows))),
    )
