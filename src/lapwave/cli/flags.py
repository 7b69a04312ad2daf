"""Turn groups of declared options into a command's flags."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Self

import typer

from lapwave.cli.startup import load_libraries
from lapwave.learn.options import check_values, declarations

Given = dict[str, Any]
"""The options that the user gave, by their names in Python."""


@dataclass(frozen=True)
class Flags:
    """A flag for each option of a `group` that has a type. The short help only names those in a `panel`.

    The `leading` ones stay out of it.
    """

    group: type
    panel: str | None = None
    leading: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    def without(self, *names: str) -> Self:
        return replace(self, left_out=(*self.left_out, *names))

    def parameters(self) -> Iterator[inspect.Parameter]:
        """As Typer reads them. Each is None unless it is given, so that defaults stay with those who declare them."""
        for name, declared in declarations(self.group).items():
            if declared.type is None or name in self.left_out:
                continue
            flag = name.replace("_", "-")
            text = declared.help
            if self._is_on(name):
                flag = f"no-{flag}"
                text = f"Do not {text[0].lower()}{text[1:]}"
            panel = None if name in self.leading else self.panel
            option = typer.Option(
                f"--{flag}", help=text, metavar=declared.metavar, rich_help_panel=panel, show_default=False
            )
            annotation = Annotated[declared.type | None, option]  # type: ignore[name-defined]
            yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def take(self, arguments: dict[str, Any]) -> Given:
        """Remove this group's flags from a command's `arguments`. Gives the user's, as the group holds them."""
        values = {parameter.name: arguments.pop(parameter.name) for parameter in self.parameters()}
        given = {name: False if self._is_on(name) else value for name, value in values.items() if value is not None}
        options = self.group(**given)
        check_values(options)
        return {name: getattr(options, name) for name in given}

    def _is_on(self, name: str) -> bool:
        return any(each.name == name and each.default is True for each in fields(self.group))


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command for Typer: a parameter that is `Annotated[Given, Flags(...), ...]` becomes those groups' flags."""
    groups: dict[str, list[Flags]] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if own := [each for each in getattr(parameter.annotation, "__metadata__", ()) if isinstance(each, Flags)]:
            groups[name] = own
            parameters += [flag for flags in own for flag in flags.parameters()]
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {
            name: {option: value for flags in own for option, value in flags.take(arguments).items()}
            for name, own in groups.items()
        }
        load_libraries()
        command(**arguments, **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
