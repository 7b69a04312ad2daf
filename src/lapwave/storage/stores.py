"""The store on disk: a manifest that names one folder of files, and gives the checksum of each."""

import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lapwave.errors import InputError
from lapwave.storage.runs import write_files, writing

FORMAT_VERSION = 1
MANIFEST = "store.json"
_FORMAT = "lapwave-store"
_DATA = re.compile(r"data-[0-9a-f]{16}")
_REMEDY = "Copy the store again, or import the tables again."


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder in which an import has written, to the end or not."""
    return Path(path, MANIFEST).exists() or bool(_data_folders(Path(path)))


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse a place in which importing would lose something."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a store is a folder. Choose another name.")
    if (folder / MANIFEST).exists():
        if not _data_folders(folder) and _named_data(folder) is None:
            raise InputError(f"{folder / MANIFEST} is not part of a store. Move it, or choose another folder.")
        if not overwrite:
            raise InputError(f"{folder} already holds a store. Choose another folder, or pass --overwrite.")


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """A new folder for data, which is removed again unless it is published. So are those that it replaces."""
    draft = folder / f"data-{secrets.token_hex(8)}"
    with writing(folder):
        earlier, is_new = _data_folders(folder), not folder.exists()
        _remove_unused(folder, earlier)
        draft.mkdir(parents=True)
        try:
            yield draft
        finally:
            if _named_data(folder) != draft.name:
                shutil.rmtree(draft, ignore_errors=True)
            _remove_unused(folder, earlier)
            if is_new and not any(folder.iterdir()):
                folder.rmdir()


def publish(draft: Path, contents: Mapping[str, Any]) -> None:
    """Make the files in `draft` the store's, by one rename. `contents` is JSON with small NumPy arrays in it."""
    files = {}
    for path in sorted(draft.iterdir()):
        with path.open("ab") as stream:
            os.fsync(stream.fileno())
        files[path.name] = _checksum(path)
    body = json.loads(json.dumps({"data": draft.name, "files": files, **contents}, default=_from_array))
    manifest = {"format": _FORMAT, "version": FORMAT_VERSION, "crc32": _text_checksum(body), "store": body}
    write_files(draft.parent, {MANIFEST: json.dumps(manifest, indent=1, ensure_ascii=False).encode() + b"\n"})


def read_contents(folder: Path) -> tuple[dict[str, Any], dict[str, Path]]:
    """What `publish` was given, and the path of each file by name, once every checksum has been compared."""
    body = _read_manifest(folder)
    paths = {name: folder / body["data"] / Path(name).name for name in body["files"]}
    for name, path in paths.items():
        try:
            checksum = _checksum(path)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. {_REMEDY}") from None
        if checksum != body["files"][name]:
            raise InputError(f"{path} is truncated or damaged. {_REMEDY}")
    return json.loads(json.dumps(body), object_hook=_to_array), paths


def damaged(folder: Path, cause: Exception) -> InputError:
    return InputError(f"The store {folder} is damaged ({' '.join(str(cause).split())[:200]}). {_REMEDY}")


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        cause = "its import did not finish" if _data_folders(folder) else f"it has no {MANIFEST}"
        raise InputError(f"{folder} is not a store: {cause}. Make one with lapwave import.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is truncated or damaged. {_REMEDY}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise InputError(f"{path} was not written by lapwave. Name the folder that lapwave import wrote.")
    if manifest.get("version") != FORMAT_VERSION:
        raise InputError(
            f"{folder} is a store of format {manifest.get('version')!r}, and this lapwave reads format "
            f"{FORMAT_VERSION}. Upgrade lapwave."
        )
    body = manifest.get("store")
    if not (
        isinstance(body, dict)
        and manifest.get("crc32") == _text_checksum(body)
        and _DATA.fullmatch(str(body.get("data")))
    ):
        raise InputError(f"{path} is truncated or damaged. {_REMEDY}")
    return body


def _named_data(folder: Path) -> str | None:
    try:
        return str(_read_manifest(folder)["data"])
    except InputError:
        return None


def _remove_unused(folder: Path, candidates: list[Path]) -> None:
    """Remove what a killed import left or a new one replaced. A manifest that cannot be read may need any of them."""
    current = _named_data(folder)
    for data in candidates if current or not (folder / MANIFEST).exists() else ():
        if data.name != current:
            shutil.rmtree(data, ignore_errors=True)


def _data_folders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("data-*") if _DATA.fullmatch(path.name)]


def _checksum(path: Path) -> dict[str, int]:
    size = crc = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            size, crc = size + len(block), zlib.crc32(block, crc)
    return {"bytes": size, "crc32": crc}


def _text_checksum(body: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def _from_array(array: np.ndarray) -> dict[str, Any]:
    return {"$array": array.tolist(), "dtype": array.dtype.name}


def _to_array(fields: dict[str, Any]) -> Any:
    return np.array(fields["$array"], fields["dtype"]) if fields.keys() == {"$array", "dtype"} else fields
