"""Refuse, before the work, a signal that is too large to clean."""

import torch

from lapwave.capacity import gigabytes, room
from lapwave.errors import InputError

# About 6 GB of memory.
MOST_CELLS = 25_000_000
# Growth of the peak address space, fitted to runs on 0.02 to 6 million cells.
_BYTES_PER_CELL = 250
_FIXED_BYTES = 200_000_000


def check_size(subject: str, cells: int, table_bytes: int = 0) -> None:
    """`cells` is sensors × times, and `table_bytes` the memory that a table of them has yet to take."""
    if cells > MOST_CELLS:
        raise InputError(f"{subject} has {cells:,} cells, and the limit is {MOST_CELLS:,}. Take a period at a time.")
    # The fixed part is blocks of work, which a small signal does not fill.
    needed = min(_FIXED_BYTES, 15 * _BYTES_PER_CELL * cells) + _BYTES_PER_CELL * cells + table_bytes
    if needed > (left := room(torch.device("cpu"))):
        raise InputError(
            f"{subject} needs about {gigabytes(needed)} of memory, and {gigabytes(left)} is left. "
            "Take a period at a time, or allow more memory."
        )
