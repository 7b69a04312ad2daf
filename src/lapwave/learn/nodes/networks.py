"""A network as a candidate for nodes, trained on the whole graph at once."""

import copy
import math
from collections import ChainMap
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.fitting import at_the_prior, fit_network
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.views import REMEMBERED, Views
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import RECIPES, Recipe
from lapwave.learn.training import Validation

# At each step, the loss is taken on this share of the training nodes, whose labels the network is not shown.
HIDDEN_SHARE = 0.3
_VALIDATED_EVERY = 5
# To learn from more labels, a trained network repeats this share of its epochs, and warms up over so many steps.
_REPEATED_SHARE = 0.4
_FEWEST_REPEATED = 15
_RESUMING_STEPS = 4
# The inverse of the temperature of 0.5 in Feng et al. 2020.
_SHARPENING = 2.0


@dataclass(frozen=True)
class NodeNetwork(Candidate):
    """A network by its `recipe`.

    Attributes:
        inputs: the `Views` that it reads. With none it reads the features, and is the model as `lw.models` has it.
        has_features: whether the features are the user's. Otherwise they come from the edges too.
        is_searched: validate every fifth epoch, warm the learning rate up, and let it fall to zero over the second
            half. That gets the most from a fixed number of epochs.
        consistency: the weight of a pull, on all nodes, towards the network's own sharpened predictions without
            dropout (after Feng et al. 2020). It helps where labels are few.
    """

    recipe: Recipe
    inputs: tuple[str, ...] = ()
    has_features: bool = True
    is_searched: bool = False
    consistency: float = 0.0
    progress: bool = False

    @property
    def name(self) -> str:
        """Such as "sage 4 × 32, batch norm, known labels"."""
        if not self.is_searched:
            return self.recipe.name
        options = self.recipe.architecture
        traits = {
            f"{options.get('norm')} norm": options.get("norm"),
            "known labels": "labels" in self.inputs,
            "position": "position" in self.inputs,
            "consistency": self.consistency,
        }
        size = f"{self.recipe.name} {options['layers']} × {options['hidden']}"
        return ", ".join([size, *(trait for trait, has in traits.items() if has)])

    @property
    def sees_edges(self) -> bool:
        return bool(self.recipe.message_cost) or not self.has_features

    def without_edges(self) -> "NodeNetwork | None":
        if not self.has_features or not self.sees_edges:
            return None
        return replace(self, recipe=self.recipe.perceptron(RECIPES["mlp"]), inputs=self.inputs[:1])

    def without_memory(self) -> "NodeNetwork | None":
        inputs = tuple(name for name in self.inputs if name not in REMEMBERED)
        return None if inputs == self.inputs else replace(self, inputs=inputs)

    def cost(self, problem: Problem[Views], epochs: int | None = None) -> float:
        """The constants are nanoseconds, fitted to steps on one core of 2024. Plans use no clock, so they repeat."""
        if not self.is_searched:
            return 0.0
        x = problem.inputs.features
        nodes = problem.inputs.graph.num_nodes
        edges = problem.inputs.graph.incoming().pattern.num_entries
        outputs = max(16, problem.target.width)
        options = self.recipe.architecture
        width = options["hidden"]
        reading = width * (0.08 * x.numel() if isinstance(x, Tensor) else 0.35 * x.pattern.num_entries)
        if len(self.inputs) == 1:  # Otherwise one linear layer reads them, whatever the recipe.
            reading *= self.recipe.reading_cost
        layers = options["layers"] * (1e6 + nodes * width * (3 + 0.06 * width + (6 if options.get("norm") else 0)))
        if "degree" in options:
            messages = options["degree"] * (1e5 + 0.15 * (edges + 10 * nodes) * outputs)
        else:
            messages = options["layers"] * 0.15 * edges * width * self.recipe.message_cost
        step = 1e6 + reading + layers + messages + nodes * (10 * outputs + 4 * width * len(self.inputs))
        return (self.recipe.epochs if epochs is None else epochs) * step * 1e-9

    def fit(self, problem: Problem[Views], deadline: float) -> Member:
        return self._trained(self.untrained(problem), range(self.recipe.epochs), problem, deadline)

    def _refit(self, network: NamedNetwork, epochs: int, problem: Problem[Views], deadline: float) -> Member:
        """Go on from the weights after the best number of `epochs`, and take the last of those epochs again.

        On ten graphs that did about as well as training afresh.
        """
        start = max(min(int((1 - _REPEATED_SHARE) * epochs), epochs - _FEWEST_REPEATED), 1)
        return self._trained(copy.deepcopy(network), range(start, max(epochs, start + 1)), problem, deadline)

    def _trained(self, network: NamedNetwork, epochs: range, problem: Problem[Views], deadline: float) -> Member:
        """Take these epochs of the recipe's schedule."""
        objective = _Objective(self, network, problem, epochs.start)
        history = fit_network(
            network.module.to(problem.inputs.device),
            replace(self.recipe, epochs=len(epochs)),
            [None],
            objective.loss,
            objective.validate,
            cases=len(problem.split.train),
            deadline=deadline,
            rate=partial(self._rate, epochs),
            progress=self.progress,
        )
        refit = partial(self._refit, network, epochs.start + history.best_epoch + 1)
        with torch.no_grad():
            return Member(self, network, problem.inputs.outputs(network, problem.held_out), history, refit)

    def untrained(self, problem: Problem[Views]) -> NamedNetwork:
        views = problem.inputs
        widths = {name: views[name].shape[1] for name in self.inputs}
        return at_the_prior(
            NamedNetwork.build(self.recipe, views.features.shape[1], problem.target.width, widths), problem
        )

    def _rate(self, epochs: range, step: int) -> float:
        spent = (epochs.start + step) / self.recipe.epochs
        rate = min(20 * (spent + 1 / self.recipe.epochs), 1, 2 - 2 * spent) if self.is_searched else 1
        if not epochs.start:
            return rate
        # Adam's first steps move every weight by the whole rate, which would undo a trained network. And since no
        # validation picks an epoch, the last one must be steady.
        return rate * min((step + 1) / _RESUMING_STEPS, 1, 2 - 2 * step / len(epochs))


class _Objective:
    def __init__(self, candidate: NodeNetwork, network: NamedNetwork, problem: Problem[Views], epoch: int) -> None:
        self.candidate = candidate
        self.network = network
        self.problem = problem
        device = problem.inputs.device
        self.nodes = torch.from_numpy(problem.split.train).to(device)
        self.truth = torch.from_numpy(problem.truth[problem.split.train]).to(device)
        self.validation = torch.from_numpy(problem.split.validation).to(device)
        cohorts = problem.inputs.cohorts
        self.cohorts = (
            None if cohorts is None else torch.from_numpy(cohorts).to(device)[self.nodes].unique(return_inverse=True)[1]
        )
        self.epoch = epoch
        self.latest = Validation(math.inf, 0.0)
        self.guesses: Tensor | None = None
        # One tensor holds the labels of every step, so that the network's pass can be replayed.
        self.shown = torch.empty_like(problem.inputs.labels) if "labels" in network.inputs else None

    def loss(self, _: None) -> Tensor:
        views = self.problem.inputs
        nodes = self.nodes
        truth = self.truth
        changed: dict[str, Any] = {}
        if "labels" in self.network.inputs:
            hidden = self._draw_hidden()
            nodes = nodes[hidden]
            truth = truth[hidden]
            changed["labels"] = torch.div(views.labels, 1 - HIDDEN_SHARE, out=self.shown).index_fill_(0, nodes, 0)
        outputs = self.network(ChainMap(changed, views), views.graph)  # type: ignore[arg-type]
        loss = views.target.loss(outputs.index_select(0, nodes), truth)
        if self.guesses is None:
            return loss
        weight = self.candidate.consistency * min(1, 3 * self.epoch / self.candidate.recipe.epochs)
        return loss + weight * (views.target.activate(outputs) - self.guesses).square().sum(1).mean()

    def _draw_hidden(self) -> Tensor:
        """Places among the training nodes."""
        count = len(self.nodes) if self.cohorts is None else int(self.cohorts.max()) + 1
        drawn = torch.randperm(count, device=self.nodes.device)[: math.ceil(HIDDEN_SHARE * count)]
        return drawn if self.cohorts is None else torch.isin(self.cohorts, drawn).nonzero()[:, 0]

    def validate(self) -> Validation:
        """Without validation nodes, each epoch counts as better than the last."""
        self.epoch += 1
        is_due = self.epoch % _VALIDATED_EVERY == 0 or self.epoch in (1, self.candidate.recipe.epochs)
        is_judged = bool(len(self.validation))
        if (is_due or not self.candidate.is_searched) and (is_judged or self.candidate.consistency):
            views = self.problem.inputs
            outputs = self.network(views, views.graph)
            if self.candidate.consistency:
                self.guesses = views.target.activate(outputs * _SHARPENING)
            if is_judged:
                self.latest = self.problem.validate(outputs[self.validation])
        return self.latest if is_judged else Validation(-self.epoch, 0.0)
