"""The two sides of a call: what was fitted, and what the caller gave."""

from typing import Any, NamedTuple, Self

import torch

from lapwave.data.inputs import Inputs
from lapwave.data.targets import Target
from lapwave.graph import Graph
from lapwave.learn.nodes.memory import Memory
from lapwave.learn.selection.ensemble import Ensemble
from lapwave.learn.selection.refitting import HeldOut


class NodeModel(NamedTuple):
    ensemble: Ensemble
    inputs: Inputs
    target: Target
    memory: Memory | None
    held_out: HeldOut | None


class Request(NamedTuple):
    """The arguments of `predict`, as yet unread. Between calls, all but the graph can change in place."""

    graph: Graph
    x: Any
    y: Any
    times: Any
    ids: Any
    device: torch.device

    @classmethod
    def of(cls, graph: Graph, x: Any, y: Any, times: Any, ids: Any, device: torch.device) -> Self:
        """With ids that can be read by their place, and more than once."""
        if hasattr(ids, "iloc"):
            ids = ids.array
        elif ids is not None and (isinstance(ids, dict) or not hasattr(ids, "__getitem__")):
            ids = list(ids)
        return cls(graph, x, y, times, ids, device)
