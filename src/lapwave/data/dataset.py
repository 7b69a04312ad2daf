"""The one container of what a task learns from or predicts on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from lapwave.data.keys import node_keys
from lapwave.graph import Graph
from lapwave.notes import Note

# The name of the only kind of node, and of the only relation.
NODE = "node"
EDGE = "edge"


@dataclass(frozen=True)
class Nodes:
    """The nodes of one kind, in the order of their numbers.

    Attributes:
        ids: by which a model knows each node in a later graph.
        features: a row for each node, in any form that an estimator takes as `x`.
        times: when each came to be.
    """

    ids: Sequence[str]
    features: Any = None
    times: np.ndarray | None = None


@dataclass(frozen=True)
class Relation:
    """Edges from one kind of node to another, or to the same.

    Attributes:
        ends: `(2, edges)` numbers in `Dataset.graph`, as they were listed; None if only that graph was kept.
        columns, times: a row for each of `ends`.
    """

    sender: str = NODE
    receiver: str = NODE
    ends: np.ndarray | None = None
    columns: pl.DataFrame | None = None
    times: np.ndarray | None = None


@dataclass(frozen=True)
class Cases:
    """What is predicted: something of each node, edge or graph.

    Attributes:
        labels: a row for each case, in any form that an estimator takes as `y`.
        target_type: "classes", "labels" or "quantity", if a reader has settled that.
        split, groups, times: for each case, its part as an estimator takes it, the group that a split must not
            divide, and the time from which on nothing may be known.
    """

    unit: Literal["node", "edge", "graph"] = "node"
    labels: Any = None
    target_type: str | None = None
    split: Any = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None


@dataclass(frozen=True)
class Dataset:
    """Tables of nodes by kind, the relations between them, and the cases to predict.

    `graph` holds all edges, with the nodes numbered kind after kind. For whole graphs it is a `GraphBatch`.
    """

    graph: Graph
    nodes: Mapping[str, Nodes]
    relations: Mapping[str, Relation]
    cases: Cases
    notes: Sequence[Note] = ()

    @classmethod
    def of(cls, g: Graph, x: Any = None, ids: Iterable[Any] | None = None, cases: Cases | None = None) -> Self:
        """One kind of node and one relation, from an estimator's arguments."""
        return cls(g, {NODE: Nodes(node_keys(g, ids), x)}, {EDGE: Relation()}, cases or Cases())

    @property
    def ids(self) -> Sequence[str]:
        """A different name for each node of `graph`."""
        (nodes,) = self.nodes.values()
        return nodes.ids

    @property
    def features(self) -> Any:
        """A row for each node of `graph`."""
        (nodes,) = self.nodes.values()
        return nodes.features
