"""Working as one of several processes, on `torch.distributed`. Each does a share of the work.

A group of None stands for one process, for which every exchange here does nothing.
"""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lapwave.devices import one_gpu_each
from lapwave.errors import InputError
from lapwave.graph.parts import WAITING
from lapwave.learn.heartbeat import LOST, heartbeat

Group: TypeAlias = "dist.ProcessGroup | None"
T = TypeVar("T")

# How long the processes wait for each other to start.
_PATIENCE = timedelta(minutes=10)
_POLL = timedelta(seconds=0.05)
_group: ContextVar[Group] = ContextVar("group", default=None)


@contextmanager
def cooperating(device: str | torch.device | None = None) -> Iterator[Group]:
    """Within this block, node estimators share their work among the processes that `torchrun` started.

    Every process must then make the same calls with the same data. The default group is used if there is one.
    Otherwise one is set up for the block, with gloo for the CPU and NCCL for GPUs, of which each process takes
    the one with its local rank. With a `device` of "cpu", the GPUs are left alone. Without `torchrun` nothing changes.
    If another process is lost, this one raises an `InputError` or, where it cannot, ends with the same message.

    >>> with cooperating() as group:
    ...     place_in(group)
    (0, 1)
    """
    joined = dist.is_available() and dist.is_initialized()
    if not joined and not (dist.is_available() and dist.is_torchelastic_launched()):
        yield None
        return
    with _explaining_loss(), ExitStack() as stack:
        if not joined:
            local_rank = int(os.environ.get("LOCAL_RANK", 0))
            local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            _join(stack.enter_context(one_gpu_each(device, local_rank, local_processes)))
            stack.callback(dist.destroy_process_group)
        stack.callback(_group.reset, _group.set(dist.group.WORLD if dist.get_world_size() > 1 else None))
        if _group.get():
            stack.enter_context(heartbeat())
        yield _group.get()


def _join(has_gpu: bool) -> None:
    """Set up the default group among the processes that `torchrun` started."""
    store, rank, size = next(dist.rendezvous("env://", timeout=_PATIENCE))
    store = dist.PrefixStore(name_attempt(store, rank, size), store)
    # A process that gave way to its CPU would wait in gloo for others that wait in NCCL.
    store.set(f"gpu/{rank}", "yes" if has_gpu else "no")
    without = [other for other in range(size) if store.get(f"gpu/{other}") == b"no"]
    if 0 < len(without) < size:
        raise InputError(
            f"Process {without[0]} has no GPU of its own that works, but others have. Start one process for each "
            "working GPU (--nproc-per-node), or use the CPU for all (--device cpu)."
        )
    backend = "cpu:gloo,cuda:nccl" if has_gpu and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=WAITING)


def name_attempt(store: "dist.Store", rank: int, size: int) -> str:
    """A name on which the processes agree, and which none used before a restart.

    torchrun's store outlives a restart, and a group would hang on the addresses of the dead that it finds there.
    Its count of restarts differs between hosts. So the first process posts a name, and waits until each other one
    has claimed it. A name that was claimed before is old, and so is one that is replaced before all have claimed it.
    """
    if rank == 0:
        store.set("attempt", name := secrets.token_hex(8))
        store.wait([f"{name}/{other}" for other in range(1, size)])
        store.set(f"{name}/agreed", "yes")
        return name
    is_new: dict[str, bool] = {}
    for _ in range(_PATIENCE // _POLL):
        if (name := store.get("attempt").decode()) not in is_new:
            is_new[name] = store.add(f"{name}/{rank}", 1) == 1
        if is_new[name] and store.check([f"{name}/agreed"]):
            return name
        time.sleep(_POLL.total_seconds())
    raise dist.DistStoreError("Not all processes have started.")


@contextmanager
def _explaining_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # gloo raises a plain RuntimeError, which names its own source file.
        if not isinstance(error, dist.DistError) and "gloo" not in str(error):
            raise
        raise InputError(LOST.format(str(error).splitlines()[0])) from None


def current_group() -> Group:
    """The group of the enclosing `cooperating` block."""
    return _group.get()


def place_in(group: Group) -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (0, 1) if group is None else (group.rank(), group.size())


def from_each(value: T, group: Group) -> list[T]:
    """Every process's small `value`, by rank."""
    values: list[Any] = [value] * place_in(group)[1]
    if group is not None:
        dist.all_gather_object(values, value, group)
    return values


def from_first(value: T, group: Group) -> T:
    """The first process's `value`."""
    values = [value]
    if group is not None:
        dist.broadcast_object_list(values, group=group, group_src=0)
    return values[0]


def copy_from_first(tensors: Sequence[Tensor], group: Group) -> None:
    """Give `tensors` the first process's values."""
    for tensor in tensors if group is not None else ():
        dist.broadcast(tensor, group=group, group_src=0)


def add_up(tensors: Sequence[Tensor], group: Group) -> None:
    """Replace each tensor by its sum over the processes, in one exchange."""
    if group is None:
        return
    joined = torch.cat([tensor.flatten() for tensor in tensors])
    dist.all_reduce(joined, group=group)
    for tensor, total in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(total.view(tensor.shape))
