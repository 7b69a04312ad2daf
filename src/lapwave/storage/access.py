"""A file that replaces another is open to the same people."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def copy_access(earlier: Path, new: Path) -> None:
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
