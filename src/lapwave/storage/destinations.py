"""Find out before the work whether its result can be written, and word the failures of writing."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lapwave.errors import InputError


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Report what the system refuses as one message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Put that right, or choose another place."
        ) from None


def check_writable(folder: Path, reason: str, names: Iterable[str] = ()) -> None:
    """Refuse a folder that cannot be made, or in which files of these `names` cannot be written.

    `reason` says why a file will not do in the folder's place.
    Permissions do not tell of mounts or a full disk, so this tries, and leaves no trace.
    """
    with writing(folder):
        real = Path(os.path.realpath(folder))
        existing = next(path for path in (real, *real.parents) if os.path.lexists(path))
        if not existing.is_dir():
            raise InputError(f"{existing} is a file, and {reason}. Choose another name.")
        for name in (*real.relative_to(existing).parts, *names):
            with suppress(FileNotFoundError):
                (existing / name).lstat()  # A name that the system forbids gives another error.
        with tempfile.TemporaryFile(buffering=0, dir=existing) as trial:
            trial.write(b"0")


def check_replaceable(outputs: Iterable[Path], inputs: Collection[Path]) -> None:
    """Refuse to replace a file that is also read, under whatever name or link, or that is not ours to replace."""
    for path in filter(os.path.exists, outputs):
        if any(map(path.samefile, filter(os.path.exists, inputs))):
            raise InputError(
                f"{path} is one of the input tables, and writing would replace it. "
                "Choose another name for the output, or read a copy."
            )
        # In a sticky folder such as /tmp, anyone may add a file, but only root and the owners may replace one.
        folder = path.parent.stat()
        if folder.st_mode & stat.S_ISVTX and os.geteuid() not in (0, folder.st_uid, path.lstat().st_uid):
            raise InputError(f"{path} belongs to another user, and cannot be replaced. Choose another name.")
