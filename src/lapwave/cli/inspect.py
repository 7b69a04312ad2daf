"""`lapwave inspect`: the facts of a graph, before training."""

import json
from typing import Annotated

from lapwave.cli.flags import Given
from lapwave.cli.options import FILES, READING, SEVERAL, TARGET, AsJson, Device
from lapwave.cli.output import say


def inspect(
    data: Annotated[Given, FILES, SEVERAL, TARGET, READING], device: Device = None, as_json: AsJson = False
) -> None:
    """Show how a graph is read, its size and shape, and whether neighbours are alike."""
    from lapwave.jobs.inspect import describe, find_facts

    facts = find_facts(data, device)
    say(*([json.dumps(facts)] if as_json else describe(facts)))
