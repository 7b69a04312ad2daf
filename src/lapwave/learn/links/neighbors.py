"""The likeliest new neighbours of each node, found without scoring all pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from lapwave.deferred import expit
from lapwave.errors import InputError
from lapwave.learn.links.evidence import Evidence
from lapwave.learn.links.pairs import PairSpace, pieces

MOST_TOP = 1000
MOST_NEIGHBORS = 100_000_000
_PAIRS_AT_ONCE = 1 << 18
_PRODUCTS_AT_ONCE = 1 << 21
# Vectors are compared with those of all nodes until that takes this many products, and then with the busiest's.
_MOST_PRODUCTS = 1_000_000_000
_FEWEST_COMPARED = 2 * MOST_TOP


class Neighbors(NamedTuple):
    """`(nodes, top)` each, likeliest first. Where a node has too few pairs left, −1 and NaN fill its rows."""

    nodes: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def empty(cls, count: int, top: int) -> "Neighbors":
        return cls(np.full((count, top), -1), np.full((count, top), np.nan))


def check_top(top: int, nodes: int) -> None:
    if not isinstance(top, int | np.integer) or not 0 < top <= MOST_TOP:
        raise InputError(f"`top` must be a whole number from 1 to {MOST_TOP:,}, but is {top!r}.")
    if top * nodes > MOST_NEIGHBORS:
        raise InputError(
            f"{top:,} neighbours for each of {nodes:,} nodes are more than the limit of {MOST_NEIGHBORS:,} in all. "
            "Ask for fewer."
        )


def best_neighbors(
    evidence: Evidence, log_odds: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray, top: int
) -> Neighbors:
    """Score the nodes that short walks reach most often and those with the closest vectors, and keep the best."""
    space = evidence.space
    count = 2 * top + 20
    found = Neighbors.empty(len(nodes), top)
    for side in _served_sides(space):
        if not len(rows := np.flatnonzero(space.sides[nodes] == side)):
            continue
        pool = _busiest(evidence, space.sides == -side)
        for block in pieces(rows, _PAIRS_AT_ONCE // (2 * count)):
            sources = nodes[block]
            candidates = [evidence.nearby(sources, count), _closest(evidence, sources, pool, count)]
            if evidence.activity is not None:
                candidates.append(_most_active(evidence, sources, space.sides == -side, count))
            targets = np.sort(np.hstack(candidates), axis=1)
            is_new = np.diff(targets, axis=1, prepend=-1) > 0
            scores = np.full(targets.shape, -np.inf)
            scores[is_new] = log_odds(np.column_stack([sources[is_new.nonzero()[0]], targets[is_new]]))
            best = np.arange(len(block))[:, None], np.argsort(-scores, axis=1, kind="stable")[:, :top]
            found.nodes[block] = np.where(is_new[best], targets[best], -1)
            found.probabilities[block] = np.where(is_new[best], expit(scores[best]), np.nan)
    return found


def _served_sides(space: PairSpace) -> list[int]:
    if not space.bipartite:
        return [0]
    return [1] if space.one_way else [1, -1]


def _busiest(evidence: Evidence, is_eligible: np.ndarray) -> np.ndarray:
    nodes = np.flatnonzero(is_eligible)
    most = max(_MOST_PRODUCTS // max(len(is_eligible), 1), _FEWEST_COMPARED)
    return nodes[np.argsort(-evidence.degrees[nodes], kind="stable")[:most]]


def _most_active(evidence: Evidence, sources: np.ndarray, is_eligible: np.ndarray, count: int) -> np.ndarray:
    """The same `count` nodes for each source, with −1 for itself and its neighbours."""
    assert evidence.activity is not None
    nodes = np.flatnonzero(is_eligible)
    nodes = nodes[np.argsort(-evidence.activity[nodes, 1], kind="stable")[:count]]
    return np.where(evidence.links[sources][:, nodes].toarray() | (sources[:, None] == nodes), -1, nodes)


def _closest(evidence: Evidence, sources: np.ndarray, pool: np.ndarray, count: int) -> np.ndarray:
    """The `count` nodes of the pool whose vectors are closest to each source's, without itself and its neighbours."""
    vectors = torch.from_numpy(evidence.vectors[0])
    others = vectors[pool]
    places = np.full(len(vectors), -1)
    places[pool] = np.arange(len(pool))
    room = vectors.new_empty(_PRODUCTS_AT_ONCE // len(pool), len(pool))
    found = []
    for block in pieces(sources, len(room)):
        products = torch.mm(vectors[block], others.T, out=room[: len(block)])
        known = evidence.links[block].tocoo()
        rows = np.append(known.row, np.arange(len(block)))
        columns = places[np.append(known.col, block)]
        products[rows[columns >= 0], columns[columns >= 0]] = -torch.inf
        values, best = products.topk(min(count, len(pool)), sorted=False)
        found.append(np.where(values.isfinite(), pool[best.numpy()], -1))
    return np.vstack(found)
