"""A data set's files, in a folder or a zip archive."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lapwave.errors import InputError
from lapwave.tables.formats.damage import reading
from lapwave.wording import listing

_LARGEST_FILE = 8 << 30
# Where the layouts keep their files. To walk all of a folder that was named by mistake could take long.
_PLACES = ("*", "raw/*", "split/*/*")


@dataclass(frozen=True)
class Folder:
    source: str
    names: list[str]  # with a slash between folders
    read: Callable[[str], bytes]

    def prefix(self, *endings: str) -> str | None:
        """What stands before these endings in the names that have one. It tells one data set from another."""
        # macOS adds a hidden twin of each file to an archive.
        shown = [name for name in self.names if not PurePosixPath(name).name.startswith(".")]
        found = sorted({name.removesuffix(ending) for name in shown for ending in endings if name.endswith(ending)})
        if len(found) > 1:
            raise InputError(f"{self.source} holds several data sets: {listing(found)}. Give each a folder of its own.")
        return found[0] if found else None


@contextmanager
def opened(path: Path) -> Iterator[Folder]:
    with reading(
        path, "a zip archive", zipfile.BadZipFile, NotImplementedError, advice="Name the folder of its files."
    ):
        if path.is_dir():
            # OGB's splits lie beside its folder `raw`.
            root = path.resolve().parent if path.resolve().name == "raw" and any(path.glob("edge.csv*")) else path
            names = [file.relative_to(root).as_posix() for place in _PLACES for file in root.glob(place)]
            yield Folder(str(path), names, lambda name: (root / name).read_bytes())
            return
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > _LARGEST_FILE for member in archive.infolist()):
                raise InputError(f"{path} holds a file of more than {_LARGEST_FILE >> 30} GiB. Unpack it first.")
            yield Folder(str(path), archive.namelist(), archive.read)
