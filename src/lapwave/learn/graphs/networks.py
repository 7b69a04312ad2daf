"""Fit networks to the training graphs, and choose among them on the validation graphs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lapwave.data.splits import Split
from lapwave.data.targets import Target
from lapwave.kernels.clock import working_time
from lapwave.learn.graphs.collection import Collection
from lapwave.learn.graphs.recipes import NamedGraphNetwork
from lapwave.learn.recipes import Recipe
from lapwave.learn.training import History, Patience, Validation, train

_BATCHES = 24
_NODES_IN_A_BATCH = 30_000
_STEPS = 720
_NODE_VISITS = 40_000_000
_WARM_UP = 0.1
_TEMPERATURES = 2 ** torch.linspace(0, 3, 13, dtype=torch.float32)


class Plan(NamedTuple):
    """How long to train, and in what portions."""

    batch_size: int
    epochs: int

    @classmethod
    def of(cls, sizes: np.ndarray, batch_size: int | None, epochs: int | None) -> Self:
        """From the sizes of the training graphs: some 700 steps, but 30 epochs unless there are millions of nodes.

        >>> Plan.of(np.full(100, 20), None, None), Plan.of(np.full(3000, 30), None, None)
        (Plan(batch_size=16, epochs=100), Plan(batch_size=125, epochs=30))
        """
        nodes = max(sizes.sum(), 1)
        fitting = _NODES_IN_A_BATCH * len(sizes) // nodes
        batch_size = max(batch_size or int(min(np.clip(len(sizes) // _BATCHES, 16, 128), fitting)), 2)
        wanted = np.clip(_STEPS * batch_size // len(sizes), 30, 100)
        return cls(batch_size, epochs or int(min(wanted, max(_NODE_VISITS // nodes, 10))))


@dataclass(frozen=True)
class Problem:
    """Graphs, a split of them and a plan. Of `truth`, only the training and validation rows are read."""

    collection: Collection
    target: Target
    truth: Tensor
    split: Split
    plan: Plan

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return max(len(self.split.train) // self.plan.batch_size, 1)

    def __iter__(self) -> Iterator[np.ndarray]:
        """One epoch's batches. They are of even size, since a batch norm cannot learn from a remainder of one."""
        order = self.split.train[torch.randperm(len(self.split.train), device="cpu").numpy()]
        return iter(np.array_split(order, len(self)))

    def losses(self, outputs: Tensor) -> Tensor:
        """The loss of each validation graph."""
        return self.target.losses(outputs, self.truth[self.split.validation])

    def temperature(self, outputs: Tensor) -> float:
        """The divisor of the outputs that lowers the validation loss most. A network that fits closely is too sure."""
        return min(_TEMPERATURES.tolist(), key=lambda divisor: self.losses(outputs / divisor).mean().item())

    def score(self, outputs: Tensor) -> float | None:
        predictions, truth = self.target.activate(outputs), self.truth[self.split.validation]
        return self.target.score(predictions.numpy(force=True), truth.numpy(force=True))


class Member(NamedTuple):
    """A fitted network, with its outputs for the validation graphs."""

    network: NamedGraphNetwork
    history: History
    outputs: Tensor


def fit_members(recipes: Mapping[str, Recipe], problem: Problem, deadline: float, progress: bool) -> list[Member]:
    """A network for each recipe, in equal shares of the time until `deadline`. Ctrl-C keeps those that are done."""
    members: list[Member] = []
    try:
        for name, recipe in recipes.items():
            seconds = (deadline - working_time()) / (len(recipes) - len(members))
            if seconds > 0 or not members:
                members.append(_fit(name, recipe, problem, _Cycle(problem.plan.epochs, seconds), progress))
    except KeyboardInterrupt:
        if not members:
            raise
    return members


def choose_members(members: Sequence[Member], problem: Problem) -> list[Member]:
    """The networks to average: the best by validation loss, and as many of the next as do no clear harm.

    Few validation graphs cannot tell good networks apart, and then their mean is the safer choice.
    """
    target, ranked = problem.target, sorted(members, key=lambda member: problem.losses(member.outputs).mean().item())
    totals = torch.stack([target.activate(member.outputs) for member in ranked]).cumsum(0)
    losses = torch.stack([problem.losses(target.outputs(total / count)) for count, total in enumerate(totals, 1)])
    excess = losses - losses[losses.mean(1).argmin()]
    is_harmless = excess.mean(1) <= excess.std(1, correction=0) / excess.shape[1] ** 0.5
    return ranked[: int(is_harmless.nonzero().max()) + 1]


def mean_prediction(networks: Sequence[NamedGraphNetwork], collection: Collection, target: Target) -> np.ndarray:
    """`(graphs, target.width)`: the mean of the networks' predictions for all graphs."""
    every = np.arange(collection.graphs.num_graphs)
    modules = [network.module.to(collection.graphs.device) for network in networks]
    return (
        torch.stack([target.activate(collection.evaluate(each, every)) for each in modules]).mean(0).numpy(force=True)
    )


class _Cycle:
    """A learning rate that rises and then falls to zero (Smith and Topin 2019) as the epochs or the seconds run out.

    It is also the rule for stopping, and keeps the epoch with the lowest validation loss.
    """

    def __init__(self, epochs: int, seconds: float) -> None:
        self.epochs, self.seconds, self.started = epochs, max(seconds, 1e-9), working_time()
        self.keeps = Patience(epochs, "loss").keeps

    def spent(self, epoch: int) -> float:
        return max(epoch / self.epochs, (working_time() - self.started) / self.seconds) if epoch else 0.0

    def rate(self, epoch: int) -> float:
        spent = self.spent(epoch)
        return max(min((spent + 1 / self.epochs) / _WARM_UP, (1 - spent) / (1 - _WARM_UP), 1), 0)

    def stops(self, history: History) -> bool:
        return self.spent(len(history.losses)) >= 1


def _fit(name: str, recipe: Recipe, problem: Problem, cycle: _Cycle, progress: bool) -> Member:
    collection, target, held_out = problem.collection, problem.target, problem.split.validation
    sizes = {"in_features": collection.inputs.shape[1], "out_features": target.width}
    network = NamedGraphNetwork.build(name, {**sizes, **recipe.architecture})
    module = network.module.to(collection.graphs.device)
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            # With few batches in an epoch, the usual running statistics would describe weights of long ago.
            norm.momentum = max(0.1, 2 / (len(problem) + 1))
    optimizer = torch.optim.AdamW(
        module.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay or 0.0, fused=True
    )

    def validate() -> Validation:
        outputs = collection.evaluate(module, held_out)
        outputs = outputs / problem.temperature(outputs)
        return Validation(problem.losses(outputs).mean().item(), problem.score(outputs) or 0.0)

    history = train(
        module,
        optimizer,
        problem,
        lambda chosen: target.loss(collection.outputs(module, chosen), problem.truth[chosen]),
        validate,
        epochs=cycle.epochs,
        stopping=cycle,
        scheduler=torch.optim.lr_scheduler.LambdaLR(optimizer, cycle.rate),
        progress=progress,
    )
    outputs = collection.evaluate(module, held_out)
    temperature = problem.temperature(outputs)
    # In the last layer's weights, the temperature needs no place of its own in a saved run.
    for parameter in module.get_submodule("second").parameters():
        parameter.detach().div_(temperature)
    return Member(network, history, outputs / temperature)
