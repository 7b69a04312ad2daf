"""Intervals around forecasts: a model of each error's likely size, and quantiles of the errors in units of that size.

This is split conformal prediction with normalised scores (Lei et al. 2018), on the errors of backtests.
"""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lapwave.learn.forecasts.encoding import Cases
from lapwave.learn.forecasts.mixing import across_leads, gram, mixed, nonnegative
from lapwave.storage.records import Record

# Of a sensor's scale: no error is expected to be smaller.
_LEAST_SIZE = 1e-4
_REWEIGHTINGS = 3
# In expected sizes: a larger error counts for no more, and a bound this near a floor lies on it.
_LARGEST_ERROR = 6.0
_NEAR_FLOOR = 0.5
# With this many origins, the tails are taken to be half as heavy as the level asks.
_PRIOR_ORIGINS = 4
# Sizes follow the errors of so many periods, or of so many steps if that is more.
_FOLLOWED_PERIODS = 2
_FOLLOWED_STEPS = 100
# Of the record, at most. A short one would never fill its window.
_FOLLOWED_SHARE = 0.25
# The share of a full window's errors at which they count as much as the fitted sizes.
_INERTIA = 0.15


class Outcomes(NamedTuple):
    """`cases` at rising `origins`, the `truth` that followed, and the weights of a `mix` of their simple forecasts.

    The origins are `stride` steps apart, on average.
    """

    cases: Cases
    origins: np.ndarray
    truth: Tensor
    mix: Tensor
    stride: float


def followed_steps(periods: list[float], times: int) -> int:
    steps = max(_FOLLOWED_PERIODS * min(periods, default=0), _FOLLOWED_STEPS)
    return round(min(steps, _FOLLOWED_SHARE * times))


@dataclass(frozen=True)
class Intervals(Record):
    """The bounds are a forecast plus `quantiles` of a size, which `weights` of shape `(horizon, covariates)` give.

    Sizes follow the errors of the last `window` steps, beside the `usual` ones.
    Forecasts and truth are `(origins, sensors, horizon)` changes.
    """

    weights: Annotated[np.ndarray, "weights"]
    window: Annotated[int, "window"]
    quantiles: Annotated[list[float], "quantiles"]
    usual: Annotated[float, "usual"] = 1.0

    @classmethod
    def fit(cls, outcomes: Outcomes, forecasts: Tensor, level: float, window: int) -> Self:
        cases, origins, truth, *_ = outcomes
        covariates = _covariates(cases, forecasts)
        errors, is_known = _errors(cases, forecasts, truth)
        sizes = covariates.mean(-1)
        # Errors vary in proportion to their size, so each counts by the inverse of its square.
        for _ in range(_REWEIGHTINGS):
            columns = (
                torch.cat([covariates, errors.abs().minimum(_LARGEST_ERROR * sizes)[..., None]], -1) / sizes[..., None]
            )
            products = np.stack(
                [gram(columns[:, :, lead], each.float()) for lead, each in enumerate(is_known.unbind(2))]
            )
            weights = np.array([nonnegative(each[:-1, :-1], each[:-1, -1]) for each in across_leads(products)])
            sizes = _sizes(covariates, weights)
        intervals = cls(weights, window, [0.0, 0.0])
        if not is_known.any():
            return intervals

        of_mix, counted = intervals._ratios(outcomes)
        intervals = replace(intervals, usual=float(of_mix[counted].mean().nan_to_num()) or 1.0)
        factors = intervals.factors(origins, outcomes)
        ratios = (errors / sizes / factors[:, None, None])[is_known].numpy()
        # Errors at one origin, and at those around it, are alike. So few origins vouch for less than their cases.
        misses = (1 - level) * len(origins) / (len(origins) + _PRIOR_ORIGINS)
        low = min(float(np.quantile(ratios, misses / 2)), 0)
        # What a floor saves of the misses below is spent above.
        lower = replace(intervals, quantiles=[low, 0.0]).around(cases, forecasts, factors)[1]
        below = min(float((cases.last[..., None] + truth < lower)[is_known].double().mean()), misses / 2)
        return replace(intervals, quantiles=[low, max(float(np.quantile(ratios, 1 - misses + below)), 0)])

    def factors(self, origins: np.ndarray, outcomes: Outcomes) -> Tensor:
        """At each origin, how much larger than usual the errors have been in the window up to it.

        They are the errors of the mix, which has too few weights to do better on the times that it learnt from.
        """
        ratios, is_known = self._ratios(outcomes)
        seen = outcomes.origins[:, None] + np.arange(1, len(self.weights) + 1)

        def within_window(cells: Tensor) -> np.ndarray:
            totals = np.bincount(seen.ravel(), cells.double().mean(1).flatten(), origins[-1] + 1).cumsum()
            return totals[origins] - np.where(origins >= self.window, totals[(origins - self.window).clip(0)], 0)

        inertia = _INERTIA * len(self.weights) * self.window / outcomes.stride
        return torch.from_numpy((within_window(ratios) / self.usual + inertia) / (within_window(is_known) + inertia))

    def around(self, cases: Cases, forecasts: Tensor, factors: Tensor) -> Tensor:
        """`(3, origins, sensors, horizon)`: the forecasts and their lower and upper bounds, no longer as changes."""
        sizes = _sizes(_covariates(cases, forecasts), self.weights) * (cases.scale * factors[:, None])[..., None]
        floor = cases.floor[..., None]
        values = (cases.last[..., None] + forecasts).maximum(floor)
        lower, upper = (values + quantile * sizes for quantile in self.quantiles)
        # Readings pile up at a floor, so a bound just above it would miss many.
        return torch.stack([values, torch.where(lower < floor + _NEAR_FLOOR * sizes, floor, lower), upper])

    def _ratios(self, outcomes: Outcomes) -> tuple[Tensor, Tensor]:
        """The mix's errors over their expected sizes, and where they count: early ones only show a lack of history."""
        cases = outcomes.cases
        forecasts = cases.changes(mixed(cases.simple, outcomes.mix))
        errors, is_known = _errors(cases, forecasts, outcomes.truth)
        is_known &= torch.from_numpy(outcomes.origins >= self.window)[:, None, None]
        return (errors.abs() / _sizes(_covariates(cases, forecasts), self.weights)).clamp(
            max=_LARGEST_ERROR
        ) * is_known, is_known


def _errors(cases: Cases, forecasts: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """In scales, with 0 where they are unknown; and where they are known."""
    errors = ((truth - forecasts) / cases.scale[..., None]).float()
    return errors.nan_to_num(0, 0, 0), errors.isfinite()


def _covariates(cases: Cases, forecasts: Tensor) -> Tensor:
    """`(origins, sensors, horizon, covariates)`: what a large error goes with, in scales."""
    scale = cases.scale[..., None]
    change = (forecasts / scale).nan_to_num(0, 0, 0).float()
    height = ((cases.last[..., None] + forecasts - cases.floor[..., None]) / scale).nan_to_num(0, 0, 0).float()
    departures = (cases.simple - change[..., None]).abs()
    covariates = [
        torch.ones_like(change),
        change.abs(),
        (cases.window[..., -1:] + change).abs(),
        height.clamp(0, 100),
        departures.mean(-1),
        *cases.volatility[:, :, None].expand(*change.shape, -1).unbind(-1),
    ]
    return torch.stack(covariates, -1)


def _sizes(covariates: Tensor, weights: np.ndarray) -> Tensor:
    return torch.einsum("...hs,hs->...h", covariates, torch.tensor(weights, dtype=covariates.dtype)).clamp(
        min=_LEAST_SIZE
    )
