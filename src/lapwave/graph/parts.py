"""Nodes that are divided among processes, and the exchanges by which one process reads the rows of another's.

Every exchange is collective: all processes make the same calls in the same order, each for the nodes that it wants.
Parts of None stand for one process that holds all nodes.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from lapwave.kernels.cpu.buffers import empty
from lapwave.kernels.cpu.sampling import sample_rows
from lapwave.sparse.pattern import LIMIT, inverse_permutation

# How long an exchange waits for a process that is alive. `lapwave.learn.heartbeat` notices one that is not.
WAITING = timedelta(days=1)


class Parts:
    """Process k of the default group holds the nodes whose number in `owners`, of uint8, is k.

    Attributes:
        nodes: this process's, as rising int32 numbers. Its tables have a row for each.
        places: for each node of the graph, its row in those tables, or 0 if it has none there.
        sent: the bytes that this process has sent to others.
    """

    def __init__(self, owners: Tensor) -> None:
        # A loader's thread exchanges rows while gradients are added up, and one group serves one sequence of calls.
        self.group = dist.new_group(backend="gloo", timeout=WAITING)
        self.rank = dist.get_rank()
        self.count = dist.get_world_size()
        self.owners = owners
        self.nodes = (owners == self.rank).nonzero()[:, 0].int()
        self.places = torch.zeros(len(owners), dtype=torch.int32)
        self.places[self.nodes] = torch.arange(len(self.nodes), dtype=torch.int32)
        self.sent = 0

    def by_owner(self, nodes: Tensor) -> tuple[Tensor, list[int]]:
        """The order that sorts the nodes by their part, and how many each part has."""
        owners = self.owners.numpy().take(nodes.numpy())
        # NumPy's stable sort counts, in linear time.
        return torch.from_numpy(owners.argsort(kind="stable")), np.bincount(owners, minlength=self.count).tolist()

    def exchange(self, rows: Tensor, sending: Sequence[int], receiving: Sequence[int]) -> Tensor:
        """Send each process so many of the `rows` in turn, and give those that they send."""
        # From the kernels' pool, since fresh pages would cost as much as the transfer.
        received = empty((sum(receiving), *rows.shape[1:]), rows.numpy(force=True).dtype)[0]
        dist.all_to_all_single(received, rows.contiguous(), list(receiving), list(sending), self.group)
        self.sent += (len(rows) - sending[self.rank]) * rows.shape[1:].numel() * rows.itemsize
        return received

    def joined(self, own: Tensor) -> Tensor:
        """A number for each node of the graph, from one for each of this process's."""
        whole = own.new_zeros(len(self.owners)).index_copy_(0, self.nodes.long(), own)
        dist.all_reduce(whole, group=self.group)
        return whole

    def from_each(self, number: float) -> list[float]:
        """Every process's number, by rank."""
        ones = [1] * self.count
        return self.exchange(torch.full((self.count,), number, dtype=torch.float64), ones, ones).tolist()


def from_each_part(number: float, parts: Parts | None) -> list[float]:
    return [number] if parts is None else parts.from_each(number)


class Request:
    """This process asks for some int32 `nodes`, and is `asked` for some of its own.

    The answers come sorted by part: the i-th is for `nodes[order[i]]`. With `only_others`, the process does not ask
    itself, and `order` leaves its own nodes out.
    """

    def __init__(self, parts: Parts, nodes: Tensor, only_others: bool = False) -> None:
        self._parts = parts
        self.order, self._wanted = parts.by_owner(nodes)
        if only_others:
            runs = list(self.order.split(self._wanted))
            self.order = torch.cat(runs[: parts.rank] + runs[parts.rank + 1 :])
            self._wanted[parts.rank] = 0
        ones = [1] * parts.count
        self._owed = parts.exchange(torch.tensor(self._wanted), ones, ones).tolist()
        self.asked = parts.exchange(nodes.index_select(0, self.order), self._wanted, self._owed)

    def answer(self, rows: Tensor) -> Tensor:
        """Give a row for each node that was asked for, and get those that this process wanted."""
        return self._parts.exchange(rows, self._owed, self._wanted)

    def answer_runs(self, offsets: Tensor, *fields: Tensor | None) -> list[Any]:
        """`answer` for compressed rows, whose `fields` have a value for each entry."""
        received = torch.cat([offsets[:1], self.answer(offsets.diff()).cumsum(0)])
        sending = offsets[np.cumsum([0, *self._owed])].diff().tolist()
        receiving = received[np.cumsum([0, *self._wanted])].diff().tolist()
        return [
            received,
            *(None if each is None else self._parts.exchange(each, sending, receiving) for each in fields),
        ]


def from_owners(parts: Parts | None, nodes: Tensor, read: Callable[[Tensor], Sequence[Any]]) -> Sequence[Any]:
    """`read(nodes)`, where each process can read only its own nodes.

    It gives compressed rows: their offsets, their int32 columns, and any further fields of their entries, or None.
    """
    if parts is None:
        return read(nodes)
    request = Request(parts, nodes)
    offsets, columns, *fields = request.answer_runs(*read(request.asked))
    places = inverse_permutation(request.order.int())
    offsets, columns, entries, _ = sample_rows((offsets, columns), places, torch.arange(len(nodes)).int(), LIMIT)
    return [offsets, columns, *(None if each is None else each.index_select(0, entries) for each in fields)]
