"""The processes of `torch.distributed` each take the part of a store that has their rank."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch.distributed as dist

from lapwave.errors import InputError
from lapwave.graph.mapped import shared
from lapwave.graph.parts import Parts
from lapwave.io.store.arrays import map_array
from lapwave.storage.stores import STORE, checked_files, part_folder


def join_parts(folder: Path, contents: Mapping[str, Any]) -> tuple[dict[str, Path], Parts]:
    """The checked files of this process's part, and its way to the others. No other part is read."""
    count = contents["parts"]
    processes = dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1
    if processes != count:
        raise InputError(
            f"The store {folder} has {count} parts, and so needs {count} processes, not {processes}. Start train or "
            f"predict with: torchrun --nproc-per-node {count} -m lapwave. For anything else, import without --parts."
        )
    rank = dist.get_rank()
    own = part_folder(folder / contents["data"], rank)
    found: list[Any] = [None] * count
    dist.all_gather_object(found, (contents["data"], own.is_dir()))
    for other, (data, is_there) in enumerate(found):
        if data != found[0][0]:
            raise InputError(f"Processes 0 and {other} have parts of different imports. Copy all from one store.")
        if not is_there:
            raise InputError(
                f"Process {other} lacks the folder {part_folder(Path(data), other)} in its store. Copy it there. "
                "Machines get their ranks in the order of torchrun's --node-rank."
            )
    with STORE.understanding(folder):
        paths = checked_files(folder, contents, rank)
        owners = map_array(paths["owners.npy"])
        if (owners.dtype, owners.shape) != (np.uint8, (contents["nodes"],)) or owners.max() >= count:
            raise ValueError("owners.npy does not give each node a part")
    return paths, Parts(shared(owners))
