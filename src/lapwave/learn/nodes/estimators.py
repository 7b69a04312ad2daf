"""Node classification and regression with scikit-learn's habits."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.learn.columns import user_columns
from lapwave.learn.devices import choose_device, explaining_memory
from lapwave.learn.estimator import Estimator, deadline_after
from lapwave.learn.inputs import Inputs, frame_warnings
from lapwave.learn.judging import judge, unscored
from lapwave.learn.keys import node_keys
from lapwave.learn.labels import Labels
from lapwave.learn.leaks import find_leaks
from lapwave.learn.network import seeded
from lapwave.learn.nodes.by_layers import goes_by_layers, predict_by_layers
from lapwave.learn.nodes.ensemble import Ensemble
from lapwave.learn.nodes.explanation import Explanation, explain_node
from lapwave.learn.nodes.fitting import Candidate, Problem
from lapwave.learn.nodes.footprint import CPU, Footprint
from lapwave.learn.nodes.memory import Memory
from lapwave.learn.nodes.sampled import plan_sampling
from lapwave.learn.nodes.summary import describe_members, distinct_names
from lapwave.learn.nodes.views import Views
from lapwave.learn.nodes.whole import WholeGraph
from lapwave.learn.recipes import changed_recipe
from lapwave.learn.splits import split_nodes
from lapwave.learn.targets import Classes, LabelSets, target_from_state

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
        deadline, device, keys = deadline_after(self.time_limit), choose_device(self.device), node_keys(g, ids)
        named, labels = self._named_candidate(), self._read_labels(y, g.num_nodes)
        parts = split_nodes(labels.strata, labels.known, split, self.seed)
        seen = np.concatenate([parts.train, parts.validation])
        target = labels.target(seen).led_by(self.metric)
        if not len(parts.validation):
            raise InputError("No class has two labelled nodes, so none can be held back. Label more nodes.")
        truth = target.encode(labels.values)
        sampling = plan_sampling(self.get_params(), named, Footprint.of(g, x, target.width), device)
        trainer = sampling or WholeGraph(named, self.epochs, self.time_limit, self.seed, self.progress)
        inputs = Inputs.fit(g, x, keys)
        has_features, searches = not inputs.from_graph, not named and not sampling
        with explaining_memory(device), seeded(self.seed, device):
            graph, features = inputs.transform(g, x, keys, CPU if sampling else device)
            memory = Memory.fit(graph, features, keys, parts.train, truth, has_features) if searches else None
            problem = Problem(Views(graph, features, keys, target, memory), _only(truth, seen), parts)
            members, ensemble, predictions = trainer.fit(problem, deadline)
            rivals = trainer.baselines(problem, has_features, deadline) if self.baselines else {}

        self.target_ = target.tuned(predictions[parts.validation], truth[parts.validation])
        self.inputs_, self.ensemble_, self.memory_ = inputs, ensemble, memory
        self.split_, self.predictions_, self.tables_, self.source_ = parts, predictions, None, None
        self.histories_ = {name: member.history for name, member in zip(distinct_names(members), members, strict=True)}
        self.summary_ = {
            "task": self.task,
            **describe_members(members, ensemble),
            **judge(predictions, rivals, truth, parts, self.target_),
            "warnings": [*frame_warnings(x), *find_leaks(x, problem.truth, parts, target), *unscored(labels, target)],
            "untrained_classes": labels.absent_from(parts.train),
            "inputs_from_graph": inputs.from_graph,
            "device": str(device),
            "sampling": sampling and sampling.summary(),
        }
        self.history_ = self.histories_[self.summary_["leaderboard"][0]["model"]]
        return self

    def predict(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """The prediction for each node. The graph may differ from that in training."""
        predictions = self.estimate(g, x, ids=ids)
        return self.target_.decide(predictions)

    def estimate(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """`(nodes, width)`: the probabilities of the classes, or the values of a quantity."""
        check_is_fitted(self)
        check_graph(g)
        device, size = choose_device(self.device), Footprint.of(g, x, self.target_.width)
        with explaining_memory(device), torch.no_grad():
            if goes_by_layers(self.ensemble_, bool(self.summary_.get("sampling")), size, device):
                return predict_by_layers(self.ensemble_, self.views(g, x, ids, CPU), device)
            return self.ensemble_.predict(self.views(g, x, ids)).numpy(force=True)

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

        `y` supplies the labels that are shown, and `feature_names` the names of a matrix's columns. `label` is the
        class or label to explain, by default the predicted one.
        """
        views, labels = self.views(g, x, ids), None if y is None else self._read_labels(y, g.num_nodes)
        columns = user_columns(self.inputs_, x, feature_names)
        with explaining_memory(views.graph.device):
            return explain_node(self.ensemble_, views, columns, node, labels, label, top)

    def views(
        self, g: Graph, x: Any = None, ids: Iterable[Any] | None = None, device: torch.device | None = None
    ) -> Views:
        """The graph and the inputs as the networks see them."""
        check_is_fitted(self)
        keys = node_keys(g, ids)
        graph, features = self.inputs_.transform(g, x, keys, device or choose_device(self.device))
        return Views(graph, features, keys, self.target_, self.memory_)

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

    def predict_proba(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """(nodes, classes) probabilities. The graph may differ from that in training."""
        return self.estimate(g, x, ids=ids)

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


def _only(truth: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The truth of these nodes, and zeros elsewhere: what is never handed on cannot leak."""
    kept = np.zeros_like(truth)
    kept[nodes] = truth[nodes]
    return kept
