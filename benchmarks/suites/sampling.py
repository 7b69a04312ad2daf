"""Neighbour sampling, and an epoch of GraphSAGE on the samples, against DGL."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.cells import OURS, Cell, Job, Side, grid
from benchmarks.signals import random_tensor
from benchmarks.suites.networks.modes import CLASSES, Library, _reset, adam

FANOUTS = [10, 10, 10]
BATCH = 1024
# As in ogbn-products, about a twelfth of the nodes are trained on.
EVERY = 12

# From a graph, nodes, fan-outs and features (or None) to one epoch of features, blocks and receivers.
Batches = Callable[[Any, Tensor, list[int], Tensor | None], Iterable[tuple[Any, list[Any], Tensor]]]


def _job(cell: Cell, library: Library, batches: Batches, forward: Callable[..., Tensor]) -> Job:
    """The sides draw different edges, so they are compared on blocks that take every edge."""
    x = random_tensor(library.num_nodes, cell.width)
    nodes, labels = torch.arange(0, library.num_nodes, EVERY), torch.arange(library.num_nodes) % CLASSES
    model = _reset(library.network([cell.width] * 3 + [CLASSES], 0.5), library)
    optimizer = adam(model)

    def sample(graph: Any) -> None:
        for _ in batches(graph, nodes, FANOUTS, None):
            pass

    def train(graph: Any) -> None:
        for features, blocks, receivers in batches(graph, nodes, FANOUTS, x):
            optimizer.zero_grad()
            functional.cross_entropy(forward(model, features, blocks), labels[receivers]).backward()
            optimizer.step()

    @torch.no_grad()
    def output(graph: Any) -> Tensor:
        ((features, blocks, receivers),) = batches(graph, nodes[:16], [-1] * len(FANOUTS), x)
        return forward(_reset(model, library).eval(), features, blocks)[receivers.argsort()]

    return Job(library.prepare, sample if cell.mode == "sampling" else train, output)


def with_lapwave(cell: Cell, num_nodes: int) -> Job:
    import lapwave as lw
    from benchmarks.suites.networks.with_lapwave import Lapwave

    def batches(graph: Any, nodes: Tensor, fanouts: list[int], x: Tensor | None) -> Iterator[Any]:
        seed = int(torch.randint(1 << 30, ()))
        for batch in lw.NeighborLoader(lw.NeighborSampler(graph, fanouts), nodes, BATCH, features=x, seed=seed):
            yield batch.features, batch.blocks, batch.receivers

    return _job(cell, Lapwave(cell, num_nodes), batches, lambda model, x, blocks: model(x, blocks))


def with_dgl(cell: Cell, num_nodes: int, ids: str = "int64", workers: int = 0, libxsmm: bool = True) -> Job:
    import dgl

    from benchmarks.suites.networks.with_dgl import DGL

    class Sampled(DGL):
        def prepare(self, edges: np.ndarray) -> Any:
            graph = super().prepare(edges).astype(getattr(torch, ids))
            graph.create_formats_()
            return graph

    loaders: dict[Any, Any] = {}

    def batches(graph: Any, nodes: Tensor, fanouts: list[int], x: Tensor | None) -> Iterator[Any]:
        # A loader is kept, and with it its workers and the sampler's table of node numbers.
        if fanouts[0] not in loaders:
            sampler = dgl.dataloading.NeighborSampler(fanouts, fused=True)
            if ids == "int32":
                # DGL 1.1.3 makes this table in 64 bits whatever the ids, and then loses nodes or crashes.
                table = torch.full((graph.num_nodes(),), -1, dtype=torch.int32)
                sampler.g, sampler.mapping = graph, {f"__mapping{os.getpid()}": [table]}
            settings = {"batch_size": BATCH, "shuffle": True, "num_workers": workers, "persistent_workers": workers > 0}
            loaders[fanouts[0]] = dgl.dataloading.DataLoader(graph, nodes.to(graph.idtype), sampler, **settings)
        for needed, receivers, blocks in loaders[fanouts[0]]:
            yield None if x is None else x.index_select(0, needed), blocks, receivers

    def forward(model: Any, x: Tensor, blocks: list[Any]) -> Tensor:
        for conv, block in zip(model.convs[:-1], blocks, strict=False):
            x = functional.dropout(conv(block, x).relu_(), model.dropout, model.training)
        return model.convs[-1](blocks[-1], x)

    return _job(cell, Sampled(cell, num_nodes, libxsmm), batches, forward)


def _is_sampled(cell: Cell) -> bool:
    return cell.task == "sage" and cell.mode in ("sampling", "sampled-epoch") and cell.device == "cpu"


CELLS = grid("sage", "sampling sampled-epoch", "social tolokers", [128])
_DGL = "dgl", f"{__name__}:with_dgl", _is_sampled
_DGL_SIDES = [
    Side("dgl", *_DGL),
    Side("dgl-int32", *_DGL, {"ids": "int32"}),
    Side("dgl-no-xsmm", *_DGL, {"libxsmm": False}),
    Side("dgl-1-worker", *_DGL, {"workers": 1}),
    Side("dgl-2-workers", *_DGL, {"workers": 2}),
]
SIDES = [
    Side(OURS, OURS, f"{__name__}:with_lapwave", _is_sampled),
    *(side.in_dgl2() for side in _DGL_SIDES),
    *_DGL_SIDES,
]
