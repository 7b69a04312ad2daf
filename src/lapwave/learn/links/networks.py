"""The candidate for any graph: a network with a ranker. And the simple counts that it is set against."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from lapwave.data.inputs import as_array
from lapwave.data.metrics import roc_auc
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.contrast import Contrast, unit_rows
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.links.evidence import COUNTS, Evidence, cosines, path_weights
from lapwave.learn.links.held_out import HeldOutLinks, Part
from lapwave.learn.links.model import Encoder, LinkModel, rarity
from lapwave.learn.links.pairs import both_ways, edges_of, unordered
from lapwave.learn.links.ranker import Ranker
from lapwave.learn.links.splits import Examples
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.recommendations.factors import popularity
from lapwave.learn.recommendations.filters import Factors
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.recommendations.model import Recommender, Term
from lapwave.learn.recommendations.ranking import K
from lapwave.learn.recommendations.tuning import RECENT
from lapwave.learn.training import History, Validation

_DIMENSIONS = 64
_CONTRAST = Contrast(walks=2, steps=1, negatives=8, power=0.0, inverse_temperature=3.0)
_MOST_RANKER_EDGES = 8000
_MOST_VALIDATED = 10_000


@dataclass(frozen=True)
class NetworkWithRanker(Candidate):
    recipe: Recipe
    progress: bool

    @property
    def name(self) -> str:
        return f"{self.recipe.name} with path counts"

    def fit(self, problem: Problem[HeldOutLinks], deadline: float) -> Member:
        return self.member(problem.inputs, *self.trained(problem.inputs, deadline))

    def trained(self, held: HeldOutLinks, deadline: float) -> tuple[LinkModel, History]:
        stage = held.stages.ranker
        graph, x = held.encoded(stage.graph)
        undirected = graph.to_undirected()
        network = NamedNetwork.build(self.recipe, x.shape[1], _DIMENSIONS)
        judged = Examples(*(held.rng.permutation(part)[:_MOST_VALIDATED] for part in held.edges.validation))

        def validate() -> Validation:
            score = roc_auc(cosines(unit_rows(network, undirected, x), judged.pairs), judged.is_positive) or 0.0
            return Validation(1 - score, score)

        history = _CONTRAST.fit(network, self.recipe, undirected, x, held.rng, validate, deadline, self.progress)
        known = slice(None) if stage.space.among is None else np.flatnonzero(stage.space.among)
        encoder = Encoder(network, None if held.preprocessing.from_graph else rarity(as_array(x)[known]))
        ranker = _fit_ranker(encoder.evidence(graph, x, stage.space, stage.history), held)
        return LinkModel(encoder, ranker, held.is_dated), history

    def member(self, held: HeldOutLinks, model: LinkModel, history: History) -> Member:
        def answer(part: Part) -> tuple[np.ndarray, np.ndarray]:
            evidence = evidence_at(held, model, part)
            held.descriptions.append(described := evidence.describe(part.stage.examples.pairs))
            return model.neighbors(evidence, part.queries, K).nodes, model.ranker.log_odds(described)

        judged = held.judged(model, answer)
        return Member(self, judged, judged.outputs, history)


@dataclass(frozen=True)
class Count(Candidate):
    """One of the simple counts that the evidence holds. Its lists are exact."""

    name: str = ""

    def fit(self, problem: Problem[HeldOutLinks], deadline: float) -> Member:
        held = problem.inputs
        descriptions = iter(held.descriptions)
        judged = held.judged(None, lambda part: (self._lists(part), next(descriptions).baselines[self.name]))
        return Member(self, None, judged.outputs)

    def _lists(self, part: Part) -> np.ndarray:
        graph = part.stage.graph
        history = part.stage.history
        links = both_ways(edges_of(graph), graph.num_nodes).astype(np.float32)
        known = Interactions(links, activity=history.recent() if history else None)
        if self.name in COUNTS:
            steps, kind = COUNTS[self.name]
            weights = sp.diags_array(path_weights(links)[:, kind].astype(np.float32), format="csr")
            filter = Factors(weights if steps == 2 else weights @ links @ weights, links)
        else:
            filter = popularity(known, is_recent=self.name == RECENT)
        histories = replace(known.of_users(part.queries), is_offered=part.stage.space.among)
        own = histories.matrix + sp.eye_array(graph.num_nodes, format="csr")[part.queries]
        return Recommender.of(known, [Term(self.name, filter)]).rank(histories, K, excluded=own).rows.places


def evidence_at(held: HeldOutLinks, model: LinkModel, part: Part) -> Evidence:
    return model.encoder.evidence(*held.encoded(part.stage.graph), part.stage.space, part.stage.history)


def _fit_ranker(evidence: Evidence, held: HeldOutLinks) -> Ranker:
    hidden = held.stages.ranker.examples.positive
    edges = held.rng.permutation(hidden)[:_MOST_RANKER_EDGES]
    negatives = evidence.negatives(len(edges), held.rng)
    # Held-out edges and held-out negatives are left out alike, so their absence does not tell them apart.
    # Later links are no concern of an earlier time.
    train, *parts = held.edges
    taken = np.vstack([edges_of(train), *(part.pairs for part in parts if not held.is_dated)])
    examples = Examples(edges, negatives[~np.isin(unordered(negatives), unordered(taken))])
    directions = 2 if held.graph.directed and not evidence.space.one_way else 1
    missing = len(hidden) / (evidence.links.nnz // 2) / directions
    return Ranker.fit(evidence.describe(examples.pairs), examples.is_positive, missing)
