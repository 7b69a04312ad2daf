"""Answer from the nodes' neighbourhood, or else from the whole graph's predictions, which are kept while they hold."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lapwave.data.inputs import Encoded
from lapwave.graph import Graph
from lapwave.learn.nodes.serving.choosing import Chooser
from lapwave.learn.nodes.serving.digests import digest
from lapwave.learn.nodes.serving.nearby import from_neighborhood
from lapwave.learn.nodes.serving.request import NodeModel, Request

# Of a prediction's size: far more than sums in another order move it.
_ROUNDING = 1e-4


class _Kept(NamedTuple):
    """A graph's `predictions`, and what else they rest on.

    A list of `ids` is quicker to compare than to digest. A `store` is read-only, and so is known by its identity.
    """

    predictions: np.ndarray
    digest: bytes
    ids: list[Any] | None
    store: "weakref.ref[Encoded] | None"


class Server:
    """Serves one fitted model. What it keeps of a graph goes when the graph does."""

    def __init__(self, model: NodeModel) -> None:
        self.model = model
        self._chooser = Chooser()
        self._kept: weakref.WeakKeyDictionary[Graph, _Kept] = weakref.WeakKeyDictionary()
        # The place of a held-out node that has shown data not to be those of training. It is likely to do so again.
        self._changed: int | None = None

    def estimate(self, request: Request, nodes: Any, estimate_all: Callable[..., np.ndarray]) -> np.ndarray:
        numbers = self._chooser.numbers(nodes, request.graph, request.ids)
        if not len(numbers):
            return np.empty((0, self.model.target.width), np.float32)
        final = from_neighborhood(self.model, request, numbers)
        if final is not None and not self._may_be_scored(request, numbers, final):
            return final
        return self._for_all(request, estimate_all)[numbers]

    def _may_be_scored(self, request: Request, nodes: np.ndarray, final: np.ndarray) -> bool:
        """Whether some of the nodes were held out, and the data may be those of training, where they keep the
        predictions that were scored. One held-out node can show that they are not; it takes all to show that they are.
        """
        held_out = self.model.held_out
        if held_out is None or held_out.count != request.graph.num_nodes:
            return False
        distinct, first = np.unique(nodes, return_index=True)
        places = np.flatnonzero(np.isin(held_out.cases, distinct, kind="sort"))
        if not len(places) or self._differ(final[first[np.searchsorted(distinct, held_out.cases[places])]], places):
            return False
        if (changed := self._changed) is None:
            return True
        its_own = from_neighborhood(self.model, request, held_out.cases[[changed]])
        return its_own is None or not self._differ(its_own, [changed])

    def _differ(self, final: np.ndarray, places: Any) -> bool:
        """Whether any of these held-out nodes is surely predicted otherwise than in the data of training."""
        assert self.model.held_out is not None
        return bool((self.model.held_out.excess(final, places) > _ROUNDING * abs(final).sum(1)).any())

    def _for_all(self, request: Request, estimate_all: Callable[..., np.ndarray]) -> np.ndarray:
        graph, x, y, times, ids, device = request
        store = x if isinstance(x, Encoded) else None
        listed = ids if isinstance(ids, list) else None
        contents = digest(["store" if store else x, y, times, ids if listed is None else None, device])
        kept = self._kept.get(graph)
        if kept and kept.digest == contents and kept.ids == listed and (kept.store and kept.store()) is store:
            return kept.predictions
        predictions = estimate_all(graph, x, y=y, times=times, ids=ids)
        watched = None if store is None else weakref.ref(store)
        self._kept[graph] = _Kept(predictions, contents, listed and list(listed), watched)
        self._changed = self._most_changed(predictions)
        return predictions

    def _most_changed(self, predictions: np.ndarray) -> int | None:
        held_out = self.model.held_out
        if held_out is None or held_out.count != len(predictions):
            return None
        final = predictions[held_out.cases]
        return None if np.array_equal(final, held_out.predictions) else int(held_out.excess(final).argmax())


# Not an attribute of the estimator, whose copies and pickles must not hold it.
_servers: weakref.WeakKeyDictionary[Any, Server] = weakref.WeakKeyDictionary()


def server_of(estimator: Any, model: NodeModel) -> Server:
    """The one that has served this estimator since it was last fitted."""
    server = _servers.get(estimator)
    if server is None or any(now is not before for now, before in zip(model, server.model, strict=True)):
        server = _servers[estimator] = Server(model)
    return server
