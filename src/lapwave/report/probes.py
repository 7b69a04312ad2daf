"""Measurements of a fitted network: what it holds on its way from inputs to outputs, and its gain by frequency."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.features import Features
from lapwave.data.inputs import as_array
from lapwave.data.targets import Classes, Target
from lapwave.deferred import normalize
from lapwave.graph import Graph
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.nodes.altered import Altered, with_added
from lapwave.learn.nodes.views import Views
from lapwave.nn.reach import hops_of
from lapwave.report.frequencies import Bands
from lapwave.signal.tracing import tracing

# The probes take some twenty passes of a network and 80 products with the graph. These limits keep that to seconds.
_MOST_NODES = 50_000
_MOST_EDGES = 2_000_000
_LABEL_COLUMNS = 8
_PROBED_COLUMNS = 4
# Inputs have a scale of about 1, so noise of this size switches few ReLUs.
_NUDGE = 0.02


def affordable_part(views: Views) -> tuple[Views, np.ndarray]:
    """The whole graph or, if it is large, whole communities of it; and their nodes."""
    g = views.graph
    size = min(_MOST_NODES, g.num_nodes * _MOST_EDGES // max(g.num_edges, 1))
    if g.num_nodes <= size:
        return views, np.arange(g.num_nodes)
    order = g.incoming().localized()[1].numpy(force=True).astype(np.int64)
    # Several stretches of an order that goes community by community: one alone might hold a single class.
    nodes = np.sort(np.concatenate([stretch[: size // 8] for stretch in np.array_split(order, 8)]))
    return Altered.within(views, nodes), nodes


def label_signal(target: Target, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest labels' indicators, or the quantity, centred and 0 where unknown; and where known."""
    known = truth >= 0 if isinstance(target, Classes) else ~np.isnan(truth).reshape(len(truth), -1).all(axis=1)
    values = target.as_predictions(truth[known]) / target.units
    values = values[:, np.argsort(-values.sum(axis=0), kind="stable")[:_LABEL_COLUMNS]]
    signal = np.zeros((len(known), values.shape[1]), np.float32)
    signal[known] = values - values.sum(axis=0) / max(len(values), 1)
    return signal / (abs(signal).max() or 1), known


@torch.no_grad()
def response(network: NamedNetwork, views: Views, y: np.ndarray, bands: Bands) -> tuple[np.ndarray, np.ndarray]:
    """A network is no linear filter, so its gain is measured: by faint noise on the inputs that go with the labels."""
    name = next(iter(network.inputs), "features")
    x = as_array(views[name])
    probed = np.argsort(-np.square(x.T @ y).sum(axis=1), kind="stable")[:_PROBED_COLUMNS]
    plain = network(views, views.graph)

    def respond(noise: np.ndarray) -> np.ndarray:
        inputs = {each: views[each] for each in network.inputs}
        inputs[name] = with_added(x, probed, _NUDGE * noise, views.graph.device)
        return (network(inputs, views.graph) - plain).numpy(force=True)

    return bands.gains(respond, len(probed))


@torch.no_grad()
def trace(network: NamedNetwork, views: Views, nodes: np.ndarray) -> tuple[list[Features], Features | None]:
    """The rows of `nodes` as they enter each graph layer and then leave the network; and in its last hidden layer."""

    def entering(arguments: list[Any]) -> Features | None:
        return as_array(arguments[0])[nodes] if any(isinstance(each, Graph) for each in arguments) else None

    def hidden(arguments: list[Any]) -> Features | None:
        x = arguments[0]
        is_mappable = isinstance(x, Tensor) and x.dim() == 2 and len(x) == views.graph.num_nodes and x.shape[1] > 2
        return as_array(x)[nodes] if is_mappable else None

    modules = list(network.module.modules())
    graph_layers = [module for module in modules if hops_of(module) > 0]
    with tracing(graph_layers, entering) as stages, tracing(modules, hidden) as features:
        output = network(views, views.graph)
    return [*stages, as_array(output)[nodes]], features[-1] if features else None


def cosine_distance(a: Features, b: Features) -> float:
    """The mean of 1 − cos between matching rows. A single column counts by its sign."""
    return float(1 - sp.csr_array(normalize(a) * normalize(b)).sum() / a.shape[0])
