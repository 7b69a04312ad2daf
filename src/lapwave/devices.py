"""Choose where a network runs."""

import functools
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from lapwave.errors import InputError
from lapwave.kernels.checked import first_line
from lapwave.wording import option

CPU = torch.device("cpu")

_log = logging.getLogger("lapwave")
# How many processes on this machine work together, each of which needs a GPU of its own.
_processes: ContextVar[int] = ContextVar("processes", default=1)


def choose_device(name: str | torch.device | None) -> torch.device:
    """The device that `name` means; with None, a CUDA GPU if there is one that works, and otherwise the CPU."""
    if str(name) == "cpu":
        return torch.device("cpu")
    gpus, fault = _find_gpus()
    if name:
        return _named_gpu(str(name), gpus, fault)
    if gpus:
        _check_sharing("cuda", gpus)
        fault = _lasting_fault()
    if fault:
        _give_way(fault)
    return torch.device("cuda" if gpus and not fault else "cpu")


def stay_on_cpu(command: str, name: str | None) -> list[str]:
    """For a command that computes on the CPU alone: refuse a wrong device as any does, and say if a GPU goes unused."""
    if name is None or choose_device(name).type == "cpu":
        return []
    return [f"The methods of `{command}` run on the CPU, so {name} is not used."]


def _named_gpu(name: str, gpus: int, fault: str | None) -> torch.device:
    choices = ["cuda", *(f"cuda:{index}" for index in range(gpus))] if gpus else []
    if name in choices:
        _check_sharing(name, gpus)
        fault = _fault_of(name)
    elif not (fault and name.startswith("cuda")):
        known = ", ".join(["cpu", *choices])
        raise InputError(f"PyTorch sees no device {name!r} that lapwave can use. Choose from: {known}.")
    if fault:
        raise InputError(
            f"PyTorch {torch.__version__} cannot compute on {name} ({fault}). Install a build of PyTorch that suits "
            f"the GPU and its driver, or use the CPU ({option('device', 'cpu')})."
        )
    return torch.device(name)


def _find_gpus() -> tuple[int, str | None]:
    """How many GPUs PyTorch sees. A broken or outdated driver gives none, and a warning that says why."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return torch.cuda.device_count(), None
    return 0, first_line(caught[0].message) if caught else None


def _fault_of(name: str) -> str | None:
    """Why a GPU cannot compute. PyTorch also lists those that its build has no code for, or that are taken."""
    try:
        # PyTorch warns of a GPU that is too old in a dozen lines, and then raises with the gist.
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=name)
            total = float((ones @ ones).sum())
    except Exception as error:  # What a failed start of CUDA raises has no common base.
        return first_line(error)
    return None if total == 8 else "a product of matrices gives wrong numbers"


@functools.cache
def _lasting_fault() -> str | None:
    """The default GPU is tried once, so that all of a process's work is done in one place."""
    return _fault_of("cuda")


@functools.cache
def _give_way(fault: str) -> None:
    _log.warning("PyTorch %s cannot compute on the GPU (%s). Using the CPU instead.", torch.__version__, fault)


def _check_sharing(name: str, gpus: int) -> None:
    processes = _processes.get()
    if processes > gpus:
        raise InputError(
            f"torchrun started {processes} processes on this machine, but each needs a GPU of its own and PyTorch "
            f"sees {gpus}. Start fewer (--nproc-per-node {gpus}), or use the CPU (--device cpu)."
        )
    if processes > 1 and name != "cuda":
        raise InputError(f"All {processes} processes would share {name}. With --device cuda, each takes its own GPU.")


@contextmanager
def one_gpu_each(name: str | torch.device | None, rank: int, processes: int) -> Iterator[bool]:
    """Within this block, "cuda" is the GPU with this process's `rank` among the `processes` of its machine.

    It gives whether there is such a GPU that works. If `name` is the CPU, no GPU is touched.
    """
    gpus, fault = (0, None) if str(name) == "cpu" else _find_gpus()
    if fault and not name:
        _give_way(fault)
    own = f"cuda:{rank}"
    has_own = processes <= gpus and not _fault_of(own)
    token = _processes.set(processes)
    try:
        with torch.cuda.device(own if has_own else -1):
            yield has_own
    finally:
        _processes.reset(token)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's generators for the CPU and `device`, and put them back afterwards."""
    gpus = [torch.empty(0, device=device).device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(int(seed))
        yield


@contextmanager
def explaining_memory(device: torch.device) -> Iterator[None]:
    """Turn PyTorch's report of exhausted memory into a `MemoryError` that gives the way out."""
    try:
        yield
    except RuntimeError as error:
        # The CPU allocator raises a plain RuntimeError.
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        on_cpu = f"Use the CPU ({option('device', 'cpu')})"
        way_out = "Use fewer features or a smaller graph" if device.type == "cpu" else on_cpu
        raise MemoryError(f"The graph and the network do not fit in the memory of {device}. {way_out}.") from None
