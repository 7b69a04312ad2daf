"""What all commands share: the layout of their help, the status line, and the words that the user typed."""

from collections.abc import Sequence
from contextvars import ContextVar
from inspect import cleandoc
from typing import Any

from typer.core import TyperCommand

from lapwave.cli.output import STATUS, say

typed: ContextVar[Sequence[str]] = ContextVar("typed", default=())
"""The arguments, without the program's name."""

_HELP_ALL = "--help-all"


class Command(TyperCommand):
    """Its docstring is a summary and then examples. The help only names the flags that are in a panel."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if _HELP_ALL in args:
            formatter = ctx.make_formatter()
            self.format_help(ctx, formatter, is_full=True)
            say(formatter.getvalue().rstrip())
            ctx.exit()
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with STATUS.shown():
            return super().invoke(ctx)

    def format_help(self, ctx: Any, formatter: Any, is_full: bool = False) -> None:
        summary, _, examples = cleandoc(self.help or "").partition("\n\n")
        self.format_usage(ctx, formatter)
        formatter.write_paragraph()
        formatter.write_text(summary)
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in examples.splitlines()))

        panels: dict[str | None, list[Any]] = {}
        for parameter in self.params:
            panels.setdefault(getattr(parameter, "rich_help_panel", None), []).append(parameter)
        described = {"Options": panels.pop(None), **(panels if is_full else {})}
        for title, parameters in described.items():
            with formatter.section(title):
                formatter.write_dl([parameter.get_help_record(ctx) for parameter in parameters])
        if panels and not is_full:
            with formatter.section(f"More options, which {_HELP_ALL} explains"):
                for title, parameters in panels.items():
                    _write_names(formatter, f"{title}:", [parameter.opts[0] for parameter in parameters])


def _write_names(formatter: Any, title: str, flags: Sequence[str]) -> None:
    """The formatter's own wrapping would break a flag at a hyphen."""
    lines = [f"  {title}"]
    for flag in flags:
        if len(lines[-1]) + len(flag) >= formatter.width:
            lines.append("   ")
        lines[-1] += f" {flag}"
    formatter.write("\n".join(lines) + "\n")
