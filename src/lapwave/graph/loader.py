"""Mini-batches of nodes with their sampled blocks and features, each prepared while the one before is used."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph.block import Block, checked_receivers
from lapwave.graph.checks import check_count
from lapwave.graph.rows import checked_rows, read_rows
from lapwave.graph.sampling import NeighborSampler


class Batch(NamedTuple):
    """`network(batch.features, batch.blocks)` has a row for each of `batch.receivers`.

    `nodes` are the ids of the features' rows. `share` is this process's fraction of the whole batch.
    """

    features: Any
    blocks: list[Block]
    receivers: Tensor
    nodes: Tensor
    share: float


class NeighborLoader:
    """Goes through `nodes`, ids or a mask, in batches. Each pass is an epoch, with a new order and new samples.

    Args:
        features: a row for each node of the graph: a tensor, an array (which may be mapped from a file) or a
            sparse matrix. Only the rows that a batch needs are read.
        shuffle: without it, the order and the samples are the same in every epoch.
        drop_last: leave out a last batch that is smaller than the others.
        device: where the features and blocks go. Ids stay on the CPU.
        rank, world_size: cut each batch into `world_size` parts, and give part `rank`. The parts together are the
            batch of one process, with the same edges. If a batch has too few nodes to go round, a process gets
            one of them again, with a `share` of 0. For a graph in parts they must be those of its process, which
            then gets mostly its own nodes, and all processes must go through their loaders at once.

    >>> import lapwave as lw
    >>> sampler = NeighborSampler(lw.graph.ring(100), [2, 2])
    >>> loader = NeighborLoader(sampler, range(50), batch_size=32, features=torch.ones(100, 4))
    >>> network = lw.models.SAGE(4, 16, 3)
    >>> [tuple(network(batch.features, batch.blocks).shape) for batch in loader]
    [(32, 3), (18, 3)]
    """

    # Lightning takes a loader that has a `sampler` for one of torch's, and reads this too.
    batch_sampler = None

    def __init__(
        self,
        sampler: NeighborSampler,
        nodes: Any,
        batch_size: int = 1024,
        *,
        features: Any = None,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        device: torch.device | str = "cpu",
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        if not isinstance(sampler, NeighborSampler):
            raise InputError(f"Expected a `NeighborSampler(graph, fanouts)`, but got a {type(sampler).__name__}.")
        check_count("batch_size", batch_size)
        check_count("seed", seed, least=0)
        if not 0 <= rank < world_size:
            raise InputError(f"`rank` must be from 0 to `world_size` − 1, but they are {rank} and {world_size}.")
        if (parts := sampler.graph.parts) and (rank, world_size) != (parts.rank, parts.count):
            raise InputError(
                f"This process holds part {parts.rank} of {parts.count}. Give the loader these as `rank` and "
                "`world_size`, or call an estimator within `cooperating()`."
            )
        if getattr(features, "requires_grad", False):
            raise InputError(
                "A loader passes no gradient to features. Leave them out, and index them by `batch.nodes`."
            )
        self.sampler = sampler
        self.nodes = checked_receivers(nodes, sampler.graph).int()
        self.features = None if features is None else checked_rows(features, sampler.graph.num_nodes)
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.seed = seed
        # With its index, since another thread has another current GPU.
        self.device = torch.empty(0, device=device).device
        self.drop_last = drop_last
        self.rank = rank
        self.world_size = world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of this epoch, counted from 0, as when training is resumed."""
        self.epoch = epoch

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(len(self.nodes) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.epoch if self.shuffle else 0
        nodes = self.nodes
        self.epoch += 1
        if self.shuffle:
            nodes = nodes[torch.from_numpy(np.random.default_rng([self.seed, epoch]).permutation(len(nodes)))]
        # The kernels release the interpreter's lock, so a thread will do, and nothing is copied between processes.
        with ThreadPoolExecutor(1) as worker:
            # Nothing can overlap with the first batch, so a single one starts no thread.
            ready: Callable[[], Batch] = partial(self._prepare, nodes, epoch, 0)
            for step in range(1, len(self) + 1):
                batch = ready()
                if step < len(self):
                    ready = worker.submit(self._prepare, nodes, epoch, step).result
                yield batch

    def _prepare(self, nodes: Tensor, epoch: int, step: int) -> Batch:
        whole = nodes[step * self.batch_size : (step + 1) * self.batch_size]
        if parts := self.sampler.graph.parts:
            whole = whole[parts.by_owner(whole)[0]]
        own = whole.tensor_split(self.world_size)[self.rank]
        receivers = (own if len(own) else whole[:1]).contiguous()
        blocks, needed = self.sampler.draw(receivers, [self.seed, epoch, step])
        features = None if self.features is None else read_rows(self.features, needed, self.device)
        blocks = [block.to(self.device) for block in blocks]
        return Batch(features, blocks, receivers.long(), needed.long(), len(own) / len(whole))
