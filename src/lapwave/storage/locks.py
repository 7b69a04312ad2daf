"""Let one process at a time write to a name."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock


def lock_file(path: Path) -> Path:
    """The hidden file beside `path` that stands for its lock. Some file systems ignore case, so this does too."""
    digest = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()
    return path.with_name(f".lapwave-{digest[:16]}.lock")


@contextmanager
def holding(lock: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock, whose folder is made if need be. If it is taken, wait, or raise `filelock.Timeout`.

    The system releases the lock of a process that dies, so a file that a kill leaves is in nobody's way.
    """
    real = Path(os.path.realpath(lock.parent), lock.name)
    with FileLock(real, blocking=wait):
        try:
            yield
        finally:
            # filelock starts again if the file that it has locked is gone. On Windows, it deletes the file itself.
            with suppress(OSError):
                real.unlink()
