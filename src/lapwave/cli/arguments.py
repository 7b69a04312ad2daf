"""The command line itself: how flags appear in the help, and the words that the user typed."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from typer.core import TyperCommand, TyperGroup

typed: ContextVar[Sequence[str]] = ContextVar("typed", default=())
"""The arguments, without the program's name."""


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer would show `--overwrite <bool>`, as if a value had to follow."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters
