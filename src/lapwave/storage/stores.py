"""The store on disk: a manifest that names one folder of files, and gives the checksum of each."""

import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from lapwave.errors import InputError
from lapwave.storage.access import copy_access
from lapwave.storage.arrays import with_arrays, without_arrays
from lapwave.storage.destinations import check_writable, writing
from lapwave.storage.manifests import Format
from lapwave.storage.switching import replace_files
from lapwave.wording import option

FORMAT_VERSION = 2
STORE = Format("store", FORMAT_VERSION, "lapwave import", "Copy the store again, or import the tables again.")
MANIFEST = STORE.manifest
_DATA = re.compile(r"data-[0-9a-f]{16}")


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder in which an import has written, to the end or not."""
    return Path(path, MANIFEST).exists() or bool(_data_folders(Path(path)))


def data_files(folder: Path) -> list[Path]:
    """The files that hold a store's data; none if the folder is no store."""
    return [path for data in _data_folders(folder) for path in data.glob("*")]


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse a place in which importing would fail or lose something."""
    check_writable(folder, "a store is a folder")
    if os.path.lexists(folder / MANIFEST):
        if not _data_folders(folder) and _named_data(folder) is None:
            raise InputError(f"{folder / MANIFEST} is not part of a store. Move it, or choose another folder.")
        if not overwrite:
            raise InputError(
                f"{folder} already holds a store. Choose another folder, or pass {option('overwrite', True)}."
            )


@contextmanager
def drafting(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A new folder for data, which is removed again unless it is published. So are those that it replaces.

    The store is locked meanwhile. That may be for hours, so a second import is refused and does not wait.
    """
    draft = folder / f"data-{secrets.token_hex(8)}"
    with writing(folder), ExitStack() as stack:
        if not folder.exists():
            stack.callback(_remove_if_empty, folder)
        try:
            stack.enter_context(STORE.locked(folder, wait=False))
        except Timeout:
            raise InputError(f"Another import is writing in {folder}. Wait for it, or choose another folder.") from None
        check_destination(folder, overwrite)
        _remove_unused(folder)
        stack.callback(_remove_unused, folder, draft)
        # Until `publish` has given it the access of the data that it replaces, a draft is private.
        draft.mkdir(mode=0o700 if _named_data(folder) else 0o777)
        yield draft


def publish(draft: Path, contents: Mapping[str, Any]) -> None:
    """Make the files in `draft` the store's, by one rename. `contents` is JSON with small NumPy arrays in it."""
    manifest = draft.parent / MANIFEST
    earlier = draft.parent / (_named_data(draft.parent) or draft.name)
    files = {}
    for path in sorted(draft.iterdir()):
        with path.open("ab") as stream:
            os.fsync(stream.fileno())
        files[path.name] = _checksum(path)
        copy_access(earlier / path.name if (earlier / path.name).exists() else manifest, path)
    copy_access(earlier if earlier.exists() else draft.parent, draft)
    # The checksum is of what a reader will find, in which all keys are text.
    body = json.loads(json.dumps(without_arrays({"data": draft.name, "files": files, **contents}, _written_out)))
    replace_files(manifest, {MANIFEST: STORE.encode({"crc32": _text_checksum(body), "store": body}, allow_nan=True)})


def read_contents(folder: Path) -> tuple[dict[str, Any], dict[str, Path]]:
    """What `publish` was given, and the path of each file by name, once every checksum has been compared."""
    body = _read_body(folder)
    paths = {name: folder / body["data"] / Path(name).name for name in body["files"]}
    for name, path in paths.items():
        try:
            checksum = _checksum(path)
        except OSError as error:
            raise STORE.unreadable(path, error) from None
        if checksum != body["files"][name]:
            raise STORE.damaged(path)
    return with_arrays(body, _array_for), paths


def _read_body(folder: Path) -> dict[str, Any]:
    if _data_folders(folder) and not os.path.lexists(folder / MANIFEST):
        raise InputError(f"{folder} is not a store: its import did not finish. Make one with lapwave import.")
    manifest = STORE.read(folder)
    body = manifest.get("store")
    if not (
        isinstance(body, dict)
        and manifest.get("crc32") == _text_checksum(body)
        and _DATA.fullmatch(str(body.get("data")))
    ):
        raise STORE.damaged(folder / MANIFEST)
    return body


def _named_data(folder: Path) -> str | None:
    try:
        return str(_read_body(folder)["data"])
    except InputError:
        return None


def _remove_unused(folder: Path, draft: Path | None = None) -> None:
    """Remove what an import left or replaced. A manifest that cannot be read may need any of it, except our `draft`."""
    current = _named_data(folder)
    is_known = current or not (folder / MANIFEST).exists()
    for data in _data_folders(folder):
        if data.name != current and (is_known or data == draft):
            # On Windows, what a reader has mapped stays until the next import.
            shutil.rmtree(data, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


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


def _written_out(array: np.ndarray, path: str) -> dict[str, Any]:
    return {"$array": array.tolist(), "dtype": array.dtype.name}


def _array_for(fields: dict[str, Any]) -> np.ndarray | None:
    return np.array(fields["$array"], fields["dtype"]) if fields.keys() == {"$array", "dtype"} else None
