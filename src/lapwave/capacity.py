"""How much memory this process may still take."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import psutil
import torch

from lapwave.errors import InputError

# The rest is for the system, for the pages of mapped files, and for errors in an estimate.
_USABLE = 0.85


def room(device: torch.device) -> int:
    """The bytes left on a GPU, or in main memory within the limits of this container and process.

    Main memory is divided among the processes that `torchrun` started on this host. Other programs are not
    counted, so that the same job on the same machine takes the same course.
    """
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(_USABLE * (torch.cuda.mem_get_info(device)[0] + unused))
    process = psutil.Process()
    used = process.memory_info()
    total = min([psutil.virtual_memory().total, *container_limits(Path("/"))])
    left = [total // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - (used.rss - getattr(used, "shared", 0))]
    if psutil.LINUX:
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(limit - taken)
    return max(0, int(_USABLE * min(left)))


def container_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and of those above it, in version 1 or 2."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = PurePosixPath(name.lstrip("/"))
        for group in (own, *own.parents):
            # A container sees only some of these folders, and one with no limit holds the word "max".
            with contextlib.suppress(OSError, ValueError):
                yield int((root / "sys/fs/cgroup" / mount / group / file).read_text())


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def shortfall(needs: Mapping[torch.device, float]) -> str | None:
    """Such as "about 14.2 GB of memory, and 6.1 GB can be used", or None if there is room."""
    for device, need in needs.items():
        if need > (left := room(device)):
            place = "memory" if device.type == "cpu" else f"memory on {device}"
            return f"about {gigabytes(need)} of {place}, and {gigabytes(left)} can be used"
    return None


def check_room(needs: Mapping[torch.device, float], work: str, way_out: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if lack := shortfall(needs):
        raise InputError(f"{work} would take {lack}. {way_out}")
