"""The JSON file that says what a saved folder is, and the messages for one that cannot be read."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from lapwave.errors import InputError

Result = TypeVar("Result")

# Only ends the wait for a damaged folder in which something else changes all the time.
_MOST_READS = 100
_SIGNS_OF_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError)


@dataclass(frozen=True)
class Format:
    """`NOUN.json`, which starts with the name and the version of the folder's format."""

    noun: str
    version: int
    maker: str  # what writes such folders
    remedy: str  # for a damaged one

    @property
    def manifest(self) -> str:
        return f"{self.noun}.json"

    def encode(self, fields: Mapping[str, Any], allow_nan: bool = False) -> bytes:
        header = {"format": f"lapwave-{self.noun}", "version": self.version}
        return json.dumps({**header, **fields}, indent=1, ensure_ascii=False, allow_nan=allow_nan).encode() + b"\n"

    def read_any_version(self, folder: Path) -> dict[str, Any]:
        path = folder / self.manifest
        advice = f"Name the folder that {self.maker} wrote."
        try:
            manifest = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} is not a saved {self.noun}: it has no {self.manifest}. {advice}") from None
        except OSError as error:
            raise self.unreadable(path, error) from None
        except (ValueError, RecursionError):
            raise self.damaged(path) from None
        if not isinstance(manifest, dict) or manifest.get("format") != f"lapwave-{self.noun}":
            raise InputError(f"{path} was not written by lapwave. {advice}")
        return manifest

    def read(self, folder: Path) -> dict[str, Any]:
        manifest = self.read_any_version(folder)
        version = manifest.get("version")
        if type(version) is not int or version < 1:
            raise self.damaged(folder / self.manifest)
        if version > self.version:
            raise InputError(
                f"{folder} is saved in format {version}, and this lapwave reads up to format {self.version}. "
                "Upgrade lapwave."
            )
        return manifest

    def read_whole(self, folder: Path, read: Callable[[Path], Result]) -> Result:
        """`read(folder)`, begun again if it fails because another process is replacing the files.

        Readers take no lock, since they may have no right to write. Checksums keep them from mixing two saves.
        """
        for _ in range(_MOST_READS - 1):
            before = self._snapshot(folder)
            try:
                return read(folder)
            except InputError:
                if self._snapshot(folder) == before:
                    raise
        return read(folder)

    def unreadable(self, path: Path, error: OSError) -> InputError:
        return InputError(f"{path} cannot be read: {error.strerror}. {self.remedy}")

    def damaged(self, path: Path) -> InputError:
        return InputError(f"{path} is truncated or damaged. {self.remedy}")

    @contextmanager
    def understanding(self, folder: Path, *errors: type[Exception]) -> Iterator[None]:
        """Report a failure to make sense of the contents as damage. `errors` are those of a reader's libraries."""
        signs = _SIGNS_OF_DAMAGE + errors
        try:
            yield
        except InputError:
            raise
        except signs as error:
            cause = " ".join(str(error).split())[:200]
            if isinstance(error, KeyError):
                cause = f"it lacks {cause}"
            raise InputError(
                f"{folder / self.manifest} is damaged ({cause}), or from a newer lapwave. {self.remedy}"
            ) from None

    def _snapshot(self, folder: Path) -> list[object]:
        """What each step of a save changes: the files behind the names, or the manifest."""
        seen: list[object] = []
        with suppress(OSError), os.scandir(folder) as entries:
            seen.append({entry.name: entry.inode() for entry in entries})
            seen.append((folder / self.manifest).read_bytes())
        return seen
