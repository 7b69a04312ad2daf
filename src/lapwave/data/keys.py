"""The names by which a model knows nodes in a later graph."""

from collections.abc import Iterable
from typing import Any

import torch

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph


def node_keys(g: Graph, ids: Iterable[Any] | None) -> list[str]:
    """Each node's id as text, or else its number."""
    check_graph(g)
    keys = list(map(str, range(g.num_nodes) if ids is None else ids.tolist() if isinstance(ids, torch.Tensor) else ids))
    if not len(keys) == len(set(keys)) == g.num_nodes:
        raise InputError(f"`ids` must hold a different name for each of the {g.num_nodes:,} nodes.")
    return keys
