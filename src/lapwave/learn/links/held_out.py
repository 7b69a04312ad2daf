"""The cases by which links are judged: nodes that have links to find, and pairs that are links or are not."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.dataset import EDGE, Dataset
from lapwave.data.inputs import Inputs
from lapwave.devices import CPU
from lapwave.graph import Graph
from lapwave.learn.links.evidence import Description
from lapwave.learn.links.given import as_given
from lapwave.learn.links.history import EdgeHistory
from lapwave.learn.links.scores import QUERY, Links
from lapwave.learn.links.sides import nearly_bipartite
from lapwave.learn.links.splits import EdgeSplit, Examples
from lapwave.learn.links.stages import Stage, at_random, by_time
from lapwave.learn.links.users import UsersAndItems, pair_space
from lapwave.learn.problem import CaseInputs
from lapwave.learn.recommendations.ranking import are_hits, list_scores
from lapwave.sparse import SparseMatrix

# Each list takes a pass over the graph. So many are judged, and fewer once that takes this many visits to an edge.
_QUERIES = (1000, 4000)
_VISITS = 4e9
_MOST_GIVEN_QUERIES = 100_000


class Part(NamedTuple):
    """A `stage`, a sample of the nodes that have links to find in it, and those `wanted` of these `queries`."""

    stage: Stage
    queries: np.ndarray
    wanted: sp.csr_array

    @property
    def truth(self) -> np.ndarray:
        return np.concatenate([np.full(len(self.queries), QUERY), self.stage.examples.is_positive])

    def scores(self, lists: np.ndarray) -> np.ndarray:
        return list_scores(are_hits(lists, self.wanted), np.diff(self.wanted.indptr))


class Judged(NamedTuple):
    """A model, and its `outputs` for all cases, as `Links` reads them."""

    model: Any
    outputs: Tensor


class HeldOutLinks(CaseInputs):
    """The validation and test `parts`, and the graphs by which they are judged."""

    device = CPU

    def __init__(self, data: Dataset, options: Any, worker: torch.device, target: Links) -> None:
        self.data = data
        self.options = options
        self.worker = worker
        self.target = target
        self.graph = data.graph if data.kinds else nearly_bipartite(data.graph)
        self.space = pair_space(data, self.graph)
        self.has_users = self.space.bipartite and (self.space.one_way or not self.graph.directed)
        self.rng = np.random.default_rng([options.seed, 1])
        relation = data.relations[EDGE]
        # A public set may bring the split of its nodes.
        if data.cases.unit == "edge" and data.cases.split is not None:
            self.split_by = "given"
            self.stages = as_given(self.graph, relation, data.cases.split, self.space, self.rng)
        else:
            history = EdgeHistory.of(self.graph, relation)
            dated = history and by_time(history, self.space, self.rng, self.has_users)
            self.split_by = "time" if dated else "random"
            self.stages = dated or at_random(self.graph, self.space, options.seed, self.rng, self.has_users)
        _, validation, test = self.stages
        self.is_dated = validation.history is not None
        self.edges = EdgeSplit(validation.graph, validation.examples, test.examples)
        most = int(np.clip(_VISITS / validation.graph.num_edges, *_QUERIES)) // (1 if self.has_users else 2)
        self.parts = [
            self._part(validation, most),
            self._part(test, _MOST_GIVEN_QUERIES if self.split_by == "given" else most),
        ]
        # The ranker's evidence on each part's pairs, which holds the simple counts too.
        self.descriptions: list[Description] = []

    @cached_property
    def preprocessing(self) -> Inputs:
        """For the network."""
        ranker = self.stages.ranker
        known = np.flatnonzero(ranker.history.is_known) if ranker.history else None
        return Inputs.fit(ranker.graph, self.data.features, self.data.ids, self.options.as_given, known)

    @cached_property
    def users(self) -> UsersAndItems:
        return UsersAndItems(self.data, self.graph, self.space, self.stages.validation, self.options.as_given)

    def encoded(self, g: Graph) -> tuple[Graph, Tensor | SparseMatrix]:
        return self.preprocessing.transform(g, self.data.features, self.data.ids, self.worker)

    def judged(self, model: Any, answer: Callable[[Part], tuple[np.ndarray, np.ndarray]]) -> Judged:
        """`answer` gives a list of nodes for each of a part's queries, and a score for each of its pairs."""
        rows = []
        for part in self.parts:
            lists, scores = answer(part)
            rows += [part.scores(lists), np.column_stack([scores, scores])]
        return Judged(model, torch.from_numpy(np.vstack(rows)))

    def outputs(self, predictor: Judged, cases: np.ndarray | None = None) -> Tensor:
        return predictor.outputs if cases is None else predictor.outputs[cases]

    def _part(self, stage: Stage, most: int) -> Part:
        rng = np.random.default_rng([self.options.seed, 2])
        links = stage.examples.positive
        if self.has_users:
            # A user's scores come all at once, so the pairs are those of a sample of users too.
            pairs = [self.space.oriented_by_side(each) for each in stage.examples]
            users = rng.permutation(np.unique(np.vstack(pairs)[:, 0]))
            is_kept = [np.isin(each[:, 0], users[:most]) for each in pairs]
            examples = Examples(*(each[kept] for each, kept in zip(pairs, is_kept, strict=True)))
            stage = stage._replace(examples=examples, times=None if stage.times is None else stage.times[is_kept[0]])
            links = examples.positive
        elif not self.graph.directed:
            links = np.vstack([links, links[:, ::-1]])
        queries = np.sort(rng.permutation(np.unique(links[:, 0]))[:most])
        wanted = sp.csr_array((np.ones(len(links), bool), tuple(links.T)), (self.graph.num_nodes,) * 2)
        return Part(stage, queries, wanted[queries])
