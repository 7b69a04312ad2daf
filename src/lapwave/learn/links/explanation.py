"""The known links behind a suggestion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from lapwave.data.features import normalize_rows
from lapwave.learn.links.catalogue import Visit
from lapwave.learn.recommendations.tuning import POPULARITY, RECENT


@dataclass(frozen=True)
class Share:
    """One of the node's neighbours, or something else, and its `share` in the suggestion. Below 0 is against it."""

    id: str
    share: float


@dataclass(frozen=True)
class LinkExplanation:
    """Why `suggested` is offered to `node`.

    Attributes:
        neighbors: those of the node's `degree` neighbours, such as the items of a history, that speak most for it.
        others: the rest of the history and what else counts. All shares add up to 1, or −1 for a negative score.
        is_exact: whether the shares are those of the model's score. If not, they are of the walks of two and three
            steps that join the two nodes.
    """

    node: str
    suggested: str
    probability: float
    degree: int
    neighbors: list[Share]
    others: list[Share]
    is_exact: bool


def by_filters(visit: Visit, user: int, item: int, probability: float, top: int) -> LinkExplanation:
    """The score is linear in the history, so each item's part in it is exact."""
    model = visit.recommender
    row, column = visit.places.locate(np.array([[user, item]])).T
    history = visit.histories.of_users(row)
    own = np.zeros(history.matrix.shape[1])
    others = {}
    for term, x, influence in zip(model.terms, model.inputs(history), model.influences(column), strict=True):
        parts = term.filter.parts(x, influence)
        if term.filter.reads_features or term.name in (POPULARITY, RECENT):
            others[term.name] = float(parts.sum())
        else:
            own += parts
    if not history.sizes[0]:
        others = {POPULARITY: 1.0}
    total = abs(own.sum() + sum(others.values())) or 1.0
    taken = history.matrix.indices
    neighbors = _largest([visit.ids[node] for node in visit.places.items[taken]], own[taken] / total, top)
    rest = [Share(name, float(part / total)) for name, part in others.items()]
    if len(neighbors) < len(taken):
        unlisted = own.sum() / total - sum(each.share for each in neighbors)
        rest.insert(0, Share("the rest of the history", float(unlisted)))
    return LinkExplanation(visit.ids[user], visit.ids[item], probability, len(taken), neighbors, rest, True)


def by_walks(
    links: sp.csr_array, ids: Sequence[str], node: int, other: int, probability: float, top: int
) -> LinkExplanation:
    step = sp.csr_array(normalize_rows(links))
    arrives = step[:, [other]].toarray()[:, 0]
    arrives[node] = 0
    neighbors = links[[node]].indices
    chances = (arrives + step @ arrives)[neighbors]
    causes = _largest([ids[each] for each in neighbors], chances / (chances.sum() or 1), top)
    return LinkExplanation(ids[node], ids[other], probability, len(neighbors), causes, [], False)


def _largest(names: Sequence[str], shares: np.ndarray, top: int) -> list[Share]:
    order = np.argsort(-shares, kind="stable")[:top]
    return [Share(names[place], float(shares[place])) for place in order if shares[place] > 0]
