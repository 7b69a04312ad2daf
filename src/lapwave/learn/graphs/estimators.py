"""Classification and regression of whole graphs with scikit-learn's habits."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from lapwave.data.inputs import Inputs
from lapwave.data.labels import Labels
from lapwave.data.splits import Split, split_nodes
from lapwave.data.targets import Classes, LabelSets, target_from_state
from lapwave.devices import choose_device, explaining_memory
from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.graph.batch import as_batch
from lapwave.kernels.clock import working_time
from lapwave.learn.candidates.network import seeded
from lapwave.learn.estimator import Estimator, deadline_after
from lapwave.learn.evaluation.judging import NO_EDGES, blanked, judge, unscored
from lapwave.learn.graphs.baselines import without_edges
from lapwave.learn.graphs.collection import Collection, fit_inputs, node_blocks
from lapwave.learn.graphs.id_columns import without_ids
from lapwave.learn.graphs.networks import Plan, Problem, choose_members, fit_members, mean_prediction
from lapwave.learn.graphs.recipes import NamedGraphNetwork, choose_recipes
from lapwave.learn.graphs.task import describe_members, leaks

_SIZES = ("hidden", "layers", "heads", "degree")
_STYLES = ("dropout", "readouts", "norm", "residual", "drop_edge", "jumping_knowledge", "aggregator")


class GraphEstimator(Estimator):
    """Predicts something of each of many graphs. A graph's prediction does not depend on the others given with it.

    Args:
        model: "auto" trains "gin", "sage" and "gcn", and averages those that do well on the validation graphs.
            These or "gat", "gatv2", "chebnet" and "mlp" may be named alone. The options from `hidden` to `weight_decay`
            change each network that is trained; `lapwave.models.GraphNetwork` and `Network` explain them.
        epochs, batch_size: the length of each network's training, and the graphs in a step. By default they follow
            from the number and sizes of the graphs.
        metric: the score that leads the summary, such as "accuracy". By default one that suits the target.
        time_limit: the seconds that the networks share, those of the baseline too. Each shortens its schedule to fit.
        baselines: also score the best of some models that see no edges, the same networks among them, and say
            whether the edges helped.
        seed: seeds the split, the first weights and the batches.
        device: "cpu", "cuda" or "cuda:N". None is a GPU if PyTorch sees one.
        progress: show a progress bar on a terminal.

    Attributes:
        summary_: the scores on validation and test graphs, and how they came about.
        target_, inputs_, networks_: the target, the preprocessing, and the networks that are averaged.
        split_, histories_: the graphs of each part and the curves of training. They are not saved.
    """

    def __init__(
        self,
        model: str = "auto",
        *,
        hidden: int | None = None,
        layers: int | None = None,
        heads: int | None = None,
        degree: int | None = None,
        dropout: float | None = None,
        readouts: str | Sequence[str] | None = None,
        norm: str | None = None,
        residual: bool | str | None = None,
        drop_edge: float | None = None,
        jumping_knowledge: str | None = None,
        aggregator: str | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        metric: str | None = None,
        time_limit: float | None = None,
        baselines: bool = True,
        seed: int = 0,
        device: str | torch.device | None = None,
        progress: bool = False,
    ) -> None:
        self.model = model
        self.hidden, self.layers, self.heads, self.degree = hidden, layers, heads, degree
        self.dropout, self.readouts, self.norm, self.residual = dropout, readouts, norm, residual
        self.drop_edge, self.jumping_knowledge, self.aggregator = drop_edge, jumping_knowledge, aggregator
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.epochs, self.batch_size = epochs, batch_size
        self.metric, self.time_limit, self.baselines = metric, time_limit, baselines
        self.seed, self.device, self.progress = seed, device, progress

    def fit(self, graphs: Graph | Iterable[Graph], xs: Any, y: Any, *, split: Any = None) -> Self:
        """Train on the training graphs, choose on the validation graphs, and score on the test graphs.

        Args:
            graphs: a list of graphs, or a `GraphBatch`.
            xs: the nodes' features: a list with an array, tensor, sparse matrix or frame for each graph, or one with
                a row for each node of all graphs. A tuple joins several such. They are scaled and their gaps are
                imputed. Each node's degree is added, and with None it is the only input.
            y: the target of each graph, with None or NaN where it is unknown.
            split: "train", "validation", "test" or None for each graph, or a tuple of three masks or arrays of
                graph numbers. By default the labelled graphs are cut 60/20/20.
        """
        deadline = deadline_after(self.time_limit)
        self._check_parameters("hidden", "layers", "learning_rate", "epochs", "batch_size")
        recipes = choose_recipes(
            self.model, self._given(_SIZES + _STYLES), self._given(["learning_rate", "weight_decay"])
        )
        batch = as_batch(graphs)
        device = choose_device(self.device)
        blocks, warnings = without_ids(batch, node_blocks(batch, xs))
        labels = self._read_labels(y, batch.num_graphs)
        parts = _split(labels, split, self.seed)
        target = labels.target(np.concatenate([parts.train, parts.validation])).led_by(self.metric)
        truth = target.encode(labels.values)
        inputs = fit_inputs(batch, blocks, parts.train)
        plan = Plan.of(batch.sizes.numpy(force=True)[parts.train], self.batch_size, self.epochs)
        # With neither edges nor features, a network could only count nodes, as the simpler baselines do.
        rival_recipes = recipes if self.baselines and blocks else {}
        # The comparison is fair only if the networks without edges get as much time.
        own_deadline = (working_time() + deadline) / 2 if rival_recipes else deadline
        with explaining_memory(device), seeded(self.seed, device):
            collection = Collection.encode(batch, blocks, inputs, device)
            problem = Problem(collection, target, torch.from_numpy(blanked(truth, parts)).to(device), parts, plan)
            members = fit_members(recipes, problem, own_deadline, self.progress)
            chosen = choose_members(members, problem)
            networks = [member.network for member in chosen]
            predictions = mean_prediction(networks, collection, target)
            rivals = {}
            if self.baselines:
                bare = replace(problem, collection=Collection.encode(_edgeless(batch), blocks, inputs, device))
                trained = dict(islice(rival_recipes.items(), len(members)))
                with suppress(KeyboardInterrupt):  # The model is ready, and worth more than its comparison.
                    rivals[NO_EDGES] = without_edges(bare, trained, self.seed, deadline, self.progress)

        self.target_ = target.tuned(predictions[parts.validation], truth[parts.validation])
        self.inputs_ = inputs
        self.networks_ = networks
        self.split_ = parts
        self.histories_ = {member.network.model: member.history for member in members}
        self.tables_ = self.source_ = None
        self.summary_ = {
            "task": self.task,
            **describe_members(members, chosen, problem),
            **judge(predictions, rivals, truth, parts, self.target_, "graph"),
            "warnings": [
                *warnings,
                *labels.warnings,
                *leaks(batch, blocks, problem),
                *unscored(labels, target, "graph"),
            ],
            "untrained_classes": labels.absent_from(parts.train),
            "device": str(device),
        }
        return self

    def predict(self, graphs: Graph | Iterable[Graph], xs: Any = None) -> np.ndarray:
        """The prediction for each graph."""
        predictions = self.estimate(graphs, xs)
        return self.target_.decide(predictions)

    def estimate(self, graphs: Graph | Iterable[Graph], xs: Any = None) -> np.ndarray:
        """`(graphs, width)`: the probabilities of the classes, or the values of a quantity."""
        check_is_fitted(self)
        batch, device = as_batch(graphs), choose_device(self.device)
        with explaining_memory(device):
            collection = Collection.encode(batch, node_blocks(batch, xs), self.inputs_, device)
            return mean_prediction(self.networks_, collection, self.target_)

    def _read_labels(self, y: Any, count: int) -> Labels:
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        networks = [network.state() for network in self.networks_]
        return {"target": self.target_.state(), "inputs": self.inputs_.state(), "networks": networks}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.networks_ = [NamedGraphNetwork.from_state(network) for network in state["networks"]]
        self.target_, self.inputs_ = target_from_state(state["target"]), Inputs.from_state(state["inputs"])


class GraphClassifier(GraphEstimator):
    """Predicts a class for each graph, or a set of labels. `GraphEstimator` describes the arguments.

    `y` holds a class for each graph: None, NaN, "" and the number −1 mean unlabelled, except that labels of only −1
    and 1 are two classes. For several labels a graph, it is an array or a frame with a 0/1 column for each label.

    >>> from lapwave.graph import path, ring
    >>> graphs, y = [make(n) for n in range(4, 24) for make in (path, ring)], ["path", "ring"] * 20
    >>> GraphClassifier("gin", layers=1, epochs=40).fit(graphs, None, y).predict([ring(9), path(9)]).tolist()
    ['ring', 'path']
    """

    task = "graph_classification"

    @property
    def classes_(self) -> np.ndarray:
        """The sorted classes, or the labels: the columns of `predict_proba`."""
        assert isinstance(self.target_, Classes | LabelSets)
        return np.array(self.target_.names)

    def predict_proba(self, graphs: Graph | Iterable[Graph], xs: Any = None) -> np.ndarray:
        """(graphs, classes) probabilities."""
        return self.estimate(graphs, xs)

    def _read_labels(self, y: Any, count: int) -> Labels:
        return Labels.of_classes(y, count, "graph")


class GraphRegressor(GraphEstimator):
    """Predicts a number for each graph. `y` is NaN where it is unknown. `GraphEstimator` describes the arguments.

    >>> from lapwave.graph import path
    >>> paths, edges = [path(n) for n in range(2, 42)], range(1, 41)
    >>> GraphRegressor("gin", layers=1, epochs=40).fit(paths, None, edges).summary_["test"] > 0.9
    True
    """

    task = "graph_regression"

    def _read_labels(self, y: Any, count: int) -> Labels:
        return Labels.of_quantity(y, count, "graph")


def _split(labels: Labels, given: Any, seed: int) -> Split:
    parts = split_nodes(labels.strata, labels.known, given, seed, unit="graph")
    if len(parts.train) < 2 or not len(parts.validation):
        raise InputError("Training takes two labelled graphs, and validation one more. Label more graphs of each kind.")
    return parts


def _edgeless(graphs: GraphBatch) -> GraphBatch:
    nodes_alone = Graph.from_edges([], [], num_nodes=graphs.num_nodes, directed=graphs.directed)
    return GraphBatch.from_sizes(nodes_alone, graphs.sizes.cpu())
