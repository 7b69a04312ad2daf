"""`lapwave import`: from tables of any size to a store."""

from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli.flags import Given
from lapwave.cli.options import FILES, LATER, READING, SETTLED, TARGET, Device
from lapwave.cli.output import STATUS, say
from lapwave.errors import InputError
from lapwave.wording import option


def import_(
    out: Annotated[Path, typer.Option(help="The folder for the store.", metavar="STORE")],
    data: Annotated[Given, FILES.without("dataset"), TARGET, READING, LATER],
    run: Annotated[
        Path | None,
        typer.Option("--run", help="Read and encode the tables as this run did, to predict from it.", metavar="RUN"),
    ] = None,
    parts: Annotated[
        int, typer.Option("--parts", help="Divide the store by community, for N processes under torchrun.", metavar="N")
    ] = 1,
    device: Device = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the store in STORE.")] = False,
) -> None:
    """Store tables that are too large for memory. Train and predict take the store as --dataset.

    lapwave import --edges edges.csv --nodes nodes.csv --target plan --out store
    lapwave import --edges new-edges.csv --nodes new-nodes.csv --run run --out new-store
    """
    if "edges" not in data or "nodes" not in data:
        raise InputError("Name the tables with --edges and --nodes.")
    if run and (settled := [option(name) for name in SETTLED if name in data]):
        raise InputError(f"--run settles the weights, direction and columns. Leave out {' and '.join(settled)}.")
    from lapwave.jobs.importing import make_store

    notes = make_store(data, out, run, parts, device, overwrite, STATUS.announce)
    how = f" under torchrun, in {parts} processes," if parts > 1 else ""
    say(*notes, f"Saved the store in {out}. Pass it to train or predict{how} with --dataset {out}")
