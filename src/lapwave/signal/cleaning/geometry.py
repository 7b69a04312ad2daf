"""Where the sensors are: on a graph, or at locations from which a graph follows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.graph.points import Metric, embedded
from lapwave.signal.cleaning.arrays import ratio
from lapwave.sparse.signals import as_tensor

# Up to this many sensors, methods may hold a number for each pair.
MOST_DENSE = 2000
# Only the strongest neighbours inform a sensor, which bounds the work for a hub.
NEIGHBORS = 12
# The neighbours that join a point to the graph.
_NEAREST_POINTS = 8
# Isomap keeps this many.
_MOST_DIMENSIONS = 64


@dataclass(frozen=True, eq=False)
class Locations:
    """Sensors' positions, which `fill` and `denoise` take in place of a graph.

    Attributes:
        points: `(nodes, dimensions)`; latitude and longitude in degrees if `metric` is "haversine".
        heights: `(nodes,)` in any unit. How much a difference in height counts is chosen by held-out error.
    """

    points: Any
    metric: Metric = "euclidean"
    heights: Any = None


@dataclass(frozen=True, eq=False)
class Geometry:
    """A symmetric adjacency matrix with no loops, and the sensors' points and heights where these are known."""

    adjacency: sp.csr_array
    points: np.ndarray | None = None
    heights: np.ndarray | None = None

    @staticmethod
    def of(graph: Graph | Locations) -> "Geometry":
        if not isinstance(graph, Locations):
            check_graph(graph)
            edges = graph.to_undirected().to_scipy().astype(np.float64)
            return Geometry(sp.csr_array(sp.triu(edges, 1) + sp.tril(edges, -1)))
        points = embedded(graph.points, graph.metric)
        heights = None if graph.heights is None else as_tensor(graph.heights).double().numpy(force=True)
        if heights is not None and (heights.shape != (len(points),) or not np.isfinite(heights).all()):
            raise InputError(f"`heights` must be a finite number for each of the {len(points)} points.")
        if len(points) == 1:
            return Geometry(sp.csr_array((1, 1)), points)
        nearest = Graph.from_points(points, min(_NEAREST_POINTS, len(points) - 1))
        return Geometry(Geometry.of(nearest).adjacency, points, heights)

    def __len__(self) -> int:
        return self.adjacency.shape[0]

    @cached_property
    def neighbors(self) -> np.ndarray:
        """Each sensor's strongest neighbours in order, `(nodes, NEIGHBORS)`, padded with −1."""
        rows, columns, _, ranks = self._strongest
        table = np.full((len(self), NEIGHBORS), -1)
        table[rows, ranks] = columns
        return table

    @cached_property
    def averaging(self) -> sp.csr_array:
        """The weighted mean over the strongest neighbours. A hub's row is short, so its powers stay sparse."""
        rows, columns, weights, _ = self._strongest
        return sp.csr_array((weights / np.bincount(rows, weights)[rows], (rows, columns)), self.adjacency.shape)

    @cached_property
    def _strongest(self) -> tuple[np.ndarray, ...]:
        edges = self.adjacency.tocoo()
        # Among equal weights, those that follow the sensor come first, so that no few sensors serve everyone.
        order = np.lexsort(((edges.col - edges.row) % len(self), -edges.data, edges.row))
        ranks = np.arange(edges.nnz) - self.adjacency.indptr[edges.row[order]]
        kept = order[ranks < NEIGHBORS]
        return edges.row[kept], edges.col[kept], edges.data[kept], ranks[ranks < NEIGHBORS]

    def neighbor_mean(self, z: np.ndarray) -> np.ndarray:
        """The mean of the neighbours' readings at each time, or 0 where they have none."""
        return ratio(self.averaging @ np.nan_to_num(z), self.averaging @ np.isfinite(z))

    def hops_from(self, sources: np.ndarray) -> np.ndarray:
        """The number of edges from each sensor to the nearest of `sources`; infinite where there is no path."""
        return dijkstra(self.adjacency, indices=sources, unweighted=True, min_only=True)

    def embeddings(self) -> list[np.ndarray]:
        """Ways to place the sensors in space, so that near ones read alike. A large graph has none."""
        if self.points is None:
            return self._isomap() if len(self) <= MOST_DENSE and self.adjacency.nnz else []
        if self.heights is None or not self.heights.std():
            return [self.points]
        spacing = np.linalg.norm(self.points - self.points[self.neighbors[:, 0]], axis=1).mean()
        rise = self.heights / self.heights.std() * spacing
        return [self.points, *(np.column_stack([self.points, rise * weight]) for weight in (0.5, 2))]

    def _isomap(self) -> list[np.ndarray]:
        """Isomap (Tenenbaum et al. 2000) in the plane and in many dimensions, reading a weight as exp(−length²)."""
        lengths = self.adjacency.copy()
        lengths.data = np.sqrt(np.log(max(lengths.data.max(), 1) / lengths.data) + 1e-3)
        paths = dijkstra(lengths)
        products = -(np.minimum(paths, paths[np.isfinite(paths)].max()) ** 2) / 2
        products -= products.mean(0)
        products -= products.mean(1, keepdims=True)
        eigenvalues, axes = scipy.linalg.eigh(
            products, subset_by_index=(max(len(self) - _MOST_DIMENSIONS, 0), len(self) - 1)
        )
        points = axes * np.sqrt(eigenvalues.clip(0))
        return [points[:, -2:], points]

    def cut_off(self, known: np.ndarray) -> np.ndarray:
        """Which sensors have no known one in their part of the graph. With points, none is cut off."""
        if self.points is not None:
            return np.zeros(len(self), bool)
        _, parts = connected_components(self.adjacency, directed=False)
        return ~np.isin(parts, parts[known])
