"""One PyG model with and without `lapwave.accelerate`, and at PyG's own best settings.

Mode `unchanged` is a training step on a whole graph. Mode `unchanged-N` is one on each of 16 batches of N molecules.
Mode `converted` is the former, with our own layers from `from_pyg` on our side.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.cells import OURS, Cell, Job, Side, grid
from benchmarks.graphs import CACHE
from benchmarks.signals import random_tensor

CLASSES = 40
BATCHES = 16
_WHOLE = "unchanged", "converted"
TASKS = "gcn sage gat gatv2 tag transformer gine gated rgcn difference bond"

# A network's arguments, and the labels.
Batch = tuple[tuple[Any, ...], Tensor]


def _graph_arguments(task: str, index: Tensor, num_nodes: int, ready: bool, csr: bool) -> tuple[Any, ...]:
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import add_self_loops, to_torch_csr_tensor

    from benchmarks.pyg_models import EDGE_FEATURES, RELATIONS

    if task in ("gine", "bond"):
        return index, random_tensor(index.shape[1], EDGE_FEATURES, seed=1)
    if task == "rgcn":
        return index, torch.from_numpy(np.random.default_rng(0).integers(RELATIONS, size=index.shape[1]))
    weight = None
    if ready and task in ("gcn", "tag"):
        index, weight = gcn_norm(index, num_nodes=num_nodes, add_self_loops=task == "gcn")
    elif ready and task in ("gat", "gatv2"):
        index = add_self_loops(index, num_nodes=num_nodes)[0]
    if not csr:
        return (index,) if weight is None else (index, weight)
    matrix = to_torch_csr_tensor(index.flip(0), weight, num_nodes)
    starts, columns = matrix.crow_indices().int(), matrix.col_indices().int()
    return (torch.sparse_csr_tensor(starts, columns, matrix.values(), matrix.shape),)


def _molecules(cell: Cell) -> list[Batch]:
    with np.load(CACHE / f"{cell.graph}-collection.npz") as stored:
        edges, sizes, x, labels = (torch.from_numpy(stored[part]) for part in ("edges", "sizes", "features", "labels"))
    owners, batches = torch.repeat_interleave(sizes), []
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(sizes)))
    for chosen in order.split(int(cell.mode.removeprefix("unchanged-")))[:BATCHES]:
        is_in = torch.isin(owners, chosen)
        index = (is_in.cumsum(0) - 1)[edges[:, is_in[edges[0]]]]
        graph = _graph_arguments(cell.task, index, int(is_in.sum()), False, False)
        batches.append(((x[is_in], owners[is_in].unique(return_inverse=True)[1], *graph), labels[chosen.sort().values]))
    return batches


class _Converted(nn.Module):
    """One of our layers, called as PyG's is."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, graph: Any, *of_edges: Tensor) -> Tensor:
        if of_edges and of_edges[0].is_floating_point():
            return self.layer(x, graph, edge_features=of_edges[0])
        return self.layer(x, graph, *of_edges)


def build(cell: Cell, num_nodes: int, accelerated: bool = False, csr: bool = False, compiled: bool = False) -> Job:
    from benchmarks.pyg_models import GraphNetwork, NodeNetwork

    ready = csr or compiled

    def network(batches: list[Batch]) -> nn.Module:
        torch.manual_seed(0)
        if cell.mode in _WHOLE:
            model: Any = NodeNetwork(cell.task, [cell.width] * 3 + [CLASSES], ready)
        else:
            model = GraphNetwork(cell.task, batches[0][0][0].shape[1], cell.width, 2)
        if accelerated:
            import lapwave

            if cell.mode == "converted":
                model.convs = nn.ModuleList(_Converted(lapwave.nn.from_pyg(conv)) for conv in model.convs)
            else:
                lapwave.accelerate(model)
        return model

    def prepare(edges: np.ndarray) -> tuple[list[Batch], Callable[..., Tensor], torch.optim.Optimizer]:
        if cell.mode in _WHOLE:
            # Sorted by sender, as PyG's data sets come.
            graph = _graph_arguments(cell.task, torch.from_numpy(edges), num_nodes, ready, csr)
            if accelerated and cell.mode == "converted":
                from lapwave import Graph

                graph = Graph.from_edges(*graph[0], directed=True, repeats="sum"), *graph[1:]
            batches = [((random_tensor(num_nodes, cell.width), *graph), torch.arange(num_nodes) % CLASSES)]
        else:
            batches = _molecules(cell)
        model = network(batches)
        return batches, torch.compile(model) if compiled else model, torch.optim.Adam(model.parameters(), fused=True)

    def run(prepared: Any) -> None:
        batches, model, optimizer = prepared
        for arguments, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(*arguments), labels).backward()
            optimizer.step()

    @torch.no_grad()
    def output(prepared: Any) -> Tensor:
        return network(prepared[0]).eval()(*prepared[0][0][0])

    return Job(prepare, run, output)


def _is_unchanged(cell: Cell) -> bool:
    return cell.mode.startswith(("unchanged", "converted")) and cell.device == "cpu"


def _has_sparse_product(cell: Cell) -> bool:
    return cell.mode == "unchanged" and cell.task in ("gcn", "sage", "tag", "gin")


_BUILD = f"{__name__}:build"
CELLS = [
    *grid(f"{TASKS} edge-mlp", "unchanged", "facebook", [128]),
    *grid(TASKS, "unchanged", "social", [64]),
    *grid("transformer gine gated rgcn edge-mlp", "converted unchanged", "molecules-700 mesh-40000", [48]),
    *grid("gcn gin gine gat gated", "unchanged-32 unchanged-128", "nci1", [64]),
]
SIDES = [
    Side(OURS, OURS, _BUILD, _is_unchanged, {"accelerated": True}),
    Side("pyg", "torch_geometric", _BUILD, _is_unchanged),
    Side("pyg-csr32", "torch_geometric", _BUILD, _has_sparse_product, {"csr": True}),
    Side(
        "pyg-compiled",
        "torch_geometric",
        _BUILD,
        lambda cell: cell.mode == "unchanged",
        {"compiled": True},
        lambda cell: not _has_sparse_product(cell),
    ),
]
