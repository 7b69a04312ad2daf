"""Replace several files of a folder at one stroke, so that a kill leaves all the old ones or all the new.

One rename changes one name. So for a moment each name is a link through `current`, which leads to the old files,
and one rename turns `current` to the new. Then the files themselves take the links' places.
"""

import errno
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

_STAGES = ".lapwave-" + "[0-9a-f]" * 16 + ".partial"

# A file's bytes, whole or in pieces.
Content = bytes | Iterable[bytes]


def replace_files(folder: Path, files: Mapping[str, Content], removed: Collection[str]) -> None:
    """Write `files` and delete `removed`. Where there are no links, the files are renamed one by one, in order."""
    stage = folder / f".lapwave-{secrets.token_hex(8)}.partial"
    names = [*files, *removed]
    try:
        (stage / "new").mkdir(parents=True)
        for name, content in files.items():
            with (stage / "new" / name).open("xb") as stream:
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


def settle_interrupted(folder: Path) -> None:
    """Tidy up after any `replace_files` that was killed. No name changes its content."""
    for stage in list(folder.glob(_STAGES)):
        _settle(stage)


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
