"""The saved run: a folder with `run.json`, one safetensors file and reports such as the predictions.

`run.json` names the tensor file by its checksum. A new run takes the place of an earlier one at one stroke.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from lapwave.storage.arrays import with_arrays, without_arrays
from lapwave.storage.earlier_runs import earlier_schema
from lapwave.storage.folders import SavedFolder, remove_if_empty
from lapwave.storage.schemas import check_schema, outline
from lapwave.storage.switching import Content, settle_interrupted, write_files

RUN = SavedFolder(
    noun="run",
    version=3,
    maker="training",
    remedy="Copy the run again, or train again.",
    arrays=re.compile(r"tensors-[0-9a-f]{16}\.safetensors"),
    takes_turns=True,
)
MANIFEST = RUN.manifest
# The tensor that holds the manifest's outline. The names of all others start with a slash.
_OUTLINE = "outline"


def write_run(folder: Path, state: Mapping[str, Any], reports: Mapping[str, Content], overwrite: bool) -> None:
    """Save `state`, which is JSON with NumPy arrays in it, beside the files in `reports`.

    Processes that save to one folder take turns, so without `overwrite` all but the first are refused.
    """
    fields, tensors = _encode(state)
    checksum = hashlib.sha256(tensors).hexdigest()
    manifest = RUN.encode({"sha256": checksum, "reports": sorted(reports), **fields})
    with RUN.saving(folder, overwrite, reports) as draft:
        write_files(draft, {_tensor_file(checksum): tensors, MANIFEST: manifest, **reports})


def read_run(folder: Path) -> dict[str, Any]:
    """The state that `write_run` saved. Nothing in the folder is executed."""
    return RUN.read_whole(folder, _read)


def delete_run(folder: Path, key: str) -> None:
    """Delete the files of a run that has this `key` or is damaged, and the folder if that leaves it empty."""
    manifest = RUN.manifest_if_any(folder)
    if not folder.is_dir() or (manifest and key not in manifest):
        return
    with RUN.locked(folder):
        settle_interrupted(folder / MANIFEST)
        # The manifest goes first, so that what an interruption leaves is no run.
        for name in sorted(RUN.own_names(folder), key=lambda name: name != MANIFEST):
            (folder / name).unlink()
    remove_if_empty(folder)


def understanding(folder: Path) -> AbstractContextManager[None]:
    """Report a failure to make sense of a run's contents as damage to the run."""
    return RUN.understanding(folder, safetensors.SafetensorError)


def _encode(state: Mapping[str, Any]) -> tuple[dict[str, Any], bytes]:
    """The manifest's fields, and the tensor file."""
    arrays: dict[str, np.ndarray] = {}

    def named(array: np.ndarray, path: str) -> dict[str, str]:
        arrays[path] = np.asarray(array, order="C")
        return {"$tensor": path}

    # The outline is of what a reader will find, in which all keys are text and all types are plain.
    fields = json.loads(json.dumps(without_arrays(state, named)))
    arrays[_OUTLINE] = np.frombuffer(json.dumps(outline(fields)).encode(), np.uint8)
    return fields, safetensors.numpy.save(arrays)


def _read(folder: Path) -> dict[str, Any]:
    manifest = RUN.read(folder)
    with understanding(folder):
        path = folder / _tensor_file(manifest["sha256"])
        try:
            tensors = path.read_bytes()
        except OSError as error:
            raise RUN.unreadable(path, error) from None
        if hashlib.sha256(tensors).hexdigest() != manifest["sha256"]:
            raise RUN.damaged(path)
        arrays = safetensors.numpy.load(tensors)
        check_schema(manifest, json.loads(arrays[_OUTLINE].tobytes()) if _OUTLINE in arrays else earlier_schema)
        return with_arrays(manifest, lambda item: arrays.get(item["$tensor"]) if item.keys() == {"$tensor"} else None)


def _tensor_file(checksum: str) -> str:
    return f"tensors-{int(checksum[:16], 16):016x}.safetensors"
