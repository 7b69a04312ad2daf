"""`lapwave explain`: the neighbours and columns behind one node's prediction."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lapwave.cli.flags import Given
from lapwave.cli.options import FILES, SEVERAL, AsJson, Device
from lapwave.cli.output import STATUS, say


def explain(
    run: Annotated[
        Path, typer.Argument(help="The folder that lapwave train wrote. It knows where its tables are.", metavar="RUN")
    ],
    node: Annotated[
        str,
        typer.Argument(
            help="The id of a node or user. For a row: its id, or its keys and date with commas between. Or a SMILES.",
            metavar="NODE",
        ),
    ],
    data: Annotated[Given, FILES, SEVERAL.without("schema")],
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            "--item",
            help="The class, label, quantity or link to explain. By default the answer.",
            metavar="NAME",
        ),
    ] = None,
    top: Annotated[int, typer.Option(min=1, max=100, help="How many causes of each kind to list.", metavar="N")] = 5,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Name the neighbours and columns behind one prediction.

    lapwave explain run customer-17
    lapwave explain run customer-17 --edges new-edges.csv --nodes new-nodes.csv
    lapwave explain run "CC(=O)Oc1ccccc1C(=O)O"
    """
    from lapwave.jobs.explain import explain_run
    from lapwave.jobs.explanation_text import describe

    STATUS.announce("Explaining")
    explanation, warnings = explain_run(run, node, data, device, label=label, top=top)
    say(*(f"Warning: {warning}" for warning in warnings), aside=True)
    if as_json:
        say(json.dumps(asdict(explanation) | {"warnings": warnings}))
    else:
        say(*describe(explanation))
