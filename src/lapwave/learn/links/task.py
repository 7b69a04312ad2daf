"""The task of finding held-out links among all that could be."""

import math
from typing import Any

import numpy as np
import torch

from lapwave.data.dataset import EDGE, Dataset
from lapwave.data.inputs import frame_warnings
from lapwave.data.metrics import Resampling, metric_name, roc_auc
from lapwave.data.splits import Split
from lapwave.data.targets import Target
from lapwave.data.times import in_order
from lapwave.errors import InputError
from lapwave.learn.candidates.candidate import Candidate
from lapwave.learn.evaluation.judging import FEWEST_COMPARED, MODEL, find_comparison, outcome
from lapwave.learn.evaluation.remarks import describe_periods
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.links.evidence import COUNTS
from lapwave.learn.links.footprint import check_recommending, check_training
from lapwave.learn.links.held_out import HeldOutLinks
from lapwave.learn.links.networks import Count, NetworkWithRanker
from lapwave.learn.links.pairs import edges_of
from lapwave.learn.links.recommenders import BestRecommender, Simple, tuning_of
from lapwave.learn.links.scores import HITS, NDCG, QUERY, Links, hits_interval
from lapwave.learn.problem import Problem
from lapwave.learn.recipes import Recipe
from lapwave.learn.recommendations.search import MOST_WORK, work
from lapwave.learn.selection.search import Plan
from lapwave.learn.task import Task
from lapwave.notes import warn
from lapwave.wording import count, option

_FEW_TEST_EDGES = 100


class LinkTask(Task[HeldOutLinks]):
    """Users and items get the best recommender of a `family`, unless that is None. Other graphs get the network."""

    # Half of the held-out pairs are edges, and of all pairs nearly none.
    is_fair_sample = False
    takes_stand_ins = False

    def __init__(self, data: Dataset, options: Any, device: torch.device, recipe: Recipe, family: str | None) -> None:
        self.inputs = held = HeldOutLinks(data, options, device, Links(NDCG, ["link"], False).led_by(options.metric))
        validation, test = (part.truth for part in held.parts)
        self.truth = np.concatenate([validation, test]).astype(np.float32)[:, None]
        self.split = Split(*np.split(np.arange(len(self.truth)), [0, len(validation)]))
        self.tuning = tuning_of(held) if held.has_users else None
        self.candidate = self._choose(NetworkWithRanker(recipe, options.progress), family)

        warn(*frame_warnings(data.features))
        self.times = data.relations[EDGE].times
        if self.times is not None and not held.is_dated:
            warn(
                "Too few of the latest edges link two nodes that were known before, so the split is at random and not "
                "by time. Later links will be harder to foresee than the test suggests."
            )
        if strays := data.graph.num_edges - held.graph.num_edges:
            warn(f"All but {strays:,} of the edges join two sides, such as users and items, so those were left out.")
        if (tested := len(held.edges.test.positive)) < _FEW_TEST_EDGES:
            warn(f"The test has only {tested} of the edges, so its scores are rough.")
        if held.space.bipartite and (open_ := int((held.space.sides == 0).sum())):
            warn(f"No edge shows the side of {open_:,} of the nodes, so they are suggested to no one.")

    def plan(self, problem: Problem[HeldOutLinks]) -> Plan:
        return Plan([[self.candidate]])

    def baselines(self, problem: Problem[HeldOutLinks], will_stand_in: bool) -> list[Candidate]:
        if self.tuning:
            return [Simple(model) for model in self.tuning.baselines()]
        # Two sides share no neighbour.
        void = [name for name, (steps, _) in COUNTS.items() if steps == 2 and self.inputs.space.bipartite]
        return [Count(name) for name in self.inputs.descriptions[0].baselines if name not in void]

    def obstacle(self, target: Target, predictions: np.ndarray) -> str | None:
        test = self.inputs.parts[1]
        cases, unit = (test.stage.examples.pairs, "pairs") if target.metric == "roc_auc" else (test.queries, self._unit)
        score = target.score(predictions[self.split.test], self.truth[self.split.test])
        if len(cases) < FEWEST_COMPARED or score is None:
            return f"It takes {FEWEST_COMPARED} test {unit} to tell the model from the simple methods."
        return None

    def verdict(self, summary: Summary) -> str:
        baselines = summary["baselines"]
        best = max(baselines, key=lambda method: baselines[method]["test"] or 0)
        comparison = find_comparison(summary, MODEL, best)
        finding = {1: "beats", 0: "cannot be told from", -1: "does worse than"}[outcome(comparison)]
        metric = metric_name(summary["metric"])
        low, high = comparison["interval"] or (math.nan, math.nan)
        return (
            f"The model {finding} the best simple method, {best}: the difference in test "
            f"{metric} is {comparison['difference']:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
        )

    def resampling(self) -> Resampling | None:
        """By period, if pairs lead. A node's list is for the whole test, and has no period."""
        stage, queries, _ = self.inputs.parts[1]
        if stage.times is None or self.inputs.target.metric != "roc_auc":
            return None
        # The other cases have no time, and are dealt out evenly.
        before, after = (np.resize(stage.times, len(cases)) for cases in (queries, stage.examples.negative))
        return Resampling.by_time(np.concatenate([before, stage.times, after]))

    def conclude(self, summary: Summary, target: Target, predictions: np.ndarray) -> None:
        held = self.inputs
        train, validation, test = held.edges
        summary["edges"] = {
            "train": train.num_edges,
            "validation": len(validation.positive),
            "test": len(test.positive),
        }
        summary["split_by"] = held.split_by
        if held.split_by == "time" and self.times is not None:
            firsts = (min(stage.times) for stage in held.stages[1:] if stage.times is not None)
            starts = [self.times[np.argmax(in_order(self.times) == first)] for first in firsts]
            summary["remarks"] += [
                describe_periods(starts[0], starts[1], allows_for_drift=target.metric == "roc_auc"),
                "Each part is to find the new links between nodes that were known before it.",
            ]
        stage, queries, wanted = held.parts[1]
        if target.metric != "roc_auc" and not held.has_users and not held.graph.directed:
            self._widen(summary, math.sqrt(1 + np.isin(wanted.indices, queries).mean()))
        judged = count(len(queries), self._unit.removesuffix("s"))
        candidates = "items" if held.has_users else "nodes"
        summary["remarks"].append(f"The test ranks all {candidates} for {judged} with links to find.")
        if held.has_users and held.split_by != "time":
            summary["remarks"].append("Validation counts a test link in a list as a miss, which lowers its NDCG.")
        examples = stage.examples
        chances = predictions[self.split.test, 0][self.truth[self.split.test, 0] != QUERY]
        is_attached = np.isin(examples.pairs, edges_of(stage.graph)).all(axis=1)
        summary["bipartite"] = held.space.bipartite
        summary["hits_intervals"] = {f"hits@{k}": hits_interval(chances, examples.is_positive, k) for k in HITS}
        summary["test_attached"] = roc_auc(chances[is_attached], examples.is_positive[is_attached])

    def _widen(self, summary: Summary, factor: float) -> None:
        """A link that is wanted at both of its ends counts twice, so resampled nodes vary too little."""
        if (ends := summary["interval"]) and (score := summary["test"]) is not None:
            summary["interval"] = [min(max(score + factor * (end - score), 0.0), 1.0) for end in ends]
        for each in summary["comparisons"]:
            center = each["difference"]
            each["interval"] = each["interval"] and [center + factor * (end - center) for end in each["interval"]]
        if summary["comparisons"]:
            summary["verdict"] = self.verdict(summary)

    @property
    def _unit(self) -> str:
        return "users" if self.inputs.has_users else "nodes"

    def _choose(self, network: NetworkWithRanker, family: str | None) -> Candidate:
        held = self.inputs
        if family and self.tuning and (family != "auto" or work(self.tuning.known) <= MOST_WORK):
            check_recommending(held.graph)
            return BestRecommender(self.tuning, family, network, held.options.epochs)
        if family and family != "auto":
            raise InputError(
                f"{family!r} recommends items to users, and these edges do not join two such sides. "
                f"Leave out {option('model')}, or name the two kinds with {option('kinds')}."
            )
        if family and self.tuning:
            warn(
                f"Exact lists would take hours here, so a network finds nearly the best. To have them all the same, "
                f"pass {option('model', 'polynomial')}."
            )
        check_training(held.graph, held.data.features, network.recipe.architecture)
        return network
