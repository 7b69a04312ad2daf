"""One training epoch of a graph classifier, shuffling and batching included, against PyG.

Mode `epoch-N` has N graphs in a batch. The network is four GIN or GCN layers, each with a batch norm, then a sum
over each graph, a batch norm and a perceptron.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.cells import OURS, Cell, Job, Side, grid
from benchmarks.graphs import CACHE
from benchmarks.signals import random_tensor

LAYERS = 4
CLASSES = 2

# From what `prepare` gave and whether to shuffle: a network's arguments and the labels, for each batch.
Batches = Callable[[Any, bool], Iterable[tuple[tuple[Any, ...], Tensor]]]


def _collection(cell: Cell) -> tuple[Tensor, ...]:
    """Edges, sizes, features and labels. The harness's own edges lack the isolated nodes."""
    with np.load(CACHE / f"{cell.graph}-collection.npz") as stored:
        return tuple(torch.from_numpy(stored[part]) for part in ("edges", "sizes", "features", "labels"))


def _batch_size(cell: Cell) -> int:
    return int(cell.mode.removeprefix("epoch-"))


def _job(build: Callable[[], nn.Module], prepare: Callable[[], Any], batches: Batches, compiled: bool = False) -> Job:
    model = build()
    optimizer = torch.optim.Adam(model.parameters(), 0.001, fused=True)
    forward = torch.compile(model, dynamic=True) if compiled else model

    def epoch(data: Any) -> None:
        for arguments, labels in batches(data, True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(*arguments), labels).backward()
            optimizer.step()

    @torch.no_grad()
    def output(data: Any) -> Tensor:
        fresh = build().eval()
        for seed, matrix in enumerate(each for each in fresh.parameters() if each.dim() == 2):
            matrix.copy_(random_tensor(*matrix.shape, seed=seed) / 4)
        for bias in (each for name, each in fresh.named_parameters() if name.endswith("bias")):
            bias.fill_(0.1)
        return torch.cat([fresh(*arguments) for arguments, _ in batches(data, False)])

    return Job(lambda _: prepare(), epoch, output)


def with_lapwave(cell: Cell, num_nodes: int) -> Job:
    from lapwave import Graph, GraphBatch, models

    edges, sizes, x, labels = _collection(cell)
    stack, options = (models.GIN, {}) if cell.task == "gin" else (models.GCN, {"norm": "batch"})

    def batches(graphs: GraphBatch, shuffle: bool) -> Iterable[Any]:
        for chosen in (torch.randperm if shuffle else torch.arange)(len(sizes)).split(_batch_size(cell)):
            batch, nodes = graphs.select(chosen)
            yield (x.index_select(0, nodes), batch), labels[chosen]

    return _job(
        lambda: models.GraphNetwork(stack, x.shape[1], cell.width, CLASSES, LAYERS, **options),
        lambda: GraphBatch.from_sizes(Graph.from_edges(*edges, num_nodes=len(x)), sizes),
        batches,
    )


class _PygNetwork(nn.Module):
    def __init__(self, task: str, in_features: int, width: int) -> None:
        from torch_geometric.nn import GCNConv, GINConv, global_add_pool

        def perceptron(inputs: int, outputs: int, *norm: nn.Module) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs, width), *norm, nn.ReLU(inplace=True), nn.Linear(width, outputs))

        super().__init__()
        self.convs = nn.ModuleList(
            GINConv(perceptron(inputs, width, nn.BatchNorm1d(width)))
            if task == "gin"
            else GCNConv(inputs, width, normalize=False)
            for inputs in [in_features] + [width] * (LAYERS - 1)
        )
        self.norms = nn.ModuleList(nn.Identity() if task == "gin" else nn.BatchNorm1d(width) for _ in self.convs)
        self.pool, self.head = global_add_pool, nn.Sequential(nn.BatchNorm1d(width), perceptron(width, CLASSES))

    def forward(self, x: Tensor, graph: tuple[Tensor, ...], owners: Tensor, count: int) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, *graph)).relu_()
        return self.head(self.pool(x, owners, count))


def with_pyg(cell: Cell, num_nodes: int, csr: bool = False, workers: int = 0, compiled: bool = False) -> Job:
    """Each graph is a ready `Data`, normalised once and with its edges sorted by receiver."""
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import sort_edge_index

    edges, sizes, x, labels = _collection(cell)

    def prepare() -> dict[bool, Any]:
        index, weight = gcn_norm(edges, num_nodes=len(x)) if cell.task == "gcn" else (edges, None)
        index, weight = sort_edge_index(index, weight, sort_by_row=False)
        starts = [0, *sizes.cumsum(0).tolist()]
        firsts = torch.searchsorted(index[1], torch.tensor(starts)).tolist()
        graphs = [
            Data(
                x[starts[i] : starts[i + 1]],
                index[:, firsts[i] : firsts[i + 1]] - starts[i],
                None if weight is None else weight[firsts[i] : firsts[i + 1]],
                labels[i : i + 1],
            )
            for i in range(len(sizes))
        ]
        return {
            True: DataLoader(graphs, _batch_size(cell), True, num_workers=workers, persistent_workers=workers > 0),
            False: DataLoader(graphs, _batch_size(cell)),
        }

    def batches(loaders: dict[bool, Any], shuffle: bool) -> Iterable[Any]:
        for batch in loaders[shuffle]:
            index, weight, count = batch.edge_index, batch.edge_attr, batch.x.shape[0]
            graph = (index,) if weight is None else (index, weight)
            if csr:
                starts = torch.searchsorted(index[1], torch.arange(count + 1), out_int32=True)
                values = torch.ones(index.shape[1]) if weight is None else weight
                graph = (torch.sparse_csr_tensor(starts, index[0].int(), values, (count, count)),)
            yield (batch.x, graph, batch.batch, batch.y.shape[0]), batch.y

    return _job(lambda: _PygNetwork(cell.task, x.shape[1], cell.width), prepare, batches, compiled)


def _is_epoch(cell: Cell) -> bool:
    is_known = cell.task in ("gin", "gcn") and cell.graph == "nci1" and cell.device == "cpu"
    return is_known and bool(re.fullmatch(r"epoch-\d+", cell.mode))


_PYG = ("torch_geometric", f"{__name__}:with_pyg", _is_epoch)

CELLS = grid("gin gcn", "epoch-32 epoch-128", "nci1", [64])
SIDES = [
    Side(OURS, OURS, f"{__name__}:with_lapwave", _is_epoch),
    Side("pyg-edges", *_PYG),
    Side("pyg-csr32", *_PYG, {"csr": True}),
    Side("pyg-worker", *_PYG, {"workers": 1}, lambda cell: False),
    Side("pyg-compiled", *_PYG, {"compiled": True}, lambda cell: False),
]
