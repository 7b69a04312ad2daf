"""Many graphs, each with a label or a value."""

from typing import Self

import numpy as np
import polars as pl

from lapwave.data.dataset import EDGE, NODE, Cases, Dataset, Nodes, Relation, Rows, numbered
from lapwave.graph import GraphBatch
from lapwave.io.datasets.node_dataset import Masks
from lapwave.io.views import View, shown


class GraphDataset(View):
    """Undirected graphs, a row of `features` for each of their nodes, and a label or a value for each graph.

    Node labels are text columns of `features`, and node attributes are numbers. `labels` are as in the file: integers
    for classes (objects, with None, if there are gaps), floats for a quantity, or (graphs, targets) with NaN for a gap.
    `unused` names what the files hold besides.
    """

    graphs = shown("graph")
    unused = shown("unused")

    @classmethod
    def of(
        cls,
        graphs: GraphBatch,
        features: pl.DataFrame | None,
        labels: np.ndarray | None,
        unused: list[str],
        split: Masks | None = None,
        first_id: int = 1,
        edge_features: pl.DataFrame | None = None,
    ) -> Self:
        """The files count the graphs from `first_id`."""
        target_type = "classes"
        if labels is not None and labels.ndim == 2 and (np.isin(labels, (0, 1)) | np.isnan(labels)).all():
            target_type = "labels"
        elif labels is not None and labels.dtype.kind == "f":
            target_type = "quantity"
        elif labels is not None:
            labels = _each(str, labels)  # As a number, −1 would mean "unlabelled".
        nodes = {NODE: Nodes(numbered(graphs.num_nodes), () if features is None else (features,))}
        rows = Rows.in_order(numbered(graphs.num_graphs, first_id, "graph"))
        cases = Cases("graph", labels, target_type, split)
        return cls(Dataset(graphs, nodes, {EDGE: Relation(columns=edge_features)}, cases, rows=rows, unused=unused))

    @property
    def edge_features(self) -> pl.DataFrame | None:
        """A row for each edge, as the files list them."""
        return self.dataset.relations[EDGE].columns

    @property
    def features(self) -> pl.DataFrame | None:
        return next(iter(self.dataset.features), None)

    @property
    def pairs(self) -> list[tuple[GraphBatch, pl.DataFrame | None]]:
        """Each graph with its features, as scikit-learn's cross-validation needs its cases."""
        selected = (self.graphs.select([number]) for number in range(self.graphs.num_graphs))
        return [(graph, None if self.features is None else self.features[nodes.numpy()]) for graph, nodes in selected]

    @property
    def labels(self) -> np.ndarray | None:
        labels = self.dataset.cases.labels
        return _each(int, labels) if labels is not None and self.target_type == "classes" else labels


def as_classes(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, with None for any NaN. Other numbers stay a quantity."""
    is_gap = np.isnan(values)
    if not are_codes(values[~is_gap]):
        return values
    classes = np.nan_to_num(values).astype(np.int64)
    return np.where(is_gap, np.array(None), classes) if is_gap.any() else classes


def are_codes(values: np.ndarray) -> bool:
    """Whether all are whole numbers that a float holds exactly."""
    return bool(((values.round() == values) & (abs(values) <= 2**53)).all())


def _each(kind: type, labels: np.ndarray) -> np.ndarray:
    return np.array([None if label is None else kind(label) for label in labels.tolist()])
