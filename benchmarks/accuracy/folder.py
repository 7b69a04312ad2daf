"""Where the scripts find the public data sets."""

import os
import sys
from pathlib import Path


def data_folder() -> Path:
    return Path(os.environ.get("LAPWAVE_DATA") or sys.exit("Set LAPWAVE_DATA to the folder of the public data sets."))
