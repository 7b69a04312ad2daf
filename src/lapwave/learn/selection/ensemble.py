"""Several networks as one model, and the choice of how to blend them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.networks import Member, Problem
from lapwave.learn.nodes.views import REMEMBERED, Views

_ROUNDS = 8
_RESAMPLES = 30
_SMALLEST_WEIGHT = 0.03
_SMOOTHING_STEPS = 10


@dataclass(frozen=True)
class Blend:
    """A weighted mean of the networks' predictions, each at its own temperature, and then two optional steps.

    A share `smoothing` is replaced by the predictions diffused over the graph, which at each step take
    `spread` from their neighbours and the rest from their start, with known labels put in (Huang et al. 2021).
    Last, the whole is brought to its `temperature` (Guo et al. 2017).
    """

    weights: Sequence[float]
    temperatures: Sequence[float]
    smoothing: float = 0.0
    spread: float = 0.0
    temperature: float = 1.0

    def apply(self, outputs: Callable[[int], Tensor], views: Views) -> Tensor:
        """Predictions, from a function that gives each network's outputs."""
        target, used = views.target, [i for i, weight in enumerate(self.weights) if weight]
        predictions = torch.stack([self.weights[i] * target.activate(outputs(i) / self.temperatures[i]) for i in used])
        predictions = predictions.sum(0)
        if self.smoothing:
            predictions = predictions.lerp(_diffused(predictions, views, self.spread), self.smoothing)
        return predictions if self.temperature == 1 else target.activate(target.outputs(predictions) / self.temperature)


@dataclass(frozen=True)
class Ensemble:
    """`blend` serves any graph. `familiar_blend`, which may use what is remembered of the training graph, serves
    the nodes that `Views.is_familiar` marks."""

    networks: list[NamedNetwork]
    blend: Blend
    familiar_blend: Blend | None = None

    @classmethod
    def alone(cls, network: NamedNetwork) -> Self:
        return cls([network], Blend([1.0], [1.0]))

    @property
    def weights(self) -> Sequence[float]:
        """What each network counts for in the training graph."""
        return (self.familiar_blend or self.blend).weights

    def predict(self, views: Views) -> Tensor:
        """`(nodes, width)` probabilities or values. Gradients flow to the inputs unless they are turned off."""

        @cache
        def outputs(index: int) -> Tensor:
            self.networks[index].module.to(views.graph.device)
            return self.networks[index](views, views.graph)

        if self.familiar_blend is None or not views.is_familiar.any():
            return self.blend.apply(outputs, views)
        familiar = self.familiar_blend.apply(outputs, views)
        return torch.where(views.is_familiar[:, None], familiar, self.blend.apply(outputs, views))

    def state(self) -> dict[str, Any]:
        return {
            "networks": [network.state() for network in self.networks],
            "blend": vars(self.blend),
            "familiar_blend": self.familiar_blend and vars(self.familiar_blend),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        networks = [NamedNetwork.from_state(network) for network in state["networks"]]
        return cls(networks, Blend(**state["blend"]), state["familiar_blend"] and Blend(**state["familiar_blend"]))


def combine(members: Sequence[Member], problem: Problem) -> Ensemble:
    """The ensemble that suits the validation nodes."""
    portable = [None if REMEMBERED.intersection(member.network.inputs) else member.outputs for member in members]
    blends = [best_blend(portable, problem, may_smooth=False)]
    if len(members) > 1 and problem.views.memory and problem.views.is_familiar.any():
        blends.append(best_blend([member.outputs for member in members], problem, may_smooth=True))
    used = [i for i in range(len(members)) if any(blend.weights[i] for blend in blends)]
    kept = [
        replace(blend, weights=[blend.weights[i] for i in used], temperatures=[blend.temperatures[i] for i in used])
        for blend in blends
    ]
    return Ensemble([members[i].network for i in used], *kept)


def choose_weights(members: Sequence[Tensor], problem: Problem) -> tuple[list[float], list[float]]:
    """Each member's weight and temperature, from its outputs for all nodes.

    Members are added greedily, with replacement, by the Brier score on the validation nodes. That is done on
    several resamples of those nodes, so that a few lucky ones do not decide (Caruana et al. 2004).
    """
    if len(members) == 1:
        return [1.0], [1.0]
    target, nodes, rng = problem.target, problem.validation[0], np.random.default_rng(0)
    temperatures = [problem.calibration(outputs[nodes])[1] for outputs in members]
    predictions = (target.activate(outputs[nodes] / t) for outputs, t in zip(members, temperatures, strict=True))
    residuals = torch.stack([problem.residuals(each) for each in predictions], 1)
    products = (residuals @ residuals.mT).numpy(force=True)
    counts = np.zeros(len(members))
    for _ in range(_RESAMPLES):
        # A blend's score is a quadratic form in its weights.
        form, chosen = products[rng.integers(len(nodes), size=len(nodes))].mean(0, np.float64), np.zeros(len(members))
        for _ in range(_ROUNDS):
            chosen[np.argmin(2 * form @ chosen + form.diagonal())] += 1
        counts += chosen
    counts[counts < min(_SMALLEST_WEIGHT * counts.sum(), counts.max())] = 0
    return (counts / counts.sum()).tolist(), temperatures


def best_blend(members: Sequence[Tensor | None], problem: Problem, may_smooth: bool) -> Blend:
    """The blend of these outputs for all nodes that suits the validation nodes. None gets no weight."""
    allowed = {index: outputs for index, outputs in enumerate(members) if outputs is not None}
    chosen = dict(zip(allowed, zip(*choose_weights(list(allowed.values()), problem), strict=True), strict=True))
    weights, temperatures = zip(*(chosen.get(index, (0.0, 1.0)) for index in range(len(members))), strict=True)
    blend = Blend(list(weights), list(temperatures))
    target, (nodes, truth) = problem.target, problem.validation

    def predictions(blend: Blend) -> Tensor:
        return blend.apply(allowed.__getitem__, problem.views)

    if may_smooth:
        plain, options = predictions(blend), {}
        for spread in (0.5, 0.8):
            diffused = _diffused(plain, problem.views, spread)[nodes]
            for share in (0.0, 0.3, 0.6, 1.0):
                options[share, spread] = problem.calibration(target.outputs(plain[nodes].lerp(diffused, share)))[0]
        share, spread = min(options, key=options.__getitem__)
        blend = replace(blend, smoothing=share, spread=spread)
    outputs = target.outputs(predictions(blend)[nodes])
    losses, temperature = _calibrated(outputs, problem)
    # One free number always lowers the loss a little. It must do so by more than chance.
    gains = target.losses(outputs, truth) - losses
    is_clear = len(gains) > 1 and gains.mean() > gains.std() / len(gains) ** 0.5
    return replace(blend, temperature=temperature) if is_clear else blend


def _calibrated(outputs: Tensor, problem: Problem) -> tuple[Tensor, float]:
    """The validation nodes' losses at the best temperature, and that temperature.

    It sharpens by no more than the nodes can vouch for: to a loss of about one mistake among them.
    """
    truth = problem.validation[1]
    options = [(problem.target.losses(outputs / 2 ** (step / 8), truth), 2 ** (step / 8)) for step in range(-16, 17)]
    return min(options, key=lambda option: (max(option[0].sum().item(), 1.0), abs(option[1] - 1)))


def _diffused(predictions: Tensor, views: Views, spread: float) -> Tensor:
    nodes, values = views.known
    start = result = predictions.index_copy(0, nodes, values.to(predictions.dtype))
    # A node with no senders keeps its prediction.
    is_alone = (views.graph.degrees == 0)[:, None]
    for _ in range(_SMOOTHING_STEPS):
        result = start.lerp(torch.where(is_alone, start, views.graph.mean_operator() @ result), spread)
    return result
