"""Several predictors as one model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Self

import torch
from torch import Tensor

from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.problem import CaseInputs
from lapwave.learn.recipes import Recipe
from lapwave.storage.records import Record


@dataclass(frozen=True)
class Blend(Record):
    """A weighted mean of predictions, each at its own temperature, and then two optional steps.

    If it `pools_outputs`, the mean is taken of the outputs, so that evidence adds up (Heskes 1998).
    A share `smoothing` is replaced by the predictions diffused over the graph, which at each step take
    `spread` from their neighbours and the rest from their start, with known labels put in (Huang et al. 2021).
    Last, the whole is brought to its `temperature`.
    """

    weights: Annotated[Sequence[float], "weights"]
    temperatures: Annotated[Sequence[float], "temperatures"]
    smoothing: Annotated[float, "smoothing"] = 0.0
    spread: Annotated[float, "spread"] = 0.0
    temperature: Annotated[float, "temperature"] = 1.0
    pools_outputs: Annotated[bool, "pools_outputs"] = False

    def apply(self, outputs: Callable[[int], Tensor], inputs: CaseInputs) -> Tensor:
        """Predictions, from a function that gives each predictor's outputs. Smoothing needs those for all cases."""
        target = inputs.target
        used = [place for place, weight in enumerate(self.weights) if weight]
        tempered = ((self.weights[place], outputs(place) / self.temperatures[place]) for place in used)
        if self.pools_outputs:
            predictions = target.activate(torch.stack([weight * each for weight, each in tempered]).sum(0))
        else:
            predictions = torch.stack([weight * target.activate(each) for weight, each in tempered]).sum(0)
        if self.smoothing:
            predictions = predictions.lerp(inputs.diffused(predictions, self.spread), self.smoothing)
        return predictions if self.temperature == 1 else target.activate(target.outputs(predictions) / self.temperature)


@dataclass(frozen=True)
class Ensemble:
    """`blend` serves any cases. `familiar_blend`, which may use what is remembered of the training graph, serves
    those that `CaseInputs.is_familiar` marks."""

    networks: list[Any]
    blend: Blend
    familiar_blend: Blend | None = None

    @property
    def leading_blend(self) -> Blend:
        """The one that is scored."""
        return self.familiar_blend or self.blend

    def predict(self, inputs: CaseInputs) -> Tensor:
        """`(cases, width)` probabilities or values. Gradients flow to the inputs unless they are turned off."""
        outputs = cache(lambda place: inputs.outputs(self.networks[place]))
        plain = self.blend.apply(outputs, inputs)
        if self.familiar_blend is None or inputs.is_familiar is None or not inputs.is_familiar.any():
            return plain
        return torch.where(inputs.is_familiar[:, None], self.familiar_blend.apply(outputs, inputs), plain)

    def state(self) -> dict[str, Any]:
        return {
            "networks": [network.state() for network in self.networks],
            "blend": self.blend.state(),
            "familiar_blend": self.familiar_blend and self.familiar_blend.state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], recipes: Mapping[str, Recipe]) -> Self:
        networks = [NamedNetwork.from_state(network, recipes) for network in state["networks"]]
        familiar = state["familiar_blend"] and Blend.from_state(state["familiar_blend"])
        return cls(networks, Blend.from_state(state["blend"]), familiar)
