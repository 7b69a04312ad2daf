"""Many graphs, each with a label or a value."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lapwave.graph import GraphBatch
from lapwave.io.datasets.node_dataset import Masks


@dataclass(frozen=True)
class GraphDataset:
    """Undirected graphs, a row of `features` for each of their nodes, and a label or a value for each graph.

    Node labels are text columns of `features`, and node attributes are numbers. `labels` are as in the file: integers
    for classes (objects, with None, if there are gaps), floats for a quantity, or (graphs, labels) of 0, 1 and NaN.
    `unused` names what the files hold besides. They count the graphs from `first_id`.
    """

    graphs: GraphBatch
    features: pl.DataFrame | None
    labels: np.ndarray | None
    unused: list[str]
    split: Masks | None = None
    first_id: int = 1

    @property
    def target_type(self) -> str:
        if self.labels is not None and self.labels.ndim == 2:
            return "labels"
        return "quantity" if self.labels is not None and self.labels.dtype.kind == "f" else "classes"

    @property
    def target(self) -> np.ndarray | None:
        """`labels` for an estimator, with classes as text: as a number, −1 would mean "unlabelled"."""
        if self.labels is None or self.target_type != "classes":
            return self.labels
        return np.array([None if label is None else str(label) for label in self.labels.tolist()])
