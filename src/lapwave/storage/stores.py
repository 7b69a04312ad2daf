"""The store on disk: a manifest that names a folder of files, or one for each part, and gives their checksums."""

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
from lapwave.storage.arrays import with_arrays, without_arrays
from lapwave.storage.folders import SavedFolder
from lapwave.storage.switching import stage_of

STORE = SavedFolder(
    noun="store",
    version=2,
    maker="lapwave import",
    remedy="Copy the store again, or import the tables again.",
    arrays=re.compile(r"data-[0-9a-f]{16}(-part-\d+)?"),
    takes_turns=False,  # An import may take hours.
)


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder in which an import has written, to the end or not."""
    manifest = Path(path, STORE.manifest)
    return manifest.exists() or stage_of(manifest).exists() or bool(STORE.find_arrays(Path(path)))


@contextmanager
def writing_store(folder: Path, overwrite: bool) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A folder for the data, and the manifest's contents to fill in: JSON with small NumPy arrays in it.

    If the contents count `parts`, the files are those of each `part_folder`, and this one is thrown away.
    """
    with STORE.saving(folder, overwrite) as draft:
        data = draft / f"data-{secrets.token_hex(8)}"
        data.mkdir()
        contents: dict[str, Any] = {}
        yield data, contents
        files: object
        if parts := contents.get("parts"):
            shutil.rmtree(data)
            files = [_checksums(part_folder(data, part)) for part in range(parts)]
        else:
            files = _checksums(data)
        # The checksum is of what a reader will find, in which all keys are text.
        body = json.loads(json.dumps(without_arrays({"data": data.name, "files": files, **contents}, _written_out)))
        manifest = STORE.encode({"crc32": _text_checksum(body), "store": body}, allow_nan=True)
        (draft / STORE.manifest).write_bytes(manifest)


def part_folder(data: Path, part: int) -> Path:
    return data.with_name(f"{data.name}-part-{part}")


def checked_files(folder: Path, contents: Mapping[str, Any], part: int | None = None) -> dict[str, Path]:
    """The path of each file of the store or of one `part`, by name, once every checksum has been compared."""
    data, files = folder / contents["data"], contents["files"]
    if part is not None:
        data, files = part_folder(data, part), files[part]
    paths = {name: data / Path(name).name for name in files}
    for name, path in paths.items():
        try:
            checksum = _checksum(path)
        except OSError as error:
            raise STORE.unreadable(path, error) from None
        if checksum != files[name]:
            raise STORE.damaged(path)
    return paths


def read_contents(folder: Path) -> dict[str, Any]:
    """The contents that were written, with the name of the `data` folder and the checksums of the `files`."""
    if is_store(folder) and not os.path.lexists(folder / STORE.manifest):
        raise InputError(f"{folder} is not a store: its import did not finish. Make one with lapwave import.")
    manifest = STORE.read(folder)
    body = manifest.get("store")
    if not (
        isinstance(body, dict)
        and manifest.get("crc32") == _text_checksum(body)
        and STORE.arrays.fullmatch(str(body.get("data")))
    ):
        raise STORE.damaged(folder / STORE.manifest)
    return with_arrays(body, _array_for)


def _checksums(data: Path) -> dict[str, dict[str, int]]:
    return {path.name: _checksum(path) for path in sorted(data.iterdir())}


def _checksum(path: Path) -> dict[str, int]:
    size = crc = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            size += len(block)
            crc = zlib.crc32(block, crc)
    return {"bytes": size, "crc32": crc}


def _text_checksum(body: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def _written_out(array: np.ndarray, path: str) -> dict[str, Any]:
    return {"$array": array.tolist(), "dtype": array.dtype.name}


def _array_for(fields: dict[str, Any]) -> np.ndarray | None:
    return np.array(fields["$array"], fields["dtype"]) if fields.keys() == {"$array", "dtype"} else None
