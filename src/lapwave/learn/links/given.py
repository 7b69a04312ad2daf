"""The stages of a split that the user has made."""

import math
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.dataset import Relation
from lapwave.data.splits import as_masks
from lapwave.data.times import in_order
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.links.history import EdgeHistory
from lapwave.learn.links.pairs import PairSpace, are_edges, ordered, unordered
from lapwave.learn.links.splits import FEWEST_LINKS, Examples, unlinked_pairs
from lapwave.learn.links.stages import Stage, Stages
from lapwave.notes import warn
from lapwave.wording import count

# Of the pairs before it, for a part that the user leaves to us.
_SHARE = 0.1
# Held-out rows are later than the training rows if this share of them is.
_NEARLY_ALL = 0.95


def as_given(g: Graph, relation: Relation, split: Any, space: PairSpace, rng: np.random.Generator) -> Stages:
    """`split` has a part for each row of the `relation`. Each stage knows the rows of the parts before it."""
    assert relation.ends is not None
    edges = relation.ends.T.astype(np.int64)
    keys = unordered(edges)
    is_link = are_edges(g, edges) & (edges[:, 0] != edges[:, 1])
    train, validation, test = (part & is_link for part in as_masks(split, len(edges), "edge"))
    if (links := len(np.unique(keys[train]))) < FEWEST_LINKS:
        raise InputError(f"The split has {count(links, 'link')} in `train`, and it takes at least {FEWEST_LINKS}.")
    queries = np.where(space.sides[edges[:, 0]] < 0, edges[:, 1], edges[:, 0])
    order = _order(pl.DataFrame({"query": queries, "key": keys}), relation.times, train, validation | test, rng)

    def last_of(rows: np.ndarray) -> np.ndarray:
        pairs = keys[rows][np.argsort(order[rows], kind="stable")]
        firsts = np.sort(np.unique(pairs, return_index=True)[1])
        return rows & np.isin(keys, pairs[firsts[-math.ceil(_SHARE * len(firsts)) :]])

    if not test.any():
        test = last_of(train)
        train = train & ~test
    if not validation.any():
        validation = last_of(train)
        train = train & ~validation

    def stage(known: np.ndarray, held: np.ndarray, name: str) -> Stage:
        rows = np.flatnonzero(known)
        part = relation.rows(rows)
        graph = Graph.from_edges(edges[rows, 0], edges[rows, 1], part.weights, g.num_nodes, g.directed)
        is_new = held & ~np.isin(keys, keys[known])
        if not is_new.any():
            raise InputError(f"Each {name} row repeats a pair of an earlier part, so there is no new link to find.")
        if repeats := int((held & ~is_new).sum()):
            warn(f"Left out of the scores {count(repeats, f'{name} row')} whose pair an earlier part has.")
        positive = edges[is_new] if g.directed else np.sort(edges[is_new], axis=1)
        positive = positive[np.unique(ordered(positive), return_index=True)[1]]
        examples = Examples(positive, unlinked_pairs(g, space, len(positive), rng))
        return Stage(graph, space, examples, EdgeHistory.of(graph, part), is_known=known)

    hidden = last_of(train)
    return Stages(
        stage(train & ~hidden, hidden, "training"),
        stage(train, validation, "validation"),
        stage(train | validation, test, "test"),
    )


def _order(
    rows: pl.DataFrame, times: np.ndarray | None, train: np.ndarray, held: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A number for each row, such that the highest of `train` stand to the others as the `held` rows stand to it.

    They are the latest of all, or each query's latest, or else any.
    """
    keys, pairs = np.unique(rows["key"].to_numpy()[train], return_inverse=True)
    drawn = np.zeros(len(rows))
    drawn[train] = rng.random(len(keys))[pairs]
    if times is None:
        return drawn
    numbers = in_order(times)
    if not held.any() or np.mean(numbers[held] >= numbers[train].max()) >= _NEARLY_ALL:
        return numbers
    rows = rows.with_columns(time=pl.Series(numbers).set(pl.Series(~train), None))
    latest = rows.select(pl.col("time").max().over("query").fill_null(-np.inf)).to_series().to_numpy()
    if np.mean(numbers[held] >= latest[held]) < _NEARLY_ALL:
        return drawn
    rows = rows.with_columns(drawn=drawn)
    place = (pl.col("time").rank() - pl.col("drawn")) / pl.col("time").count()
    return rows.select(place.over("query")).to_series().to_numpy()
