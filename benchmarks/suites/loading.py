"""From a CSV file of edges with text ids to a graph, against pandas with PyArrow, `factorize` and SciPy."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.cells import OURS, Cell, Job, Side, grid
from benchmarks.graphs import CACHE, edges_file


def table_file(cell: Cell, num_nodes: int) -> Path:
    """Each edge once, in random order, with ids of `cell.width` characters. Made on first use."""
    path = CACHE / f"{cell.graph}-{cell.width}.csv"
    if not path.exists():
        rng, edges = np.random.default_rng(0), np.load(edges_file(cell.graph))
        pairs = rng.permutation(edges[:, edges[0] < edges[1]].T)
        # Random letters, and then the node's number in base 26, which keeps the ids apart.
        ids = rng.integers(26, size=(num_nodes, cell.width + 1), dtype=np.uint8) + ord("a")
        ids[:, -7:-1] = np.arange(num_nodes)[:, None] // 26 ** np.arange(6) % 26 + ord("a")
        rows = ids[pairs]
        rows[:, :, -1] = ord(","), ord("\n")
        partial = path.with_suffix(".partial")
        partial.write_bytes(b"source,target\n" + rows.tobytes())
        partial.replace(path)
    return path


def _by_id(matrix: scipy.sparse.csr_array, ids: Any) -> np.ndarray:
    """The product with a signal that depends on the ids alone, in their order."""
    order = np.argsort(np.array(list(ids)))
    return (matrix @ np.cos(np.argsort(order)))[order]


def with_lapwave(cell: Cell, num_nodes: int) -> Job:
    from lapwave import read_graph

    def output(path: Path) -> np.ndarray:
        data = read_graph(path)
        return _by_id(data.graph.to_scipy(), data.ids)

    path = table_file(cell, num_nodes)
    return Job(lambda _: path, read_graph, output)


def with_pandas(cell: Cell, num_nodes: int) -> Job:
    import pandas as pd

    def load(path: Path) -> tuple[scipy.sparse.csr_array, Any]:
        table = pd.read_csv(path, engine="pyarrow", dtype_backend="pyarrow")
        numbers, ids = pd.factorize(pd.concat([table["source"], table["target"]], ignore_index=True))
        ends = tuple(numbers.astype(np.int32).reshape(2, -1))
        matrix = scipy.sparse.csr_array((np.ones(len(table), np.float32), ends), shape=(len(ids), len(ids)))
        return matrix.maximum(matrix.T), ids

    path = table_file(cell, num_nodes)
    return Job(lambda _: path, load, lambda path: _by_id(*load(path)))


def _is_loading(cell: Cell) -> bool:
    return (cell.task, cell.mode, cell.device) == ("load", "csv", "cpu") and cell.width >= 6


CELLS = grid("load", "csv", "social-1460000", [10])
SIDES = [
    Side(OURS, OURS, f"{__name__}:with_lapwave", _is_loading),
    Side("pandas", "pandas", f"{__name__}:with_pandas", _is_loading),
]
