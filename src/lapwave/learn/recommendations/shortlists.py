"""Fit the weights of filters' bands on a few hundred items for each validation user."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.learn.noise import standard_error
from lapwave.learn.optimizers import LBFGS
from lapwave.learn.recommendations.filters import Filter, blocks
from lapwave.learn.recommendations.ranking import K, are_hits, list_scores

_STEPS = 30
# Directions in which the bands differ by less than this share of their variance are hardly used. A further
# filter must lower the loss by the margin, to be worth its time. Each is a constant, plus a number over the links.
_RIDGE = (1e-3, 10)
_MARGIN = (0.002, 2)
# The precisions of normal priors on the whitened weights and on the exponents.
_PRIORS = (1.0, 10.0)
_FIRST_SLOPE = 1.8
# A user with n links to find weighs n^¼ in the loss: NDCG weighs users equally, but more links say more.
_LINK_POWER = 0.75


class Bands(NamedTuple):
    """`(users, listed, bands)` scores, which are the filter's own times a `whitening`."""

    scores: Tensor
    whitening: Tensor


class Weights(NamedTuple):
    """For each filter, the weights of its bands and the exponents of the items' traits."""

    bands: list[list[float]]
    exponents: list[list[float]]


class Trial(NamedTuple):
    """The NDCG of each user and the mean loss, with weights that were not fitted to that user."""

    by_user: np.ndarray
    loss: float

    @property
    def ndcg(self) -> float:
        return float(self.by_user.mean())


@dataclass(frozen=True)
class _Fit:
    weights: list[Tensor]
    exponents: Tensor
    log_slope: Tensor


class Shortlists:
    """The `(users, listed)` `items` that compete for the top, with −1 for none, and the links `wanted` among them.

    A user's scores are measured in units of a `reference` model's. The loss is the cross-entropy of a softmax over
    slope · asinh(score): the scores have heavy tails, and chances grow as a power of them.
    """

    def __init__(self, items: np.ndarray, reference: np.ndarray, wanted: sp.csr_array, traits: np.ndarray) -> None:
        self.items = torch.from_numpy(items.clip(min=0))
        self.is_listed = torch.from_numpy(items >= 0)
        self.counts = np.diff(wanted.indptr)
        self.hits = are_hits(items, wanted)
        self.targets = torch.from_numpy(self.hits / self.counts[:, None] ** _LINK_POWER).float()
        self.traits = torch.from_numpy(traits)[self.items]
        scores = torch.from_numpy(reference) * self.is_listed
        units = scores.square().mean(1, keepdim=True).sqrt()
        # Where the reference finds next to nothing, other filters' scores would be blown up.
        self.units = units.clamp(min=1e-12 + 0.02 * float(units.mean()))
        self.reference = scores / self.units
        # Only the users who have a link on their shortlist say anything of the weights.
        self.with_hits = torch.from_numpy(np.flatnonzero(self.hits.any(axis=1)))

    def gather(self, filter: Filter, x: sp.csr_array) -> Tensor:
        """`(users, listed, bands)`."""
        parts = (
            torch.stack([band.gather(0, self.items[block].T).T for band in filter.bands(x[block])], 2)
            for block in blocks(len(self.items))
        )
        return torch.cat(list(parts))

    def whitened(self, scores: Tensor) -> Bands:
        scores = scores * (self.is_listed / self.units)[..., None]
        rows = scores.flatten(0, 1).double()
        moments = rows.T @ rows / len(rows)
        spreads = moments.diagonal().sqrt()
        scales = torch.where(spreads > 0, 1 / spreads, 0)
        variances, axes = torch.linalg.eigh(moments * scales * scales[:, None])
        whitening = (scales[:, None] * axes / (variances + self._by_links(*_RIDGE)).sqrt()).float()
        return Bands(scores @ whitening, whitening)

    def trial(self, filters: Sequence[Bands]) -> Trial:
        """Each half of the users is scored with the weights that suit the other."""
        ndcg = np.zeros(len(self.items))
        loss = 0.0
        for half in (0, 1):
            users = self.with_hits[half::2]
            fit = self._fit(filters, self.with_hits[1 - half :: 2])
            with torch.no_grad():
                logits = _logits(
                    fit, [bands.scores[users] for bands in filters], self.traits[users], self.is_listed[users]
                )
            best = logits.topk(min(K, logits.shape[1])).indices.numpy()
            rows = users.numpy()
            ndcg[rows] = list_scores(np.take_along_axis(self.hits[rows], best, 1), self.counts[rows])[:, 0]
            loss -= float((logits.log_softmax(1) * self.targets[users]).sum())
        return Trial(ndcg, loss / float(self.targets.sum()))

    def prefers(self, larger: Trial, smaller: Trial) -> bool:
        """The loss must fall. NDCG is noisier, and must not fall by more than its standard error."""
        gains = larger.by_user - smaller.by_user
        return larger.loss < smaller.loss - self._by_links(*_MARGIN) and gains.mean() >= -standard_error(gains)

    def weights(self, filters: Sequence[Bands]) -> Weights:
        fit = self._fit(filters, self.with_hits)
        bands = [(each.whitening @ weights).tolist() for each, weights in zip(filters, fit.weights, strict=True)]
        return Weights(bands, fit.exponents.T.tolist())

    def _by_links(self, constant: float, number: float) -> float:
        return constant + number / self.hits.sum()

    @torch.enable_grad()
    def _fit(self, filters: Sequence[Bands], users: Tensor) -> _Fit:
        scores = [bands.scores[users] for bands in filters]
        traits = self.traits[users]
        is_listed = self.is_listed[users]
        targets = self.targets[users] / self.targets[users].sum()
        links = int(targets.count_nonzero())
        # The bands are whitened, so this is the regression of the reference on each filter.
        reference = self.reference[users].flatten()
        starts = [reference @ each.flatten(0, 1) / len(reference) / len(scores) for each in scores]
        fit = _Fit(starts, traits.new_zeros(traits.shape[2], len(scores)), traits.new_full((), _FIRST_SLOPE).log())
        parameters = [each.requires_grad_() for each in (*fit.weights, fit.exponents, fit.log_slope)]
        optimizer = LBFGS(parameters, max_iter=_STEPS, tolerance_change=1e-5, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            sizes = torch.cat(fit.weights).square().sum(), fit.exponents.square().sum()
            prior = sum(precision * size for precision, size in zip(_PRIORS, sizes, strict=True))
            prior = prior + fit.log_slope.square()
            total = prior / (2 * links) - (_logits(fit, scores, traits, is_listed).log_softmax(1) * targets).sum()
            total.backward()
            return total

        optimizer.step(loss)
        return fit


def _logits(fit: _Fit, scores: Sequence[Tensor], traits: Tensor, is_listed: Tensor) -> Tensor:
    # The bounds keep a long trial step of the line search finite.
    gains = ((traits @ exponents).clamp(max=20).exp() for exponents in fit.exponents.T)
    total = sum((each @ weights) * gain for each, weights, gain in zip(scores, fit.weights, gains, strict=True))
    assert isinstance(total, Tensor)
    # This is asinh, whose own kernel is several times slower.
    damped = total.sign() * (total.abs() + (total.square() + 1).sqrt()).log()
    return torch.where(is_listed, fit.log_slope.clamp(max=5).exp() * damped, -1e4)
