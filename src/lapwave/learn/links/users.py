"""A graph of two sides as users and items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.dataset import EDGE, Dataset, Relation
from lapwave.data.features import Features
from lapwave.data.inputs import Inputs, checked_blocks, fit_block
from lapwave.data.times import in_order
from lapwave.deferred import normalize
from lapwave.graph import Graph
from lapwave.learn.links.history import EdgeHistory
from lapwave.learn.links.model import rarity
from lapwave.learn.links.pairs import PairSpace, edges_of, ordered
from lapwave.learn.links.stages import Stage
from lapwave.learn.recommendations.interactions import Interactions

# Beside the names of the edges' own columns, which have no spaces.
WEIGHT = "edge weight"
REPEATS = "repeated rows"
_MOST_VALUES = 6


def users_first(data: Dataset) -> list[str]:
    """Of two kinds, the users are those of that name, or else those whom the edges list first."""
    return sorted(data.kinds, key=lambda kind: kind != "user" and not data.graph.directed)


def pair_space(data: Dataset, g: Graph) -> PairSpace:
    """As `PairSpace.of`, with the users on side 1. Without kinds, they are those who are mostly listed first."""
    if data.kinds:
        sides = np.full(g.num_nodes, -1, np.int8)
        sides[data.span(users_first(data)[0])] = 1
        return PairSpace(sides, g.directed)
    space = PairSpace.of(g)
    return space if space.sides[edges_of(g)[:, 0]].sum() >= 0 else replace(space, sides=-space.sides)


@dataclass(frozen=True)
class Places:
    """The nodes that are the rows and the columns of a matrix, in a graph of `count` nodes."""

    users: np.ndarray
    items: np.ndarray
    count: int

    def locate(self, pairs: np.ndarray) -> np.ndarray:
        """The row and column of each pair, whichever end is the user; or −1 twice."""
        rows, columns = self.numbers
        pairs = np.where(rows[pairs[:, :1]] < 0, pairs[:, ::-1], pairs)
        found = np.column_stack([rows[pairs[:, 0]], columns[pairs[:, 1]]])
        return np.where((found < 0).any(axis=1, keepdims=True), -1, found)

    @cached_property
    def numbers(self) -> np.ndarray:
        """`(2, nodes)`: each node's row and its column, or −1."""
        numbers = np.full((2, self.count), -1)
        for side, nodes in zip(numbers, (self.users, self.items), strict=True):
            side[nodes] = np.arange(len(nodes))
        return numbers

    def interactions(self, g: Graph, relation: Relation) -> Interactions:
        """The edges of `g` between users and items. A pair's time and numbers are those of its latest row."""
        source, target, weights = (part.numpy(force=True) for part in g.edges())
        pairs = self.locate(np.column_stack([source, target]))
        keys, edges = np.unique(ordered(pairs), return_index=True)
        edges = edges[keys >= 0]
        keys = keys[keys >= 0]
        shape = len(self.users), len(self.items)
        matrix = sp.csr_array((np.ones(len(edges), np.float32), tuple(pairs[edges].T)), shape)
        values = {WEIGHT: weights[edges].astype(float)} if (weights != 1).any() else {}
        if relation.ends is None or not len(keys):
            return Interactions(matrix, values)

        listed = ordered(self.locate(relation.ends.T.astype(np.int64)))
        times = np.zeros(len(listed)) if relation.times is None else in_order(relation.times)
        columns = pl.DataFrame() if relation.columns is None else relation.columns.select(pl.selectors.numeric())
        numbers = {cells.name: cells.cast(pl.Float64).to_numpy() for cells in columns}
        # The numbers settle ties, so that the order of the rows decides nothing.
        order = np.lexsort((*numbers.values(), times, listed))
        starts, stops = (np.searchsorted(listed[order], keys, side) for side in ("left", "right"))
        rows = order[stops - 1]
        values[REPEATS] = (stops - starts).astype(float)
        values |= {name: np.where(stops > starts, each[rows], np.nan) for name, each in numbers.items()}
        latest = None if relation.times is None else np.where(stops > starts, times[rows], -np.inf)
        return Interactions(matrix, values, latest)


class UsersAndItems:
    """What a recommender may know of the training data, at each stage and in the end."""

    def __init__(self, data: Dataset, g: Graph, space: PairSpace, first: Stage, as_given: bool) -> None:
        self.graph = g
        self.relation = data.relations[EDGE]
        self.places = Places(np.flatnonzero(space.sides > 0), np.flatnonzero(space.sides < 0), g.num_nodes)
        self.is_dated = first.history is not None
        blocks = checked_blocks(data.features, g.num_nodes)
        steps = [step for index, block in enumerate(blocks) for step in fit_block(index, block, as_given)]
        self.preprocessing = Inputs(steps, len(blocks), g.directed, 1.0)
        x = self.preprocessing.encode(blocks) if steps else np.empty((g.num_nodes, 0))
        users, items = (sp.csr_array(x[nodes]) for nodes in (self.places.users, self.places.items))
        self.user_weights = _feature_weights(users)
        self._features = {
            "user_features": unit_features(users, self.user_weights),
            "item_features": unit_features(items, _feature_weights(items)),
        }
        self._names: Sequence[str] | None = None
        self._known: dict[int, Interactions] = {}
        self.at(first)  # The first stage alone decides which of the edges' numbers are read.

    def at(self, stage: Stage) -> Interactions:
        if id(stage.graph) not in self._known:
            rows = None
            if stage.is_known is not None:
                rows = np.flatnonzero(stage.is_known)
            elif stage.history and self.relation.times is not None:
                rows = np.flatnonzero(in_order(self.relation.times) <= stage.history.times[-1])
            known = self._read(stage.graph, self.relation.rows(rows), stage.history)
            if stage.space.among is not None:
                known = replace(known, is_offered=stage.space.among[self.places.items])
            self._known[id(stage.graph)] = known
        return self._known[id(stage.graph)]

    def in_the_end(self) -> Interactions:
        history = EdgeHistory.of(self.graph, self.relation) if self.is_dated else None
        return self._read(self.graph, self.relation, history)

    def _read(self, g: Graph, relation: Relation, history: EdgeHistory | None) -> Interactions:
        known = self.places.interactions(g, relation)
        if self._names is None:
            varied = (name for name, each in known.values.items() if len(np.unique(each[np.isfinite(each)])) > 1)
            self._names = list(varied)[:_MOST_VALUES]
        values = {name: known.values.get(name, np.ones(known.matrix.nnz)) for name in self._names}
        if history is None:
            return replace(known, values=values, times=None, **self._features)
        return replace(known, values=values, activity=history.recent()[self.places.items], **self._features)


def unit_features(x: Features, weights: np.ndarray) -> sp.csr_array | None:
    """The columns that have a weight, times it, in rows of length 1; or None if there are none."""
    if not len(used := np.flatnonzero(weights)):
        return None
    return sp.csr_array(normalize(sp.csr_array(x[:, used] * weights[used])), dtype=np.float32)


def _feature_weights(x: sp.csr_array) -> np.ndarray:
    """0 for a column that is the same for all, as those of the other side are."""
    return rarity(x) * (x.max(axis=0).toarray() > x.min(axis=0).toarray()) if x.shape[1] else np.zeros(0, np.float32)
