"""Train on the whole graph at once. `Sampling` has the same two methods, for graphs that are too large."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.tabular import Fit
from lapwave.learn.evaluation.judging import NO_GRAPH
from lapwave.learn.nodes.altered import Altered
from lapwave.learn.nodes.baselines import (
    LINEAR,
    OWN_TREES,
    PROPAGATION,
    TREES,
    WITHOUT_EDGES,
    as_members,
    fit_baselines,
)
from lapwave.learn.nodes.networks import Candidate, Member, Problem, fit_candidate
from lapwave.learn.nodes.plan import ladders
from lapwave.learn.selection.ensemble import Ensemble, best_blend, combine
from lapwave.learn.selection.search import edges_matter_little, is_short, search


@dataclass
class WholeGraph:
    """Trains the `named` network or, without one, searches."""

    named: Candidate | None
    epochs: int | None
    time_limit: float | None
    seed: int
    progress: bool
    _members: list[Member] = field(default_factory=list)
    _fits: dict[str, Fit] = field(default_factory=dict)

    def fit(self, problem: Problem, deadline: float) -> tuple[Sequence[Member], Ensemble, np.ndarray]:
        """What was tried, its blend, and the blend's predictions for all nodes.

        Networks that time has cut short may have learnt little, so then the baselines compete with them. Where the
        search finds the edges of little use, those that see none do, so the model lacks nothing that "no graph" has.
        """
        if self.named:
            members = [fit_candidate(self.named, problem, deadline, self.progress)]
            is_hurried = False
        else:
            plan = ladders(problem, self.epochs)
            members = search(plan, problem, self.time_limit, deadline, self.progress)
            is_hurried = is_short(self.time_limit, plan, problem)
        if is_hurried or working_time() >= deadline:
            members += as_members(self._fitted(problem), problem)
        elif not self.named and problem.has_features and edges_matter_little(members, problem):
            fits = {name: fit for name, fit in self._fitted(problem).items() if name in (LINEAR, OWN_TREES)}
            members += as_members(fits, problem)
        self._members = members
        self._ensemble = combine(members, problem)
        with torch.no_grad():
            return members, self._ensemble, self._ensemble.predict(problem.views).numpy(force=True)

    def baselines(self, problem: Problem, deadline: float) -> dict[str, np.ndarray]:
        """The simpler methods' predictions for the held-out nodes. They come on top of the `deadline`."""
        try:
            fits = self._fitted(problem)
            with_edges = {name: fits[name].predictions for name in (PROPAGATION, TREES) if name in fits}
            return {NO_GRAPH: self._without_edges(problem, deadline), **with_edges}
        except KeyboardInterrupt:  # The model is ready, and worth more than its comparison.
            return {}

    def _fitted(self, problem: Problem) -> dict[str, Fit]:
        self._fits = self._fits or fit_baselines(problem, self.seed)
        return self._fits

    def _without_edges(self, problem: Problem, deadline: float) -> np.ndarray:
        """A blend, chosen as the model's is, of all that sees no edge: the simple models, perceptrons that are like
        the networks, and the model itself with the edges taken away.
        """
        views, target = problem.views, problem.target
        fits = [fit for name, fit in self._fitted(problem).items() if name in WITHOUT_EDGES]
        if not problem.has_features:
            return fits[0].predictions
        perceptrons = [member for member in self._members if member.candidate.model == "mlp"]
        if self.named and not perceptrons:
            perceptrons.append(fit_candidate(self.named.without_edges(), problem, deadline, self.progress))
        with torch.no_grad():
            bare = Ensemble(self._ensemble.networks, self._ensemble.blend).predict(Altered.without_edges(views))
        outputs = [
            *(target.outputs(torch.from_numpy(fit.predictions).to(bare)) for fit in fits),
            *(member.outputs for member in perceptrons),
            target.outputs(bare),
        ]
        return best_blend(outputs, problem, may_smooth=False).apply(outputs.__getitem__, views).numpy(force=True)
