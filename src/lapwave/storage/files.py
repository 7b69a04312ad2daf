"""A single output file, which is replaced whole or not at all."""

import os
from collections.abc import Collection
from pathlib import Path

from lapwave.errors import InputError
from lapwave.storage.destinations import check_replaceable, check_writable, writing
from lapwave.storage.locks import holding, lock_file
from lapwave.storage.switching import Content, replacing, write_files
from lapwave.wording import option


def check_file(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse a path at which writing would fail or lose something."""
    check_writable(path.parent, f"{path.name} needs a folder", [path.name])
    check_replaceable([path], inputs)
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass {option('overwrite', True)}.")


def write_file(path: Path, content: Content, overwrite: bool) -> None:
    with writing(path.parent), holding(lock_file(path)):
        # Another process may have written it since the work began.
        check_file(path, overwrite)
        with replacing(path) as new:
            write_files(new, {path.name: content})
