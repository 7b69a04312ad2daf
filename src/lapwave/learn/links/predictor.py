"""Link prediction with scikit-learn's habits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from lapwave.data.dataset import EDGE, Dataset, Relation, node_keys
from lapwave.data.metrics import roc_auc
from lapwave.devices import choose_device, explaining_memory
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.links.evidence import Evidence
from lapwave.learn.links.footprint import check_training
from lapwave.learn.links.history import EdgeHistory, dated_relation
from lapwave.learn.links.model import LinkModel
from lapwave.learn.links.neighbors import Neighbors, best_neighbors, check_top
from lapwave.learn.links.pairs import are_edges, checked_nodes
from lapwave.learn.links.sides import KnownSides, across, likeliest_sides
from lapwave.learn.links.task import LinkTask
from lapwave.learn.options import NetworkOptions, SearchOptions, TrainingOptions, given, with_options
from lapwave.learn.procedure import solve
from lapwave.learn.recipes import Recipe
from lapwave.wording import either, option

# One linear map and then PageRank. Hidden layers learn the training edges by heart, and rank others worse.
_AUTO = {"layers": 1, "dropout": 0.0, "input_dropout": 0.5, "degree": 4}
_TRAINING = {"epochs": 80, "patience": 15, "weight_decay": 0.0}


@with_options
class LinkPredictor(SearchOptions, NetworkOptions, TrainingOptions, Estimator):
    """Predicts the links that a graph lacks.

    A graph network learns a vector for each node, so that linked nodes point the same way. A ranker then weighs a
    pair's cosine with the likeness of its features, the paths between its nodes and their degrees. The ranker learns
    from a tenth of the training edges that neither the network nor the counts have seen, so that to it they look
    as missing links will.

    `lapwave.learn.options` describes the arguments. `model` is "auto", the name of a network, or one of your own as
    in `NodeClassifier`. A time limit stops the network's training at the end of an epoch.

    Attributes:
        summary_: ROC AUC and hits@k on validation and test edges, beside those of neighbourhood counts.
        split_: the training graph and the pairs held out from it. It is not saved.

    >>> from lapwave.graph import block_model
    >>> g = block_model([30, 30], [[0.4, 0.0], [0.0, 0.4]])
    >>> likeliest = LinkPredictor().fit(g).predict(g, top=3).nodes
    >>> likeliest.shape, bool((likeliest[:30] < 30).all())
    ((60, 3), True)
    """

    task = "link_prediction"

    def fit(self, g: Graph, x: Any = None, *, times: Any = None, ids: Iterable[Any] | None = None) -> Self:
        """Split the edges 85/5/10, learn from the first part, stop early on the second, and score on the third.

        Args:
            x: a row of features for each node, in any form that `NodeClassifier.fit` takes. With None, inputs come
                from the training edges.
            times: a date or a number for each of `g.edges()`; the `ids` of `read_graph` bring their own. The split is
                then by time, and the model weighs recent activity, so its other methods need them too.
            ids: a name for each node, by which a model without features knows it in a later graph. By default
                its number, so new nodes must come last.
        """
        return self.fit_dataset(replace(Dataset.of(g, x, ids), relations={EDGE: dated_relation(g, times, ids)}))

    def predict(
        self,
        g: Graph,
        x: Any = None,
        *,
        top: int = 10,
        nodes: Any = None,
        times: Any = None,
        ids: Iterable[Any] | None = None,
    ) -> Neighbors:
        """The `top` likeliest new neighbours of all nodes, or of those numbered in `nodes`, given all edges of `g`.

        None is linked to its node already, in either direction. The graph may differ from that in training.
        A model of two sides keeps to them, and leaves out any edge of `g` within a side: see `sides`.
        """
        keys = node_keys(g, ids)
        sources = np.arange(g.num_nodes) if nodes is None else checked_nodes(nodes, g.num_nodes, "nodes")
        check_top(top, len(sources))
        evidence = self._read(g, x, keys, dated_relation(g, times, ids))[1]
        return best_neighbors(evidence, lambda pairs: self.model_.log_odds(evidence, pairs), sources, top)

    def predict_proba(
        self, g: Graph, x: Any, pairs: Any, *, times: Any = None, ids: Iterable[Any] | None = None
    ) -> np.ndarray:
        """For each row of `(pairs, 2)` node numbers, the probability of a link, if `g` lacks one link in ten.

        Most pairs are unlinked, so most probabilities are tiny. An edge of `g` gets 1. A node paired with itself
        gets 0, and so do two nodes on one side of a bipartite graph, even if a stray edge joins them.
        """
        keys = node_keys(g, ids)
        wanted = checked_nodes(pairs, g.num_nodes, "pairs", 2)
        graph, evidence = self._read(g, x, keys, dated_relation(g, times, ids))
        probabilities = expit(self.model_.log_odds(evidence, wanted)) * evidence.space.allows(wanted)
        return np.where(are_edges(graph, wanted), 1.0, probabilities)

    def score(
        self, g: Graph, x: Any, pairs: Any, y: Any, *, times: Any = None, ids: Iterable[Any] | None = None
    ) -> float:
        """The ROC AUC on `pairs`, of which `y` marks those that are links although `g` lacks them."""
        chances = self.predict_proba(g, x, pairs, times=times, ids=ids)
        if np.shape(y) != chances.shape:
            raise InputError(f"y has shape {np.shape(y)}, but needs a value for each of the {len(chances):,} pairs.")
        score = roc_auc(chances, np.asarray(y) > 0)
        return np.nan if score is None else score

    def sides(self, g: Graph, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """For a model of two sides, such as users and items: 1 or −1 for each node, and 0 where that is unclear.

        Nodes of the training graph keep their sides, whatever stray edges `g` has. Other models give 0 everywhere.
        """
        check_is_fitted(self)
        keys = node_keys(g, ids)
        if not self.bipartite_:
            return np.zeros(g.num_nodes, np.int8)
        return self.known_sides_.find(g, keys) if self.known_sides_ else likeliest_sides(g)

    def _fit(self, data: Dataset, device: torch.device, summary: Summary) -> None:
        recipe = self._network_recipe()
        check_training(data.graph, data.features, recipe.architecture)
        task = LinkTask(data, self, device, recipe)
        solution = solve(task, self, summary)
        pairs = task.inputs
        self.model_: LinkModel = solution.ensemble.networks[0]
        self.inputs_ = pairs.preprocessing
        self.bipartite_ = pairs.space.bipartite
        self.known_sides_ = KnownSides.of(pairs.graph, data.ids, pairs.space.sides) if self.bipartite_ else None
        self.split_ = pairs.edges
        self.histories_ = solution.histories

    def _network_recipe(self) -> Recipe:
        recipe = (
            self._recipe("appnp", _AUTO, **_TRAINING)
            if self.model == "auto"
            else self._recipe(self.model, {}, **_TRAINING)
        )
        if recipe.architecture.get("layers") == 1 and (
            idle := given(self, NetworkOptions).keys() & {"hidden", "dropout"}
        ):
            raise InputError(
                f"This network has no hidden layer for {option(min(idle))} to change. "
                f"Set {option('layers')} to 2 or more."
            )
        return recipe

    def _read(self, g: Graph, x: Any, keys: list[str], relation: Relation) -> tuple[Graph, Evidence]:
        check_is_fitted(self)
        device = choose_device(self.device)
        g = g if self.inputs_.directed else g.to_undirected()
        g, space = across(g, self.sides(g, ids=keys))
        history = EdgeHistory.of(g, relation) if self.model_.is_dated else None
        if self.model_.is_dated and history is None:
            way_out = either("Give the edges the column of times that they had in training.", "Pass `times`.")
            raise InputError(f"The model was fitted on dated edges, and weighs recent activity. {way_out}")
        space = replace(space, among=history.is_known) if history else space
        with explaining_memory(device):
            graph, features = self.inputs_.transform(g, x, keys, device)
            return graph, self.model_.encoder.evidence(graph, features, space, history)

    def _state(self) -> dict[str, Any]:
        sides = {"bipartite": self.bipartite_, "known_sides": self.known_sides_ and self.known_sides_.state()}
        return self.model_.state() | sides

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.model_ = LinkModel.from_state(state, self._recipes())
        self.bipartite_ = state["bipartite"]
        self.known_sides_ = state["known_sides"] and KnownSides.from_state(state["known_sides"])
