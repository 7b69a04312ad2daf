"""The one container of what a task learns from or predicts on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Literal, NamedTuple, ParamSpec, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from lapwave import scratch
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.notes import Note, collecting
from lapwave.tables.ids import id_keys, locate
from lapwave.tables.table import Table

# The name of the only kind of node, and of the only relation.
NODE = "node"
EDGE = "edge"

Unit = Literal["node", "edge", "graph", "row"]
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Nodes:
    """The nodes of one kind, in the order of their numbers.

    Attributes:
        ids: by which a model knows each node in a later graph. They differ within a kind, or within a whole graph.
        features: a row for each node, in any form that an estimator takes as `x`; among several kinds, as a tuple of
            frames and sparse matrices.
        times: when each came to be.
    """

    ids: Sequence[str] | pl.Series
    features: Any = None
    times: np.ndarray | None = None


@dataclass(frozen=True)
class Relation:
    """Edges from one kind of node to another, or to the same.

    Attributes:
        ends: `(2, edges)` numbers in `Dataset.graph`, as they were listed; None if only that graph was kept.
        weights, columns, times, groups: a row for each of `ends`, so parallel edges stay apart. `lapwave.data.times`
            describes times.
        key: the column in which each sender names at most one receiver, if the edges are a table's key.
        gives_time: whether each sender takes its time from the receiver that its key names.
        table: the edges' rows as they were read, while a target is yet to be taken from them.
    """

    sender: str = NODE
    receiver: str = NODE
    ends: np.ndarray | None = None
    weights: np.ndarray | None = None
    columns: pl.DataFrame | None = None
    times: np.ndarray | None = None
    groups: np.ndarray | None = None
    key: str | None = None
    gives_time: bool = False
    table: Table | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the graph says all that there is to say of these edges."""
        return self.sender == self.receiver and self.columns is None and self.times is None and self.groups is None

    def take(self, edges: np.ndarray | None) -> "Relation":
        """The relation with these of its rows, or all. Its ends are left as they are."""
        if edges is None:
            return self
        parts = {name: getattr(self, name) for name in ("weights", "columns", "times", "groups")}
        taken = {name: scratch.taken(rows, edges) for name, rows in parts.items() if rows is not None}
        return replace(self, table=None if self.table is None else self.table.take(edges), **taken)

    def rows(self, edges: np.ndarray | None) -> "Relation":
        """As `take`, with the ends too."""
        if edges is None or self.ends is None:
            return self
        return replace(self.take(edges), ends=scratch.kept(self.ends[:, edges]))


@dataclass(frozen=True)
class Subjects:
    """What the cases are about, where they are the rows of a table.

    Attributes:
        keys: by column, a kind of node or a relation, and each case's place within it, or −1.
        names: the columns by which the user knows the cases, in the order of `Dataset.rows`.
        features: the further columns of a table of labels.
        is_own_column: whether the target is a column of the rows that the one key names.
        are_events: whether each label is part of a dated row, and so known to all later cases.
        outcomes: the other columns of such a row that are known only after it.
        delay: the time that passes until a label is known, in days or in the unit of times that are numbers; or 0 if
            none was stated.
    """

    keys: Mapping[str, tuple[str, np.ndarray]]
    names: pl.DataFrame
    features: pl.DataFrame | None = None
    is_own_column: bool = False
    are_events: bool = False
    outcomes: Sequence[str] = ()
    delay: float = 0.0


class Descriptors(NamedTuple):
    """A float32 row for each whole graph: first so many `measures` of it, and then counts that are mostly 0.

    `fingerprints` has more such counts, as `(graphs, kinds, width)` bytes.
    """

    rows: np.ndarray
    measures: int
    fingerprints: np.ndarray

    def with_fingerprints(self, chosen: np.ndarray) -> np.ndarray:
        """The measures and then all fingerprints of the chosen graphs, in float32."""
        return np.hstack([self.rows[chosen, : self.measures], *self.fingerprints[chosen].swapaxes(0, 1)])


@dataclass(frozen=True)
class Cases:
    """What is predicted: something of each node, edge or graph, or of each row that has `subjects`.

    Attributes:
        labels: a row for each case, in any form that an estimator takes as `y`. Tables give classes as text or
            None, a quantity as float64 with NaN, and several labels as a frame of 0, 1 and null.
        target_type: "classes", "labels" or "quantity", if a reader has settled that.
        split, groups, times: for each case, its part as an estimator takes it, the group that a split must not
            divide, and the time from which on nothing may be known.
        target, split_column, group_column: the columns that the labels, the split and the groups came from.
    """

    unit: Unit = "node"
    labels: Any = None
    target_type: str | None = None
    split: Any = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    target: Sequence[str] = ()
    split_column: str | None = None
    group_column: str | None = None
    subjects: Subjects | None = None
    descriptors: Descriptors | None = None


class ReadIds(list[str]):
    """A reader's ids, with the times and groups that it found, so that an estimator which is given them has those."""

    times: np.ndarray | None = None
    groups: np.ndarray | None = None
    listed_edges: Relation | None = None


class Rows(NamedTuple):
    """The ids as the user wrote them and in the user's order, and the node or whole graph that each names, or −1."""

    ids: pl.Series
    numbers: np.ndarray

    @classmethod
    def in_order(cls, ids: pl.Series) -> "Rows":
        return cls(ids, np.arange(len(ids)))


@dataclass(frozen=True)
class Dataset:
    """Tables of nodes by kind, the relations between them, and the cases to predict.

    Attributes:
        graph: all edges, with the nodes numbered kind after kind. For whole graphs it is a `GraphBatch`. It has no
            edges where only the relations will be read, as of several tables.
        notes: what was read and cleaned.
        rows: the way back to the user's table; empty unless a reader made the data.
        rules: by which later tables are read as these were; None if they were no tables.
        unused: what a public set's files hold besides.
    """

    graph: Graph
    nodes: Mapping[str, Nodes]
    relations: Mapping[str, Relation] = field(default_factory=lambda: {EDGE: Relation()})
    cases: Cases = field(default_factory=Cases)
    notes: Sequence[Note] = ()
    rows: Rows = field(default_factory=lambda: Rows.in_order(numbered(0)))
    rules: Rules | None = None
    unused: Sequence[str] = ()

    @classmethod
    def of(cls, g: Graph, x: Any = None, ids: Iterable[Any] | None = None, cases: Cases | None = None) -> Self:
        """One kind of node and one relation, from an estimator's arguments."""
        check_graph(g)
        keys = numbered(g.num_nodes) if ids is None else node_keys(g, ids)
        return cls(g, {NODE: Nodes(keys, x)}, cases=cases or Cases())

    @property
    def kinds(self) -> list[str]:
        """The kinds of node, if there are several."""
        return list(self.nodes) if len(self.nodes) > 1 else []

    def span(self, kind: str) -> slice:
        """The numbers of the nodes of one kind."""
        sizes = [len(nodes.ids) for nodes in self.nodes.values()]
        place = list(self.nodes).index(kind)
        return slice(sum(sizes[:place]), sum(sizes[: place + 1]))

    def locate(self, ids: pl.Series, kind: str | None = None) -> np.ndarray:
        """The node that each id names, or −1. Among several kinds, the ids are those of one `kind`."""
        (kind,) = [kind] if kind else self.nodes
        places = locate(id_keys(ids), pl.Series(self.nodes[kind].ids, dtype=pl.String))
        return np.where(places < 0, -1, places + self.span(kind).start)

    @cached_property
    def ids(self) -> Sequence[str]:
        """What a model knows each node by: its id or, among several kinds, such as "user:1"."""
        if self.kinds:
            return [f"{kind}:{id}" for kind, nodes in self.nodes.items() for id in nodes.ids]
        (nodes,) = self.nodes.values()
        return nodes.ids.to_list() if isinstance(nodes.ids, pl.Series) else nodes.ids

    @cached_property
    def features(self) -> Any:
        """A row for each node of `graph`. Each of several kinds has its own frames, with gaps at the other kinds."""
        if not self.kinds:
            return next(iter(self.nodes.values())).features
        frames = []
        for kind, nodes in self.nodes.items():
            span = self.span(kind)
            for frame in nodes.features or ():
                frames.append(_padded(frame, span.start, self.graph.num_nodes - span.stop))
        return tuple(frames)


def _padded(block: pl.DataFrame | sp.csr_array, before: int, after: int) -> pl.DataFrame | sp.csr_array:
    if isinstance(block, pl.DataFrame):
        return pl.concat([block.clear(before), block, block.clear(after)])
    width = block.shape[1]
    return sp.vstack([sp.csr_array((before, width)), block, sp.csr_array((after, width))], format="csr")


def without_edges(kinds: Mapping[str, Nodes]) -> Graph:
    none = np.zeros(0, np.int64)
    return Graph.from_edges(none, none, num_nodes=sum(len(nodes.ids) for nodes in kinds.values()))


def numbered(size: int, first: int = 0, name: str = "id") -> pl.Series:
    """The ids of things that are known by their number."""
    return pl.int_range(first, first + size, eager=True).cast(pl.String).alias(name)


def node_keys(g: Graph, ids: Iterable[Any] | None) -> list[str]:
    """Each node's id as text, or else its number."""
    check_graph(g)
    keys = list(map(str, range(g.num_nodes) if ids is None else ids.tolist() if isinstance(ids, torch.Tensor) else ids))
    if not len(keys) == len(set(keys)) == g.num_nodes:
        raise InputError(f"`ids` must hold a different name for each of the {g.num_nodes:,} nodes.")
    return keys


def noted(read: Callable[Arguments, Dataset]) -> Callable[Arguments, Dataset]:
    """Add the notes that a function makes to those of the `Dataset` that it gives."""

    @wraps(read)
    def reader(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Dataset:
        with collecting() as notes:
            data = read(*args, **kwargs)
        return replace(data, notes=[*data.notes, *notes])

    return reader
