"""A graph whose nodes have features and labels."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from lapwave.data.dataset import NODE, Cases, Dataset, Nodes, Rows, numbered
from lapwave.data.features import Features
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.views import View, shown
from lapwave.wording import option


class Masks(NamedTuple):
    """A split, as boolean masks over the nodes or the graphs."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class NodeDataset(View):
    """An undirected graph with `features` (nodes, features) in float32 and `labels` (nodes,) in int64.

    A label of −1 marks an unlabelled node. Where nodes have several labels, `labels` is (nodes, labels) and
    holds 0 or 1. `split` is None where the data set comes with none. `unused` names what the files hold besides.
    """

    graph = shown("graph")
    features = shown("features")
    labels = shown("cases.labels")
    unused = shown("unused")

    @classmethod
    def of(
        cls,
        graph: Graph,
        features: Features | None,
        labels: np.ndarray,
        split: Masks | None = None,
        unused: Sequence[str] = (),
    ) -> Self:
        parts = {"features": features, "labels": labels}
        parts |= {f"{name} mask": mask for name, mask in (split._asdict() if split else {}).items()}
        for name, part in parts.items():
            if part is not None and part.shape[0] != graph.num_nodes:
                raise InputError(f"the graph has {graph.num_nodes} nodes but its {name} {part.shape[0]} rows")
        ids = numbered(graph.num_nodes)
        cases = Cases("node", labels, "labels" if labels.ndim == 2 else "classes", split)
        return cls(
            Dataset(graph, {NODE: Nodes(ids, features)}, cases=cases, rows=Rows.in_order(ids), unused=list(unused))
        )

    @property
    def num_classes(self) -> int:
        return self.labels.shape[1] if self.labels.ndim == 2 else int(self.labels.max()) + 1


def check_split(index: int, count: int) -> None:
    """Refuse a split that the data set lacks. Split 0 of a data set with none means "no split"."""
    if not 0 <= index < max(count, 1):
        choices = f"choose one from 0 to {count - 1}" if count > 1 else "leave the choice out"
        raise InputError(f"There is no split {index}; {choices}.")


def as_labels(labels: np.ndarray) -> np.ndarray:
    """Labels for a `NodeDataset`. MATLAB and OGB keep whole numbers as floats, with NaN for none."""
    if labels.dtype.kind == "f" and labels.ndim == 1:
        labels = np.where(np.isnan(labels), -1, labels)
    are_whole = labels.dtype.kind in "biuf" and (labels % 1 == 0).all()
    if not are_whole or (labels.ndim > 1 and not np.isin(labels, (0, 1)).all()):
        raise InputError(
            f"its labels should be one integer a node, or flags with no gaps, but are {labels.dtype} of shape "
            f"{labels.shape}. For another kind of target, use {option('edges')} and {option('target')}."
        )
    return labels.astype(np.int64)
