"""What a network holds for some nodes on its way from inputs to outputs."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from lapwave.data.features import Features
from lapwave.data.inputs import as_array
from lapwave.graph import Graph
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.views import Views


class Trace(NamedTuple):
    """`stages` is what enters each graph layer, and then the output. `embedding` is the last hidden features."""

    stages: list[Features]
    embedding: np.ndarray | None


def trace(network: NamedNetwork, views: Views, nodes: np.ndarray) -> Trace:
    """Run the network once, and keep only the rows of `nodes`."""
    stages: list[Features] = []
    hidden: list[Tensor] = []

    def record(module: nn.Module, arguments: tuple[Any, ...]) -> None:
        x = arguments[0]
        if isinstance(x, Tensor) and x.dim() == 2 and len(x) == views.graph.num_nodes and x.shape[1] > 2:
            hidden[:] = [x]
        is_layer = type(module).__module__.startswith("lapwave.nn")
        if is_layer and any(isinstance(argument, Graph) for argument in arguments):
            stages.append(as_array(x)[nodes])

    hooks = [module.register_forward_pre_hook(record) for module in network.module.modules()]
    try:
        with torch.no_grad():
            stages.append(as_array(network(views, views.graph))[nodes])
    finally:
        for hook in hooks:
            hook.remove()
    return Trace(stages, as_array(hidden[0])[nodes] if hidden else None)


def cosine_distance(a: Features, b: Features) -> float:
    """The mean of 1 − cos between matching rows. A single column counts by its sign."""
    return float(1 - sp.csr_array(normalize(a) * normalize(b)).sum() / a.shape[0])
