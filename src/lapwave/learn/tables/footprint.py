"""Whether the inputs of the cases are made in memory or on disk."""

import polars as pl

from lapwave.capacity import check_room, shortfall
from lapwave.data.dataset import Dataset
from lapwave.data.inputs import as_blocks
from lapwave.devices import CPU
from lapwave.learn.tables.preprocessing import most_inputs

# Bytes, by `benchmarks.scale --steps tables`. In memory, a million rows took 12 for each input.
_FOR_AN_INPUT = 16
_FOR_A_CELL = 12
_FOR_AN_EDGE = 100
# Four million rows, nearly all of them cases, took 330 each. A refusal should be sure, so these come to less.
_ON_DISK_FOR_A_ROW = 100
_ON_DISK_FOR_A_CASE = 200


def needs_disk(data: Dataset, by_batches: bool) -> bool:
    """Whether the disk is asked for, or memory is too small. What cannot fit even so is refused."""
    assert data.cases.subjects is not None
    cases = len(data.cases.subjects.names)
    edges = [each.ends.shape[1] for each in data.relations.values() if each.ends is not None]
    blocks = [block for nodes in data.nodes.values() for block in as_blocks(nodes.features)]
    blocks += [each.columns for each in data.relations.values() if each.columns is not None]
    cells = sum(block.height * block.width for block in blocks if isinstance(block, pl.DataFrame))
    in_memory = _FOR_AN_INPUT * cases * most_inputs(cases) + _FOR_A_CELL * cells + _FOR_AN_EDGE * sum(edges)
    if not by_batches and not shortfall({CPU: in_memory}):
        return False
    rows = max(*edges, *(len(nodes.ids) for nodes in data.nodes.values()), cases)
    on_disk = _ON_DISK_FOR_A_ROW * rows + _ON_DISK_FOR_A_CASE * cases
    check_room({CPU: on_disk}, f"Even on disk, {cases:,} cases and a table of {rows:,} rows", "Use fewer of them.")
    return True
