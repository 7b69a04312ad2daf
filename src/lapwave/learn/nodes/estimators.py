"""Node classification and regression with scikit-learn's habits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from lapwave.data.columns import user_columns
from lapwave.data.dataset import Cases, Dataset, ReadIds
from lapwave.data.splits import checked_groups
from lapwave.data.times import checked_times
from lapwave.devices import CPU, choose_device, explaining_memory
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.learn.conventions import check_is_fitted
from lapwave.learn.evaluation.remarks import describe_score
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.footprint import Footprint
from lapwave.learn.nodes.explanation import Explanation, explain_node
from lapwave.learn.nodes.later import describe_memory, informed
from lapwave.learn.nodes.layerwise import LayerwiseViews, goes_by_layers
from lapwave.learn.nodes.memory import Memory
from lapwave.learn.nodes.serving.request import NodeModel, Request
from lapwave.learn.nodes.serving.server import server_of
from lapwave.learn.nodes.task import NodeTask
from lapwave.learn.nodes.views import Views
from lapwave.learn.options import NetworkOptions, SamplingOptions, TrainingOptions, given, with_options
from lapwave.learn.recipes import Recipe
from lapwave.learn.supervised import Classifier, Regressor, SupervisedEstimator
from lapwave.notes import note

Ids = Iterable[Any] | None


@with_options
class NodeEstimator(SamplingOptions, SupervisedEstimator):
    """Predicts something of each node from its features and its neighbours'.

    `lapwave.learn.options` describes the arguments. Options of the network beside `model="auto"` describe a "gcn".
    With sampling, "auto" is one GraphSAGE, and the only baseline is a perceptron.

    Attributes:
        memory_: what is remembered of the training graph.
    """

    def fit(
        self, g: Graph, x: Any, y: Any, *, split: Any = None, times: Any = None, groups: Any = None, ids: Ids = None
    ) -> Self:
        """Train on the training nodes, choose on the validation nodes, and score on the test nodes.

        Args:
            x: a row for each node: an array, a tensor, a sparse matrix, a pandas or Polars frame, or a tuple of these.
                It is scaled and its gaps are imputed. With None, inputs come from the graph.
            y: the target of each node, with None or NaN where it is unknown.
            split: "train", "validation", "test" or None for each node, or a tuple of three masks or arrays
                of node numbers. By default the labelled nodes are cut 60/20/20.
            times: a date or a number for each node. The latest are then the test's, and no node hears from a later one.
            groups: a name for each node. Those with one name stay in one part of the split.
            ids: a name for each node, by which the model knows it in a later graph. By default its number,
                so new nodes must come last.
        """
        return self.fit_dataset(_dataset(g, x, ids, y, times, split, groups))

    def predict(
        self, g: Graph, x: Any = None, *, nodes: Any = None, y: Any = None, times: Any = None, ids: Ids = None
    ) -> np.ndarray:
        """The prediction for each node. The graph may differ from that in training.

        With `nodes`, it gives only their rows of that result, and where it can reads only their neighbourhoods. They
        are some of the `ids` if those are given, and otherwise numbers; or a mask.

        Labels in `y` replace those that a search remembers, and serve the nodes that have none. The nodes that have
        one are predicted without `y`.
        """
        predictions = self.estimate(g, x, nodes=nodes, y=y, times=times, ids=ids)
        return self.target_.decide(predictions)

    def estimate(
        self, g: Graph, x: Any = None, *, nodes: Any = None, y: Any = None, times: Any = None, ids: Ids = None
    ) -> np.ndarray:
        """`(nodes, width)`: the probabilities of the classes, or the values of a quantity."""
        if nodes is None:
            return np.asarray(self.estimate_dataset(_dataset(g, x, ids, y, times)))
        check_is_fitted(self)
        check_graph(g)
        model = NodeModel(self.ensemble_, self.inputs_, self.target_, self.memory_, self.held_out_)
        request = Request.of(g, x, y, _times(ids, times), ids, choose_device(self.device))
        with explaining_memory(request.device), torch.no_grad():
            return server_of(self, model).estimate(request, nodes, self.estimate)

    def score(self, g: Graph, x: Any, y: Any, *, times: Any = None, ids: Ids = None) -> float:
        """The accuracy, or R², on the nodes that `y` labels. `y` is no input."""
        return self._score(self.estimate(g, x, times=times, ids=ids), y)

    def explain(
        self,
        g: Graph,
        x: Any,
        node: Any,
        *,
        y: Any = None,
        times: Any = None,
        ids: Ids = None,
        feature_names: Sequence[str] | None = None,
        label: Any = None,
        top: int = 5,
    ) -> Explanation:
        """The `top` neighbours and columns behind the prediction for `node`, which is one of `ids` or a number.

        `y` is as in `predict`, and supplies the labels that are shown. `feature_names` are the names of a matrix's
        columns. `label` is the class or label to explain, by default the predicted one.
        """
        views = self.views(g, x, ids, times)
        ensemble = self.ensemble_
        labels = self._labels_if_any(y, g.num_nodes)
        with explaining_memory(views.device):
            if labels and str(node) in views.ids and not labels.known[views.ids.index(str(node))]:
                with torch.no_grad():
                    ensemble, views = informed(ensemble, views, labels) or (ensemble, views)
            return explain_node(ensemble, views, user_columns(self.inputs_, x, feature_names), node, labels, label, top)

    def views(self, g: Graph, x: Any = None, ids: Ids = None, times: Any = None) -> Views:
        """The graph and the inputs as the networks see them."""
        check_is_fitted(self)
        return Views(*self._encoded(_dataset(g, x, ids, None, times), choose_device(self.device)))

    def _encoded(self, data: Dataset, device: torch.device) -> tuple[Any, ...]:
        graph, features = self.inputs_.transform(data.graph, data.features, data.ids, device, data.cases.times)
        return graph, features, data.ids, self.target_, self.memory_, self.inputs_.is_forward

    def _fit(self, data: Dataset, device: torch.device, summary: Summary) -> None:
        named = self._named_recipe()
        task = NodeTask(data, self._labels(data.cases.labels, data.graph.num_nodes), self, device, named)
        views = self._solve(task, summary).inputs
        self.inputs_ = task.preprocessing
        self.memory_ = views.memory if named is None or self.ensemble_.familiar_blend else None
        summary["nodes"] = task.split.sizes
        summary["inputs_from_graph"] = not task.has_features
        if task.sampled:
            summary["sampling"] = task.sampled.summary()
            summary["batch_size"] = task.sampled.batch_size

    def _estimate(self, data: Dataset, device: torch.device) -> np.ndarray:
        size = Footprint.of(data.graph, data.features, self.target_.width)
        if goes_by_layers(self.ensemble_, bool(self.summary_["sampling"]), size, device):
            views: Views = LayerwiseViews(*self._encoded(data, CPU), worker=device)
        else:
            views = Views(*self._encoded(data, device))
        predictions, held_out = self._predictions(views)
        note(*describe_memory(self.ensemble_, views))
        if labels := self._labels_if_any(data.cases.labels, len(predictions)):
            if served := informed(self.ensemble_, views, labels):
                ensemble, labelled = served
                predictions[~labels.known] = labelled.predict(ensemble)[~labels.known]
            can_tell = self.memory_ and self.memory_.edges.size  # Nodes are known again by their edges.
            trained_on = np.setdiff1d(views.recollection.known.nodes, held_out) if can_tell else None
            note(*describe_score(self.target_, predictions, labels, trained_on))
        return predictions

    def _named_recipe(self) -> Recipe | None:
        """The one network that the options describe, or None for a search."""
        if self.model != "auto":
            return self._recipe(self.model)
        is_described = given(self, NetworkOptions) or given(self, TrainingOptions).keys() - {"epochs"}
        return self._recipe("gcn") if is_described else None

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"memory": self.memory_ and self.memory_.state()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self.memory_ = state["memory"] and Memory.from_state(state["memory"])


def _times(ids: Ids, times: Any) -> Any:
    return ids.times if times is None and isinstance(ids, ReadIds) else times


def _dataset(g: Graph, x: Any, ids: Ids, y: Any, times: Any, split: Any = None, groups: Any = None) -> Dataset:
    data = Dataset.of(g, x, ids)
    if isinstance(ids, ReadIds):
        groups = ids.groups if groups is None else groups
    times = checked_times(_times(ids, times), g.num_nodes, "node")
    return replace(data, cases=Cases(labels=y, split=split, groups=checked_groups(groups, g.num_nodes), times=times))


class NodeClassifier(Classifier, NodeEstimator):
    """Predicts a class for each node, or a set of labels. `NodeEstimator` and `Classifier` say more.

    >>> import lapwave as lw
    >>> triangles = lw.Graph.from_edges([0, 1, 2, 3, 4, 5], [1, 2, 0, 4, 5, 3])
    >>> y = ["a", "a", None, "b", "b", None]
    >>> NodeClassifier("gcn").fit(triangles, None, y, split=([0, 3], [1, 4], [])).predict(triangles).tolist()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """

    task = "node_classification"

    def predict_proba(
        self, g: Graph, x: Any = None, *, nodes: Any = None, y: Any = None, times: Any = None, ids: Ids = None
    ) -> np.ndarray:
        """`(nodes, classes)` probabilities, with the arguments of `predict`."""
        return self.estimate(g, x, nodes=nodes, y=y, times=times, ids=ids)


class NodeRegressor(Regressor, NodeEstimator):
    """Predicts a number for each node. `y` is NaN where it is unknown. `NodeEstimator` says more.

    >>> import lapwave as lw
    >>> ring, height = lw.graph.ring(60), np.sin(np.arange(60) * np.pi / 30)
    >>> NodeRegressor("gcn", baselines=False).fit(ring, None, height).summary_["test"] > 0.9
    True
    """

    task = "node_regression"
