"""The saved run: a folder with `run.json`, one safetensors file and reports such as the predictions.

`run.json` names the tensor file by its checksum. A new run takes the place of an earlier one at one stroke.
"""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from lapwave.errors import InputError
from lapwave.storage.arrays import with_arrays, without_arrays
from lapwave.storage.destinations import check_replaceable, check_writable, writing
from lapwave.storage.earlier_runs import earlier_schema
from lapwave.storage.manifests import Format
from lapwave.storage.outlines import check_outline, outline
from lapwave.storage.schemas import check_schema
from lapwave.storage.switching import Content, replace_files, settle_interrupted
from lapwave.wording import option

FORMAT_VERSION = 3
RUN = Format("run", FORMAT_VERSION, "training", "Copy the run again, or train again.")
MANIFEST = RUN.manifest
_TENSOR_FILE = re.compile(r"tensors-[0-9a-f]{16}\.safetensors")
# The tensor that holds the manifest's outline. The names of all others start with a slash.
_OUTLINE = "outline"


def check_destination(folder: Path, reports: Collection[str], overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse a folder in which saving would fail or lose something, such as one of the `inputs`."""
    check_writable(folder, "a run is a folder")
    if folder.exists():
        with writing(folder), RUN.locked(folder):
            check_replaceable([folder / name for name in {*reports, *_own_files(folder, reports)}], inputs)
            _replaceable(folder, reports, overwrite)


def write_run(folder: Path, state: Mapping[str, Any], reports: Mapping[str, Content], overwrite: bool) -> None:
    """Save `state`, which is JSON with NumPy arrays in it, beside the files in `reports`.

    Processes that save to one folder take turns, so without `overwrite` all but the first are refused.
    """
    fields, tensors = _encode(state)
    checksum = hashlib.sha256(tensors).hexdigest()
    manifest = RUN.encode({"sha256": checksum, "reports": sorted(reports), **fields})
    files = {_tensor_file(checksum): tensors, MANIFEST: manifest, **reports}
    check_writable(folder, "a run is a folder")
    with writing(folder), RUN.locked(folder):
        earlier = _replaceable(folder, reports, overwrite)
        like = dict.fromkeys(files.keys() - earlier, MANIFEST)
        like |= {_tensor_file(checksum): name for name in filter(_TENSOR_FILE.fullmatch, earlier)}
        replace_files(folder / MANIFEST, files, earlier - files.keys(), like)


def read_run(folder: Path) -> dict[str, Any]:
    """The state that `write_run` saved. Nothing in the folder is executed."""
    return RUN.read_whole(folder, _read)


def delete_run(folder: Path, key: str) -> None:
    """Delete the files of a run that has this `key` or is damaged, and the folder if that leaves it empty."""
    manifest = _manifest_if_any(folder)
    if not folder.is_dir() or (manifest and key not in manifest):
        return
    with writing(folder), RUN.locked(folder):
        settle_interrupted(folder / MANIFEST)
        # The manifest goes first, so that what an interruption leaves is no run.
        for name in sorted(_own_files(folder, ()), key=lambda name: name != MANIFEST):
            (folder / name).unlink()
    with suppress(OSError):
        folder.rmdir()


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
        if _OUTLINE in arrays:
            check_outline(outline(manifest), json.loads(arrays.pop(_OUTLINE).tobytes()))
        else:
            check_schema(manifest, earlier_schema)
        return with_arrays(manifest, lambda item: arrays.get(item["$tensor"]) if item.keys() == {"$tensor"} else None)


def _replaceable(folder: Path, reports: Collection[str], overwrite: bool) -> set[str]:
    """The names of the earlier run's files, if they may go and nothing else is in the way."""
    owned = _own_files(folder, reports)
    for name in sorted({MANIFEST, *reports} - owned):
        if (folder / name).exists():
            raise InputError(f"{folder / name} is not part of a saved run. Move it, or choose another folder.")
    if owned and not overwrite:
        raise InputError(f"{folder} already holds a run. Choose another folder, or pass {option('overwrite', True)}.")
    return owned


def _own_files(folder: Path, reports: Collection[str]) -> set[str]:
    names = {path.name for path in folder.iterdir() if path.is_file()}
    tensors = set(filter(_TENSOR_FILE.fullmatch, names))
    try:
        return tensors | {MANIFEST} | (names & set(_manifest_if_any(folder)["reports"]))
    except (KeyError, TypeError):
        # A damaged run is known by its tensor file.
        return tensors | (names & {MANIFEST, *reports}) if tensors else set()


def _manifest_if_any(folder: Path) -> dict[str, Any]:
    try:
        return RUN.read_any_version(folder)
    except InputError:
        return {}


def _tensor_file(checksum: str) -> str:
    return f"tensors-{int(checksum[:16], 16):016x}.safetensors"
