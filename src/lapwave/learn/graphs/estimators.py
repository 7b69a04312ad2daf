"""Classification and regression of whole graphs with scikit-learn's habits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from lapwave.data.dataset import EDGE, Cases, Dataset, Relation
from lapwave.data.inputs import Inputs
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.batch import as_batch
from lapwave.learn.conventions import check_is_fitted
from lapwave.learn.evaluation.remarks import describe_score
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.graphs.collection import Collection, node_blocks
from lapwave.learn.graphs.edge_inputs import encode_edges
from lapwave.learn.graphs.explanation import MoleculeExplanation, explain_molecule
from lapwave.learn.graphs.task import GraphTask
from lapwave.learn.options import BatchOptions, with_options
from lapwave.learn.recipes import GRAPH_RECIPES
from lapwave.learn.supervised import Classifier, Regressor, SupervisedEstimator
from lapwave.notes import note

Graphs = Graph | Iterable[Graph] | Iterable[tuple[Graph, Any]] | Iterable[str]


@with_options
class GraphEstimator(BatchOptions, SupervisedEstimator):
    """Predicts something of each of many graphs. A new graph's prediction does not depend on those given with it.

    `lapwave.learn.options` describes the arguments. "auto" trains "gin", "sage" and "gcn", and blends them. These or
    "gine", "gat", "gatv2", "chebnet" and "mlp" may be named alone. With edge features, "gine" takes the place of "gin".
    Molecules get one of those, and a Gaussian process and trees on descriptors. Options change each network that is
    trained. By default the epochs and the batches follow from the number and sizes of the graphs.

    Graphs are independent cases, so scikit-learn's `cross_val_score(estimator, graphs, y)` works.
    """

    known_recipes = GRAPH_RECIPES
    unit = "graph"

    def fit(
        self, graphs: Graphs, xs: Any = None, y: Any = None, *, split: Any = None, edge_features: Any = None
    ) -> Self:
        """Train on the training graphs, choose on the validation graphs, and score on the test graphs.

        Args:
            graphs: a list of graphs or of (graph, features) pairs, a `GraphBatch`, or a list of SMILES.
            xs: the nodes' features: a list with an array, tensor, sparse matrix or frame for each graph, or one with
                a row for each node of all graphs. A tuple joins several such. They are scaled and their gaps are
                imputed. Each node's degree is added, and with None it is the only input.
            y: the target of each graph, with None or NaN where it is unknown. In `fit(graphs, y)`, it comes second.
            split: "train", "validation", "test" or None for each graph, or a tuple of three masks or arrays of
                graph numbers. By default the labelled graphs are cut 60/20/20.
            edge_features: an array or a frame with a row for each listed edge of all graphs.
        """
        if y is None:
            return self.fit_dataset(_dataset(graphs, None, edge_features, xs, split))
        return self.fit_dataset(_dataset(graphs, xs, edge_features, y, split))

    def predict(self, graphs: Graphs, xs: Any = None, *, edge_features: Any = None) -> np.ndarray:
        """The prediction for each graph."""
        predictions = self.estimate(graphs, xs, edge_features=edge_features)
        return self.target_.decide(predictions)

    def estimate(self, graphs: Graphs, xs: Any = None, *, edge_features: Any = None) -> np.ndarray:
        """`(graphs, width)`: the probabilities of the classes, or the values of a quantity."""
        return self.estimate_dataset(_dataset(graphs, xs, edge_features))

    def score(self, graphs: Graphs, xs: Any = None, y: Any = None, *, edge_features: Any = None) -> float:
        """The accuracy, or R², on the graphs that `y` labels. In `score(graphs, y)`, it comes second."""
        if y is None:
            return self._score(self.estimate(graphs, edge_features=edge_features), xs)
        return self._score(self.estimate(graphs, xs, edge_features=edge_features), y)

    def explain(self, smiles: str, label: Any = None, top: int = 5) -> MoleculeExplanation:
        """For a model of molecules, the `top` atoms behind one's prediction, or behind that class or `label`."""
        check_is_fitted(self)
        if not self.reads_molecules_:
            raise InputError("Of whole graphs, only molecules that were given as SMILES can be explained.")
        return explain_molecule(smiles, self.estimate, self.target_, label, top)

    def _fit(self, data: Dataset, device: torch.device, summary: Summary) -> None:
        labels = self._labels(data.cases.labels, as_batch(data.graph).num_graphs)
        task = GraphTask(data, labels, self, device, self._recipe)
        self._solve(task, summary)
        self.inputs_ = task.inputs.preprocessing
        self.edge_inputs_ = task.edge_inputs
        self.reads_molecules_ = data.cases.descriptors is not None
        summary["inputs_from_graph"] = not task.blocks
        summary["graphs"] = task.split.sizes
        summary["batch_size"] = task.batch_size

    def _estimate(self, data: Dataset, device: torch.device) -> np.ndarray:
        graphs = as_batch(data.graph)
        if self.reads_molecules_ and data.cases.descriptors is None:
            raise InputError("The model was fitted on molecules. Give it SMILES.")
        edges = encode_edges(data, self.edge_inputs_)
        blocks = node_blocks(graphs, data.features)
        collection = Collection(graphs, blocks, self.inputs_, self.target_, device, edges, data.cases.descriptors)
        predictions, _ = self._predictions(collection)
        if labels := self._labels_if_any(data.cases.labels, len(predictions)):
            note(*describe_score(self.target_, predictions, labels, None))
        return predictions

    def _state(self) -> dict[str, Any]:
        edge_inputs = self.edge_inputs_ and self.edge_inputs_.state()
        return super()._state() | {"edge_inputs": edge_inputs, "molecules": self.reads_molecules_}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self.edge_inputs_ = Inputs.from_state(state["edge_inputs"]) if state.get("edge_inputs") else None
        self.reads_molecules_ = state.get("molecules", False)


class GraphClassifier(Classifier, GraphEstimator):
    """Predicts a class for each graph, or a set of labels. `GraphEstimator` and `Classifier` say more.

    >>> from lapwave.graph import path, ring
    >>> graphs, y = [make(n) for n in range(4, 24) for make in (path, ring)], ["path", "ring"] * 20
    >>> GraphClassifier("gin", layers=1, epochs=40).fit(graphs, None, y).predict([ring(9), path(9)]).tolist()
    ['ring', 'path']
    """

    task = "graph_classification"

    def predict_proba(self, graphs: Graphs, xs: Any = None, *, edge_features: Any = None) -> np.ndarray:
        """`(graphs, classes)` probabilities."""
        return self.estimate(graphs, xs, edge_features=edge_features)


class GraphRegressor(Regressor, GraphEstimator):
    """Predicts a number for each graph. `y` is NaN where it is unknown. `GraphEstimator` says more.

    >>> from lapwave.graph import path
    >>> paths, edges = [path(n) for n in range(2, 42)], range(1, 41)
    >>> GraphRegressor("gin", layers=1, epochs=40).fit(paths, None, edges).summary_["test"] > 0.9
    True
    """

    task = "graph_regression"


def _dataset(graphs: Graphs, xs: Any, edge_features: Any, y: Any = None, split: Any = None) -> Dataset:
    cases: Any = graphs if isinstance(graphs, Graph) or not isinstance(graphs, Iterable) else list(graphs)
    if isinstance(cases, list) and cases and isinstance(cases[0], str):
        if xs is not None or edge_features is not None:
            raise InputError("The features of molecules come from their SMILES. Pass no others.")
        return _molecules(cases, Cases("graph", y, split=split))
    if xs is None and isinstance(cases, list) and cases and isinstance(cases[0], tuple):
        xs = None if cases[0][1] is None else [features for _, features in cases]
        cases = [graph for graph, _ in cases]
    data = Dataset.of(as_batch(cases), xs, cases=Cases("graph", y, split=split))
    return replace(data, relations={EDGE: Relation(columns=edge_features)})


def _molecules(smiles: list[str], cases: Cases) -> Dataset:
    from lapwave.data.molecules.graphs import as_dataset, fault_of, parse  # It needs an extra.

    texts = [each if isinstance(each, str) else None for each in smiles]
    molecules = list(map(parse, texts))
    if faults := [f"{i} ({text!r}: {fault_of(text)})" for i, text in enumerate(texts) if molecules[i] is None]:
        raise InputError(f"These SMILES do not parse, by their place in the list: {'; '.join(faults[:20])}.")
    return as_dataset(molecules, cases)
