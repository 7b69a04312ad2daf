"""What a suite is made of: cells to measure, and sides that turn a cell into a job."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

OURS = "lapwave"
# The environments of the peers. DGL 2.3 needs an older torch than the others.
PEERS = "peers"
DGL2 = "dgl2"


class Cell(NamedTuple):
    """One row of the report, named `task/mode/graph/width`."""

    task: str
    mode: str
    graph: str
    width: int
    device: str = "cpu"

    @property
    def name(self) -> str:
        return f"{self.task}/{self.mode}/{self.graph}/{self.width}"


def grid(tasks: str, modes: str, graphs: str, widths: Iterable[int], device: str = "cpu") -> list[Cell]:
    """Every combination of the space-separated names and the widths."""
    axes = itertools.product(tasks.split(), modes.split(), graphs.split(), widths)
    return [Cell(task, mode, graph, width, device) for task, mode, graph, width in axes]


class Job(NamedTuple):
    """One side's way of doing one cell. `run` and `output` receive what `prepare` returned."""

    prepare: Callable[[np.ndarray], Any]
    """Builds the side's own graph from the (2, edges) array. Timed once."""
    run: Callable[[Any], object]
    """The work being compared. Timed repeatedly."""
    output: Callable[[Any], Any]
    """An array or tensor on which all sides must agree. Not timed."""


@dataclass(frozen=True)
class Side:
    """A library at one choice of settings."""

    name: str
    library: str
    """The module to import."""
    build: str
    """`module:function`, called as `function(cell, num_nodes, **settings)` and returning a `Job`."""
    supports: Callable[[Cell], bool]
    settings: dict[str, Any] = field(default_factory=dict)
    contends: Callable[[Cell], bool] = lambda cell: True
    """False where these settings are known to lose to another peer, so that a default run skips them."""
    environment: str = PEERS
    """Where a peer is installed. lapwave runs in the harness's own environment."""

    def in_dgl2(self) -> "Side":
        """A side of DGL 1.1.3, with the same settings in DGL 2.3."""
        return replace(self, name=self.name.replace("dgl", DGL2), environment=DGL2)
