"""The saved run: a folder with `run.json`, one safetensors file and reports such as the predictions.

`run.json` names the tensor file by its checksum. A new run takes the place of an earlier one at one stroke.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from lapwave.errors import InputError
from lapwave.storage.switching import Content, replace_files, settle_interrupted

FORMAT_VERSION = 2
_FORMAT = "lapwave-run"
MANIFEST = "run.json"
_TENSOR_FILE = re.compile(r"tensors-[0-9a-f]{16}\.safetensors")


def check_destination(folder: Path, reports: Collection[str], overwrite: bool) -> set[str]:
    """Refuse a folder in which saving would lose something. Returns the names of the earlier run's files."""
    with writing(folder):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir():
            raise InputError(f"{existing} is a file, and a run is a folder. Choose another name.")
        if not os.access(existing, os.W_OK):
            raise InputError(f"Cannot write in {existing}: permission denied. Choose another folder.")
        names = {path.name for path in folder.iterdir() if path.exists()} if folder.exists() else set()
    tensors = set(filter(_TENSOR_FILE.fullmatch, names))
    try:
        owned = tensors | {MANIFEST} | (names & set(_read_manifest(folder)["reports"]))
    except (InputError, KeyError, TypeError):
        # A damaged run is known by its tensor file.
        owned = tensors | (names & {MANIFEST, *reports}) if tensors else set()
    if foreign := sorted((names - owned) & {MANIFEST, *reports}):
        raise InputError(f"{folder / foreign[0]} is not part of a saved run. Move it, or choose another folder.")
    if owned and not overwrite:
        raise InputError(f"{folder} already holds a run. Choose another folder, or ask to overwrite it (--overwrite).")
    with writing(folder):
        settle_interrupted(folder)
    return owned


def write_run(folder: Path, state: Mapping[str, Any], reports: Mapping[str, Content], overwrite: bool) -> None:
    """Save `state`, which is JSON with NumPy arrays in it, beside the files in `reports`."""
    earlier = check_destination(folder, reports, overwrite)
    arrays: dict[str, np.ndarray] = {}
    manifest = _without_arrays(state, "", arrays)
    tensors = safetensors.numpy.save(arrays)
    checksum = hashlib.sha256(tensors).hexdigest()
    header = {"format": _FORMAT, "version": FORMAT_VERSION, "sha256": checksum, "reports": sorted(reports)}
    text = json.dumps(header | manifest, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    files = {_tensor_file(checksum): tensors, MANIFEST: text.encode(), **reports}
    write_files(folder, files, earlier - files.keys())


def read_run(folder: Path) -> dict[str, Any]:
    """The state that `write_run` saved. Nothing in the folder is executed."""
    manifest = _read_manifest(folder)
    if manifest.get("version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} is saved in format {manifest.get('version')!r}, and this lapwave reads up to format "
            f"{FORMAT_VERSION}. Upgrade lapwave."
        )
    with understanding(folder):
        path = folder / _tensor_file(manifest["sha256"])
        try:
            tensors = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Copy the run again, or train again.") from None
        if hashlib.sha256(tensors).hexdigest() != manifest["sha256"]:
            raise InputError(f"{path} is truncated or damaged. Copy the run again, or train again.")
        return _with_arrays(manifest, safetensors.numpy.load(tensors))


@contextmanager
def understanding(folder: Path) -> Iterator[None]:
    """Report a failure to make sense of a run's contents as damage to the run."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise InputError(
            f"{folder / MANIFEST} is damaged, or from a newer lapwave ({cause}). Upgrade, or train again."
        ) from None


def write_files(folder: Path, files: Mapping[str, Content], removed: Collection[str] = ()) -> None:
    """Write `files` and delete `removed`: all of that or, after a kill or a failure, none."""
    with writing(folder):
        replace_files(folder, files, removed)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Put that right, or choose another place."
        ) from None


def _tensor_file(checksum: str) -> str:
    return f"tensors-{int(checksum[:16], 16):016x}.safetensors"


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is not a saved run: it has no {MANIFEST}. Name the folder that training wrote."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{path} is truncated or damaged. Copy the run again, or train again.") from None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise InputError(f"{path} was not written by lapwave. Name the folder that training wrote.")
    return manifest


def _without_arrays(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[path] = np.asarray(value, order="C")
        return {"$tensor": path}
    if isinstance(value, Mapping):
        return {key: _without_arrays(item, f"{path}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(item, f"{path}/{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _with_arrays(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"$tensor"} and value["$tensor"] in arrays:
            return arrays[value["$tensor"]]
        return {key: _with_arrays(item, arrays) for key, item in value.items()}
    return [_with_arrays(item, arrays) for item in value] if isinstance(value, list) else value
