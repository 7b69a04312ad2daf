"""Replace several files of a folder at one stroke, so that a kill leaves all the old ones or all the new.

One rename changes one name. So for a moment each name is a link through `current`, which leads to the old files,
and one rename turns `current` to the new. Then the files themselves take the links' places.
"""

import errno
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from lapwave.storage.access import copy_access
from lapwave.storage.locks import holding, lock_file

_STAGES = ".lapwave-" + "[0-9a-f]" * 16 + ".partial"

# A file's bytes, whole or in pieces.
Content = bytes | Iterable[bytes]


def replace_files(
    locked: Path, files: Mapping[str, Content], removed: Collection[str] = (), like: Mapping[str, str] | None = None
) -> None:
    """Write `files` and delete `removed`, beside the path whose lock the caller holds.

    A file is open to whom the one that it replaces was: that of its name, or the one that `like` gives for its name.
    Where there are no links, the files are renamed one by one, in order.
    """
    folder = locked.parent
    stage = _stage(locked)
    names = [*files, *removed]
    settle_interrupted(locked)
    try:
        (stage / "new").mkdir(parents=True)
        for name, content in files.items():
            with (stage / "new" / name).open("xb") as stream:
                copy_access(folder / (like or {}).get(name, name), stage / "new" / name)
                stream.writelines([content] if isinstance(content, bytes) else content)
                stream.flush()
                os.fsync(stream.fileno())
        if len(names) > 1 and os.name == "posix" and _make_links(stage, names):
            for name in names:
                (stage / "links" / name).replace(folder / name)
            (stage / "next").replace(stage / "current")
        else:
            for name in files:
                (stage / "new" / name).replace(folder / name)
            for name in removed:
                (folder / name).unlink(missing_ok=True)
    finally:
        _settle(stage)


def settle_interrupted(locked: Path) -> None:
    """Tidy up after any `replace_files` that was killed beside this locked path. No name changes its content."""
    _settle(_stage(locked))
    for stage in list(locked.parent.glob(_STAGES)):
        # Its lock is taken if it is still being written, and it may be another user's.
        with suppress(OSError), holding(stage.with_suffix(".lock"), wait=False):
            _settle(stage)


def _stage(locked: Path) -> Path:
    return lock_file(locked).with_suffix(".partial")


def _make_links(stage: Path, names: list[str]) -> bool:
    """Prepare all that needs space on the disk. Returns whether the file system has links."""
    try:
        (stage / "old").mkdir()
        (stage / "links").mkdir()
        (stage / "current").symlink_to("old")
        (stage / "next").symlink_to("new")
        for name in names:
            if (stage.parent / name).exists():
                (stage / "old" / name).hardlink_to((stage.parent / name).resolve())
            (stage / "links" / name).symlink_to(Path(stage.name, "current", name))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return False
    return True


def _settle(stage: Path) -> None:
    if not stage.is_dir():
        return
    for path in list(stage.parent.iterdir()) if (stage / "current").exists() else ():
        if path.is_symlink() and path.readlink() == Path(stage.name, "current", path.name):
            if path.exists():
                path.resolve().replace(path)
            else:
                path.unlink()
    shutil.rmtree(stage)
