"""`lapwave demo`: the whole path on real data, offline."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli import options
from lapwave.cli.output import say
from lapwave.cli.train import train


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the tables and the run.", metavar="FOLDER")] = Path(
        "lapwave-demo"
    ),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier demo wrote.")] = False,
    device: options.Device = None,
) -> None:
    """Recognise handwritten digits from a few labels, offline.

    lapwave demo
    """
    from lapwave.devices import choose_device
    from lapwave.io.demo import demo_tables

    choose_device(device)  # A wrong one is refused before any table is written.
    with demo_tables(out, overwrite) as (edges, nodes, run):
        tables = ["--edges", str(edges), "--nodes", str(nodes)]
        command = ["lapwave", "train", *tables, "--target", "digit", "--split", "split"]
        if device:
            command += ["--device", device]
        say(
            "The nodes are scikit-learn's handwritten digits, and edges join images that look alike.",
            "",
            f"$ {shlex.join([*command, '--out', str(run)])}",
        )
        data = {"edges": edges, "nodes": nodes, "target": ["digit"], "split": "split"}
        train(out=run, data=data, settings={"device": device}, overwrite=overwrite)
    say("", "For your own data, write two such tables and run that command. More: lapwave train --help")
