"""The network across paths, and boosted trees on the same inputs, as candidates."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from lapwave import scratch
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.baselines import Columns, TableModel
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.fitting import at_the_prior, fit_network
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.tables.cases import TableInputs
from lapwave.learn.tables.network import clipping
from lapwave.learn.training import History

# An epoch has about so many batches, of at most so many cases.
_BATCHES = 24
_BATCH_SIZES = (32, 2048)
_AVERAGED_STEPS = 24
_SMOOTHED_ERROR = 0.1  # of the target's standard deviation
# With hundreds of inputs that say much the same, the best penalty is far above that for a table's own columns.
_PENALTIES = 10.0 ** np.arange(4.5, -2, -0.5)
_MOST_CORRELATED = 30_000
_MOST_BOOSTED = 150_000
# For costs: multiplications a second in training, and cells a second that boosting sorts into bins.
_NETWORK_SPEED = 6e9
_BOOSTING_SPEED = 3e8
_USUAL_EPOCHS = 15


@dataclass(frozen=True)
class PathCandidate(Candidate):
    """Without edges it reads the first paths, which are the target's own table, if that `has_columns`.

    One that `is_robust` learns a quantity by its absolute error, which a few wild values cannot pull about.
    """

    recipe: Recipe
    has_columns: bool
    progress: bool
    batch_size: int | None = None
    is_robust: bool = False
    sees_edges: bool = True

    @property
    def name(self) -> str:
        name = f"robust {self.recipe.name}" if self.is_robust else self.recipe.name
        return name if self.sees_edges else f"{name} without edges"

    def without_edges(self) -> "PathCandidate | None":
        return replace(self, sees_edges=False) if self.sees_edges and self.has_columns else None

    def cost(self, problem: Problem[TableInputs], epochs: int | None = None) -> float:
        widths = self._widths(problem)
        hidden = self.recipe.architecture["hidden"]
        size = 4 * hidden * (sum(widths) + 4 * hidden)
        if self.recipe.architecture["attention"]:
            size = hidden * (sum(widths) + 24 * hidden * len(widths))
        cases = min(len(problem.split.train), _BATCHES * _BATCH_SIZES[1]) + len(problem.split.validation) / 6
        return 2 * (epochs or min(self.recipe.epochs, _USUAL_EPOCHS)) * (0.1 + 3 * size * cases / _NETWORK_SPEED)

    def fit(self, problem: Problem[TableInputs], deadline: float) -> Member:
        network, history = self._train(problem, deadline)
        tuned = replace(self, recipe=replace(self.recipe, epochs=history.best_epoch + 1))
        return Member(self, network, problem.inputs.outputs(network, problem.held_out), history, tuned.fit)

    def _widths(self, problem: Problem[TableInputs]) -> list[int]:
        paths = problem.inputs.preprocessing.paths
        return [len(columns.kept) for columns in paths if self.sees_edges or columns.is_own]

    def _train(self, problem: Problem[TableInputs], deadline: float) -> tuple[NamedNetwork, History]:
        inputs = problem.inputs
        cases = problem.split.train
        recipe = replace(self.recipe, architecture={**self.recipe.architecture, "widths": self._widths(problem)})
        network = at_the_prior(NamedNetwork.build(recipe, inputs.features.shape[1], problem.target.width), problem)
        network.module.to(inputs.device)
        # The network that is judged and kept is the running mean of the one that takes the steps.
        stepping = replace(network, module=copy.deepcopy(network.module))
        network.module.requires_grad_(False)
        truth = torch.from_numpy(problem.truth).to(inputs.device)
        steps = itertools.count(1)

        def loss(chosen: np.ndarray) -> Tensor:
            share = max(1 / next(steps), 1 / _AVERAGED_STEPS)
            for mean, latest in zip(network.module.parameters(), stepping.module.parameters(), strict=True):
                mean.lerp_(latest.detach(), share)
            outputs = inputs.batch_outputs(stepping, chosen)
            if self.is_robust:
                wanted = problem.target.outputs(truth[chosen]).view_as(outputs)
                is_known = ~wanted.isnan()
                return smooth_l1_loss(outputs[is_known], wanted[is_known], beta=_SMOOTHED_ERROR)
            return problem.target.loss(outputs, truth[chosen])

        def validate() -> Any:
            return problem.validate(inputs.outputs(network, problem.split.validation))

        history = fit_network(
            torch.nn.ModuleList([network.module, stepping.module]),
            recipe,
            _Batches(cases, self.batch_size),
            loss,
            validate if len(problem.split.validation) else None,
            cases=len(cases),
            deadline=deadline,
            progress=self.progress,
        )
        return network, history


@dataclass(frozen=True)
class PathTrees(Candidate):
    """Each fit draws other columns, so repeats are worth blending.

    With `screened`, it sees only so many inputs: those that go most with the target.
    """

    name: str = "boosted trees"
    settings: Mapping[str, Any] = field(default_factory=dict)
    screened: int | None = None

    def cost(self, problem: Problem[TableInputs], epochs: int | None = None) -> float:
        columns = sum(each.is_boosted.sum() for each in problem.inputs.preprocessing.paths)
        columns = min(columns, self.screened or columns)
        trees = min(100 * problem.target.width, 400) if problem.target.width > 2 else 150
        return 2 * trees * columns * (3000 + 2 * min(len(problem.split.train), _MOST_BOOSTED)) / _BOOSTING_SPEED

    def fit(self, problem: Problem[TableInputs], deadline: float) -> Member:
        seed = int(torch.randint(2**31, (), device="cpu"))
        method = partial(tabular.trees, **self.settings)
        chosen = np.argsort(-_relevance(problem), kind="stable")[: self.screened] if self.screened else None
        columns = problem.inputs.for_trees(chosen)
        model = TableModel(method, lambda: columns, seed, most_training=_MOST_BOOSTED)
        return replace(model.fit(problem, math.inf), candidate=self)


@dataclass(frozen=True)
class PathRegression(Candidate):
    """Ridge or logistic regression, which holds an input back less the more it goes with the target."""

    name = "regression on the paths"
    is_random = False

    def cost(self, problem: Problem[TableInputs], epochs: int | None = None) -> float:
        cells = min(len(problem.split.train), 50_000) * problem.inputs.features.shape[1]
        return 400 * cells * (4 + problem.target.width) / _NETWORK_SPEED

    def fit(self, problem: Problem[TableInputs], deadline: float) -> Member:
        stage = clipping()
        relevance = _relevance(problem)
        scales = torch.from_numpy(relevance / max(relevance.max(), 1e-9))

        def scaled(linear: tabular.Method, x: Any, rows: tabular.Rows) -> tabular.Fit:
            fit = linear(
                scratch.by_rows(x.shape, lambda run: stage(torch.from_numpy(x[run])).mul_(scales).numpy()), rows
            )
            fit.stage.get_buffer("weight").mul_(scales[:, None])
            return fit._replace(tuned=fit.tuned and partial(scaled, fit.tuned))

        method = partial(scaled, partial(tabular.linear, penalties=_PENALTIES))
        model = TableModel(method, lambda: Columns(problem.inputs.features, [stage]), seed=0)
        return replace(model.fit(problem, math.inf), candidate=self)


def _relevance(problem: Problem[TableInputs]) -> np.ndarray:
    """The size of each input's largest correlation with an output, among the training cases."""
    cases = problem.split.train[:: 1 + len(problem.split.train) // _MOST_CORRELATED]
    x = clipping()(torch.from_numpy(problem.inputs.features[cases])).numpy()
    y = problem.target.as_predictions(problem.truth[cases])
    x, y = (((each - each.mean(axis=0)) / each.std(axis=0).clip(min=1e-6)).astype(np.float32) for each in (x, y))
    return abs(x.T @ y).max(axis=1) / len(cases)


@dataclass(frozen=True)
class _Batches:
    """Of many cases, each epoch takes a sample."""

    cases: np.ndarray
    size: int | None

    def __iter__(self) -> Iterator[np.ndarray]:
        drawn = self.cases[torch.randperm(len(self.cases), device="cpu")[: _BATCHES * _BATCH_SIZES[1]].numpy()]
        count = math.ceil(len(drawn) / self.size) if self.size else np.clip(len(drawn) // _BATCH_SIZES[0], 1, _BATCHES)
        return iter(np.array_split(drawn, count))
