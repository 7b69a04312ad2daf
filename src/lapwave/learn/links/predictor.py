"""Link prediction with scikit-learn's habits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from lapwave.data.dataset import EDGE, Cases, Dataset, Relation, node_keys
from lapwave.data.inputs import checked_blocks, features_of
from lapwave.data.metrics import roc_auc
from lapwave.deferred import expit
from lapwave.devices import choose_device, explaining_memory
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.conventions import check_is_fitted
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.summary import Entry, Summary
from lapwave.learn.links.catalogue import Catalogue, Visit
from lapwave.learn.links.evidence import Evidence
from lapwave.learn.links.explanation import LinkExplanation, by_filters, by_walks
from lapwave.learn.links.held_out import HeldOutLinks
from lapwave.learn.links.history import EdgeHistory, listed_relation
from lapwave.learn.links.model import LinkModel
from lapwave.learn.links.neighbors import Neighbors, check_top
from lapwave.learn.links.pairs import are_edges, both_ways, checked_nodes, edges_of
from lapwave.learn.links.recommenders import BestRecommender
from lapwave.learn.links.scores import NDCG
from lapwave.learn.links.sides import KnownSides, across, likeliest_sides
from lapwave.learn.links.task import LinkTask
from lapwave.learn.options import NetworkOptions, SearchOptions, TrainingOptions, given, with_options
from lapwave.learn.procedure import solve
from lapwave.learn.recipes import Recipe
from lapwave.learn.recommendations.calibration import expecting
from lapwave.learn.recommendations.model import KNOWN_PER_MISSING, Recommender
from lapwave.learn.recommendations.search import FAMILIES
from lapwave.wording import either, option

# One linear map and then PageRank. Hidden layers learn the training edges by heart, and rank others worse.
_AUTO = {"layers": 1, "dropout": 0.0, "input_dropout": 0.5, "degree": 4}
_TRAINING = {"epochs": 80, "patience": 15, "weight_decay": 0.0}


@with_options
class LinkPredictor(SearchOptions, NetworkOptions, TrainingOptions, Estimator):
    """Predicts the links that a graph lacks, and recommends items to users.

    A graph of two sides gets a recommender: the blend of filters on a user's history that has the best NDCG on
    validation links. It is then fitted to all edges, and later graphs supply only the histories.

    For any other graph, a network learns a vector for each node, so that linked nodes point the same way. A ranker then
    weighs a pair's cosine with the likeness of its features, the paths between its nodes and their degrees. The ranker
    learns from a tenth of the training edges that neither the network nor the counts have seen, so that to it they look
    as missing links will.

    `lapwave.learn.options` describes the arguments. `model` is "auto"; one kind of recommender ("polynomial",
    "low-rank", "ease" or "lightgcn"); the name of a network; or one of your own as in `NodeClassifier`. A time limit
    stops the search after a trial, and a network's training at the end of an epoch.

    Attributes:
        summary_: NDCG@20, recall@20, ROC AUC and hits@k on validation and test links, beside those of simple methods.
        split_: the training graph and the pairs held out from it. It is not saved.

    >>> from lapwave.graph import block_model
    >>> g = block_model([30, 30], [[0.4, 0.0], [0.0, 0.4]])
    >>> likeliest = LinkPredictor().fit(g).predict(g, top=3).nodes
    >>> likeliest.shape, bool((likeliest[:30] < 30).all())
    ((60, 3), True)
    """

    task = "link_prediction"

    def fit(
        self, g: Graph, x: Any = None, *, split: Any = None, times: Any = None, ids: Iterable[Any] | None = None
    ) -> Self:
        """Split the edges in three, learn from the first part, choose on the second, and score on the third.

        Args:
            x: a row of features for each node, in any form that `NodeClassifier.fit` takes. With None, inputs come
                from the training edges.
            split: "train", "validation", "test" or None for each of `g.edges()`, or three masks. A part that is
                empty is taken from the training edges. By default they are cut 85/5/10, or 80/10/10 for two sides.
            times: a date or a number for each of `g.edges()`; the `ids` of `read_graph` bring their own. The split is
                then by time, and the model weighs recent activity, so its other methods need them too.
            ids: a name for each node, by which a model without features knows it in a later graph. By default
                its number, so new nodes must come last.
        """
        data = Dataset.of(g, x, ids, Cases("edge", split=split))
        return self.fit_dataset(replace(data, relations={EDGE: listed_relation(g, times, ids, split is not None)}))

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
        A recommender offers those of its items that are nodes of `g`, and the popular ones to a node with no history.
        """
        keys = node_keys(g, ids)
        sources = np.arange(g.num_nodes) if nodes is None else checked_nodes(nodes, g.num_nodes, "nodes")
        check_top(top, len(sources))
        if self.recommends:
            return self.visit(g, x, times, ids).neighbors(sources, top, among=g.num_nodes)
        model, _, evidence = self._read(g, x, keys, listed_relation(g, times, ids))
        return model.neighbors(evidence, sources, top)

    def predict_proba(
        self, g: Graph, x: Any, pairs: Any, *, times: Any = None, ids: Iterable[Any] | None = None
    ) -> np.ndarray:
        """For each row of `(pairs, 2)` node numbers, the probability of a link, if `g` lacks one link in ten.

        Most pairs are unlinked, so most probabilities are tiny. An edge of `g` gets 1. A node paired with itself
        gets 0, and so do two nodes on one side of a bipartite graph, even if a stray edge joins them.
        """
        keys = node_keys(g, ids)
        wanted = checked_nodes(pairs, g.num_nodes, "pairs", 2)
        if self.recommends:
            return self.visit(g, x, times, ids).probabilities(wanted)
        model, graph, evidence = self._read(g, x, keys, listed_relation(g, times, ids))
        probabilities = expit(model.log_odds(evidence, wanted)) * evidence.space.allows(wanted)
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

    def explain(
        self,
        g: Graph,
        x: Any,
        node: Any,
        suggested: Any = None,
        *,
        top: int = 5,
        times: Any = None,
        ids: Iterable[Any] | None = None,
    ) -> LinkExplanation:
        """The `top` neighbours of a `node`, such as a user's items, that speak most for a suggestion.

        Both are named by their ids or, with none, their numbers. By default, `suggested` is the node's likeliest link.
        """
        visit = self.visit(g, x, times, ids) if self.recommends else None
        keys = visit.ids if visit else node_keys(g, ids)
        named = [str(name) for name in (node, suggested) if name is not None]
        if unknown := [name for name in named if name not in keys]:
            raise InputError(f"No node is called {unknown[0]!r}. Their ids are such as {keys[0]!r} and {keys[-1]!r}.")
        ends = np.array([keys.index(name) for name in named])
        if visit and visit.places.numbers[0, ends[0]] < 0:
            raise InputError(f"{named[0]!r} is an item. Name a user.")
        if suggested is None:
            best = visit.neighbors(ends, 1) if visit else self.predict(g, x, top=1, nodes=ends, times=times, ids=ids)
            ends = np.append(ends, best.nodes)
        if ends[1] < 0:
            raise InputError(f"There is nothing to suggest to {named[0]!r}.")
        pair = ends[None]
        chance = (visit.probabilities(pair) if visit else self.predict_proba(g, x, pair, times=times, ids=ids)).item()
        if are_edges(g, pair)[0] or (visit and visit.places.locate(pair).min() < 0):
            raise InputError(f"{keys[ends[1]]!r} cannot be suggested to {named[0]!r}: they are linked, or cannot be.")
        if visit:
            return by_filters(visit, ends[0], ends[1], chance, top)
        return by_walks(both_ways(edges_of(g), g.num_nodes), keys, ends[0], ends[1], chance, top)

    @property
    def recommends(self) -> bool:
        """Whether the fitted model is a recommender."""
        check_is_fitted(self)
        return isinstance(self.model_, Catalogue)

    def visit(self, g: Graph, x: Any, times: Any, ids: Iterable[Any] | None) -> Visit:
        """A recommender's reading of a graph. Its answers can also name the items that the graph lacks."""
        assert isinstance(self.model_, Catalogue)
        encoded = None
        if self.model_.reads_features:
            features_of(x).check_suit(self.inputs_)
            encoded = self.inputs_.encode(checked_blocks(x, g.num_nodes))
        g = g if self.inputs_.directed else g.to_undirected()
        return self.model_.visit(g, encoded, node_keys(g, ids), listed_relation(g, times, ids), ids is not None)

    def sides(self, g: Graph, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """For a model of two sides, such as users and items: 1 or −1 for each node, and 0 where that is unclear.

        Nodes of the training graph keep their sides, whatever stray edges `g` has. Other models give 0 everywhere.
        """
        check_is_fitted(self)
        keys = node_keys(g, ids)
        if isinstance(self.model_, Catalogue):
            return self.model_.sides(g, keys)
        if not self.bipartite_:
            return np.zeros(g.num_nodes, np.int8)
        return self.known_sides_.find(g, keys) if self.known_sides_ else likeliest_sides(g)

    def _fit(self, data: Dataset, device: torch.device, summary: Summary) -> None:
        family = self.model if self.model in ("auto", *FAMILIES) else None
        if changed := sorted(given(self, NetworkOptions)):
            if family not in ("auto", None):
                raise InputError(f"{option(changed[0])} changes a network, and {family!r} is none. Leave it out.")
            family = None
        task = LinkTask(data, self, device, self._network_recipe(), family)
        solution = solve(task, self, summary)
        held = task.inputs
        model = solution.ensemble.networks[0].model
        self.bipartite_ = held.space.bipartite
        self.split_ = held.edges
        self.histories_ = solution.histories
        if isinstance(model, Recommender):
            self._keep_recommender(model, held)
            summary["model"] = summary["leaderboard"][0]["model"] = model.name
            self.histories_ = {}
        else:
            self.model_: LinkModel | Catalogue = model
            self.inputs_ = held.preprocessing
            self.known_sides_ = KnownSides.of(held.graph, data.ids, held.space.sides) if self.bipartite_ else None
            summary["inputs_from_graph"] = self.inputs_.from_graph
        if isinstance(task.candidate, BestRecommender):
            summary["leaderboard"] += [
                Entry(model=name, validation=ndcg, epochs=0, weight=0.0, network=None)
                for name, ndcg in sorted(task.candidate.tried, key=lambda each: -each.ndcg)
                if name != summary["model"] and summary["metric"] == NDCG
            ]

    def _keep_recommender(self, model: Recommender, held: HeldOutLinks) -> None:
        sides = held.users
        users, items = ([held.data.ids[node] for node in nodes] for nodes in (sides.places.users, sides.places.items))
        known = sides.in_the_end()
        # As a graph grows, only some of its new links are between nodes that it had.
        missing = 1 / KNOWN_PER_MISSING
        if held.split_by == "time":
            missing = len(held.edges.validation.positive) / held.edges.train.num_edges
        self.model_ = Catalogue(expecting(model.refitted(known), known, missing), users, items, sides.user_weights)
        self.inputs_ = sides.preprocessing
        self.known_sides_ = None

    def _network_recipe(self) -> Recipe:
        if self.model in ("auto", *FAMILIES):
            recipe = self._recipe("appnp", _AUTO, **_TRAINING)
        else:
            recipe = self._recipe(self.model, {}, **_TRAINING)
        idle = given(self, NetworkOptions).keys() & {"hidden", "dropout"}
        if idle and recipe.architecture.get("layers") == 1:
            raise InputError(
                f"This network has no hidden layer for {option(min(idle))} to change. "
                f"Set {option('layers')} to 2 or more."
            )
        return recipe

    def _read(self, g: Graph, x: Any, keys: list[str], relation: Relation) -> tuple[LinkModel, Graph, Evidence]:
        assert isinstance(self.model_, LinkModel)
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
            return self.model_, graph, self.model_.encoder.evidence(graph, features, space, history)

    def _state(self) -> dict[str, Any]:
        sides = {"bipartite": self.bipartite_, "known_sides": self.known_sides_ and self.known_sides_.state()}
        return ({"recommender": self.model_.state()} if self.recommends else self.model_.state()) | sides

    def _restore(self, state: Mapping[str, Any]) -> None:
        if "recommender" in state:
            self.model_ = Catalogue.from_state(state["recommender"])
        else:
            self.model_ = LinkModel.from_state(state, self._recipes())
        self.bipartite_ = state["bipartite"]
        self.known_sides_ = state["known_sides"] and KnownSides.from_state(state["known_sides"])
