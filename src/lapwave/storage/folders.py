"""The saved folder, of which runs and stores are two kinds: which files are its own, and how they are replaced."""

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from lapwave.errors import InputError
from lapwave.storage.destinations import check_replaceable, check_writable, writing
from lapwave.storage.locks import holding, lock_file
from lapwave.storage.manifests import Format
from lapwave.storage.switching import replacing
from lapwave.wording import option


@dataclass(frozen=True)
class SavedFolder(Format):
    """A manifest, the file or folder of arrays that it names, and any reports that it lists."""

    arrays: re.Pattern[str]  # their name, which changes with them
    takes_turns: bool  # or else a second save is refused while the first runs

    def check_destination(
        self, folder: Path, overwrite: bool, reports: Collection[str] = (), inputs: Collection[Path] = ()
    ) -> None:
        """Refuse a folder in which saving would fail or lose something, such as one of the `inputs`."""
        check_writable(folder, f"a {self.noun} is a folder")
        if not folder.exists():
            return
        with self.locked(folder):
            paths = [folder / name for name in {*reports, *self.own_names(folder, reports)}]
            check_replaceable([*paths, *(file for path in paths for file in path.glob("*"))], inputs)
            self._replaceable(folder, overwrite, reports)

    @contextmanager
    def saving(self, folder: Path, overwrite: bool, reports: Collection[str] = ()) -> Iterator[Path]:
        """A draft in which to write the manifest and the rest. At the end it replaces the earlier save, whole."""
        check_writable(folder, f"a {self.noun} is a folder")
        with self.locked(folder):
            earlier = self._replaceable(folder, overwrite, reports)

            def like(name: str) -> str:
                return min(self.find_arrays(folder), default=name) if self.arrays.fullmatch(name) else name

            with replacing(folder / self.manifest, earlier, like) as draft:
                yield draft

    @contextmanager
    def locked(self, folder: Path) -> Iterator[None]:
        """Be the only writer in `folder`. If that is new and stays empty, it is removed again."""
        with writing(folder), ExitStack() as stack:
            if not folder.exists():
                stack.callback(remove_if_empty, folder)
            try:
                stack.enter_context(holding(lock_file(folder / self.manifest), wait=self.takes_turns))
            except Timeout:
                raise InputError(
                    f"Another import is writing in {folder}. Wait for it, or choose another folder."
                ) from None
            yield

    def find_arrays(self, folder: Path) -> set[str]:
        return {path.name for path in folder.glob("*") if self.arrays.fullmatch(path.name) and path.exists()}

    def own_names(self, folder: Path, reports: Collection[str] = ()) -> set[str]:
        """What a save has written here. A damaged one is known by its arrays, and taken to have these `reports`."""
        arrays = self.find_arrays(folder)
        if not (manifest := self.manifest_if_any(folder)) and not arrays:
            return set()
        listed = manifest["reports"] if isinstance(manifest.get("reports"), list) else reports
        names = [self.manifest, *listed]
        return arrays | {path.name for path in folder.iterdir() if path.name in names and path.is_file()}

    def manifest_if_any(self, folder: Path) -> dict[str, Any]:
        try:
            return self.read_any_version(folder)
        except InputError:
            return {}

    def _replaceable(self, folder: Path, overwrite: bool, reports: Collection[str]) -> set[str]:
        """The earlier save's names, if they may go and nothing else is in the way."""
        own = self.own_names(folder, reports)
        for name in sorted({self.manifest, *reports} - own):
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name} is not part of a saved {self.noun}. Move it, or choose another folder."
                )
        # A folder of arrays that stands alone is what a killed save has left.
        if not overwrite and any((folder / name).is_file() for name in own):
            raise InputError(
                f"{folder} already holds a {self.noun}. Choose another folder, or pass {option('overwrite', True)}."
            )
        return own


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
