"""Choose the weights, the smoothing and the temperature of a blend on the validation cases."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.deferred import minimize
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.noise import standard_error
from lapwave.learn.problem import Problem
from lapwave.learn.selection.ensemble import Blend, Ensemble

_ROUNDS = 8
_RESAMPLES = 30
# A lighter member is not worth its time at every prediction.
_SMALLEST_WEIGHT = 0.03
_SMALLEST_FITTED_WEIGHT = 0.05
# A member is clearly worse than the best from so many standard errors on.
_CLEAR_ERRORS = 3
# Beside the loss summed over the cases: a normal prior that lets a weight move by about 0.13.
_WEIGHT_PENALTY = 30
_SPREADS = (0.5, 0.8)
_SMOOTHINGS = (0.0, 0.3, 0.6, 1.0)
_LAST_TEMPERATURES = tuple(2 ** (step / 8) for step in range(-16, 17))


@torch.no_grad()
def combine(members: Sequence[Member], problem: Problem[Any]) -> Ensemble:
    """The ensemble that suits the validation cases, without the members that get no weight."""
    blends = [best_blend([None if member.candidate.remembers else member.outputs for member in members], problem)]
    if len(members) > 1 and problem.inputs.is_familiar is not None and problem.inputs.is_familiar.any():

        @cache
        def for_all(fold: int, place: int) -> Tensor:
            return problem.each_fold[fold].inputs.outputs(members[place].each_fold[fold].predictor)

        blends.append(best_blend([member.outputs for member in members], problem, for_all))
    used = [place for place in range(len(members)) if any(blend.weights[place] for blend in blends)]
    kept = [
        replace(blend, weights=[blend.weights[i] for i in used], temperatures=[blend.temperatures[i] for i in used])
        for blend in blends
    ]
    return Ensemble([members[place].predictor for place in used], *kept)


def choose_weights(outputs: Sequence[Tensor], problem: Problem[Any]) -> tuple[list[float], list[float]]:
    """The weight and the temperature for each of these held-out outputs.

    They are added greedily, with replacement, by the Brier score on the validation cases. That is done on
    several resamples of those cases, so that a few lucky ones do not decide (Caruana et al. 2004).
    """
    if len(outputs) == 1:
        return [1.0], [1.0]
    cases = len(problem.split.validation)
    temperatures = [problem.calibrate(each)[1] for each in outputs]
    tempered = (each[:cases] / temperature for each, temperature in zip(outputs, temperatures, strict=True))
    residuals = torch.stack([problem.residuals(problem.target.activate(each)) for each in tempered], 1)
    products = (residuals @ residuals.mT).numpy(force=True)
    counts = bagged_counts(products)
    if problem.refits:
        counts = counts / counts.sum() + _equal_shares(products.diagonal(axis1=1, axis2=2))
    return pruned(counts, _SMALLEST_WEIGHT).tolist(), temperatures


def pruned(weights: np.ndarray, smallest: float) -> np.ndarray:
    """Shares that add up to 1, without the weights below the `smallest` share. The largest always stays.

    >>> pruned(np.array([30.0, 1.0, 10.0]), 0.05).tolist()
    [0.75, 0.0, 0.25]
    """
    kept = np.where(weights < min(smallest * weights.sum(), weights.max()), 0, weights)
    return kept / kept.sum()


def heaviest_first(members: Sequence[Member], weights: Sequence[float]) -> list[Candidate]:
    """The candidates of the members that have any weight."""
    ranked = sorted(zip(weights, members, strict=True), key=lambda pair: -pair[0])
    return [member.candidate for weight, member in ranked if weight]


def bagged_counts(products: np.ndarray) -> np.ndarray:
    """How often each member is chosen, from `(cases, members, members)` products of the members' errors."""
    cases, members, _ = products.shape
    rng = np.random.default_rng(0)
    counts = np.zeros(members)
    for _ in range(_RESAMPLES):
        # A blend's score is a quadratic form in its weights.
        form = products[rng.integers(cases, size=cases)].mean(0, np.float64)
        chosen = np.zeros(members)
        for _ in range(_ROUNDS):
            chosen[np.argmin(2 * form @ chosen + form.diagonal())] += 1
        counts += chosen
    return counts


def _equal_shares(scores: np.ndarray) -> np.ndarray:
    """Shares for the members whose Brier scores, `(cases, members)`, are not clearly worse than the best one's.

    After a refit, the luck that a member had on the validation cases is gone, so the blend leans towards these.
    """
    gaps = scores - scores[:, [np.nanargmin(scores.mean(axis=0))]]
    is_near = gaps.mean(axis=0) <= _CLEAR_ERRORS * standard_error(gaps)
    return is_near / is_near.sum()


def _stacked(
    outputs: Sequence[Tensor], weights: list[float], temperatures: list[float], problem: Problem[Any]
) -> tuple[list[float], list[float]]:
    """Weights for a sum of outputs: those that lower the validation loss, held near the ones given (Wolpert 1992).

    Members that know different things add up to more than one. The temperatures take up that total.
    """
    truth = torch.from_numpy(problem.truth[problem.split.validation])
    pairs = zip(outputs, temperatures, strict=True)
    tempered = torch.stack([each[: len(truth)].detach().cpu() / temperature for each, temperature in pairs], -1)
    is_finite = tempered.isfinite().all(0).all(0).tolist()
    tempered = tempered.nan_to_num(0, 0, 0).double()
    start = torch.tensor(weights, dtype=torch.float64)

    @torch.enable_grad()
    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        tried = torch.from_numpy(values).requires_grad_()
        penalty = _WEIGHT_PENALTY / len(truth) * (tried - start).square().sum()
        loss = problem.target.loss(tempered @ tried, truth) + penalty
        return loss.item(), torch.autograd.grad(loss, tried)[0].numpy()

    found = minimize(objective, weights, jac=True, bounds=[(0, None if each else 0) for each in is_finite]).x
    if not (total := found.sum()):
        return weights, temperatures
    return pruned(found, _SMALLEST_FITTED_WEIGHT).tolist(), (np.array(temperatures) / total).tolist()


def best_blend(
    outputs: Sequence[Tensor | None], problem: Problem[Any], for_all: Callable[[int, int], Tensor] | None = None
) -> Blend:
    """The blend of these held-out outputs, of which None gets no weight.

    It may be smoothed along the edges if `for_all(fold, place)` gives each member's outputs for all cases.
    """
    allowed = {place: each for place, each in enumerate(outputs) if each is not None}
    weights = np.zeros(len(outputs))
    temperatures = np.ones(len(outputs))
    chosen = choose_weights(list(allowed.values()), problem)
    # Fitted weights would follow the validation period too closely.
    is_pooled = len(allowed) > 1 and not problem.refits
    if is_pooled:
        chosen = _stacked(list(allowed.values()), *chosen, problem)
    weights[list(allowed)], temperatures[list(allowed)] = chosen
    blend = Blend(weights.tolist(), temperatures.tolist(), pools_outputs=is_pooled)
    validation = problem.split.validation
    if for_all is None:
        predictions = blend.apply(lambda place: allowed[place][: len(validation)], problem.inputs)
    else:
        blend, predictions = _smoothed(blend, for_all, problem)

    blended = problem.target.outputs(predictions)
    scores, temperature = problem.calibrate(blended, _LAST_TEMPERATURES)
    # One free number always lowers the score a little. It must do so by more than chance.
    gains = problem.calibrate(blended, (1.0,))[0] - scores
    is_clear = len(gains) > 1 and gains.mean() > standard_error(gains)
    return replace(blend, temperature=temperature) if is_clear else blend


def _smoothed(blend: Blend, for_all: Callable[[int, int], Tensor], problem: Problem[Any]) -> tuple[Blend, Tensor]:
    """The blend with the smoothing that does best, and its predictions for the validation cases."""
    folds = problem.each_fold
    starts = [blend.apply(partial(for_all, number), fold.inputs) for number, fold in enumerate(folds)]
    plain = torch.cat([start[fold.split.validation] for start, fold in zip(starts, folds, strict=True)])
    tried: dict[tuple[float, float], Tensor] = {}
    for spread in _SPREADS:
        pairs = zip(starts, folds, strict=True)
        diffused = torch.cat([fold.inputs.diffused(start, spread)[fold.split.validation] for start, fold in pairs])
        tried |= {(share, spread): plain.lerp(diffused, share) for share in _SMOOTHINGS}
    share, spread = min(tried, key=lambda each: problem.brier_score(problem.target.outputs(tried[each])))
    return replace(blend, smoothing=share, spread=spread), tried[share, spread]
