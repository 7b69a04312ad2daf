"""The echo-state network as a candidate for nodes. It has no epochs, and its settings are chosen by validation."""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from lapwave.data.targets import Quantity
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.models import GESN
from lapwave.models.echo_state import ridge_path

# The authors' best radius is below 1 where neighbours differ in class, and 4 to 6 on citation graphs.
_RADII = (5.0, 0.5, 20.0)
# The size of what a typical node's features add to a unit.
_DRIVES = (0.3, 1.5)
_PENALTIES = [10.0**power for power in range(-4, 3)]
# From a regression on classes in one-hot to logits. The blend then calibrates within a factor of 3.
_GAINS = (4.0, 12.0)


@dataclass(frozen=True)
class EchoState(Candidate):
    recipe: Recipe

    @property
    def name(self) -> str:
        return self.recipe.name

    @torch.no_grad()
    def fit(self, problem: Problem[Views], deadline: float) -> Member:
        views = problem.inputs
        split = problem.split
        offset, wanted, gains = _regression_targets(problem)
        best = None
        lowest = math.inf
        for radius, drive in product(_RADII, _DRIVES):
            options = {"radius": radius, "input_scaling": drive / _typical_drive(views), **self.recipe.architecture}
            recipe = replace(self.recipe, architecture=options)
            network = replace(NamedNetwork.build(recipe, views.features.shape[1], wanted.shape[1]), offset=offset)
            module = cast(GESN, network.module.to(views.device))
            states = module.reservoir(views.features, views.graph)
            readouts = zip(_PENALTIES, ridge_path(states[split.train], wanted, _PENALTIES), strict=True)
            for (penalty, readout), gain in product(readouts, gains):
                scaled = {name: gain * part for name, part in readout.items()}
                loss = problem.brier_score(network.shifted(functional.linear(states[split.validation], **scaled)))
                if best is None or loss < lowest:
                    module.head.load_state_dict(scaled)
                    best = network
                    lowest = loss
                    refit = partial(self._refit, network, penalty, gain)
            if working_time() > deadline:
                break
        assert best is not None
        return Member(self, best, views.outputs(best, problem.held_out), refit=refit)

    @torch.no_grad()
    def _refit(self, network: NamedNetwork, penalty: float, gain: float, problem: Problem[Views], _: float) -> Member:
        """A new read-out for the same reservoir."""
        views = problem.inputs
        offset, wanted, _gains = _regression_targets(problem)
        network = replace(copy.deepcopy(network), offset=offset)
        module = cast(GESN, network.module)
        (readout,) = ridge_path(module.reservoir(views.features, views.graph)[problem.split.train], wanted, [penalty])
        module.head.load_state_dict({name: gain * part for name, part in readout.items()})
        return Member(self, network, views.outputs(network, problem.held_out))


def _regression_targets(problem: Problem[Views]) -> tuple[Tensor, Tensor, tuple[float, ...]]:
    """The outputs that give the prior, what the read-out is to add for each training node, and its likely gains."""
    target = problem.target
    prior = torch.from_numpy(problem.prior)
    known = torch.from_numpy(target.as_predictions(problem.truth[problem.split.train]))
    offset = target.outputs(prior).float()
    is_unknown = torch.from_numpy(problem.truth[problem.split.train]).isnan().view(len(known), -1)
    if isinstance(target, Quantity):
        return offset, (target.outputs(known) - offset).masked_fill(is_unknown, 0).float(), (1.0,)
    return offset, (known - prior).masked_fill(is_unknown, 0).float(), _GAINS


def _typical_drive(views: Views) -> float:
    """The standard deviation of W_in x for weights within ±1."""
    x = views.features
    squares = (x if isinstance(x, Tensor) else x.values).square().sum()
    return math.sqrt(float(squares) / x.shape[0] / 3) or 1.0
