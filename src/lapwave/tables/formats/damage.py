"""Say what is wrong with a file that cannot be opened or decoded."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lapwave.errors import InputError


@contextmanager
def reading(path: Path, kind: str, *faults: type[Exception], advice: str = "Export it again.") -> Iterator[None]:
    """Report a failure to open `path`, or any of `faults`, as a fault of the file, which should be of this `kind`."""
    damage: tuple[type[Exception], ...] = (gzip.BadGzipFile, EOFError, zlib.error, *faults)
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from None
    except damage as error:
        raise InputError(f"{path} is damaged or not {kind} ({' '.join(str(error).split())}). {advice}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
