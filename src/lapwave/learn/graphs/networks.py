"""A network with a read-out as a candidate for whole graphs, trained by batches of them."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.fitting import at_the_prior, fit_network
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.graphs.collection import WITHOUT_EDGES, Collection
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import GRAPH_RECIPES, Recipe

# An epoch has about so many batches, and a training so many steps, unless nodes are too many for either.
_BATCHES = 24
STEPS = 720
_NODES_IN_A_BATCH = 30_000
_NODE_VISITS = 40_000_000
_WARM_UP = 0.1
# To learn from more labels, a trained network goes on for this share of its epochs, at this share of its rate.
_FURTHER_EPOCHS = 0.15
_FURTHER_RATE = 0.3


def plan_batches(sizes: np.ndarray, batch_size: int | None, epochs: int | None, steps: int = STEPS) -> tuple[int, int]:
    """The graphs in a batch and the epochs, from the sizes of the training graphs, where those are not given.

    >>> plan_batches(np.full(100, 20), None, None), plan_batches(np.full(3000, 30), None, None)
    ((16, 100), (125, 30))
    """
    nodes = max(sizes.sum(), 1)
    fitting = _NODES_IN_A_BATCH * len(sizes) // nodes
    batch_size = max(batch_size or int(min(np.clip(len(sizes) // _BATCHES, 16, 128), fitting)), 2)
    wanted = np.clip(steps * batch_size // len(sizes), 30, 100)
    return batch_size, epochs or int(min(wanted, max(_NODE_VISITS // nodes, 10)))


@dataclass(frozen=True)
class ReadoutNetwork(Candidate):
    """It takes `time_share` of the time that is left, and shortens its schedule to fit.

    If it `keeps_last`, no epoch is chosen: the rate falls to zero, and a few validation cases would often choose worse.
    """

    recipe: Recipe
    batch_size: int
    has_features: bool
    time_share: float
    progress: bool
    sees_edges: bool = True
    keeps_last: bool = False

    @property
    def name(self) -> str:
        if self.recipe.architecture.get("graph_features"):
            return f"{self.recipe.name} with descriptors"
        return self.recipe.name if self.sees_edges else f"{self.recipe.name} without edges"

    def without_edges(self) -> "ReadoutNetwork | None":
        # With neither edges nor features, a network could only count nodes, as the simpler baselines do.
        if not self.has_features or not self.sees_edges:
            return None
        return replace(self, recipe=self.recipe.perceptron(GRAPH_RECIPES["mlp"]), time_share=1.0, sees_edges=False)

    def fit(self, problem: Problem[Collection], deadline: float) -> Member:
        collection = problem.inputs
        width = collection.features.shape[1]
        inputs = {} if self.sees_edges else {WITHOUT_EDGES: width}
        network = at_the_prior(NamedNetwork.build(self.recipe, width, problem.target.width, inputs), problem)
        return self._trained(network, problem, deadline)

    def _refit(self, network: NamedNetwork, problem: Problem[Collection], deadline: float) -> Member:
        epochs = max(round(_FURTHER_EPOCHS * self.recipe.epochs), 2)
        recipe = replace(self.recipe, epochs=epochs, learning_rate=_FURTHER_RATE * self.recipe.learning_rate)
        member = replace(self, recipe=recipe, time_share=1.0)._trained(copy.deepcopy(network), problem, deadline)
        return replace(member, candidate=self, refit=partial(self._refit, member.predictor))

    def _trained(self, network: NamedNetwork, problem: Problem[Collection], deadline: float) -> Member:
        collection = problem.inputs
        validation = problem.split.validation
        module = network.module.to(collection.device)
        batches = _Batches(problem.split.train, self.batch_size)
        norms = [each for each in module.modules() if isinstance(each, torch.nn.BatchNorm1d)]
        for norm in norms:
            # With few batches in an epoch, the usual running statistics would describe weights of long ago.
            norm.momentum = max(0.1, 2 / (len(batches) + 1))
        truth = torch.from_numpy(problem.truth).to(collection.device)
        started = working_time()
        seconds = max(self.time_share * (deadline - started), 1e-9)

        def loss(chosen: np.ndarray) -> Tensor:
            return problem.target.loss(collection.batch_outputs(network, chosen), truth[chosen])

        def rate(epoch: int) -> float:
            """It rises and then falls to zero (Smith and Topin 2019), as the epochs or the seconds run out."""
            spent = max(epoch / self.recipe.epochs, (working_time() - started) / seconds) if epoch else 0.0
            return max(min((spent + 1 / self.recipe.epochs) / _WARM_UP, (1 - spent) / (1 - _WARM_UP), 1), 0)

        history = fit_network(
            module,
            self.recipe,
            batches,
            loss,
            (lambda: problem.validate(collection.outputs(network, validation))) if len(validation) else None,
            cases=len(problem.split.train),
            deadline=started + seconds,
            rate=rate,
            keeps_last=self.keeps_last,
            progress=self.progress,
        )
        if norms:
            with _measuring(norms):
                collection.outputs(network, np.concatenate(list(batches)))
        return Member(
            self, network, collection.outputs(network, problem.held_out), history, partial(self._refit, network)
        )


@contextmanager
def _measuring(norms: list[torch.nn.BatchNorm1d]) -> Iterator[None]:
    """The norms take their statistics afresh from what passes through them in evaluation (Wu and Johnson 2021).

    Their running means trail the last steps, and describe inputs that earlier norms scaled by each batch's own
    statistics. A feature that hardly varies magnifies either difference.
    """
    seen = dict.fromkeys(norms, 0)

    def measure(norm: Any, inputs: tuple[Tensor, ...]) -> None:
        rows = inputs[0]
        if rows.dim() != 2 or not len(rows) or not norm.track_running_stats:
            return
        variance, mean = torch.var_mean(rows, 0, correction=0)
        seen[norm] += len(rows)
        share = len(rows) / seen[norm]
        norm.running_var.lerp_(variance + (1 - share) * (mean - norm.running_mean).square(), share)
        norm.running_mean.lerp_(mean, share)

    with ExitStack() as hooks:
        for norm in norms:
            hooks.enter_context(norm.register_forward_pre_hook(measure))
        yield


@dataclass(frozen=True)
class _Batches:
    """Each epoch's are of even size, since a batch norm cannot learn from a remainder of one."""

    graphs: np.ndarray
    size: int

    def __len__(self) -> int:
        return max(len(self.graphs) // self.size, 1)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(np.array_split(self.graphs[torch.randperm(len(self.graphs), device="cpu").numpy()], len(self)))
