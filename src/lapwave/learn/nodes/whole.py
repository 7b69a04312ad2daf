"""Train on the whole graph at once. `Sampling` has the same two methods, for graphs that are too large."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lapwave.learn.inputs import as_array
from lapwave.learn.nodes.baselines import baseline_predictions
from lapwave.learn.nodes.ensemble import Ensemble, combine
from lapwave.learn.nodes.fitting import Candidate, Member, Problem, fit_candidate
from lapwave.learn.nodes.plan import ladders
from lapwave.learn.nodes.search import search


@dataclass(frozen=True)
class WholeGraph:
    """Trains the `named` network or, without one, searches."""

    named: Candidate | None
    epochs: int | None
    time_limit: float | None
    seed: int
    progress: bool

    def fit(self, problem: Problem, deadline: float) -> tuple[Sequence[Member], Ensemble, np.ndarray]:
        """The networks that were tried, their blend, and its predictions for all nodes."""
        if self.named:
            members = [fit_candidate(self.named, problem, deadline, self.progress)]
        else:
            members = search(ladders(problem, self.epochs), problem, self.time_limit, deadline, self.progress)
        ensemble = combine(members, problem)
        with torch.no_grad():
            return members, ensemble, ensemble.predict(problem.views).numpy(force=True)

    def baselines(self, problem: Problem, has_features: bool, deadline: float) -> dict[str, np.ndarray]:
        """The simpler methods' predictions. They are quick, and come on top of the `deadline`."""
        views = problem.views
        own = as_array(views.features) if has_features else None
        try:
            return baseline_predictions(views.graph, own, problem.truth, problem.split, problem.target, self.seed)
        except KeyboardInterrupt:  # The model is ready, and worth more than its comparison.
            return {}
