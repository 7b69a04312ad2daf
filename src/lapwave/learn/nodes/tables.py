"""Models of a table as candidates for nodes. A node's row describes its surroundings, its role and its position."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from lapwave.data.inputs import as_array
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.baselines import Columns, fit_table
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.extra_trees import extra_trees
from lapwave.learn.candidates.pipeline import Context, averageable
from lapwave.learn.nodes.views import REMEMBERED, Views
from lapwave.learn.problem import Problem

# Trees find more among a few coordinates than among all.
_LEADING_COORDINATES = 32
_TRAITS = {"roles": "roles", "labels_or_gaps": "known labels", "position": "position"}


class TableLearner(NamedTuple):
    """A `method` for tables, and the `nanoseconds` that its first fit takes for a cell, and for a cell and output."""

    name: str
    method: tabular.Method
    nanoseconds: tuple[float, float]


EXTRA_TREES = TableLearner("extra trees", extra_trees, (1800, 30))
BOOSTED_TREES = TableLearner("boosted trees", tabular.trees, (700, 150))
LINEAR = TableLearner("linear model", partial(tabular.standardized, partial(tabular.linear, by_loss=True)), (300, 30))


@dataclass(frozen=True)
class NodeTable(Candidate):
    """A `learner` on the `Views` that `inputs` names, which `Context` turns into columns.

    The first input stands for the `narrow` features and their filtered forms or, if it `is_spectral`, is read as it is.
    """

    learner: TableLearner
    inputs: tuple[str, ...]
    narrow: Callable[[], Columns]
    seed: int
    is_spectral: bool = False
    is_random = False

    @property
    def name(self) -> str:
        columns = "spectral coordinates" if self.is_spectral else "filtered features"
        return ", ".join([f"{self.learner.name} on {columns}", *(_TRAITS[name] for name in self.inputs[1:])])

    def without_memory(self) -> "NodeTable | None":
        if not REMEMBERED.intersection(self.inputs):
            return None
        others = (name for name in self.inputs[1:] if name not in REMEMBERED)
        return replace(self, inputs=("features", *others), is_spectral=self.is_spectral and "features" in self.inputs)

    def cost(self, problem: Problem[Views], epochs: int | None = None) -> float:
        views = problem.inputs
        outputs = problem.target.width
        columns = (128 if self.is_spectral else 4 * min(views.features.shape[1], 64) + 56) + 2 * outputs
        for_cell, for_output = self.learner.nanoseconds
        fitting = min(len(problem.split.train), 50_000) * columns * (for_cell + for_output * outputs)
        entries = views.graph.incoming().pattern.num_entries
        return 0.1 + 1e-9 * (fitting + (entries + 20 * views.graph.num_nodes) * columns)

    def fit(self, problem: Problem[Views], deadline: float) -> Member:
        return fit_table(self, self.learner.method, self._columns, self.seed, problem, deadline)

    def _columns(self, problem: Problem[Views]) -> Columns:
        views = problem.inputs
        others = self.inputs[1:]
        context = Context(
            is_filtered=not self.is_spectral,
            both_ways=views.graph.directed and not views.is_forward,
            most=_LEADING_COORDINATES,
            labels_at=others.index("labels_or_gaps") if "labels_or_gaps" in others else -1,
            prior=averageable(problem.target, torch.from_numpy(problem.prior)),
        )
        first = Columns(as_array(views[self.inputs[0]])) if self.is_spectral else self.narrow()
        x = torch.from_numpy(np.asarray(first.rows)).to(views.device)
        rows = context(x, views.graph, *(views[name] for name in others))
        widths = {name: views[name].shape[1] for name in self.inputs}
        return Columns(rows.numpy(force=True), [*first.stages, context], widths)
