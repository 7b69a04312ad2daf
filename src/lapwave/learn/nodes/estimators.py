"""Node classification and regression with scikit-learn's habits."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from lapwave.data.columns import user_columns
from lapwave.data.copies import describe_copies, find_copies, without_copies
from lapwave.data.inputs import Inputs, as_array, frame_warnings
from lapwave.data.keys import node_keys
from lapwave.data.labels import Labels, NoLabelsError
from lapwave.data.splits import Split, split_nodes
from lapwave.data.targets import Classes, LabelSets, Target, target_from_state
from lapwave.devices import choose_device, explaining_memory
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.learn.candidates.network import seeded
from lapwave.learn.estimator import Estimator, deadline_after
from lapwave.learn.evaluation.judging import blanked, judge, unscored
from lapwave.learn.evaluation.leaderboard import describe_members, distinct_names
from lapwave.learn.evaluation.leaks import find_leaks
from lapwave.learn.footprint import CPU, Footprint
from lapwave.learn.nodes.explanation import Explanation, explain_node
from lapwave.learn.nodes.later import describe_memory, describe_score, encode_later, informed
from lapwave.learn.nodes.layerwise import goes_by_layers, predict_by_layers
from lapwave.learn.nodes.memory import Known, Memory
from lapwave.learn.nodes.networks import Candidate, Problem
from lapwave.learn.nodes.sampled import plan_sampling
from lapwave.learn.nodes.task import WholeGraph
from lapwave.learn.nodes.views import Views
from lapwave.learn.recipes import changed_recipe
from lapwave.learn.selection.ensemble import Ensemble

_ARCHITECTURE = [
    "hidden",
    "layers",
    "dropout",
    "residual",
    "norm",
    "drop_edge",
    "jumping_knowledge",
    "aggregator",
    "heads",
    "degree",
]


class NodeEstimator(Estimator):
    """Predicts something of each node from its features and its neighbours'.

    Args:
        model: "auto" searches over networks on the validation nodes and blends the best. A name in
            `lapwave.learn.recipes.RECIPES` trains that one network. The options from `hidden` to `weight_decay`
            change its recipe; beside "auto" they describe a "gcn". `lapwave.models.Network` explains them.
        epochs: the most epochs for any network.
        metric: the score that leads the summary, such as "macro_f1". By default one that suits the target.
        time_limit: the seconds that training may take. The search is planned to fit them, and stops with the best
            so far if it runs late. By default it is sized from the data.
        baselines: also score simpler methods, and say whether the graph helped.
        batch_size: train on sampled neighbourhoods of this many nodes. By default only if memory requires it.
            Then "auto" is one GraphSAGE, and the only baseline is a perceptron.
        fanout: train on samples with at most this many neighbours of a node in each layer.
        checkpoint, resume: a folder for checkpoints of sampled training, and whether to go on from the one there.
        seed: seeds the split, the first weights and dropout.
        device: "cpu", "cuda" or "cuda:N". None is a GPU if PyTorch sees one.
        progress: show a progress bar on a terminal.

    Attributes:
        summary_: the scores on validation and test nodes, and how they came about.
        target_, inputs_, ensemble_, memory_: the target, the preprocessing, the networks, and what is
            remembered of the training graph.
        split_, predictions_, histories_, history_: the nodes of each part, `estimate` for the training graph, and
            the curves of training of each network and of the weightiest. They are not saved.
    """

    def __init__(
        self,
        model: str = "auto",
        *,
        hidden: int | None = None,
        layers: int | None = None,
        dropout: float | None = None,
        residual: bool | str | None = None,
        norm: str | None = None,
        drop_edge: float | None = None,
        jumping_knowledge: str | None = None,
        aggregator: str | None = None,
        heads: int | None = None,
        degree: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        epochs: int | None = None,
        metric: str | None = None,
        time_limit: float | None = None,
        baselines: bool = True,
        batch_size: int | None = None,
        fanout: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        seed: int = 0,
        device: str | torch.device | None = None,
        progress: bool = False,
    ) -> None:
        self.model = model
        self.hidden = hidden
        self.layers = layers
        self.dropout = dropout
        self.residual = residual
        self.norm = norm
        self.drop_edge = drop_edge
        self.jumping_knowledge = jumping_knowledge
        self.aggregator = aggregator
        self.heads = heads
        self.degree = degree
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.epochs = epochs
        self.metric = metric
        self.time_limit = time_limit
        self.baselines = baselines
        self.batch_size = batch_size
        self.fanout = fanout
        self.checkpoint = checkpoint
        self.resume = resume
        self.seed = seed
        self.device = device
        self.progress = progress

    def fit(self, g: Graph, x: Any, y: Any, *, split: Any = None, ids: Iterable[Any] | None = None) -> Self:
        """Train on the training nodes, choose on the validation nodes, and score on the test nodes.

        Ctrl-C ends the training, and keeps the best so far.

        Args:
            x: a row for each node: an array, a tensor, a sparse matrix, a pandas or Polars frame, or a tuple of these.
                It is scaled and its gaps are imputed. With None, inputs come from the graph.
            y: the target of each node, with None or NaN where it is unknown.
            split: "train", "validation", "test" or None for each node, or a tuple of three masks or arrays
                of node numbers. By default the labelled nodes are cut 60/20/20.
            ids: a name for each node, by which the model knows it in a later graph. By default its number,
                so new nodes must come last.
        """
        self._check_parameters("hidden", "layers", "learning_rate", "epochs", "batch_size", "fanout")
        deadline = deadline_after(self.time_limit)
        device = choose_device(self.device)
        keys = node_keys(g, ids)
        named = self._named_candidate()
        labels = self._read_labels(y, g.num_nodes)
        parts, target = self._divide(labels, split)
        sampling = plan_sampling(self.get_params(), named, Footprint.of(g, x, target.width), device)
        trainer = sampling or WholeGraph(named, self.epochs, self.time_limit, self.seed, self.progress)
        inputs = Inputs.fit(g, x, keys)
        has_features = not inputs.from_graph
        with explaining_memory(device), seeded(self.seed, device):
            graph, features = inputs.transform(g, x, keys, CPU if sampling else device)
            originals = np.arange(g.num_nodes)
            if has_features:
                originals = find_copies(as_array(features), np.flatnonzero(labels.known))
                parts, target = self._divide(labels, split, originals)
            truth = target.encode(labels.values)
            memory = None
            # Under a time limit, label propagation may have to stand in for a named network.
            if not sampling and (not named or self.time_limit is not None):
                training = Known(parts.train, truth[parts.train])
                labelled = int(labels.known.sum())
                memory = Memory.fit(
                    graph, features, keys, training, labelled, has_features=has_features, with_position=not named
                )
            views = Views(graph, features, keys, target, memory)
            problem = Problem(views, blanked(truth, parts), parts, has_features)
            members, ensemble, predictions = trainer.fit(problem, deadline)
            rivals = trainer.baselines(problem, deadline) if self.baselines else {}
        if named and not ensemble.familiar_blend:
            memory = None

        self.target_ = target.tuned(predictions[parts.validation], truth[parts.validation])
        self.inputs_, self.ensemble_, self.memory_ = inputs, ensemble, memory
        self.split_, self.predictions_, self.tables_, self.source_ = parts, predictions, None, None
        self.histories_ = {name: member.history for name, member in zip(distinct_names(members), members, strict=True)}
        self.summary_ = {
            "task": self.task,
            **describe_members(members, ensemble, problem, predictions),
            **judge(predictions, rivals, truth, parts, self.target_),
            "warnings": [
                *frame_warnings(x),
                *labels.warnings,
                *find_leaks(x, problem.truth, without_copies(originals, parts), target),
                *describe_copies(originals, parts),
                *unscored(labels, target),
            ],
            "untrained_classes": labels.absent_from(parts.train),
            "inputs_from_graph": inputs.from_graph,
            "device": str(device),
            "sampling": sampling and sampling.summary(),
        }
        self.history_ = self.histories_[self.summary_["leaderboard"][0]["model"]]
        return self

    def predict(self, g: Graph, x: Any = None, *, y: Any = None, ids: Iterable[Any] | None = None) -> np.ndarray:
        """The prediction for each node. The graph may differ from that in training.

        Labels in `y` replace those that a search remembers, and serve the nodes that have none. The nodes that have
        one are predicted without `y`.
        """
        predictions = self.estimate(g, x, y=y, ids=ids)
        return self.target_.decide(predictions)

    def estimate(self, g: Graph, x: Any = None, *, y: Any = None, ids: Iterable[Any] | None = None) -> np.ndarray:
        """`(nodes, width)`: the probabilities of the classes, or the values of a quantity."""
        return self._estimate(g, x, y, ids)[0]

    def estimate_with_notes(
        self, g: Graph, x: Any = None, *, y: Any = None, ids: Iterable[Any] | None = None
    ) -> tuple[np.ndarray, list[str]]:
        """`estimate`, with sentences on how far memory still holds and on the score for the labels in `y`."""
        predictions, views, later = self._estimate(g, x, y, ids)
        notes = list(describe_memory(self.ensemble_, views))
        if later is not None:
            notes += describe_score(predictions, later, views)
        return predictions, notes

    def score(self, g: Graph, x: Any, y: Any, *, ids: Iterable[Any] | None = None) -> float | None:
        """The leading score on the nodes that `y` labels, or None if it is undefined. `y` is no input."""
        predictions = self.estimate(g, x, ids=ids)
        nodes, truth = encode_later(self._read_labels(y, g.num_nodes), self.target_)
        return self.target_.score(predictions[nodes], truth)

    def explain(
        self,
        g: Graph,
        x: Any,
        node: Any,
        *,
        y: Any = None,
        ids: Iterable[Any] | None = None,
        feature_names: Sequence[str] | None = None,
        label: Any = None,
        top: int = 5,
    ) -> Explanation:
        """The `top` neighbours and columns behind the prediction for `node`, which is one of `ids` or a number.

        `y` is as in `predict`, and supplies the labels that are shown; `feature_names` are the names of a
        matrix's columns. `label` is the class or label to explain, by default the predicted one.
        """
        views = self.views(g, x, ids)
        ensemble = self.ensemble_
        labels = self._later_labels(y, g.num_nodes)
        columns = user_columns(self.inputs_, x, feature_names)
        with explaining_memory(views.graph.device):
            if labels and str(node) in views.ids and not labels.known[views.ids.index(str(node))]:
                with torch.no_grad():
                    ensemble, views = informed(ensemble, views, encode_later(labels, self.target_)) or (ensemble, views)
            return explain_node(ensemble, views, columns, node, labels, label, top)

    def views(
        self, g: Graph, x: Any = None, ids: Iterable[Any] | None = None, device: torch.device | None = None
    ) -> Views:
        """The graph and the inputs as the networks see them."""
        check_is_fitted(self)
        keys = node_keys(g, ids)
        graph, features = self.inputs_.transform(g, x, keys, device or choose_device(self.device))
        return Views(graph, features, keys, self.target_, self.memory_)

    def _estimate(self, g: Graph, x: Any, y: Any, ids: Iterable[Any] | None) -> tuple[np.ndarray, Views, Known | None]:
        check_is_fitted(self)
        check_graph(g)
        device = choose_device(self.device)
        labels = self._later_labels(y, g.num_nodes)
        later = labels and encode_later(labels, self.target_)
        size = Footprint.of(g, x, self.target_.width)
        with explaining_memory(device), torch.no_grad():
            if goes_by_layers(self.ensemble_, bool(self.summary_.get("sampling")), size, device):
                views = self.views(g, x, ids, CPU)
                return predict_by_layers(self.ensemble_, views, device), views, later
            views = self.views(g, x, ids)
            predictions = self.ensemble_.predict(views).numpy(force=True)
            if labels and later and (served := informed(self.ensemble_, views, later)):
                ensemble, labelled = served
                predictions[~labels.known] = ensemble.predict(labelled).numpy(force=True)[~labels.known]
        return predictions, views, later

    def _divide(self, labels: Labels, split: Any, originals: np.ndarray | None = None) -> tuple[Split, Target]:
        parts = split_nodes(labels.strata, labels.known, split, self.seed, originals=originals)
        target = labels.target(np.concatenate([parts.train, parts.validation])).led_by(self.metric)
        if not len(parts.validation):
            raise InputError("No class has two labelled nodes, so none can be held back. Label more nodes.")
        return parts, target

    def _later_labels(self, y: Any, count: int) -> Labels | None:
        try:
            return None if y is None else self._read_labels(y, count)
        except NoLabelsError:
            return None

    def _read_labels(self, y: Any, count: int) -> Labels:
        raise NotImplementedError

    def _named_candidate(self) -> Candidate | None:
        """The one network that the parameters describe, or None for a search."""
        architecture, training = self._given(_ARCHITECTURE), self._given(["learning_rate", "weight_decay"])
        if self.model == "auto" and not architecture and not training:
            return None
        name = "gcn" if self.model == "auto" else self.model
        return Candidate(name, changed_recipe(name, architecture, training | self._given(["epochs"])))

    def _state(self) -> dict[str, Any]:
        return {
            "target": self.target_.state(),
            "inputs": self.inputs_.state(),
            "ensemble": self.ensemble_.state(),
            "memory": self.memory_ and self.memory_.state(),
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.target_, self.inputs_ = target_from_state(state["target"]), Inputs.from_state(state["inputs"])
        self.ensemble_ = Ensemble.from_state(state["ensemble"])
        self.memory_ = state["memory"] and Memory(**state["memory"])


class NodeClassifier(NodeEstimator):
    """Predicts a class for each node, or a set of labels. `NodeEstimator` describes the arguments.

    `y` holds a class for each node: None, NaN, "" and the number −1 mean unlabelled, except that labels of only −1
    and 1 are two classes. For several labels a node, it is an array or a frame with a 0/1 column for each label.
    A frame's column that is 1 at no training or validation node is left out; `classes_` names the others.

    >>> triangles = Graph.from_edges([0, 1, 2, 3, 4, 5], [1, 2, 0, 4, 5, 3])
    >>> y = ["a", "a", None, "b", "b", None]
    >>> NodeClassifier("gcn").fit(triangles, None, y, split=([0, 3], [1, 4], [])).predict(triangles).tolist()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """

    task = "node_classification"

    @property
    def classes_(self) -> np.ndarray:
        """The classes or labels, in the order of the columns of `predict_proba`."""
        assert isinstance(self.target_, Classes | LabelSets)
        return np.array(self.target_.names)

    def predict_proba(self, g: Graph, x: Any = None, *, y: Any = None, ids: Iterable[Any] | None = None) -> np.ndarray:
        """(nodes, classes) probabilities. The graph may differ from that in training, and `y` is as in `predict`."""
        return self.estimate(g, x, y=y, ids=ids)

    def _read_labels(self, y: Any, count: int) -> Labels:
        return Labels.of_classes(y, count)


class NodeRegressor(NodeEstimator):
    """Predicts a number for each node. `y` is NaN where it is unknown. `NodeEstimator` describes the arguments.

    >>> import lapwave as lw
    >>> ring, height = lw.graph.ring(60), np.sin(np.arange(60) * np.pi / 30)
    >>> NodeRegressor("gcn", baselines=False).fit(ring, None, height).summary_["test"] > 0.9
    True
    """

    task = "node_regression"

    def _read_labels(self, y: Any, count: int) -> Labels:
        return Labels.of_quantity(y, count)
