"""What a model remembers of its training graph, and how much of that still holds in a later one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from lapwave.data.features import Features, normalize_rows
from lapwave.data.identity import confirmed, find_ids, sample_edges, undirected
from lapwave.data.inputs import as_array
from lapwave.data.position import leading_coordinates
from lapwave.data.targets import Target
from lapwave.graph import Graph
from lapwave.sparse import SparseMatrix
from lapwave.storage.records import Record

_MOST_PLACED = 200_000
# Inputs are scaled to about 1. Rounding, here or in an export to six digits, moves them by less than this.
_ROUNDING = 1e-4
# A label differs from this distance on: any other class, or a quarter of a quantity's standard deviation.
_OTHER_LABEL = 0.25
# Where this share of a node's surroundings has changed, so may the node, although its own row does not show it.
_OUTDATED_SHARE = 1 / 3
# Each further hop counts this much, so the nearest evidence decides.
_HOP_WEIGHTS = (1.0, 0.1, 0.01)


class Known(NamedTuple):
    """Some `nodes`, and the `truth` of each."""

    nodes: np.ndarray
    truth: np.ndarray


class Recollection(NamedTuple):
    """What a `Memory` says of a graph.

    Attributes:
        found: the number in this graph of each node of the training graph, or −1.
        known: the labels that are inputs: those remembered that still count, and any later ones.
        is_changed: the nodes of the training graph for which memory no longer counts.
        is_familiar: those for which it does, and the new nodes that hear from them.
    """

    found: np.ndarray
    known: Known
    is_changed: np.ndarray
    is_familiar: np.ndarray


@dataclass(frozen=True)
class Memory(Record):
    """The `ids` of the training graph, the `truth` of its training `nodes`, and what recognises them later.

    Attributes:
        labelled: how many nodes had a label, in any part of the split or in none.
        edges: a few of each node's.
        fingerprints: a number for each node's row of features, or None if there are no features. It is empty in a run
            of format 2, where only `center` can show that some rows have changed.
        coordinates: the nodes' position, if that is an input beside the features.
        center: the mean of dense features.
    """

    ids: Annotated[list[str], "ids"]
    nodes: Annotated[np.ndarray, "nodes"]
    truth: Annotated[np.ndarray, "truth"]
    labelled: Annotated[int, "labelled"]
    edges: Annotated[np.ndarray, "edges"]
    fingerprints: Annotated[np.ndarray | None, "fingerprints"]
    coordinates: Annotated[np.ndarray | None, "coordinates"]
    center: Annotated[np.ndarray | None, "center"]

    @classmethod
    def fit(
        cls,
        g: Graph,
        x: Tensor | SparseMatrix,
        ids: Sequence[str],
        training: Known,
        labelled: int,
        *,
        has_features: bool,
        with_position: bool,
        early: np.ndarray | None = None,
    ) -> Self:
        """The center is that of the `early` nodes, by default of all."""
        adjacency = undirected(g.to_scipy())
        is_placed = with_position and has_features and g.num_nodes <= _MOST_PLACED
        return cls(
            ids=list(ids),
            nodes=training.nodes,
            truth=training.truth,
            labelled=labelled,
            edges=sample_edges(adjacency),
            fingerprints=_fingerprints(as_array(x)) if has_features else None,
            coordinates=leading_coordinates(adjacency) if is_placed else None,
            center=(x if early is None else x[early]).mean(0).numpy(force=True) if isinstance(x, Tensor) else None,
        )

    def recall(
        self, g: Graph, x: Tensor | SparseMatrix, ids: Sequence[str], target: Target, later: Known | None
    ) -> Recollection:
        """Memory counts for a node while its row is unchanged, no `later` label disagrees, and the same holds for
        most nodes around it.
        """
        adjacency = undirected(g.to_scipy())
        found = confirmed(find_ids(self.ids, ids), self.edges, adjacency)
        was_there = _mask(found[found >= 0], g.num_nodes)
        is_here = found[self.nodes] >= 0
        remembered = Known(found[self.nodes][is_here], self.truth[is_here])

        has_other_row = _mask(found[found >= 0][self._rows_differ(as_array(x), found)], g.num_nodes)
        is_outdated = _spread(adjacency, has_other_row, was_there)
        if later is not None:
            both, before, now = np.intersect1d(remembered.nodes, later.nodes, return_indices=True)
            has_other_label = _mask(both[_labels_differ(target, remembered.truth[before], later.truth[now])], len(ids))
            is_outdated |= _spread(adjacency, has_other_label, _mask(both, g.num_nodes))

        is_current = was_there & ~is_outdated
        hears_from_current = g.to_scipy().T @ is_current > 0
        counts = is_current[remembered.nodes] & ~np.isin(remembered.nodes, () if later is None else later.nodes)
        known = Known(remembered.nodes[counts], remembered.truth[counts])
        if later is not None:
            known = Known(np.concatenate([known.nodes, later.nodes]), np.concatenate([known.truth, later.truth]))
        return Recollection(found, known, was_there & is_outdated, (is_current | hears_from_current) & ~is_outdated)

    def _rows_differ(self, x: Features, found: np.ndarray) -> np.ndarray:
        """For each node that is found, whether its features are other than in training."""
        nodes = found[found >= 0]
        if self.fingerprints is None:
            return np.zeros(len(nodes), bool)
        if not self.fingerprints.size:
            if self.center is None or len(nodes) < len(found):
                return np.zeros(len(nodes), bool)
            return np.full(len(nodes), not np.allclose(x[nodes].mean(axis=0, dtype=float), self.center, 0, _ROUNDING))
        return ~np.isclose(_fingerprints(x)[nodes], self.fingerprints[found >= 0], _ROUNDING, _ROUNDING)


def _fingerprints(x: Features) -> np.ndarray:
    """A random projection, which unlike a hash survives rounding. NumPy has frozen this generator's stream."""
    direction = np.random.RandomState(0).standard_normal(int(x.shape[1])).astype(np.float32)
    return (x @ direction).astype(np.float32)


def _labels_differ(target: Target, before: np.ndarray, now: np.ndarray) -> np.ndarray:
    distances = abs(target.as_predictions(before) - target.as_predictions(now)) / target.units
    # A label of several that is unknown on either side is no evidence.
    is_compared = ~np.isnan(before + now) if before.ndim == 2 else True
    return (distances * is_compared > _OTHER_LABEL).any(axis=1)


def _spread(adjacency: sp.csr_array, has_changed: np.ndarray, is_compared: np.ndarray) -> np.ndarray:
    """The nodes that have changed, and those around which a third or more of the compared nodes have."""
    if not has_changed.any():
        return has_changed
    mean_of_neighbors = normalize_rows(adjacency)
    signal = np.column_stack([has_changed, is_compared]).astype(float)
    totals = np.zeros_like(signal)
    for weight in _HOP_WEIGHTS:
        signal = mean_of_neighbors @ signal
        totals += weight * signal
    return has_changed | (totals[:, 0] > _OUTDATED_SHARE * totals[:, 1])


def _mask(nodes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(nodes, minlength=count) > 0
