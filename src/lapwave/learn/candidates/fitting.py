"""What every network goes through: it starts at the prior, and keeps its best epoch when time or Ctrl-C ends it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lapwave.data.targets import Quantity
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.distributed import current_group
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.training import History, Patience, Validation, train
from lapwave.models import Network

# Residuals add up to large first outputs, far from the prior. On BlogCatalog, such networks never recovered.
_FIRST_HEAD_SCALE = 0.1


def at_the_prior(network: NamedNetwork, problem: Problem[Any]) -> NamedNetwork:
    """An untrained network, made to predict about the prior (Lin et al. 2017). A quantity is centred already.

    From zero, the way to rare labels' odds is so long that a network can lose all its hidden units on it.
    """
    for stack in network.module.modules():
        if isinstance(stack, Network) and stack.head is not None:
            for weight in stack.head.parameters():
                weight.detach().mul_(_FIRST_HEAD_SCALE)
    if isinstance(problem.target, Quantity):
        return network
    # Half a case either way keeps the odds finite.
    cases = len(problem.split.train)
    shares = (problem.prior * cases + 0.5) / (cases + 1)
    return replace(network, offset=problem.target.outputs(torch.from_numpy(shares)).float().to(problem.inputs.device))


def fit_network(
    module: torch.nn.Module,
    recipe: Recipe,
    batches: Iterable[Any],
    loss: Callable[[Any], Tensor],
    validate: Callable[[], Validation] | None,
    *,
    cases: int,
    deadline: float,
    rate: Callable[[int], float] | None = None,
    keeps_last: bool = False,
    **options: Any,
) -> History:
    """`train` by a recipe on so many `cases`. `rate` gives each epoch's share of the learning rate.

    The epoch with the lowest validation loss is kept, unless it `keeps_last`.
    """
    history = History()
    optimizer = recipe.optimizer(module, cases)
    try:
        train(
            module,
            optimizer,
            batches,
            loss,
            validate,
            epochs=recipe.epochs,
            stopping=None if keeps_last else Patience(recipe.patience, "loss"),
            deadline=deadline,
            scheduler=rate and torch.optim.lr_scheduler.LambdaLR(optimizer, rate),
            history=history,
            **options,
        )
    except KeyboardInterrupt:
        # Processes are interrupted at different steps, and could not go on together.
        if current_group() or history.best_epoch < 0:
            raise
        history.is_interrupted = True
    history.is_cut_short = working_time() >= deadline
    return history
