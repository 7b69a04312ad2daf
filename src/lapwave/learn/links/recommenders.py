"""The candidate for users and items, which is the best of a search, and the recommenders that it is set against."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from lapwave.errors import InputError
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.links.held_out import HeldOutLinks, Judged, Part
from lapwave.learn.links.networks import NetworkWithRanker, evidence_at
from lapwave.learn.noise import standard_error
from lapwave.learn.problem import Problem
from lapwave.learn.recommendations.calibration import calibrated
from lapwave.learn.recommendations.model import Recommender
from lapwave.learn.recommendations.ranking import K
from lapwave.learn.recommendations.search import Search, Tried
from lapwave.learn.recommendations.tuning import MOST_INVERTED, Scored, Tuning
from lapwave.learn.training import History
from lapwave.wording import option

# The network with path counts is tried up to so many edges, and judged on so many users.
_MOST_RANKED_EDGES = 100_000
_MOST_RANKED_USERS = 1000
# Its lists are not exact and need the whole graph, so it must win by so many standard errors, on enough users.
_CLEAR_ERRORS = 2
_FEWEST_RANKED_USERS = 30


def tuning_of(held: HeldOutLinks) -> Tuning:
    """All that a recommender's search is shown. It holds nothing of the test."""
    places = held.users.places
    known = held.users.at(held.stages.validation)
    links = places.locate(held.stages.validation.examples.positive)
    hidden = sp.csr_array((np.ones(len(links), np.float32), tuple(links.T)), known.matrix.shape)
    users = places.numbers[0, held.parts[0].queries]
    return Tuning(known, hidden, users[known.sizes[users] > 0])


@dataclass(eq=False)
class BestRecommender(Candidate):
    """The best of a `family` of filters, or of all; or else the `network`. Once fitted, it lists what it `tried`."""

    tuning: Tuning
    family: str
    network: NetworkWithRanker
    epochs: int | None
    tried: list[Tried] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "the best recommender"

    def fit(self, problem: Problem[HeldOutLinks], deadline: float) -> Member:
        held = problem.inputs
        if self.family == "ease" and not self.tuning.fits_ease:
            raise InputError(
                f"EASE takes at most {MOST_INVERTED:,} users or as many items, and 24 bytes for each pair of them. "
                f"Leave out {option('model')}."
            )
        search = Search(self.tuning, self.family, self.epochs, deadline, np.random.default_rng([held.options.seed, 3]))
        best = search.run()
        self.tried = search.tried
        is_small = held.stages.validation.graph.num_edges <= _MOST_RANKED_EDGES
        has_time = working_time() < deadline and not search.history.is_interrupted
        if self.family == "auto" and is_small and has_time and len(self.tuning.users) >= _FEWEST_RANKED_USERS:
            try:
                if member := self._better_network(held, best, search.history, deadline):
                    return member
            except KeyboardInterrupt:
                search.history.is_interrupted = True
        judged = _judged(held, calibrated(best.model, self.tuning.known, self.tuning.hidden))
        return Member(self, judged, judged.outputs, search.history)

    def _better_network(self, held: HeldOutLinks, best: Scored, searched: History, deadline: float) -> Member | None:
        model, history = self.network.trained(held, deadline)
        searched.is_interrupted = history.is_interrupted
        places = held.users.places
        sample = np.random.default_rng(0).permutation(len(self.tuning.users))[:_MOST_RANKED_USERS]
        tuning = Tuning(self.tuning.known, self.tuning.hidden, self.tuning.users[sample])
        lists = model.neighbors(evidence_at(held, model, held.parts[0]), places.users[tuning.users], K).nodes
        gains = tuning.ndcg(np.where(lists < 0, -1, places.numbers[1, lists])) - best.by_user[sample]
        self.tried.append(Tried(self.network.name, max(best.ndcg + float(gains.mean()), 0.0)))
        is_clear = gains.mean() > _CLEAR_ERRORS * standard_error(gains)
        return self.network.member(held, model, history) if is_clear else None


@dataclass(frozen=True)
class Simple(Candidate):
    """A baseline that has been tuned."""

    model: Recommender

    @property
    def name(self) -> str:
        return self.model.name

    def fit(self, problem: Problem[HeldOutLinks], deadline: float) -> Member:
        return Member(self, None, _judged(problem.inputs, self.model).outputs)


def _judged(held: HeldOutLinks, model: Recommender) -> Judged:
    places = held.users.places

    def answer(part: Part) -> tuple[np.ndarray, np.ndarray]:
        known = held.users.at(part.stage)
        pairs = places.locate(part.stage.examples.pairs)
        users, pairs[:, 0] = np.unique(pairs[:, 0], return_inverse=True)
        ranking = model.refitted(known).rank(known.of_users(users), K, pairs)
        lists = ranking.rows.places[np.searchsorted(users, places.numbers[0, part.queries])]
        return np.where(lists < 0, -1, places.items[lists]), ranking.pairs

    return held.judged(model, answer)
