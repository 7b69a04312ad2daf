"""The task of telling held-out edges from unlinked pairs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.data.dataset import EDGE, Dataset
from lapwave.data.inputs import Inputs, as_array, frame_warnings
from lapwave.data.metrics import Resampling, roc_auc
from lapwave.data.splits import Split
from lapwave.data.targets import Target
from lapwave.data.times import in_order
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.contrast import Contrast, unit_rows
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.evaluation.judging import FEWEST_COMPARED, MODEL, find_comparison, outcome
from lapwave.learn.evaluation.remarks import describe_periods
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.links.evidence import Description, Evidence, cosines
from lapwave.learn.links.history import EdgeHistory
from lapwave.learn.links.model import Encoder, LinkModel
from lapwave.learn.links.pairs import PairSpace, edges_of, unordered
from lapwave.learn.links.ranker import Ranker
from lapwave.learn.links.scores import HITS, Links, hits_interval
from lapwave.learn.links.sides import nearly_bipartite
from lapwave.learn.links.splits import EdgeSplit, Examples
from lapwave.learn.links.stages import at_random, by_time
from lapwave.learn.problem import CaseInputs, Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.selection.search import Plan
from lapwave.learn.task import Task
from lapwave.learn.training import Validation
from lapwave.notes import warn

_DIMENSIONS = 64
_CONTRAST = Contrast(walks=2, steps=1, negatives=8, power=0.0, sharpness=3.0)
_MOST_RANKER_EDGES = 8000
_MOST_VALIDATED = 10_000
_FEW_TEST_EDGES = 100


class HeldOutPairs(CaseInputs):
    """The validation and test pairs, and the graphs by which they are judged."""

    device = torch.device("cpu")

    def __init__(self, data: Dataset, options: Any, worker: torch.device, target: Links) -> None:
        self.target = target
        self.graph = nearly_bipartite(data.graph)
        self.space = PairSpace.of(self.graph)
        self.rng = np.random.default_rng([options.seed, 1])
        history = EdgeHistory.of(self.graph, data.relations[EDGE])
        dated = history and by_time(history, self.space, self.rng)
        self.is_dated = dated is not None
        self.stages = dated or at_random(self.graph, self.space, options.seed, self.rng)
        ranker, validation, test = self.stages
        self.edges = EdgeSplit(validation.graph, validation.examples, test.examples)
        self.pairs = np.vstack([validation.examples.pairs, test.examples.pairs])
        known = np.flatnonzero(ranker.history.is_known) if ranker.history else None
        self.preprocessing = Inputs.fit(ranker.graph, data.features, data.ids, options.as_given, known)
        self.encoded = lambda g: self.preprocessing.transform(g, data.features, data.ids, worker)
        self._described: tuple[LinkModel, Description] | None = None

    def described(self, model: LinkModel | None = None) -> Description:
        """The evidence on the pairs, by default from the last model. Its path counts take long, and are kept."""
        if model is not None and (self._described is None or self._described[0] is not model):
            _, validation, test = self.stages
            parts = [(stage, stage.examples.pairs) for stage in (validation, test)]
            found = [
                model.encoder.evidence(*self.encoded(stage.graph), stage.space, stage.history).describe(pairs)
                for stage, pairs in (parts if self.is_dated else [(validation, self.pairs)])
            ]
            self._described = model, Description.joined(found)
        assert self._described is not None
        return self._described[1]

    def outputs(self, predictor: LinkModel, cases: np.ndarray | None = None) -> Tensor:
        log_odds = torch.from_numpy(predictor.ranker.log_odds(self.described(predictor)))[:, None]
        return log_odds if cases is None else log_odds[cases]


@dataclass(frozen=True)
class NetworkWithRanker(Candidate):
    recipe: Recipe
    progress: bool

    @property
    def name(self) -> str:
        return f"{self.recipe.name} with path counts"

    def fit(self, problem: Problem[HeldOutPairs], deadline: float) -> Member:
        pairs = problem.inputs
        stage = pairs.stages.ranker
        graph, x = pairs.encoded(stage.graph)
        undirected = graph.to_undirected()
        network = NamedNetwork.build(self.recipe, x.shape[1], _DIMENSIONS)
        judged = Examples(*(pairs.rng.permutation(part)[:_MOST_VALIDATED] for part in pairs.edges.validation))

        def validate() -> Validation:
            score = roc_auc(cosines(unit_rows(network, undirected, x), judged.pairs), judged.is_positive) or 0.0
            return Validation(1 - score, score)

        history = _CONTRAST.fit(network, self.recipe, undirected, x, pairs.rng, validate, deadline, self.progress)
        encoder = Encoder(network, None if pairs.preprocessing.from_graph else _rarity(as_array(x), stage.space.among))
        model = LinkModel(
            encoder, _fit_ranker(encoder.evidence(graph, x, stage.space, stage.history), pairs), pairs.is_dated
        )
        return Member(self, model, pairs.outputs(model), history)


@dataclass(frozen=True)
class Count(Candidate):
    """One of the simple counts that the evidence holds."""

    name: str = ""

    def fit(self, problem: Problem[HeldOutPairs], deadline: float) -> Member:
        counts = problem.inputs.described().baselines[self.name].astype(float)
        return Member(self, None, torch.from_numpy(np.log1p(counts))[:, None])


class LinkTask(Task[HeldOutPairs]):
    # Half of the held-out pairs are edges, and of all pairs nearly none.
    is_fair_sample = False
    takes_stand_ins = False

    def __init__(self, data: Dataset, options: Any, device: torch.device, recipe: Recipe) -> None:
        self.candidate = NetworkWithRanker(recipe, options.progress)
        self.inputs = HeldOutPairs(data, options, device, Links("roc_auc", ["link"], False).led_by(options.metric))
        _, validation, test = self.inputs.edges
        self.truth = np.concatenate([validation.is_positive, test.is_positive]).astype(np.float32)[:, None]
        self.split = Split(*np.split(np.arange(len(self.truth)), [0, len(validation.pairs)]))

        warn(*frame_warnings(data.features))
        self.times = data.relations[EDGE].times
        if self.times is not None and not self.inputs.is_dated:
            warn(
                "Too few of the latest edges link two nodes that were known before, so the split is at random and not "
                "by time. Later links will be harder to foresee than the test suggests."
            )
        if strays := data.graph.num_edges - self.inputs.graph.num_edges:
            warn(f"All but {strays:,} of the edges join two sides, such as users and items, so those were left out.")
        if len(test.positive) < _FEW_TEST_EDGES:
            warn(f"The test has only {len(test.positive)} of the edges, so its scores are rough.")
        if self.inputs.space.bipartite and (count := int((self.inputs.space.sides == 0).sum())):
            warn(f"No edge shows the side of {count:,} of the nodes, so they get no new neighbours and are no one's.")

    def plan(self, problem: Problem[HeldOutPairs]) -> Plan:
        return Plan([[self.candidate]])

    def baselines(self, problem: Problem[HeldOutPairs], will_stand_in: bool) -> list[Candidate]:
        return [Count(name) for name in self.inputs.described().baselines]

    def obstacle(self, target: Target, predictions: np.ndarray) -> str | None:
        if len(self.split.test) < FEWEST_COMPARED:
            return f"It takes {FEWEST_COMPARED} test pairs to tell the model from the simple counts."
        return None

    def verdict(self, summary: Summary) -> str:
        baselines = summary["baselines"]
        best = max(baselines, key=lambda method: baselines[method]["validation"] or 0)
        comparison = find_comparison(summary, MODEL, best)
        finding = {1: "beats", 0: "cannot be told from", -1: "does worse than"}[outcome(comparison)]
        low, high = comparison["interval"] or (math.nan, math.nan)
        return (
            f"The model {finding} the best simple count, {best}: the difference in test ROC AUC is "
            f"{comparison['difference']:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
        )

    def resampling(self) -> Resampling | None:
        test = self.inputs.stages.test
        if test.times is None:
            return None
        # The unlinked pairs have no time, and are dealt out evenly.
        return Resampling.by_time(np.concatenate([test.times, np.resize(test.times, len(test.examples.negative))]))

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        train, validation, test = self.inputs.edges
        chances = predictions[self.split.test, 0]
        is_attached = np.isin(test.pairs, edges_of(self.inputs.stages.test.graph)).all(axis=1)
        summary["edges"] = {
            "train": train.num_edges,
            "validation": len(validation.positive),
            "test": len(test.positive),
        }
        summary["split_by"] = "time" if self.inputs.is_dated else "random"
        if self.inputs.is_dated and self.times is not None:
            firsts = (min(stage.times) for stage in self.inputs.stages[1:] if stage.times is not None)
            summary["remarks"] += [
                describe_periods(*(self.times[np.argmax(in_order(self.times) == first)] for first in firsts)),
                "Each part is to find the new links between nodes that were known before it.",
            ]
        summary["bipartite"] = self.inputs.space.bipartite
        summary["hits_intervals"] = {f"hits@{k}": hits_interval(chances, test.is_positive, k) for k in HITS}
        summary["test_attached"] = roc_auc(chances[is_attached], test.is_positive[is_attached])
        summary["inputs_from_graph"] = self.inputs.preprocessing.from_graph


def _fit_ranker(evidence: Evidence, pairs: HeldOutPairs) -> Ranker:
    hidden = pairs.stages.ranker.examples.positive
    edges = pairs.rng.permutation(hidden)[:_MOST_RANKER_EDGES]
    negatives = evidence.negatives(len(edges), pairs.rng)
    # Held-out edges and held-out negatives are left out alike, so their absence does not tell them apart.
    # Later links are no concern of an earlier time.
    taken = np.vstack([edges_of(pairs.edges.train), pairs.pairs[: 0 if pairs.is_dated else None]])
    examples = Examples(edges, negatives[~np.isin(unordered(negatives), unordered(taken))])
    directions = 2 if pairs.graph.directed and not evidence.space.one_way else 1
    missing = len(hidden) / (evidence.links.nnz // 2) / directions
    return Ranker.fit(evidence.describe(examples.pairs), examples.is_positive, missing)


def _rarity(x: Any, is_known: np.ndarray | None) -> np.ndarray:
    """The inverse document frequency of each column: a rare feature in common says more."""
    x = x if is_known is None else x[np.flatnonzero(is_known)]
    return (1 + np.log((1 + x.shape[0]) / (1 + (x != 0).sum(axis=0)))).astype(np.float32)
