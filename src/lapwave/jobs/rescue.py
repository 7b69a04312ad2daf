"""Keep finished work when what follows it fails, such as writing to a disk that has filled up."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lapwave.errors import InputError


@contextmanager
def rescuing(what: str, name: str, write: Callable[[Path], None]) -> Iterator[None]:
    """If the block fails, `write` the work under this `name` in a temporary folder, and note that on the error."""
    try:
        yield
    except KeyboardInterrupt:
        raise InputError(f"Stopped by Ctrl-C. {_write_aside(what, name, write)}") from None
    except Exception as error:
        error.add_note(_write_aside(what, name, write))
        raise


def _write_aside(what: str, name: str, write: Callable[[Path], None]) -> str:
    folder = None
    try:
        folder = Path(tempfile.mkdtemp(prefix="lapwave-"))
        write(folder / name)
    except Exception as error:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        return f"Could not keep {what} in a temporary folder: {error}"
    return f"Kept {what} in {folder / name}. That place is temporary, so move it."
