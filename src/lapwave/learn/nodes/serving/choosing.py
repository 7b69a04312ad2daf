"""The numbers of the nodes that a caller chose: by number, by id or by a mask."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from lapwave.data.dataset import node_keys
from lapwave.errors import InputError
from lapwave.graph import Graph

# So many of the indexed ids, and all that follow them, are read at each call.
_NEWEST = 256
_MOST_UNINDEXED = 4096


class Chooser:
    """Keeps an index of earlier ids. It is only a hint: each place that it gives is checked in the caller's ids."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}

    def numbers(self, nodes: Any, graph: Graph, ids: Any) -> np.ndarray:
        if isinstance(nodes, torch.Tensor):
            nodes = nodes.numpy(force=True)
        if isinstance(nodes, str | set | frozenset) or not np.iterable(nodes):
            raise InputError(f"`nodes` must list the nodes in order, as in `nodes=[3, 7]`, but is {nodes!r}.")
        nodes = nodes if hasattr(nodes, "__array__") else list(nodes)
        chosen = np.asarray(nodes)
        count = graph.num_nodes
        if chosen.ndim != 1:
            raise InputError(f"`nodes` must be one list of nodes, but has shape {chosen.shape}.")
        if chosen.dtype == bool:
            if len(chosen) != count:
                raise InputError(
                    f"As a mask, `nodes` needs a value for each of the {count:,} nodes, not {len(chosen):,}."
                )
            return np.flatnonzero(chosen)
        if ids is not None:
            return self._named(_names(nodes), graph, ids)
        if chosen.size and chosen.dtype.kind not in "iu":
            raise InputError(
                f"`nodes` must hold whole numbers, but holds {chosen.tolist()[0]!r}. To choose by name, pass `ids`."
            )
        if (outside := chosen[(chosen < 0) | (chosen >= count)]).size:
            raise InputError(
                f"There is no node {outside[0]}: the graph's run from 0 to {count - 1}. Add new ones with `with_edges`."
            )
        return chosen.astype(np.int64)

    def _named(self, names: list[str], graph: Graph, ids: Any) -> np.ndarray:
        if len(ids) == graph.num_nodes and (places := self._hinted(names, ids)):
            return np.array(places, np.int64)
        keys = node_keys(graph, ids)
        self._places = index = dict(zip(keys, range(len(keys)), strict=True))
        if missing := [name for name in names if name not in index]:
            raise InputError(
                f"There is no node {missing[0]!r}. With `ids`, `nodes` are some of those, such as "
                f"{', '.join(map(repr, keys[:3]))}."
            )
        return np.array([index[name] for name in names], np.int64)

    def _hinted(self, names: list[str], ids: Any) -> list[int] | None:
        """Each name's place, if the index or the last ids give just one. New nodes come last, and come and go."""
        if not self._places or len(ids) > len(self._places) + _MOST_UNINDEXED:
            return None
        start = max(min(len(self._places), len(ids)) - _NEWEST, 0)
        newest = dict(zip(_names(ids[start:]), range(start, len(ids)), strict=True))
        places = []
        for name in names:
            hints = {self._places.get(name, len(ids)), newest.get(name, len(ids))}
            found = [place for place in hints if place < len(ids) and _names([ids[place]]) == [name]]
            if len(found) != 1:
                return None
            places += found
        return places if start + len(newest) == len(ids) else None


def _names(ids: Iterable[Any]) -> list[str]:
    return [str(each.item() if isinstance(each, torch.Tensor) else each) for each in ids]
