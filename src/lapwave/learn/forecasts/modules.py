"""The forecasting models as modules. Each maps `Cases` and a graph to `(origins, sensors, horizon)` scaled changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.learn.candidates.pipeline import Stage
from lapwave.learn.forecasts.encoding import Cases
from lapwave.learn.forecasts.mixing import mixed
from lapwave.models import STGCN, GraphReservoir

# The leads at which a network reads the simple forecasts.
_READ_LEADS = 3
# The mix's weights move this much more slowly than the offset, since they are many.
_GATE = 0.1


class Mix(nn.Module):
    """The weighted mean of the simple forecasts. A subclass adds a correction.

    That is in units of the mix's error at each lead, its `sizes`, or the long leads would drown the short ones.
    """

    mix: Tensor
    sizes: Tensor

    def __init__(self, horizon: int, forecasts: int) -> None:
        super().__init__()
        self.register_buffer("mix", torch.zeros(horizon, forecasts))
        self.register_buffer("sizes", torch.zeros(horizon))

    def forward(self, cases: Cases, graph: Graph) -> Tensor:
        return mixed(cases.simple, self.mix) + self.sizes * self.correction(cases, graph)

    def correction(self, cases: Cases, graph: Graph) -> Tensor | float:
        return 0.0


class Linear(Mix):
    """For each lead, a filter over the graph and time: a weighted sum of the features and the simple forecasts."""

    weight: Tensor

    def __init__(self, horizon: int, forecasts: int, features: int, sees_edges: bool) -> None:
        super().__init__(horizon, forecasts)
        self.sees_edges = sees_edges
        self.register_buffer("weight", torch.zeros(horizon, features + forecasts))

    def correction(self, cases: Cases, graph: Graph) -> Tensor:
        features = cases.features(self.sees_edges)
        width = features.shape[-1]
        return features @ self.weight[:, :width].T + mixed(cases.simple, self.weight[:, width:])


class Boosted(Mix):
    """One set of trees for all leads."""

    def __init__(self, horizon: int, forecasts: int, sees_edges: bool, trees: Mapping[str, Any]) -> None:
        super().__init__(horizon, forecasts)
        self.sees_edges = sees_edges
        self.trees = Stage.blank(**trees)

    def correction(self, cases: Cases, graph: Graph) -> Tensor:
        shape = cases.simple.shape[:3]
        rows = tree_rows(cases, self.mix, self.sees_edges, np.arange(shape.numel()))
        return self.trees(rows, graph).reshape(shape)


def tree_rows(cases: Cases, mix: Tensor, sees_edges: bool, cells: np.ndarray) -> Tensor:
    """A row for each of these `cells`, which number the origins, sensors and leads together."""
    origins, sensors, leads = map(torch.from_numpy, np.unravel_index(cells, cases.simple.shape[:3]))
    simple = cases.simple[origins, sensors, leads]
    base = (simple * mix[leads]).sum(1, keepdim=True)
    read = (cases.own, cases.around) if sees_edges else (cases.own,)
    features = [each[origins, sensors] for each in read]
    return torch.column_stack([*features, simple - base, leads.float()])


class Gated(Mix):
    """A perceptron that reads a `body`'s view of the window beside the features, and shifts the weights of the mix."""

    def __init__(
        self,
        horizon: int,
        forecasts: int,
        features: int,
        sees_edges: bool,
        body: str,
        hidden: int,
        dropout: float,
    ) -> None:
        super().__init__(horizon, forecasts)
        self.sees_edges = sees_edges
        hops = 2 if sees_edges else 0
        self.body = STGCN(1, 16, 32, degree=hops) if body == "stgcn" else GraphReservoir(1, 24, hops=hops)
        self.leads = np.unique(np.linspace(0, horizon - 1, _READ_LEADS).round().astype(int)).tolist()
        width = self.body.out_features + features + len(self.leads) * forecasts
        self.perceptron = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()
        )
        # With a head of zeros, training starts at the mix, and a lead that has no example stays there.
        self.head = nn.Linear(hidden, horizon * (forecasts + 1))
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    def correction(self, cases: Cases, graph: Graph) -> Tensor:
        return self.read_out(cases, self.states(cases, graph))

    def states(self, cases: Cases, graph: Graph) -> Tensor:
        return self.body(cases.window.transpose(1, 2)[..., None], graph)

    def read_out(self, cases: Cases, states: Tensor) -> Tensor:
        """The correction for cases in any shape."""
        simple = cases.simple
        inputs = [states, cases.features(self.sees_edges), simple[..., self.leads, :].flatten(-2)]
        outputs = self.head(self.perceptron(torch.cat(inputs, -1).asinh())).unflatten(-1, (len(self.mix), -1))
        departures = simple - mixed(simple, self.mix)[..., None]
        return outputs[..., 0] + (outputs[..., 1:] * departures).sum(-1) * _GATE
