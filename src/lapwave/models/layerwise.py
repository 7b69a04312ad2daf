"""Exact inference on a graph of any size: one layer at a time, and one chunk of receivers at a time."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from lapwave.capacity import gigabytes
from lapwave.errors import InputError
from lapwave.graph import Graph, NeighborSampler
from lapwave.graph.parts import from_each_part
from lapwave.graph.rows import checked_rows, divided_like, own_rows, read_rows
from lapwave.models.network import Network
from lapwave.nn.reach import declared_hops
from lapwave.sparse import SparseMatrix

CHUNK_BYTES = 1 << 28
# An edge's index and weight in a block, and in the operator that a layer derives from it.
_EDGE_BYTES = 64


def works_by_blocks(network: nn.Module) -> bool:
    """Whether each layer reads one hop and no more, so that blocks give the same result as the whole graph."""
    return _is_stack(network) and network.takes_blocks()


def _is_stack(network: nn.Module) -> TypeGuard[Network]:
    """Whether calling it is the same as calling its `layer` and `finish`."""
    return isinstance(network, Network) and type(network).forward is Network.forward


@torch.no_grad()
def layer_by_layer(
    network: nn.Module,
    x: Any,
    graph: Graph,
    edge_features: Any = None,
    *,
    chunk_bytes: int = CHUNK_BYTES,
    folder: str | os.PathLike[str] | None = None,
    group: "dist.ProcessGroup | None" = None,
) -> Any:
    """`network(x, graph, edge_features)` in evaluation mode, with every edge used once in each layer.

    Args:
        network: a `Network` such as `GCN`, `SAGE`, `GAT` or `GIN`, on any device. The result is on the CPU.
        x: a tensor, an array or a sparse matrix. Like the graph, it may be mapped from a file.
        edge_features: a tensor or an array with a row for each listed edge, which may be mapped too.
        chunk_bytes: the working memory for one chunk. A node that needs more gets a chunk to itself.
        folder: keep the layers' outputs in nameless files here. Otherwise two of them are in memory at a time,
            or all with jumping knowledge.
        group: share the chunks among these processes. Each makes the same call, and gets the whole result.

    On a graph in parts, each process makes the same call and computes its own nodes, whatever the `group`. The result
    is then a `NodeRows`, whose `own` rows are those of `graph.parts.nodes`.

    >>> import lapwave as lw
    >>> network, x, ring = lw.models.GAT(4, 8, 2).eval(), torch.randn(100, 4), lw.graph.ring(100)
    >>> torch.allclose(layer_by_layer(network, x, ring, chunk_bytes=10_000), network(x, ring), atol=1e-6)
    True
    """
    if not _is_stack(network):
        raise InputError(
            f"This {type(network).__name__} reads more than one hop at a time, or has a `forward` of its own, so it "
            "needs the whole graph at once. A `Network` of one-hop layers, such as GCN, can run layer by layer."
        )
    network.check_takes_blocks()
    if network.training:
        raise InputError("The network is in training mode. Call `.eval()` on it first.")
    if folder is not None and not Path(folder).is_dir():
        raise InputError(f"There is no folder {folder} for the layers' outputs. Make it first.")
    samplers = [NeighborSampler(graph, [0 if declared_hops(conv) == 0 else None]) for conv in network.convs]
    if not graph.num_nodes:
        raise InputError("The graph has no nodes, so there is nothing to infer.")
    weight = next(network.parameters())
    last = len(network.convs) - 1
    h = checked_rows(x, graph.num_nodes)
    joined: list[Tensor] = []
    parts = graph.parts
    group = None if parts else group

    def compute(layer: int, inputs: Any, rows: Tensor) -> Tensor:
        receivers = rows if parts is None else parts.nodes.index_select(0, rows)
        (block,), nodes = samplers[layer].draw(receivers, [0])
        out = network.layer(layer, read_rows(inputs, nodes, weight.device), block.to(weight.device), edge_features)
        if layer < last:
            return out
        return network.finish([*(earlier.index_select(0, rows).to(weight.device) for earlier in joined), out])

    for layer, conv in enumerate(network.convs):
        widest = max((len(parameter) for parameter in conv.parameters() if parameter.dim()), default=0)
        # A row from another part is also held as it is sent, and as it is received.
        row_bytes = _row_bytes(own_rows(h)) * (3 if parts else 1) + widest * weight.itemsize
        edge_bytes = _EDGE_BYTES + sum(getattr(part, "edge_bytes", 0) for part in conv.modules())
        if edge_features is not None:
            edge_bytes += math.prod(edge_features.shape[1:]) * edge_features.itemsize + widest * weight.itemsize
        chunks = _chunks(samplers[layer], row_bytes, edge_bytes, chunk_bytes, group)
        table = _fill(graph.held_rows().shape[0], chunks, partial(compute, layer, h), folder, group)
        if network.jumping_knowledge:
            joined.append(table)
        h = divided_like(table, parts)
    return h


def _row_bytes(x: Any) -> int:
    if isinstance(x, SparseMatrix):
        return _EDGE_BYTES * math.ceil(x.pattern.num_entries / x.shape[0])
    return x.shape[1] * x.itemsize


def _chunks(sampler: NeighborSampler, row_bytes: int, edge_bytes: int, chunk_bytes: int, group: Any) -> list[Tensor]:
    """Runs of held rows of about equal cost. They follow the stored order, in which neighbours share senders."""
    graph = sampler.graph
    offsets, _, order = graph.held_rows().pattern.csr
    reads = torch.arange(len(offsets)) + (offsets if sampler.fanouts[0] else 0)
    total = int(reads[-1])
    processes = 1 if group is None else group.size()
    # Each edge may bring a row of its own, but no chunk has more rows than the graph.
    most = max(chunk_bytes // (row_bytes + edge_bytes), (chunk_bytes - graph.num_nodes * row_bytes) // edge_bytes, 1)
    count = int(max(from_each_part(math.ceil(total / most / processes) * processes, graph.parts)))
    cuts = torch.searchsorted(reads, torch.arange(1, count) * total // count)
    chunks = [chunk for chunk in order.tensor_split(cuts) if len(chunk)]
    # A part that has finished must still answer the others, and so does its cheapest row again.
    missing = int(max(from_each_part(len(chunks), graph.parts))) - len(chunks)
    return chunks + [order[reads.diff().argmin(0, keepdim=True)]] * missing


def _fill(count: int, chunks: list[Tensor], compute: Callable[[Tensor], Tensor], folder: Any, group: Any) -> Tensor:
    """A table of each chunk's rows. In each round the processes compute a chunk each, and send it to the others."""
    rank, processes = (0, 1) if group is None else (group.rank(), group.size())
    table = None
    for start in range(0, len(chunks), processes):
        turn = chunks[start : start + processes]
        own = compute(turn[rank] if rank < len(turn) else turn[0][:1]).contiguous()
        table = _table((count, own.shape[1]), own.dtype, folder) if table is None else table
        for sender, receivers in enumerate(turn):
            rows = own if sender == rank else own.new_empty(len(receivers), own.shape[1])
            if group is not None:
                dist.broadcast(rows, group=group, group_src=sender)
            table.index_copy_(0, receivers.long(), rows.cpu())
    assert table is not None
    return table


def _table(shape: tuple[int, int], dtype: torch.dtype, folder: Any) -> Tensor:
    size = shape[0], shape[1] * dtype.itemsize
    if folder is None:
        # NumPy asks for huge pages, which scattered reads need.
        return torch.from_numpy(np.empty(size, np.uint8)).view(dtype)
    # Writing to a mapped file on a full disk would end the process without a word.
    if (free := shutil.disk_usage(folder).free) < math.prod(size):
        raise InputError(
            f"A layer's output takes {gigabytes(math.prod(size))}, and {folder} has {gigabytes(free)} free. "
            "Make room there."
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            return torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=size)).view(dtype)
        except OSError as error:
            raise InputError(
                f"A layer's output of {gigabytes(math.prod(size))} cannot be mapped into memory: {error.strerror}."
            ) from None
