"""Words for messages. A message is written once, and names each option as its reader would type it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import SupportsInt

_is_command: ContextVar[bool] = ContextVar("is_command", default=False)


@contextmanager
def for_the_command() -> Iterator[None]:
    """Within this block, messages are read on the command line. Elsewhere they are read in Python."""
    token = _is_command.set(True)
    try:
        yield
    finally:
        _is_command.reset(token)


def option(name: str, value: object = None) -> str:
    """An option by its name in Python, with any `value` that the reader should give it.

    >>> option("target_type", "classes"), option("directed", True)
    ('`target_type="classes"`', '`directed=True`')
    >>> with for_the_command():
    ...     option("target_type", "classes"), option("directed", True)
    ('--target-type classes', '--directed')
    """
    flag = "--" + name.replace("_", "-")
    if value is None:
        return either(flag, f"`{name}`")
    written = f'"{value}"' if isinstance(value, str) else value
    return either(flag if value is True else f"{flag} {value}", f"`{name}={written}`")


def either(command: str, python: str) -> str:
    """The words for the present reader, where the command and Python differ in more than an option's spelling."""
    return command if _is_command.get() else python


def listing(items: Sequence[str], limit: int = 12) -> str:
    """Quote the first few items and count the others."""
    shown = ", ".join(map(repr, islice(items, limit)))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def count(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"
