"""What the ranker, the validation and the test each know of the graph, and the links that they are to find."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapwave.graph import Graph
from lapwave.learn.links.history import EdgeHistory
from lapwave.learn.links.pairs import PairSpace, count_links, edges_of, unordered, without_edges
from lapwave.learn.links.splits import (
    FEWEST_LINKS,
    TEST_SHARE,
    VALIDATION_SHARE,
    Examples,
    hold_out,
    split_edges,
    unlinked_pairs,
)

# The share of the training edges that the network never sees.
_RANKER_SHARE = 0.1


class Stage(NamedTuple):
    """The `graph` that is known, and `examples` from the `space` of pairs that it lacks.

    For dated edges, `history` is that graph's, and `times` say when each positive example was linked. In a split
    that was given, `is_known` marks the listed rows that the graph is made of.
    """

    graph: Graph
    space: PairSpace
    examples: Examples
    history: EdgeHistory | None = None
    times: np.ndarray | None = None
    is_known: np.ndarray | None = None


class Stages(NamedTuple):
    """The network learns from the `ranker`'s graph, so that stage's links look to the ranker as missing links will."""

    ranker: Stage
    validation: Stage
    test: Stage


def at_random(g: Graph, space: PairSpace, seed: int, rng: np.random.Generator, has_users: bool) -> Stages:
    """For users, the test knows the validation links, which would otherwise fill the lists and count as misses."""
    train, validation, test = split_edges(g, _validation_share(has_users), seed=seed)
    before_test = without_edges(g, np.isin(unordered(edges_of(g)), unordered(test.positive))) if has_users else train
    smaller, (edges,) = hold_out(train, [math.ceil(_RANKER_SHARE * count_links(train))], rng)
    ranker = Stage(smaller, space, Examples(edges, edges[:0]))
    return Stages(ranker, Stage(train, space, validation), Stage(before_test, space, test))


def by_time(history: EdgeHistory, space: PairSpace, rng: np.random.Generator, has_users: bool = False) -> Stages | None:
    """Each stage knows all edges before it, and is to find the next links between the nodes that they name.

    None if a stage would have too few: where times are few, or nearly every edge brings a new node.
    """
    stages = []
    for share in TEST_SHARE, _validation_share(has_users) / (1 - TEST_SHARE), _RANKER_SHARE:
        earlier = history.before(history.start_of_last(share))
        if len(rows := history.new_since(earlier)) < FEWEST_LINKS:
            return None
        known = replace(space, among=earlier.is_known)
        if len(negatives := unlinked_pairs(history.graph, known, len(rows), rng)) < FEWEST_LINKS:
            return None
        stages.append(
            Stage(earlier.graph, known, Examples(history.edges[rows], negatives), earlier, history.times[rows])
        )
        history = earlier
    return Stages(*stages[::-1])


def _validation_share(has_users: bool) -> float:
    """A recommender's weights are fitted to the validation links, so it needs more of them."""
    return TEST_SHARE if has_users else VALIDATION_SHARE
