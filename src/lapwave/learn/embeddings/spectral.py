"""A graph's lowest Fourier modes as coordinates."""

from itertools import islice

import numpy as np
import scipy
import scipy.sparse as sp

from lapwave.capacity import gigabytes, room
from lapwave.deferred import normalize
from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.sparse import SparseMatrix
from lapwave.spectral import fourier_basis
from lapwave.spectral.lanczos import lanczos
from lapwave.spectral.subspace import nearly_lowest_vectors
from lapwave.wording import option

# Up to here, the exact modes take seconds. Their cost then grows much faster than the graph.
_MOST_EXACT_NODES = 16_384
_LANCZOS_STEPS = 64


def spectral_coordinates(g: Graph, dimensions: int) -> np.ndarray:
    """Rows of length 1 from the `sym` Laplacian's modes 1 to `dimensions`; zeros for a node without edges.

    An extra node is first joined to all others, with the mean degree as each edge's weight. Without it, each small
    component or long tail would take one of the lowest modes for itself, and say nothing of the other nodes.
    On a large graph, modes of nearly the same frequency are not told apart.

    >>> from lapwave.graph import ring
    >>> circle = spectral_coordinates(ring(12), 2)
    >>> float((circle[0] @ circle[2]).round(4))  # the cosine of 60 degrees
    0.5
    """
    adjacency = g.to_scipy()
    adjacency = adjacency.maximum(adjacency.T)
    degrees = adjacency.sum(axis=1)
    find_modes = _exact_modes if g.num_nodes <= max(_MOST_EXACT_NODES, 8 * dimensions) else _approximate_modes
    modes = find_modes(adjacency, degrees, dimensions + 1)[:, 1:]
    return normalize(modes * (degrees > 0)[:, None]).astype(np.float32)


def _exact_modes(adjacency: sp.csr_array, degrees: np.ndarray, count: int) -> np.ndarray:
    spokes = sp.csr_array(np.full((len(degrees), 1), degrees.mean()))
    joined = Graph.from_adjacency(sp.block_array([[adjacency, spokes], [spokes.T, None]]))
    return fourier_basis(joined.laplacian("sym"), count).eigenvectors[:-1].numpy()


def _approximate_modes(adjacency: sp.csr_array, degrees: np.ndarray, count: int) -> np.ndarray:
    """The leading eigenvectors of (D + τI)^-½ A (D + τI)^-½, where τ is the mean degree (Qin and Rohe 2013).

    That is the joined graph's matrix less the extra node's row and column, which move each mode by at most one
    place. They would double the width of the spectrum, and so slow the search.
    """
    # Four blocks of float64 are alive at the peak.
    needed = 4 * 8 * len(degrees) * (count + 32)
    if needed > (free := room(CPU)):
        raise InputError(
            f"{count - 1:,} dimensions for {len(degrees):,} nodes would take about {gigabytes(needed)} of memory, "
            f"and {gigabytes(free)} can be used. Ask for fewer with {option('dimensions')}."
        )
    scaling = sp.diags_array((degrees + degrees.mean()) ** -0.5)
    matrix = (scaling @ adjacency @ scaling).astype(np.float64)
    *_, sketch = islice(lanczos(SparseMatrix.from_matrix(matrix)), _LANCZOS_STEPS)
    # No entry is negative, so no eigenvalue is larger in size than the top one. Lanczos comes to that from below.
    radius = 1.01 * scipy.linalg.eigvalsh_tridiagonal(*sketch)[-1]
    turned = (sp.eye_array(len(degrees)) - matrix / radius) / 2
    return nearly_lowest_vectors(SparseMatrix.from_matrix(turned), count).numpy()
