"""The calculus of NumPy's signals on a small graph, as plain loops over the edges.

There a sparse product takes a few microseconds, and the way to it through torch several times that.
"""

from typing import Any, NamedTuple

import numpy as np

from lapwave.graph import Graph
from lapwave.graph.operators import inverse_power
from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import inline, serial
from lapwave.kernels.cpu.rows import at
from lapwave.sparse.backends import TUNED

# Edges times signals. Beyond, a second thread and wider registers save more than the calls cost.
_MOST_CELLS = 1 << 17


class Differences(NamedTuple):
    """Each edge's two `ends`, the `roots` of their weights, and for `sym` each node's scale, 1 / √degree."""

    ends: Array
    roots: Array
    scales: Array | None
    nodes: int

    def gradient(self, x: Array) -> Array:
        out = np.empty((len(self.ends), *x.shape[1:]))
        _gradient(self.ends, self.roots, self._scaled(x).ravel(), out.ravel(), x.size // self.nodes)
        return out

    def divergence(self, flow: Array) -> Array:
        out = np.zeros((self.nodes, *flow.shape[1:]))
        _divergence(self.ends, self.roots, flow.ravel(), out.ravel(), out.size // self.nodes)
        return self._scaled(out)

    def energy(self, x: Array) -> Array:
        out = np.zeros(x.shape[1:])
        _energy(self.ends, self.roots, self._scaled(x).ravel(), out.ravel(), out.size)
        return out

    def _scaled(self, x: Array) -> Array:
        return x if self.scales is None else x * (self.scales if x.ndim == 1 else self.scales[:, None])


def differences_for(graph: Any, x: Any, kind: str, is_flow: bool = False) -> Differences | None:
    """The loops, if they suit the arguments. Whatever is wrong with those is left for the general way to report."""
    if type(x) is not np.ndarray or type(graph) is not Graph or kind not in ("combinatorial", "sym") or not TUNED:
        return None
    if x.dtype != np.float64 or not 0 < x.ndim < 3 or not x.flags.carray:
        return None
    found = graph.cached(("differences", kind), lambda: _differences(graph, kind))
    if found is None or len(x) != (len(found.ends) if is_flow else found.nodes):
        return None
    return found if len(found.ends) * x.size <= _MOST_CELLS * len(x) else None


def _differences(graph: Graph, kind: str) -> Differences | None:
    if graph.directed or graph.requires_grad or graph.device.type != "cpu" or not 0 < graph.num_edges <= _MOST_CELLS:
        return None
    source, target, weight = (part.numpy() for part in graph.edges())
    scales = inverse_power(graph.degrees, 0.5).numpy() if kind == "sym" else None
    return Differences(np.column_stack([source, target]).astype(np.uint32), np.sqrt(weight), scales, graph.num_nodes)


@serial
def _gradient(ends: Array, roots: Array, x: Array, out: Array, width: int) -> None:
    if width == 1:  # A constant width spares one signal the inner loop.
        _fill_rises(ends, roots, x, out, 1)
    else:
        _fill_rises(ends, roots, x, out, width)


@serial
def _divergence(ends: Array, roots: Array, flow: Array, out: Array, width: int) -> None:
    if width == 1:
        _add_flows(ends, roots, flow, out, 1)
    else:
        _add_flows(ends, roots, flow, out, width)


@inline
def _fill_rises(ends: Array, roots: Array, x: Array, out: Array, width: int) -> None:
    for edge in range(len(ends)):
        source, target, root = ends[edge, 0] * width, ends[edge, 1] * width, roots[edge]
        for column in range(width):
            out[np.uint64(edge * width + column)] = root * (at(x, target + column) - at(x, source + column))


@inline
def _add_flows(ends: Array, roots: Array, flow: Array, out: Array, width: int) -> None:
    for edge in range(len(ends)):
        source, target, root = ends[edge, 0] * width, ends[edge, 1] * width, roots[edge]
        for column in range(width):
            amount = root * at(flow, edge * width + column)
            out[np.uint64(source + column)] -= amount
            out[np.uint64(target + column)] += amount


@serial
def _energy(ends: Array, roots: Array, x: Array, out: Array, width: int) -> None:
    for column in range(width):
        total = 0.0
        for edge in range(len(ends)):
            slope = roots[edge] * (at(x, ends[edge, 1] * width + column) - at(x, ends[edge, 0] * width + column))
            total += slope * slope
        out[column] = total
