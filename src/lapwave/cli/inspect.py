"""`lapwave inspect`: the facts of a graph, before training."""

import json
from typing import Annotated

from lapwave.cli.flags import Given
from lapwave.cli.options import FILES, READING, SEVERAL, TARGET, AsJson, Device
from lapwave.cli.output import STATUS, say


def inspect(
    data: Annotated[Given, FILES, SEVERAL, TARGET, READING], device: Device = None, as_json: AsJson = False
) -> None:
    """Show how tables are read, and whether neighbours are alike.

    lapwave inspect --edges edges.csv --nodes nodes.csv --target plan
    lapwave inspect --tables shop --labels churn.csv --target churned
    """
    from lapwave.jobs.inspect import describe, find_facts

    STATUS.announce("Reading the data")
    facts = find_facts(data, device)
    say(*([json.dumps(facts)] if as_json else describe(facts)))
