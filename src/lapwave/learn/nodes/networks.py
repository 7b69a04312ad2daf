"""Fit one network to a whole graph."""

import math
from collections import ChainMap
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.data.splits import Split
from lapwave.data.targets import LabelSets, Quantity, Target
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.views import Views
from lapwave.learn.recipes import RECIPES, Recipe
from lapwave.learn.training import History, Patience, Until, Validation, train
from lapwave.models import Network

# At each step, the loss is taken on this share of the training nodes, whose labels the network is not shown.
_HIDDEN_SHARE = 0.3
# Residuals add up to large first outputs, far from the prior. On BlogCatalog, such networks never recovered.
_FIRST_HEAD_SCALE = 0.1
_STRIDE = 5
_SHARPENING = 2.0
_TEMPERATURES = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0)


@dataclass(frozen=True)
class Problem:
    """A graph with its inputs and a split. `truth` is blank outside the training and validation nodes."""

    views: Views
    truth: np.ndarray
    split: Split
    has_features: bool = True  # or else the inputs come from the graph

    @property
    def target(self) -> Target:
        return self.views.target

    @cached_property
    def training(self) -> tuple[Tensor, Tensor]:
        """The training nodes and their truth."""
        return self._part(self.split.train)

    @cached_property
    def validation(self) -> tuple[Tensor, Tensor]:
        """The validation nodes and their truth."""
        return self._part(self.split.validation)

    @cached_property
    def offset(self) -> Tensor | None:
        """Outputs at which a network starts: those of the prior (Lin et al. 2017). A quantity is centred already.

        From zero, the way to rare labels' odds is so long that a network can lose all its hidden units on it.
        """
        if isinstance(self.target, Quantity):
            return None
        known = self.truth[self.split.train]
        # Half a case either way keeps the odds finite.
        shares = (tabular.prior(known, self.target) * len(known) + 0.5) / (len(known) + 1)
        return self.target.outputs(torch.from_numpy(shares)).float().to(self.views.graph.device)

    def score(self, predictions: Tensor) -> float:
        """The leading score of predictions for the validation nodes; 0 if it is undefined."""
        return self.target.score(predictions.numpy(force=True), self.truth[self.split.validation]) or 0.0

    def residuals(self, predictions: Tensor) -> Tensor:
        """Predictions for the validation nodes less the truth. Their mean squared length is the Brier score.

        Choices go by it: it is smoother than accuracy, and unlike the log loss not ruled by a few sure mistakes.
        """
        return ((predictions - self._expected) / getattr(self.target, "scale", 1)).nan_to_num().float()

    def calibration(self, outputs: Tensor) -> tuple[float, float]:
        """The lowest Brier score of outputs for the validation nodes at a few temperatures, and that temperature."""
        if not outputs.isfinite().all():
            return math.inf, 1.0
        tempered = self.target.activate(outputs / outputs.new_tensor(_TEMPERATURES)[:, None, None])
        error, index = self.residuals(tempered).square().sum(2).mean(1).min(0)
        return error.item(), _TEMPERATURES[index]

    @cached_property
    def _expected(self) -> Tensor:
        truth = self.truth[self.split.validation]
        values = truth if isinstance(self.target, LabelSets) else self.target.as_predictions(truth)
        return torch.from_numpy(values).to(self.views.graph.device)

    def _part(self, nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        device = self.views.graph.device
        return torch.from_numpy(nodes).to(device), torch.from_numpy(self.truth[nodes]).to(device)


@dataclass(frozen=True)
class Candidate:
    """A network to try: the recipe `model` with some changes.

    Attributes:
        inputs: the `Views` that it reads. With none it reads the features, and is the model as `lw.models` has it.
        is_searched: validate every fifth epoch, warm the learning rate up, and let it fall to zero over the second
            half. That gets the most from a fixed number of epochs.
        consistency: the weight of a pull, on all nodes, towards the network's own sharpened predictions without
            dropout (after Feng et al. 2020). It helps where labels are few.
    """

    model: str
    recipe: Recipe
    inputs: tuple[str, ...] = ()
    is_searched: bool = False
    consistency: float = 0.0

    @property
    def name(self) -> str:
        """Such as "sage 4 × 32, batch norm, known labels"."""
        if not self.is_searched:
            return self.model
        options = self.recipe.architecture
        traits = {
            f"{options.get('norm')} norm": options.get("norm"),
            "known labels": "labels" in self.inputs,
            "position": "position" in self.inputs,
            "consistency": self.consistency,
        }
        size = f"{self.model} {options['layers']} × {options['hidden']}"
        return ", ".join([size, *(trait for trait, has in traits.items() if has)])

    def without_edges(self) -> "Candidate":
        """The perceptron that is most like this network, trained in the same way on the node's own features."""
        perceptron, options = RECIPES["mlp"], self.recipe.architecture
        shared = {name: options[name] for name in options.keys() & {*perceptron.architecture, "head"}}
        # Without residuals, depth that a graph layer bears would keep a perceptron from learning.
        layers = max(options.get("layers", 2), 2) if options.get("residual") else 2
        architecture = {**perceptron.architecture, **dict(sorted(shared.items())), "layers": layers, "drop_edge": 0.0}
        recipe = replace(self.recipe, build=perceptron.build, architecture=architecture)
        return replace(self, model="mlp", recipe=recipe, inputs=self.inputs[:1])


@dataclass
class Member:
    """A fitted candidate, with its outputs for all nodes."""

    candidate: Candidate
    network: NamedNetwork
    history: History = field(default_factory=History)
    outputs: Tensor = field(default_factory=Tensor)
    is_interrupted: bool = False

    @property
    def validation(self) -> Validation:
        """Of the epoch that was kept."""
        return self.history.validations[self.history.best_epoch]


def new_member(candidate: Candidate, problem: Problem) -> Member:
    """An untrained network, whose predictions are near the prior."""
    views = problem.views
    sizes = {"in_features": views.features.shape[1], "out_features": problem.target.width}
    widths = {name: views[name].shape[1] for name in candidate.inputs}
    network = NamedNetwork.build(candidate.model, {**sizes, **candidate.recipe.architecture}, widths)
    for stack in network.module.modules():
        if isinstance(stack, Network) and stack.head is not None:
            stack.head.weight.detach().mul_(_FIRST_HEAD_SCALE)
    return Member(candidate, replace(network, offset=problem.offset))


def fit_candidate(candidate: Candidate, problem: Problem, deadline: float, progress: bool) -> Member:
    """Lower the loss on the training nodes, and keep the epoch that is best on the validation nodes.

    Ctrl-C and the `deadline`, a `working_time`, end training with the best epoch so far.
    """
    views, recipe = problem.views, candidate.recipe
    member = new_member(candidate, problem)
    module, objective = member.network.module.to(views.graph.device), _Objective(member, problem)
    optimizer = recipe.optimizer(module, len(problem.split.train))

    def rate(epoch: int) -> float:
        return min(20 * (epoch + 1) / recipe.epochs, 1, 2 - 2 * epoch / recipe.epochs)

    try:
        train(
            module,
            optimizer,
            [None],
            objective.loss,
            objective.validate,
            epochs=recipe.epochs,
            stopping=Recording(Patience(recipe.patience, "loss"), deadline, member),
            scheduler=torch.optim.lr_scheduler.LambdaLR(optimizer, rate) if candidate.is_searched else None,
            progress=progress,
        )
    except KeyboardInterrupt:
        if not member.history.losses:
            raise
        member.is_interrupted = True
    with torch.no_grad():
        member.outputs = member.network(views, views.graph)
    return member


class _Objective:
    def __init__(self, member: Member, problem: Problem) -> None:
        self.network, self.candidate, self.problem = member.network, member.candidate, problem
        self.epoch, self.latest = 0, Validation(math.inf, 0.0)
        self.guesses: Tensor | None = None

    def loss(self, _: None) -> Tensor:
        views, target, (nodes, truth) = self.problem.views, self.problem.target, self.problem.training
        changed: dict[str, Any] = {}
        if "labels" in self.network.inputs:
            hidden = torch.randperm(len(nodes), device=nodes.device)[: math.ceil(_HIDDEN_SHARE * len(nodes))]
            nodes, truth = nodes[hidden], truth[hidden]
            changed["labels"] = (views.labels / (1 - _HIDDEN_SHARE)).index_fill_(0, nodes, 0)
        outputs = self.network(ChainMap(changed, views), views.graph)  # type: ignore[arg-type]
        loss = target.loss(outputs.index_select(0, nodes), truth)
        if self.guesses is None:
            return loss
        weight = self.candidate.consistency * min(1, 3 * self.epoch / self.candidate.recipe.epochs)
        return loss + weight * (target.activate(outputs) - self.guesses).square().sum(1).mean()

    def validate(self) -> Validation:
        self.epoch += 1
        if (
            not self.candidate.is_searched
            or self.epoch % _STRIDE == 0
            or self.epoch in (1, self.candidate.recipe.epochs)
        ):
            problem = self.problem
            outputs = self.network(problem.views, problem.views.graph)
            if self.candidate.consistency:
                self.guesses = problem.target.activate(outputs * _SHARPENING)
            held_out = outputs[problem.validation[0]]
            self.latest = Validation(problem.calibration(held_out)[0], problem.score(problem.target.activate(held_out)))
        return self.latest


@dataclass(frozen=True)
class Recording(Until):
    """Also hands the history to `member`, so that an interrupt loses none."""

    member: Member

    def stops(self, history: History) -> bool:
        self.member.history = history
        return super().stops(history)
