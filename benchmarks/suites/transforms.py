"""The spectral functions that are not filters, against PyGSP. All in float64, on the combinatorial Laplacian."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from benchmarks.cells import OURS, Cell, Job, Side, grid
from benchmarks.signals import random_tensor

MODES = "lambda-max basis transform gradient divergence energy"
# Higher eigenvalues may repeat, and then each library has its own vectors.
LOWEST = 20


def _job(
    cell: Cell, num_nodes: int, graph: Callable[[np.ndarray], Any], calls: dict[str, Any], laplacian: Callable[..., Any]
) -> Job:
    """`calls` take the graph and a signal. Signs and order are a library's own, so outputs are made free of them."""
    x = random_tensor(num_nodes, cell.width).double().numpy()

    def prepare(edges: np.ndarray) -> tuple[Any, np.ndarray]:
        built = graph(edges)
        return built, calls["gradient"](built, x) if cell.mode == "divergence" else x

    def run(given: tuple[Any, np.ndarray]) -> Any:
        return calls[cell.mode](*given)

    def output(given: tuple[Any, np.ndarray]) -> np.ndarray:
        result = np.asarray(run(given))
        if cell.mode == "lambda-max":
            true = scipy.sparse.linalg.eigsh(laplacian(given[0]), 1, tol=1e-4, return_eigenvectors=False)
            return 1.0 + (np.abs(result / true - 1) < 0.02)
        return np.abs(result[:LOWEST]) if cell.mode == "transform" else result.reshape(-1, 1)

    return Job(prepare, run, output)


def with_lapwave(cell: Cell, num_nodes: int) -> Job:
    import lapwave as lw

    def fresh(graph: Any) -> Any:
        """Not `graph.laplacian()`, which would keep its result from the call before."""
        return lw.graph.Laplacian(graph.incoming(), graph.degrees, "combinatorial")

    calls = {
        "lambda-max": lambda graph, _: lw.lambda_max(fresh(graph)),
        "basis": lambda graph, _: lw.fourier_basis(fresh(graph)).eigenvalues,
        "transform": lambda graph, x: lw.fourier_basis(graph.laplacian()).transform(x),
        "gradient": lw.spectral.gradient,
        "divergence": lw.spectral.divergence,
        "energy": lw.spectral.dirichlet_energy,
    }
    return _job(cell, num_nodes, lambda edges: lw.Graph.from_edges(*edges), calls, lambda g: g.laplacian().to_scipy())


def with_pygsp(cell: Cell, num_nodes: int) -> Job:
    import pygsp

    def build(edges: np.ndarray) -> Any:
        return pygsp.graphs.Graph(scipy.sparse.csr_matrix((np.ones(edges.shape[1]), tuple(edges.astype(np.int32)))))

    def lambda_max(graph: Any, _: np.ndarray) -> float:
        graph._lmax_method = None
        graph.estimate_lmax()
        return graph.lmax

    def basis(graph: Any, _: np.ndarray) -> np.ndarray:
        graph._U = graph._e = None
        graph.compute_fourier_basis()
        return graph.e

    calls = {
        "lambda-max": lambda_max,
        "basis": basis,
        "transform": lambda graph, x: graph.gft(x),
        "gradient": lambda graph, x: graph.grad(x),
        "divergence": lambda graph, flow: graph.div(flow),
        "energy": lambda graph, x: np.diag(graph.dirichlet_energy(x)),
    }
    return _job(cell, num_nodes, build, calls, lambda graph: graph.L)


def _is_transform(cell: Cell) -> bool:
    return cell.task == "spectral" and cell.mode in MODES.split() and cell.device == "cpu"


CELLS: list[Cell] = []
SWEEP = [
    *grid("spectral", "lambda-max", "sensor-1000 social-10000 sensor-100000", [1]),
    *grid("spectral", "basis transform", "sensor-1000", [16]),
    *grid("spectral", "gradient divergence energy", "sensor-1000 sensor-100000", [1, 16]),
]
SIDES = [
    Side(OURS, OURS, f"{__name__}:with_lapwave", _is_transform),
    Side("pygsp", "pygsp", f"{__name__}:with_pygsp", _is_transform),
]
