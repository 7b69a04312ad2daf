"""Predict some nodes from their neighbourhood alone. It keeps nothing that rests on the features."""

from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.inputs import Encoded, Given, as_blocks, checked_blocks
from lapwave.data.times import checked_times, in_order
from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.neighborhoods import EdgeFilter, Neighborhood
from lapwave.graph.rows import read_rows
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.distributed import current_group
from lapwave.learn.nodes.serving.request import NodeModel, Request
from lapwave.learn.nodes.views import Views
from lapwave.learn.recipes import OWN
from lapwave.models.layerwise import works_by_blocks
from lapwave.nn.reach import GLOBAL, hops_of
from lapwave.sparse import SparseMatrix
from lapwave.tables.frames import as_polars

# The `Views` of which a node's row rests only on its own features and its degree.
_OWN_ROW = frozenset({"features", "centered_features", "unit_features", "degree"})
# Of the graph's entries. A larger neighbourhood saves little, and unlike the whole graph's predictions is not kept.
_LARGEST_SHARE = 1 / 8
# So many entries take no longer than the calls around them, whatever their share.
_FEW_ENTRIES = 1 << 12
# Bounds the memory, for a graph in files.
_MOST_ENTRIES = 1 << 23


def reach_of(model: NodeModel) -> float:
    """How many edges away a prediction reads.

    What is remembered counts only while most of the whole graph bears it out, and so reads all of that.
    """
    ensemble = model.ensemble
    if ensemble.familiar_blend or ensemble.blend.smoothing or model.inputs.from_graph:
        return GLOBAL
    return max(map(_reach, ensemble.networks))


def _reach(network: NamedNetwork) -> float:
    # `hops` speaks only of features. A user's module may also read the nodes' numbers, or a whole spectrum.
    if not _OWN_ROW.issuperset(network.inputs) or (network.model == OWN and not works_by_blocks(network.module)):
        return GLOBAL
    return hops_of(network.module)


def from_neighborhood(model: NodeModel, request: Request, nodes: np.ndarray) -> np.ndarray | None:
    """The final model's predictions for these nodes, or None if the whole graph is needed, or is the better way."""
    inputs = model.inputs
    graph = request.graph
    hops = reach_of(model)
    # Processes work together on all nodes, and the whole graph's checks word what is wrong with the arguments.
    if hops == GLOBAL or graph.parts or current_group() or (inputs.directed and not graph.directed):
        return None
    if graph.directed and not inputs.directed:
        graph = graph.cached("undirected", graph.to_undirected)
    is_forward = None
    if inputs.is_forward:
        if request.times is None or _loses_repeats(model, graph):
            return None
        is_forward = _forward_in(request.times, graph)
    most = min(max(_LARGEST_SHARE * graph.incoming().pattern.num_entries, _FEW_ENTRIES), _MOST_ENTRIES)
    found = Neighborhood.around(graph, torch.from_numpy(nodes).to(graph.device), int(hops), most, is_forward)
    if found is None:
        return None
    part, reached = found
    rows = reached.numpy(force=True)
    try:
        features = _encoded_rows(model, request, rows)
    except InputError:  # A few stray cells may be most of these rows. The whole table shows whether they are a fault.
        return None
    part = part.in_unit(inputs.weight_unit).to(request.device)
    views = Views(part, features.to(request.device), (), model.target, model.memory, inputs.is_forward)
    return views.predict(model.ensemble)[np.searchsorted(rows, nodes)]


def _loses_repeats(model: NodeModel, graph: Graph) -> bool:
    """Whether the model could tell that a graph which is turned forward in time merges its repeated edges.

    That happens only if some edge of the whole graph runs backward.
    """
    return graph.max_operator() is not graph.incoming() or any(each.model == OWN for each in model.ensemble.networks)


def _forward_in(given: Any, graph: Graph) -> EdgeFilter:
    times = checked_times(given, graph.num_nodes, "node")
    assert times is not None

    def is_forward(senders: Tensor, receivers: Tensor) -> Tensor:
        sent, received = (in_order(times[ends.numpy(force=True)]) for ends in (senders, receivers))
        return torch.from_numpy(sent <= received).to(graph.device)

    return is_forward


def _encoded_rows(model: NodeModel, request: Request, rows: np.ndarray) -> Tensor | SparseMatrix:
    x = request.x
    count = request.graph.num_nodes
    if isinstance(x, Encoded):
        checked_blocks(x, count)
        x.check_suit(model.inputs)
        return read_rows(x.values, torch.from_numpy(rows).int(), CPU)
    blocks = () if x is None else x if isinstance(x, tuple) else (x,)
    given = Given(tuple(_taken(block, rows, count) for block in blocks))
    given.check_suit(model.inputs)
    return given.transform(model.inputs, request.graph, ())


def _taken(block: Any, rows: np.ndarray, count: int) -> Any:
    """Some rows of a block of `x`. Where its form allows, no others are read."""
    shape = tuple(getattr(block, "shape", ()))
    if len(shape) == 2 and shape[0] == count:
        if hasattr(block, "iloc"):
            return _pandas_rows(block, rows)
        if sp.issparse(block):
            return block.tocsr()[rows]
        if isinstance(block, np.ndarray | pl.DataFrame) or getattr(block, "layout", None) == torch.strided:
            return block[rows]
    return checked_blocks(block, count)[0][rows]


def _pandas_rows(frame: Any, rows: np.ndarray) -> pl.DataFrame:
    """A column of objects gets its type from its cells, and a few show that of all only if they include text."""
    few = frame.iloc[rows]
    is_open = [cells.dtype == object and not any(isinstance(cell, str) for cell in cells) for _, cells in few.items()]
    if not any(is_open):
        return as_polars(few)
    return as_polars(few).with_columns(as_blocks(frame.loc[:, is_open])[0][rows])
