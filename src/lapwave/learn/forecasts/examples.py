"""The cases that a model learns from, with what followed them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lapwave.graph import Graph
from lapwave.learn.forecasts.encoding import Cases
from lapwave.signal.cleaning.arrays import sample

# Of a case with no season behind it, which is unlike those to come.
_UNSEASONED_WEIGHT = 0.1
# Beyond so many scales, an error counts by its size and not by its square.
_HUBER_THRESHOLD = 2.0
# A stretch of time is an outlier if its squared changes pass the upper quartile of all stretches' by this factor.
_STRETCHES = 16
_OUTLYING = 1.5
# A shorter past says too little of the scale.
_FIRST_TIMES = 8
FEWEST_ORIGINS = 32
_MOST_ORIGINS = 20_000


@dataclass(frozen=True)
class Examples:
    """`changes` are `(origins, sensors, horizon)`: the later readings less the last, with NaN where unknown."""

    cases: Cases
    changes: Tensor
    graph: Graph

    @cached_property
    def scaled(self) -> Tensor:
        """The changes as a model gives them, and 0 where their weight is."""
        return (self.changes / self.cases.scale[..., None]).nan_to_num(0, 0, 0).clamp(-1e3, 1e3).float()

    @cached_property
    def weights(self) -> Tensor:
        """Errors count in the readings' unit, but no sensor's for more than the median sensor's."""
        scale = self.cases.scale
        usual = scale[scale > 0].median().nan_to_num(1.0)
        of_cases = (scale / usual).clamp(max=1).square() * torch.where(self.cases.has_season, 1, _UNSEASONED_WEIGHT)
        weights = (of_cases[..., None] * self.changes.isfinite()).float()
        sizes = (self.scaled.square() * weights).mean(-1, keepdim=True).sqrt()
        weights /= (sizes / _HUBER_THRESHOLD).clamp(min=1)
        # One outlying stretch, such as a pandemic, would otherwise be learnt by heart and expected again.
        stretches = torch.arange(len(weights)) * _STRETCHES // len(weights)
        losses = torch.zeros(_STRETCHES).index_add(0, stretches, (self.scaled.square() * weights).sum((1, 2)))
        most = _OUTLYING * losses.quantile(0.75)
        return weights * (most / losses).clamp(max=1).square()[stretches, None, None] if most else weights

    def sizes(self, errors: Tensor) -> Tensor:
        """`(horizon,)`: the weighted root mean square at each lead, or 0 with no example."""
        return ((errors.square() * self.weights).sum((0, 1)) / self.weights.sum((0, 1))).nan_to_num().sqrt()


def changes_after(values: np.ndarray, origins: np.ndarray, cases: Cases) -> Tensor:
    """`Examples.changes` for the `cases` at these `origins` of `(sensors, times)`."""
    times = origins[:, None] + np.arange(1, cases.simple.shape[2] + 1)
    later = np.where(times < values.shape[1], values[:, times.clip(max=values.shape[1] - 1)], np.nan)
    return torch.from_numpy(later).transpose(0, 1).contiguous() - cases.last[..., None]


def spread_origins(start: int, end: int, most: int) -> np.ndarray:
    """Up to `most` origins whose forecasts start at the times from `start` to before `end`. A few are always kept."""
    first = max(start, min(_FIRST_TIMES, end // 4), 1)
    # At random, since an even stride could keep to one time of day.
    return first - 1 + sample(end - first, int(np.clip(most, FEWEST_ORIGINS, _MOST_ORIGINS)))
