"""Replace several files of a folder at one stroke, so that a kill leaves all the old ones or all the new.

One rename changes one name. So for a moment each name is a link through `current`, which leads to the old files,
and one rename turns `current` to the new. Then the files themselves take the links' places.
"""

import errno
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lapwave.storage.locks import holding, lock_file

_STAGES = ".lapwave-" + "[0-9a-f]" * 16 + ".partial"

# A file's bytes, whole or in pieces.
Content = bytes | Iterable[bytes]


@contextmanager
def replacing(locked: Path, earlier: Collection[str] = (), like: Callable[[str], str] = str) -> Iterator[Path]:
    """A private folder in which to write. What it holds at the end takes the place of the `earlier` names.

    They lie beside the path whose lock the caller holds. A new file is open to whom the one that it replaces was,
    whose name `like` gives, or else as `locked` is. A new folder must have a name that was never used.
    """
    stage = stage_of(locked)
    new = stage / "new"
    settle_interrupted(locked)
    try:
        new.mkdir(mode=0o700, parents=True)
        yield new
        for path in new.iterdir():
            _finish(path, locked.with_name(like(path.name)), locked)
        _switch(locked, earlier)
    finally:
        with suppress(OSError):  # Then the next save tidies up.
            _settle(stage)


def write_files(folder: Path, files: Mapping[str, Content]) -> None:
    for name, content in files.items():
        with (folder / name).open("xb") as stream:
            stream.writelines([content] if isinstance(content, bytes) else content)


def settle_interrupted(locked: Path) -> None:
    """Tidy up after any `replacing` that was killed beside this locked path. No name changes its content."""
    _settle(stage_of(locked))
    for stage in list(locked.parent.glob(_STAGES)):
        # Its lock is taken if it is still being written, and it may be another user's.
        with suppress(OSError), holding(stage.with_suffix(".lock"), wait=False):
            _settle(stage)


def stage_of(locked: Path) -> Path:
    return lock_file(locked).with_suffix(".partial")


def _finish(new: Path, earlier: Path, locked: Path) -> None:
    """Sync a file or a folder of files, and give it its access."""
    if new.is_dir():
        for path in new.iterdir():
            _finish(path, earlier / path.name, locked)
    else:
        with new.open("ab") as stream:
            os.fsync(stream.fileno())
    _copy_access(earlier if earlier.exists() or new.is_dir() else locked, new)


def _copy_access(earlier: Path, new: Path) -> None:
    """Give `new` the mode, access list, group and owner of `earlier`, if that exists and as far as we may."""
    with suppress(FileNotFoundError):
        status = earlier.stat()
        if os.name == "posix":
            # Any member may hand a file to a group, but only root to another owner.
            with suppress(OSError):
                os.chown(new, -1, status.st_gid)
                os.chown(new, status.st_uid, -1)
        # File systems without modes refuse this.
        with suppress(PermissionError):
            shutil.copystat(earlier, new)
            os.utime(new)


def _switch(locked: Path, earlier: Collection[str]) -> None:
    folder = locked.parent
    stage = stage_of(locked)
    # No reader knows of a new folder until a file names it, so folders come before the switch and go after it.
    for path in list((stage / "new").glob("*/")):
        path.replace(folder / path.name)
    old_folders = {name for name in earlier if (folder / name).is_dir()}
    files = sorted((path.name for path in (stage / "new").iterdir()), key=lambda name: name == locked.name)
    removed = sorted(set(earlier) - old_folders - set(files))
    if len(names := files + removed) > 1 and os.name == "posix" and _make_links(stage, names):
        for name in names:
            (stage / "links" / name).replace(folder / name)
        (stage / "next").replace(stage / "current")
    else:
        for name in files:  # The manifest comes last.
            (stage / "new" / name).replace(folder / name)
        for name in removed:
            (folder / name).unlink(missing_ok=True)
    for name in old_folders:
        # On Windows, what a reader has mapped stays until the next save.
        shutil.rmtree(folder / name, ignore_errors=True)


def _make_links(stage: Path, names: list[str]) -> bool:
    """Prepare all that needs space on the disk. Returns whether the file system has links."""
    try:
        shutil.copymode(stage, stage / "new")  # Readers will pass through it.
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
