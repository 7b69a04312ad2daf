"""How messages were run, for whoever wants to report it."""

import threading
from dataclasses import dataclass, field


@dataclass
class Outcome:
    """The sets hold the names of the operations that were the cause."""

    kernels: int = 0
    # No formula was found for these, so they ran on tiles of edges.
    tiled: set[str] = field(default_factory=set)
    # These needed a tensor of edges × features.
    held: set[str] = field(default_factory=set)


class _Current(threading.local):
    def __init__(self) -> None:
        self.outcome = Outcome()


current = _Current()
