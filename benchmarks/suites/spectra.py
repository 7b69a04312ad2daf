"""Chebyshev filters against PyGSP, and the lowest eigenpairs against SciPy's ARPACK. All in float64.

Filters are heat kernels of degree 30 on the `sym` Laplacian, six of them in a bank. Each call computes its
coefficients afresh; λmax is found once, while preparing. An eigenpair call starts from the Laplacian alone.
In mode `meyer` we choose the degree of six Meyer wavelets, and PyGSP is given the same, for equal accuracy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
import torch

from benchmarks.cells import OURS, Cell, Job, Side, grid
from benchmarks.signals import random_tensor

DEGREE = 30
MEYER_DEGREE = 469
TIMES = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
_ONE_FILTER = ("forward", "one-thread")
# ARPACK's tolerance. Its default is machine precision, which would ask more of it than lapwave asks of itself.
TOLERANCE = 1e-10


def _adjacency(edges: np.ndarray) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(edges.shape[1]), tuple(edges.astype(np.int32))))


def _signals(cell: Cell, num_nodes: int) -> np.ndarray:
    bands = [len(TIMES)] if cell.mode == "synthesis" else []
    return random_tensor(*bands, num_nodes, cell.width).double().numpy()


def _compared(cell: Cell, run: Callable[[Any], np.ndarray]) -> Callable[[Any], np.ndarray]:
    """Meyer's bands stretch to each side's own λmax, so only their summed energy can agree."""
    return (lambda graph: np.square(run(graph)).sum().reshape(1)) if cell.mode == "meyer" else run


def filter_with_lapwave(cell: Cell, num_nodes: int) -> Job:
    import lapwave as lw

    x, heat = _signals(cell, num_nodes), [lw.filters.Heat(t) for t in TIMES]

    def prepare(edges: np.ndarray) -> Any:
        laplacian = lw.Graph.from_edges(*edges).laplacian("sym")
        lw.lambda_max(laplacian)
        return laplacian

    def run(laplacian: Any) -> np.ndarray:
        if cell.mode in _ONE_FILTER:
            return heat[-1].on(laplacian, degree=DEGREE) @ x
        if cell.mode == "meyer":
            bank = lw.filters.Meyer(len(TIMES)).on(laplacian)
            assert bank.degree == MEYER_DEGREE, bank.degree
            return bank.analyze(x)
        bank = lw.filters.Bank(heat).on(laplacian, degree=DEGREE)
        return np.moveaxis(bank.analyze(x), 0, -1) if cell.mode == "analysis" else bank.synthesize(x)

    return Job(prepare, run, _compared(cell, run))


def filter_with_pygsp(cell: Cell, num_nodes: int) -> Job:
    import pygsp

    x = _signals(cell, num_nodes)
    x = np.ascontiguousarray(np.moveaxis(x, 0, -1)) if cell.mode == "synthesis" else x
    times = TIMES[-1:] if cell.mode in _ONE_FILTER else TIMES

    def prepare(edges: np.ndarray) -> Any:
        graph = pygsp.graphs.Graph(scipy.sparse.csr_matrix(_adjacency(edges)), lap_type="normalized")
        graph.estimate_lmax()
        return graph

    def run(graph: Any) -> np.ndarray:
        if cell.mode == "meyer":
            return pygsp.filters.Meyer(graph, len(TIMES)).filter(x, order=MEYER_DEGREE)
        return pygsp.filters.Heat(graph, [t * graph.lmax for t in times]).filter(x, order=DEGREE)

    return Job(prepare, run, _compared(cell, run))


def gradients_with_lapwave(cell: Cell, num_nodes: int) -> Job:
    """One filter, and its gradients at the signal, the diffusion time and the edge weights."""
    import lapwave as lw

    x, degree = torch.from_numpy(_signals(cell, num_nodes)), int(cell.mode.removeprefix("degree-"))

    def run(graph: Any) -> torch.Tensor:
        weights, t = torch.ones(graph.num_edges, dtype=x.dtype), torch.tensor(TIMES[-1], dtype=x.dtype)
        inputs = [tensor.requires_grad_() for tensor in (x, t, weights)]
        y = lw.filters.Heat(t).on(graph.with_weights(weights).laplacian("sym"), degree=degree) @ x
        return torch.autograd.grad(y.square().sum(), inputs)[0]

    return Job(lambda edges: lw.Graph.from_edges(*edges), run, run)


def _eigenpairs(prepare: Callable[[np.ndarray], Any], solve: Callable[[Any], Any], as_scipy: Any) -> Job:
    def output(graph: Any) -> np.ndarray:
        values, vectors = solve(graph)
        matrix = as_scipy(graph)
        residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
        assert residuals.max() < TOLERANCE * matrix.diagonal().max(), residuals.max()
        return np.sort(values)

    return Job(prepare, solve, output)


def eigenpairs_with_lapwave(cell: Cell, num_nodes: int) -> Job:
    import lapwave as lw

    def laplacian(graph: Any) -> Any:
        # Not `graph.laplacian`, which would keep the basis from the call before.
        return lw.graph.Laplacian(graph.incoming(), graph.degrees, cell.mode)

    def solve(graph: Any) -> tuple[np.ndarray, np.ndarray]:
        basis = lw.fourier_basis(laplacian(graph), cell.width)
        return basis.eigenvalues.numpy(), basis.eigenvectors.numpy()

    return _eigenpairs(lambda edges: lw.Graph.from_edges(*edges), solve, lambda g: laplacian(g).to_scipy())


def eigenpairs_with_arpack(cell: Cell, num_nodes: int, **mode: Any) -> Job:
    def prepare(edges: np.ndarray) -> scipy.sparse.csr_array:
        return scipy.sparse.csgraph.laplacian(_adjacency(edges), normed=cell.mode == "sym").tocsr()

    def solve(matrix: scipy.sparse.csr_array) -> Any:
        return scipy.sparse.linalg.eigsh(matrix, cell.width, tol=TOLERANCE, **mode)

    return _eigenpairs(prepare, solve, lambda matrix: matrix)


def _is(task: str) -> Callable[[Cell], bool]:
    return lambda cell: cell.task == task and cell.device == "cpu"


def _is_planar(cell: Cell) -> bool:
    return cell.graph.startswith(("sensor", "mesh"))


CELLS = [
    *grid("filter", "forward analysis synthesis", "sensor social", [1, 32]),
    *grid("filter", "forward", "sensor-10000 sensor-100000 sensor-1000000", [1]),
    *grid("filter-gradients", "degree-30 degree-300", "sensor-50000", [32]),
    *grid("eigenpairs", "sym combinatorial", "sensor-50000 social-20000", [64]),
]
SWEEP = [
    *grid("filter", "forward", "sensor-100 sensor-1000 sensor-10000 sensor-100000", [1, 16]),
    *grid("filter", "forward", "mesh-10000 star-10000 dense-1000", [1, 16]),
    *grid("filter", "forward", "sensor-1000", [4, 1024]),
    *grid("filter", "analysis synthesis one-thread", "sensor-1000 sensor-10000", [1, 16]),
    *grid("filter", "meyer", "sensor-2500", [1]),
    *grid("eigenpairs", "sym", "sensor-1000 social-5000 mesh-10000", [16]),
]
_ARPACK = f"{__name__}:eigenpairs_with_arpack"
SIDES = [
    Side(OURS, OURS, f"{__name__}:filter_with_lapwave", _is("filter")),
    Side(OURS, OURS, f"{__name__}:gradients_with_lapwave", _is("filter-gradients")),
    Side(OURS, OURS, f"{__name__}:eigenpairs_with_lapwave", _is("eigenpairs")),
    Side("pygsp", "pygsp", f"{__name__}:filter_with_pygsp", _is("filter")),
    Side("arpack-sa", "scipy", _ARPACK, _is("eigenpairs"), {"which": "SA"}, lambda cell: not _is_planar(cell)),
    Side("arpack-shift-invert", "scipy", _ARPACK, _is("eigenpairs"), {"sigma": -1e-4}, _is_planar),
]
