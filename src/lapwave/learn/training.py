"""The one training loop, and the rules for when it stops."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import torch
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from torch import Tensor, nn

from lapwave.devices import seeded
from lapwave.errors import InputError, check_choice
from lapwave.kernels.clock import working_time
from lapwave.learn.checkpoints import Checkpoint
from lapwave.learn.distributed import Group, add_up, copy_from_first, from_first, place_in
from lapwave.storage.runs import understanding

Batch = TypeVar("Batch")

_DIVERGED = "Check the features for NaN or huge values, or lower the learning rate."


class Validation(NamedTuple):
    """How a model does on held-out data: a loss to lower and a score to raise."""

    loss: float
    score: float


@dataclass
class History:
    """Each epoch's mean training loss and validation, and the epoch (from 0) whose weights were kept."""

    losses: list[float] = field(default_factory=list)
    validations: list[Validation] = field(default_factory=list)
    best_epoch: int = -1
    is_interrupted: bool = False  # by Ctrl-C
    is_cut_short: bool = False  # by a time limit

    @property
    def is_unfinished(self) -> bool:
        return self.is_interrupted or self.is_cut_short


class Stopping(Protocol):
    """A rule for when to stop and which weights to keep. It holds no state, so it can serve many runs."""

    def keeps(self, history: History) -> bool:
        """Whether the latest epoch's weights replace those of `history.best_epoch`."""

    def stops(self, history: History) -> bool:
        """Whether the latest epoch is the last."""


@dataclass(frozen=True)
class Patience:
    """Keep the best epoch, and stop after `epochs` without a better one.

    `watch` is "score" (the lower loss breaks a tie), "loss", or "both": keep an epoch only if it is the best
    so far in both, and wait while either improves (Veličković et al. 2018).
    """

    epochs: int
    watch: Literal["score", "loss", "both"] = "score"

    def __post_init__(self) -> None:
        check_choice("watch", self.watch, ["score", "loss", "both"])

    def keeps(self, history: History) -> bool:
        latest = history.validations[-1]
        best = history.validations[history.best_epoch]
        if self.watch == "score":
            return (latest.score, -latest.loss) > (best.score, -best.loss)
        if self.watch == "loss":
            return latest.loss < best.loss
        return all(latest.loss <= other.loss and latest.score >= other.score for other in history.validations)

    def stops(self, history: History) -> bool:
        recent = history.validations[-self.epochs :]
        earlier = history.validations[: -self.epochs]
        if self.watch != "both" or not earlier:
            return len(history.validations) - history.best_epoch > self.epochs
        lower = min(epoch.loss for epoch in recent) <= min(epoch.loss for epoch in earlier)
        return not lower and max(epoch.score for epoch in recent) < max(epoch.score for epoch in earlier)


@dataclass(frozen=True)
class RisingLoss:
    """Stop when the loss exceeds its mean over the `window` epochs before, and keep the last weights.

    This is the rule in the code of Kipf and Welling (2017).
    """

    window: int = 10

    def keeps(self, history: History) -> bool:
        return True

    def stops(self, history: History) -> bool:
        losses = [epoch.loss for epoch in history.validations[-self.window - 1 :]]
        return len(history.validations) > self.window + 1 and losses[-1] > sum(losses[:-1]) / self.window


def train(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Iterable[Batch],
    loss: Callable[[Batch], Tensor],
    validate: Callable[[], Validation] | None,
    *,
    epochs: int,
    stopping: Stopping | None = None,
    deadline: float = math.inf,
    scheduler: torch.optim.lr_scheduler.LRScheduler | None = None,
    progress: bool = False,
    checkpoint: Checkpoint | None = None,
    group: Group = None,
    history: History | None = None,
) -> History:
    """Train `model`, and leave it in evaluation mode with the weights that `stopping` chose.

    `batches` is gone through once in each epoch; for a whole graph it is a list of one item. `validate` is
    called after each epoch, in evaluation mode and without gradients, and then the scheduler steps. Without
    `stopping`, all epochs run and the last weights stay. `progress` shows a bar on a terminal's stderr.
    A `history` that is given is filled in as training goes, so that it outlasts Ctrl-C. No epoch but the first
    starts after the `deadline`, a `working_time`.

    A `checkpoint` is saved after each epoch, and training that resumes from it ends as it would have without the
    break. For that, `batches` that change by epoch must draw on torch's generator or have `set_epoch`.

    The processes of a `group` each make this call. Their losses and gradients are added up, so each weighs its
    loss by its share of the batch. The first one's starting weights, validation and stopping rule hold for all.
    """
    history = history or History()
    state = _State(model, optimizer, scheduler, history)
    rule = stopping if validate else None
    is_first = not place_in(group)[0]
    copy_from_first(state.live, group)
    if checkpoint is not None and (saved := from_first(checkpoint.load() if is_first else None, group)):
        with understanding(checkpoint.folder):
            state.restore(saved)

    def is_over() -> bool:
        stops = bool(history.losses) and ((rule is not None and rule.stops(history)) or working_time() >= deadline)
        return from_first(stops, group) or len(history.losses) >= epochs

    with _progress_bar(progress and is_first) as bar, state.ending_with_the_kept():
        task = bar.add_task("", total=epochs, completed=len(history.losses))
        while not is_over():
            epoch = len(history.losses)
            if hasattr(batches, "set_epoch"):
                batches.set_epoch(epoch)
            mean_loss = _run_epoch(model, optimizer, batches, loss, group)
            if not math.isfinite(mean_loss):
                raise InputError(f"The training loss became {mean_loss} in epoch {epoch + 1}. {_DIVERGED}")
            history.losses.append(mean_loss)
            status = f"loss {mean_loss:.3f}"
            if validate is not None:
                with torch.no_grad():
                    history.validations.append(from_first(Validation(*map(float, validate())), group))
                if any(map(math.isnan, history.validations[-1])):
                    raise InputError(f"The validation loss or score became NaN in epoch {epoch + 1}. {_DIVERGED}")
                status += f", validation {history.validations[-1].score:.3f}"
            if scheduler is not None:
                scheduler.step()
            bar.update(task, advance=1, description=status)
            if rule is None or epoch == 0 or rule.keeps(history):
                history.best_epoch = epoch
                _copy(state.kept, state.live)
            if checkpoint is not None and is_first:
                checkpoint.save(state.saved())
    return history


def _run_epoch(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Iterable[Batch],
    loss: Callable[[Batch], Tensor],
    group: Group,
) -> float:
    model.train()
    losses = []
    with torch.enable_grad(), nullcontext() if group is None else _drawing_apart(model, group):
        for batch in batches:
            optimizer.zero_grad()
            value = loss(batch)
            value.backward()
            losses.append(value.detach())
            if group is not None:
                add_up([losses[-1], *_gradients(optimizer)], group)
            optimizer.step()
    model.eval()
    if not losses:
        raise InputError("An epoch had no batches. Pass a list or a loader: a generator is empty after one pass.")
    if group is not None:
        copy_from_first(list(model.buffers()), group)
    return float(torch.stack(losses).mean())


def _drawing_apart(model: nn.Module, group: Group) -> AbstractContextManager[None]:
    """Give each process its own dropout for an epoch, from a seed that the first one's generator alone decides."""
    return seeded(from_first(int(torch.randint(2**62, ())), group) + place_in(group)[0], _device_of(model))


def _gradients(optimizer: torch.optim.Optimizer) -> Iterator[Tensor]:
    """Every process must send as many, so a parameter that this batch did not reach has zeros."""
    for parameter in (each for group in optimizer.param_groups for each in group["params"] if each.requires_grad):
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        yield parameter.grad


def _device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


@dataclass
class _State:
    """All that training changes."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    scheduler: torch.optim.lr_scheduler.LRScheduler | None
    history: History

    def __post_init__(self) -> None:
        self.live = list(self.model.state_dict().values())  # These share memory with the model.
        self.kept = [tensor.clone() for tensor in self.live]

    @contextmanager
    def ending_with_the_kept(self) -> Iterator[None]:
        """Put the kept weights back however the block ends."""
        try:
            yield
        finally:
            _copy(self.live, self.kept)
            self.model.eval()

    def saved(self) -> dict[str, Any]:
        history = self.history
        return {
            "weights": self.live,
            "kept": self.kept,
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler and self.scheduler.state_dict(),
            "generators": [generator.get_state() for generator in self._generators()],
            "losses": history.losses,
            "validations": torch.tensor(history.validations, dtype=torch.float64),
            "best_epoch": history.best_epoch,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        _copy(self.live, saved["weights"])
        _copy(self.kept, saved["kept"])
        # JSON has made text of the parameters' numbers.
        moments = {int(number): each for number, each in saved["optimizer"]["state"].items()}
        self.optimizer.load_state_dict(saved["optimizer"] | {"state": moments})
        if self.scheduler is not None:
            self.scheduler.load_state_dict(saved["scheduler"])
        for generator, position in zip(self._generators(), saved["generators"], strict=False):
            generator.set_state(position)
        self.history.losses = saved["losses"]
        self.history.validations = [Validation(*each) for each in saved["validations"].tolist()]
        self.history.best_epoch = saved["best_epoch"]

    def _generators(self) -> list[torch.Generator]:
        device = _device_of(self.model)
        if device.type == "cuda":
            return [torch.default_generator, torch.cuda.default_generators[device.index]]
        return [torch.default_generator]


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def _progress_bar(shown: bool) -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("Training"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(
        *columns,
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        disable=not (shown and console.is_terminal),
    )
