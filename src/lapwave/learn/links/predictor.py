"""Link prediction with scikit-learn's habits."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from lapwave.data.features import Features
from lapwave.data.inputs import Inputs, as_array, frame_warnings
from lapwave.data.keys import node_keys
from lapwave.data.metrics import roc_auc
from lapwave.data.splits import Split
from lapwave.devices import choose_device, explaining_memory
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.candidates.contrast import Contrast, unit_rows
from lapwave.learn.candidates.network import NamedNetwork, seeded
from lapwave.learn.estimator import Estimator, deadline_after
from lapwave.learn.links.evidence import Evidence, cosines
from lapwave.learn.links.footprint import check_training
from lapwave.learn.links.neighbors import Neighbors, best_neighbors, check_top
from lapwave.learn.links.pairs import PairSpace, are_edges, checked_nodes, edges_of, unordered
from lapwave.learn.links.ranker import Ranker
from lapwave.learn.links.sides import KnownSides, across, likeliest_sides, nearly_bipartite
from lapwave.learn.links.splits import EdgeSplit, Examples, hold_out, split_edges
from lapwave.learn.links.task import judge_links
from lapwave.learn.recipes import Recipe, changed_recipe
from lapwave.learn.training import History, Patience, Until, Validation
from lapwave.sparse import SparseMatrix

_DIMENSIONS = 64
# One linear map and then PageRank. Hidden layers learn the training edges by heart, and rank others worse.
_AUTO = {"layers": 1, "dropout": 0.0, "input_dropout": 0.5, "degree": 4}
_CONTRAST = Contrast(walks=2, steps=1, negatives=8, power=0.0, sharpness=3.0)
_EPOCHS, _PATIENCE = 80, 15
# The share of the training edges that the network never sees, and the most of them that the ranker learns from.
_LESSON_SHARE, _MOST_LESSONS = 0.1, 8000
_MOST_WATCHED = 10_000
_PAIRS_AT_ONCE = 1 << 18
_FEW_TEST_EDGES = 100
_HELD = ("validation", "test")


class LinkPredictor(Estimator):
    """Predicts the links that a graph lacks.

    A graph network learns a vector for each node, so that linked nodes point the same way. A ranker then weighs a
    pair's cosine with the likeness of its features, the paths between its nodes and their degrees. The ranker learns
    from a tenth of the training edges that neither the network nor the counts have seen, so that to it they look
    as missing links will.

    Args:
        model: the network: "auto", or a name in `lapwave.learn.recipes.RECIPES`. `hidden`, `layers`, `dropout`,
            `learning_rate` and `epochs` change its recipe.
        time_limit: seconds after which the network's training stops at the end of an epoch.
        seed: seeds the split and the training.
        device: where the network runs: "cpu", "cuda" or "cuda:N". None is a GPU if PyTorch sees one.
        progress: show a progress bar on a terminal.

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

    def __init__(
        self,
        model: str = "auto",
        *,
        hidden: int | None = None,
        layers: int | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        time_limit: float | None = None,
        seed: int = 0,
        device: str | torch.device | None = None,
        progress: bool = False,
    ) -> None:
        self.model = model
        self.hidden = hidden
        self.layers = layers
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.time_limit = time_limit
        self.seed = seed
        self.device = device
        self.progress = progress

    def fit(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> Self:
        """Split the edges 85/5/10, learn from the first part, stop early on the second, and score on the third.

        Args:
            x: a row of features for each node, in any form that `NodeClassifier.fit` takes. With None, inputs come
                from the training edges.
            ids: a name for each node, by which a model without features knows it in a later graph. By default
                its number, so new nodes must come last.
        """
        deadline = deadline_after(self.time_limit)
        self._check_parameters("hidden", "layers", "learning_rate", "epochs")
        (name, recipe), device, keys = self._recipe(), choose_device(self.device), node_keys(g, ids)
        check_training(g, x, recipe.architecture)
        listed = g.num_edges
        g = nearly_bipartite(g)
        split = split_edges(g, seed=self.seed)
        space = PairSpace.of(g)
        rng = np.random.default_rng([self.seed, 1])
        links = len(np.unique(unordered(edges_of(split.train))))
        known, (lessons,) = hold_out(split.train, [math.ceil(_LESSON_SHARE * links)], rng)
        self.inputs_ = Inputs.fit(known, x, keys)
        self.bipartite_ = space.bipartite
        self.known_sides_ = KnownSides.of(g, keys, space.sides) if space.bipartite else None
        with explaining_memory(device), seeded(self.seed, device):
            graph, features = self.inputs_.transform(known, x, keys, device)
            self.rarity_ = None if self.inputs_.from_graph else _rarity(as_array(features))
            sizes = {"in_features": features.shape[1], "out_features": _DIMENSIONS}
            self.network_ = NamedNetwork.build(name, {**sizes, **recipe.architecture})
            history = self._fit_network(recipe, graph.to_undirected(), features, split.validation, rng, deadline)
            self.ranker_ = _fit_ranker(self._evidence(graph, features, space), lessons, split, g.directed, rng)
            evidence = self._evidence(*self.inputs_.transform(split.train, x, keys, device), space)

        self.split_, self.histories_ = split, {name: history}
        self.tables_ = self.source_ = None
        scores = self._judge(evidence, split)
        alone = history.validations[history.best_epoch].score
        self.summary_ = {
            "task": self.task,
            "model": f"{name} with path counts",
            **scores,
            "leaderboard": [
                {"model": model, "validation": score, "epochs": len(history.losses), "weight": weight}
                for model, score, weight in [(f"{name} with path counts", scores["validation"], 1), (name, alone, 0)]
            ],
            "warnings": [*frame_warnings(x), *_warnings(split, space, listed - g.num_edges)],
            "edges": {"train": split.train.num_edges, **{part: len(getattr(split, part).positive) for part in _HELD}},
            "bipartite": space.bipartite,
            "inputs_from_graph": self.inputs_.from_graph,
            "device": str(device),
        }
        return self

    def predict(
        self, g: Graph, x: Any = None, *, top: int = 10, nodes: Any = None, ids: Iterable[Any] | None = None
    ) -> Neighbors:
        """The `top` likeliest new neighbours of all nodes, or of those numbered in `nodes`, given all edges of `g`.

        None is linked to its node already, in either direction. The graph may differ from that in training.
        A model of two sides keeps to them, and leaves out any edge of `g` within a side: see `sides`.
        """
        keys = node_keys(g, ids)
        sources = np.arange(g.num_nodes) if nodes is None else checked_nodes(nodes, g.num_nodes, "nodes")
        check_top(top, len(sources))
        evidence = self._read(g, x, keys)[1]
        return best_neighbors(evidence, lambda pairs: self._log_odds(evidence, pairs), sources, top)

    def predict_proba(self, g: Graph, x: Any, pairs: Any, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """For each row of `(pairs, 2)` node numbers, the probability of a link, if `g` lacks one link in ten.

        Most pairs are unlinked, so most probabilities are tiny. An edge of `g` gets 1. A node paired with itself
        gets 0, and so do two nodes on one side of a bipartite graph, even if a stray edge joins them.
        """
        keys, wanted = node_keys(g, ids), checked_nodes(pairs, g.num_nodes, "pairs", 2)
        graph, evidence = self._read(g, x, keys)
        probabilities = expit(self._log_odds(evidence, wanted)) * evidence.space.allows(wanted)
        return np.where(are_edges(graph, wanted), 1.0, probabilities)

    def sides(self, g: Graph, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """For a model of two sides, such as users and items: 1 or −1 for each node, and 0 where that is unclear.

        Nodes of the training graph keep their sides, whatever stray edges `g` has. Other models give 0 everywhere.
        """
        check_is_fitted(self, "summary_")
        keys = node_keys(g, ids)
        if not self.bipartite_:
            return np.zeros(g.num_nodes, np.int8)
        return self.known_sides_.find(g, keys) if self.known_sides_ else likeliest_sides(g)

    def _recipe(self) -> tuple[str, Recipe]:
        name, changes = ("appnp", _AUTO) if self.model == "auto" else (self.model, {})
        given = self._given(["hidden", "layers", "dropout"])
        if (changes | given).get("layers") == 1 and (idle := sorted(given.keys() - {"layers"})):
            raise InputError(f"This network has no hidden layer for `{idle[0]}` to change. Set `layers` to 2 or more.")
        return name, changed_recipe(
            name, changes | given, {"epochs": _EPOCHS} | self._given(["learning_rate", "epochs"])
        )

    def _fit_network(
        self,
        recipe: Recipe,
        g: Graph,
        x: torch.Tensor | SparseMatrix,
        held_out: Examples,
        rng: np.random.Generator,
        deadline: float,
    ) -> History:
        module = self.network_.module.to(g.device)
        watched = Examples(*(rng.permutation(pairs)[:_MOST_WATCHED] for pairs in held_out))

        def validate() -> Validation:
            score = roc_auc(cosines(unit_rows(module, g, x), watched.pairs), watched.is_positive) or 0.0
            return Validation(1 - score, score)

        stopping = Until(Patience(_PATIENCE), deadline)
        return _CONTRAST.fit(module, recipe, g, x, rng, validate=validate, stopping=stopping, progress=self.progress)

    def _read(self, g: Graph, x: Any, keys: list[str]) -> tuple[Graph, Evidence]:
        check_is_fitted(self, "summary_")
        device = choose_device(self.device)
        g = g if self.inputs_.directed else g.to_undirected()
        g, space = across(g, self.sides(g, ids=keys))
        with explaining_memory(device):
            graph, features = self.inputs_.transform(g, x, keys, device)
            return graph, self._evidence(graph, features, space)

    def _evidence(self, g: Graph, x: torch.Tensor | SparseMatrix, space: PairSpace) -> Evidence:
        learnt = unit_rows(self.network_.module, g.to_undirected(), x)
        return Evidence(g, space, [learnt] if self.rarity_ is None else [learnt, normalize(as_array(x) * self.rarity_)])

    def _log_odds(self, evidence: Evidence, pairs: np.ndarray) -> np.ndarray:
        pieces = np.split(pairs, range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE))
        return np.concatenate([self.ranker_.log_odds(evidence.describe(piece)) for piece in pieces])

    def _judge(self, evidence: Evidence, split: EdgeSplit) -> dict[str, Any]:
        pairs = np.vstack([split.validation.pairs, split.test.pairs])
        is_edge = np.concatenate([split.validation.is_positive, split.test.is_positive])
        is_attached = evidence.degrees[pairs].all(axis=1)
        rows = Split(*np.split(np.arange(len(pairs)), [0, len(split.validation.pairs)]))
        described = evidence.describe(pairs)
        return judge_links(self.ranker_.log_odds(described), described.baselines, is_edge, is_attached, rows)

    def _state(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs_.state(),
            "network": self.network_.state(),
            "ranker": self.ranker_.state(),
            "rarity": self.rarity_,
            "bipartite": self.bipartite_,
            "known_sides": self.known_sides_ and vars(self.known_sides_),
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.inputs_, self.network_ = Inputs.from_state(state["inputs"]), NamedNetwork.from_state(state["network"])
        self.ranker_ = Ranker.from_state(state["ranker"])
        self.rarity_, self.bipartite_ = state["rarity"], state["bipartite"]
        self.known_sides_ = KnownSides(**known) if (known := state.get("known_sides")) else None


def _fit_ranker(
    evidence: Evidence, lessons: np.ndarray, split: EdgeSplit, directed: bool, rng: np.random.Generator
) -> Ranker:
    edges = rng.permutation(lessons)[:_MOST_LESSONS]
    rivals = evidence.rivals(len(edges), rng)
    # Held-out edges and held-out negatives are left out alike, so their absence does not tell them apart.
    taken = np.vstack([edges_of(split.train), split.validation.pairs, split.test.pairs])
    examples = Examples(edges, rivals[~np.isin(unordered(rivals), unordered(taken))])
    directions = 2 if directed and not evidence.space.one_way else 1
    missing = len(lessons) / (evidence.links.nnz // 2) / directions
    return Ranker.fit(evidence.describe(examples.pairs), examples.is_positive, missing)


def _rarity(x: Features) -> np.ndarray:
    """The inverse document frequency of each column: a rare feature in common says more."""
    return (1 + np.log((1 + x.shape[0]) / (1 + (x != 0).sum(axis=0)))).astype(np.float32)


def _warnings(split: EdgeSplit, space: PairSpace, strays: int) -> Iterator[str]:
    if strays:
        yield f"All but {strays:,} of the edges join two sides, such as users and items, so those were left out."
    if (count := len(split.test.positive)) < _FEW_TEST_EDGES:
        yield f"The test has only {count} of the edges, so its scores are rough."
    if space.bipartite and (count := int((space.sides == 0).sum())):
        yield f"No edge shows the side of {count:,} of the nodes, so they get no new neighbours and are no one's."
