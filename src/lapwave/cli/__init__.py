"""The `lapwave` command. Each subcommand imports its work when it runs, so that `--help` is quick."""

import io
import sys

import typer

from lapwave.cli.command import Command, typed
from lapwave.cli.demo import demo
from lapwave.cli.embed import embed
from lapwave.cli.explain import explain
from lapwave.cli.flags import with_flags
from lapwave.cli.forecast import forecast
from lapwave.cli.import_ import import_
from lapwave.cli.inspect import inspect
from lapwave.cli.output import say
from lapwave.cli.predict import predict
from lapwave.cli.reproduce import reproduce
from lapwave.cli.signals import denoise, fill
from lapwave.cli.train import train
from lapwave.errors import InputError
from lapwave.wording import for_the_command

app = typer.Typer(
    name="lapwave",
    help="Learn from graphs. To see it work, run: lapwave demo",
    epilog="For a command's examples and options: lapwave COMMAND --help",
    rich_markup_mode=None,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (demo, inspect, train, predict, explain, embed, fill, denoise, forecast, import_, reproduce):
    app.command(command.__name__.rstrip("_"), cls=Command)(with_flags(command))


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Bad input ends it with one message and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that cannot show a label must not cost the user the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    typed.set(sys.argv[1:] if arguments is None else arguments)
    try:
        with for_the_command():
            app(arguments, prog_name="lapwave")
    except (InputError, MemoryError) as error:
        message = str(error) or "Out of memory. Use a smaller graph or a larger machine."
        say(f"Error: {message}", *getattr(error, "__notes__", ()), aside=True)
        raise SystemExit(1) from None
