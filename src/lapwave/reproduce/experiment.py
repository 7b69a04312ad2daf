"""A paper's table as rows that can be scored, and the figures that come of scoring them."""

import statistics
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

_device: ContextVar["torch.device | str"] = ContextVar("device", default="cpu")


def current_device() -> "torch.device":
    """Where a row's `score` is to compute: on the device that `run_row` was given, and outside it on the CPU."""
    import torch  # Not at the top, because the command's help lists the experiments.

    return torch.device(_device.get())


@dataclass(frozen=True)
class Row:
    """One figure of a paper. `score(seed)` is ours from one run, in the units of `metric`."""

    method: str
    dataset: str
    published: float | None
    score: Callable[[int], float]
    metric: str = "accuracy, %"


@dataclass(frozen=True)
class Experiment:
    """The rows of one comparison, with the paper to credit and the default number of seeds."""

    source: str
    seeds: int
    rows: Sequence[Row]


@dataclass(frozen=True)
class Figure:
    """Our mean and standard deviation over seeds, beside the paper's figure."""

    method: str
    dataset: str
    metric: str
    published: float | None
    mean: float
    deviation: float | None
    scores: list[float]


def run_row(
    row: Row, seeds: int, after_each: Callable[[], object] = lambda: None, device: "torch.device | str" = "cpu"
) -> Figure:
    """Score a row on a device, with torch seeded by 0, 1, … in turn. The caller's random state is put back."""
    from lapwave.devices import seeded

    scores = []
    token = _device.set(device)
    try:
        for seed in range(seeds):
            with seeded(seed, current_device()):
                scores.append(float(row.score(seed)))
            after_each()
    finally:
        _device.reset(token)
    deviation = statistics.stdev(scores) if seeds > 1 else None
    return Figure(row.method, row.dataset, row.metric, row.published, statistics.fmean(scores), deviation, scores)
