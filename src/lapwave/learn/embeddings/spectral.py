"""A graph's lowest Fourier modes as coordinates."""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from lapwave.graph import Graph
from lapwave.spectral import fourier_basis


def spectral_coordinates(g: Graph, dimensions: int) -> np.ndarray:
    """Rows of length 1 from the `sym` Laplacian's modes 1 to `dimensions`; zeros for a node without edges.

    An extra node is first joined to all others, with the mean degree as each edge's weight. Without it, each small
    component or long tail would take one of the lowest modes for itself, and say nothing of the other nodes.

    >>> from lapwave.graph import ring
    >>> circle = spectral_coordinates(ring(12), 2)
    >>> float((circle[0] @ circle[2]).round(4))  # the cosine of 60 degrees
    0.5
    """
    adjacency = g.to_scipy()
    adjacency = adjacency.maximum(adjacency.T)
    degrees = adjacency.sum(axis=1)
    spokes = sp.csr_array(np.full((g.num_nodes, 1), degrees.mean()))
    joined = Graph.from_adjacency(sp.block_array([[adjacency, spokes], [spokes.T, None]]))
    modes = fourier_basis(joined.laplacian("sym"), dimensions + 1).eigenvectors[:-1, 1:].numpy()
    return normalize(modes * (degrees > 0)[:, None]).astype(np.float32)
