"""A GCN from data to predictions, through the estimator and the command, against `benchmarks/pyg_script.py`.

The estimator leaves out its baselines, which the script does not have. The command runs at its defaults, with
baselines and report, and each call of it or of the script starts a new Python. Sides draw their own splits and
weights, so they agree only on having learned the labels.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import torch

from benchmarks.cells import OURS, Cell, Job, Side, grid
from benchmarks.signals import random_tensor

CLASSES = 8
# Guessing gives an eighth.
LEARNED = 0.5


def _job(cell: Cell, num_nodes: int, fit: Callable[..., float], command: Callable[[Path], list[Any]]) -> Job:
    x, folder, scores = random_tensor(num_nodes, cell.width).numpy(), tempfile.TemporaryDirectory(), []

    def prepare(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        looped = scipy.sparse.csr_array((np.ones(edges.shape[1]), tuple(edges))) + scipy.sparse.eye_array(num_nodes)
        labels = (looped @ (looped @ x[:, :CLASSES] / looped.sum(1)[:, None])).argmax(1)
        if cell.mode == "command":
            _write_tables(Path(folder.name), edges, x, labels)
        return edges, labels

    def run(data: tuple[np.ndarray, np.ndarray]) -> None:
        if cell.mode == "estimator":
            scores.append(fit(data[0], x, data[1]))
        else:
            done = subprocess.run([sys.executable, "-m", *command(Path(folder.name))], capture_output=True, check=True)
            scores.append(json.loads(done.stdout)["test"])

    return Job(prepare, run, lambda _: np.array([1.0 + (min(scores) > LEARNED)]))


def _write_tables(folder: Path, edges: np.ndarray, x: np.ndarray, labels: np.ndarray) -> None:
    np.savetxt(folder / "edges.csv", edges.T[edges[0] < edges[1]], "n%d", ",", header="source,target", comments="")
    header = ",".join(["id", "label", *(f"x{i}" for i in range(x.shape[1]))])
    table, formats = np.column_stack([np.arange(len(x)), labels, x]), ["n%d", "c%d", *["%.4f"] * x.shape[1]]
    np.savetxt(folder / "nodes.csv", table, formats, ",", header=header, comments="")


def with_lapwave(cell: Cell, num_nodes: int) -> Job:
    import lapwave as lw

    def fit(edges: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
        return lw.NodeClassifier("gcn", baselines=False).fit(lw.Graph.from_edges(*edges), x, y).summary_["test"]

    def command(folder: Path) -> list[Any]:
        files = "--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv", "--out", folder / "run"
        return ["lapwave", "train", *files, "--target", "label", "--model", "gcn", "--json", "--overwrite"]

    return _job(cell, num_nodes, fit, command)


def with_pyg(cell: Cell, num_nodes: int) -> Job:
    from benchmarks import pyg_script

    def command(folder: Path) -> list[Any]:
        return [pyg_script.__name__, folder / "edges.csv", folder / "nodes.csv", folder / "predictions.csv"]

    return _job(cell, num_nodes, lambda *arrays: pyg_script.fit(*map(torch.from_numpy, arrays))[1], command)


def _is_fit(cell: Cell) -> bool:
    return cell.task == "fit" and cell.mode in ("estimator", "command") and cell.device == "cpu"


CELLS = grid("fit", "estimator command", "social-1000 social-10000", [64])
SIDES = [
    Side(OURS, OURS, f"{__name__}:with_lapwave", _is_fit),
    Side("pyg", "torch_geometric", f"{__name__}:with_pyg", _is_fit),
]
