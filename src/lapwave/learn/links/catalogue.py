"""A recommender with the ids of its users and items, and its answers on a later graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lapwave.data.dataset import Relation
from lapwave.data.features import Features
from lapwave.data.identity import find_ids
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.links.neighbors import Neighbors
from lapwave.learn.links.pairs import both_ways, edges_of
from lapwave.learn.links.users import Places, unit_features
from lapwave.learn.recommendations.interactions import Interactions
from lapwave.learn.recommendations.model import Recommender
from lapwave.notes import warn
from lapwave.wording import count

# Fewer pairs of known users cannot show whether the ids mean what they did.
_FEWEST_COMPARED = 20


@dataclass(frozen=True)
class Catalogue:
    """`users` and `items` name the rows and columns of the links. `user_weights` are those of the users' features."""

    recommender: Recommender
    users: list[str]
    items: list[str]
    user_weights: np.ndarray

    @property
    def reads_features(self) -> bool:
        return any(term.filter.reads_features for term in self.recommender.terms)

    def sides(self, g: Graph, ids: Sequence[str]) -> np.ndarray:
        """1 for users and −1 for items: as in training, or else opposite most known neighbours. Otherwise 0."""
        known = np.zeros(g.num_nodes)
        for side, names in (1, self.users), (-1, self.items):
            nodes = find_ids(names, ids)
            known[nodes[nodes >= 0]] = side
        links = both_ways(edges_of(g), g.num_nodes)
        for _ in range(2):  # The second step reaches the new items of new users.
            known = np.where(known, known, -np.sign(links @ known))
        return known.astype(np.int8)

    def visit(self, g: Graph, x: Features | None, ids: Sequence[str], relation: Relation, is_named: bool) -> "Visit":
        """`x` are the encoded features, if any are read. Unless the graph `is_named`, its ids are mere numbers."""
        sides = self.sides(g, ids)
        items = find_ids(self.items, ids)
        absent = np.flatnonzero(items < 0)
        items[absent] = g.num_nodes + np.arange(len(absent))
        places = Places(np.flatnonzero(sides >= 0), items, g.num_nodes + len(absent))
        histories = places.interactions(g, relation)
        if g.num_edges and not histories.matrix.nnz:
            raise InputError(
                f"No edge joins a user to an item that the model knows, such as {self.items[0]!r}. "
                "Write the ids as they were in training, or train again."
            )
        self._check_histories(histories, [ids[node] for node in places.users], is_named)
        if len(new := np.setdiff1d(np.flatnonzero(sides < 0), items)):
            warn(
                f"The model does not know {count(len(new), 'item')}, such as {ids[new[0]]!r}. Such items are not "
                "suggested and count in no history, until you train again."
            )
        if x is not None:
            histories = replace(histories, user_features=unit_features(x[places.users], self.user_weights))
        return Visit(self.recommender, [*ids, *(self.items[item] for item in absent)], places, histories, g.directed)

    def _check_histories(self, histories: Interactions, users: Sequence[str], is_named: bool) -> None:
        emphasis = self.recommender.emphasis
        lacking = [repr(rating.name) for rating in emphasis.ratings if rating.name not in histories.values]
        if emphasis.memories and histories.times is None:
            lacking.append("times")
        if lacking and histories.matrix.nnz:
            warn(f"These edges lack the {' and '.join(lacking)} by which a history is weighed, so the lists are worse.")

        rows = find_ids(self.users, users)
        is_compared = (rows >= 0) & (histories.sizes[rows] > 0) if len(users) else rows >= 0
        before = self.recommender.links[is_compared]
        now = histories.matrix[rows[is_compared]]
        if (fewer := min(before.nnz, now.nnz)) < _FEWEST_COMPARED or 2 * (before * now).nnz > fewer:
            return
        fault = "The known users have few of the items that they had in training."
        if not is_named:
            raise InputError(f"{fault} Keep each node's number, with new nodes last, or name the nodes with `ids`.")
        warn(f"{fault} Only the edges given count as a history. If the ids have changed their meaning, train again.")

    def state(self) -> dict[str, Any]:
        ids = {"users": self.users, "items": self.items}
        return self.recommender.state() | ids | {"user_weights": self.user_weights}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(Recommender.from_state(state), state["users"], state["items"], state["user_weights"])


@dataclass(frozen=True)
class Visit:
    """The `histories` of a graph's users. Its nodes' `ids` are followed by those of the items that it lacks.

    With `one_way`, links run only from users to items.
    """

    recommender: Recommender
    ids: list[str]
    places: Places
    histories: Interactions
    one_way: bool

    def neighbors(self, nodes: np.ndarray, top: int, among: int | None = None) -> Neighbors:
        """Items for those `nodes` that are users, and users for the items. Only the first so many are `among` them."""
        found = Neighbors.empty(len(nodes), top)
        rows, columns = self.places.numbers[:, nodes]
        sizes = self.histories.sizes
        histories = replace(self.histories, is_offered=self.places.items < (among or self.places.count))
        asked = np.unique(rows[rows >= 0])
        wants_users = not self.one_way and (columns >= 0).any()
        with_history = (np.flatnonzero(sizes), top) if wants_users else (asked[sizes[asked] > 0], 0)
        without_history = asked[sizes[asked] == 0], 0  # They are no item's best.
        for users, top_users in with_history, without_history:
            if not len(users):
                continue
            ranking = self.recommender.rank(histories.of_users(users), top, top_users=top_users)
            is_asked = np.isin(rows, users)
            items, scores = (part[np.searchsorted(users, rows[is_asked])] for part in ranking.rows)
            found.nodes[is_asked] = np.where(items < 0, -1, self.places.items[items])
            found.probabilities[is_asked] = self.recommender.probabilities(scores, sizes[rows[is_asked], None], items)
            if top_users:
                best, scores = (part[columns[columns >= 0]] for part in ranking.columns)
                found.nodes[columns >= 0] = np.where(best < 0, -1, self.places.users[users[best]])
                found.probabilities[columns >= 0] = self.recommender.probabilities(scores, np.ones(1), np.zeros(1, int))
        found.probabilities[found.nodes < 0] = np.nan
        return found

    def probabilities(self, pairs: np.ndarray) -> np.ndarray:
        """1 for a known link, and 0 for a pair that is no user and item."""
        located = self.places.locate(pairs)
        is_possible = self.places.numbers[0, pairs[:, 0]] >= 0 if self.one_way else np.ones(len(pairs), bool)
        is_possible &= located[:, 0] >= 0
        chances = np.zeros(len(pairs))
        if is_possible.any():
            rows, items = located[is_possible].T
            users, places = np.unique(rows, return_inverse=True)
            scores = self.recommender.rank(self.histories.of_users(users), 0, np.column_stack([places, items])).pairs
            found = self.recommender.probabilities(scores, self.histories.sizes[rows], items)
            chances[is_possible] = np.where(self.histories.matrix[rows, items], 1, found)
        return chances
