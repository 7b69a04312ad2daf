"""What reading and predicting have to say on the way. Any function may make a note, and the caller collects them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """A sentence or two. A reader that shows a `topic` in another form, such as a table, leaves out its notes."""

    text: str
    is_warning: bool = False
    topic: str = ""

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.is_warning else self.text


_collected: ContextVar[list[Note] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[Note]]:
    """The notes that are made within this block, in order. A block around it gets none of them.

    >>> with collecting() as notes:
    ...     note("Read 3 nodes.")
    ...     warn("One has no edge.")
    >>> list(map(str, notes))
    ['Read 3 nodes.', 'Warning: One has no edge.']
    """
    notes: list[Note] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def keep(*notes: Note) -> None:
    """Hand notes to whoever is collecting."""
    if (collected := _collected.get()) is not None:
        collected += notes


def note(*texts: str, topic: str = "") -> None:
    keep(*(Note(text, topic=topic) for text in texts))


def warn(*texts: str) -> None:
    keep(*(Note(text, is_warning=True) for text in texts))
