"""The memory that a node estimator will need beyond its data, from sizes alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import scipy.sparse
import torch

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.learn.capacity import gigabytes, room
from lapwave.learn.inputs import Encoded
from lapwave.models.layerwise import CHUNK_BYTES

CPU = torch.device("cpu")
# What the search's larger networks come to.
SEARCHED = {"hidden": 128, "layers": 4}
_POSITION_WIDTH = 129


@dataclass(frozen=True)
class Footprint:
    """The sizes of a problem. `entries` counts an undirected edge twice, and `row` is one node's input in bytes.

    `encoding` is the most that preparing the inputs takes, and `encoded` is what stays of that.
    """

    nodes: int
    entries: int
    outputs: int
    row: float
    encoding: float
    encoded: float

    @classmethod
    def of(cls, g: Graph, x: Any, outputs: int) -> Self:
        nodes, entries = g.num_nodes, g.incoming().pattern.num_entries
        if isinstance(x, Encoded):
            return cls(nodes, entries, outputs, _input_bytes(x.matrix) / max(nodes, 1), 0, 0)
        if x is None:
            inputs = 4 * _POSITION_WIDTH * nodes
            return cls(nodes, entries, outputs, 4 * _POSITION_WIDTH, 14 * inputs + 80 * entries, 2 * inputs)
        inputs = sum(map(_input_bytes, x if isinstance(x, tuple) else (x,)))
        return cls(nodes, entries, outputs, inputs / max(nodes, 1), 7 * inputs + 32 * entries, inputs)

    def whole(self, architecture: Mapping[str, Any], device: torch.device, training: bool) -> dict[torch.device, float]:
        """By device, the bytes to work on the whole graph at once."""
        hidden, layers = architecture.get("hidden", self.outputs), architecture.get("layers", 1)
        signals = 4 + training * layers * (3 + architecture.get("degree", 0) * ("norm" in architecture))
        attention = 8 * architecture.get("heads", 0) * (1 + training * layers)
        network = self.entries * (48 + attention) + self.nodes * (2 * self.row + 4 * hidden * signals)
        network += self.nodes * 4 * self.outputs * (16 if training else 6)
        # Baselines and positions work on SciPy's copies of the graph.
        host = self.encoded + self.nodes * 200 + training * (self.entries * 40 + self.nodes * self.row * 2)
        return {CPU: max(self.encoding, host + network * (device == CPU))} | (
            {} if device == CPU else {device: network}
        )

    def layerwise(self) -> float:
        """The bytes of main memory to infer layer by layer, with the hidden layers' outputs on disk."""
        return max(self.encoding, self.encoded + self.nodes * (200 + 8 * self.outputs) + self._chunk())

    def sampled(
        self, architecture: Mapping[str, Any], device: torch.device, batch_size: int, fanout: int
    ) -> dict[torch.device, float]:
        """By device, the bytes to train on samples and then infer layer by layer."""
        rows, batch = min(batch_size, self.nodes), 0.0
        for _ in range(architecture["layers"]):
            edges = min(rows * fanout, self.entries)
            rows = min(rows + edges, self.nodes)
            batch += 100 * edges + 4 * 3 * architecture["hidden"] * rows
        batch += 4 * self.row * rows
        return {device: max(batch, self._chunk())} | {CPU: self.layerwise() + batch * (device == CPU)}

    def _chunk(self) -> float:
        return min(2 * CHUNK_BYTES, 100 * self.entries + self.nodes * (self.row + 2000))


def shortfall(needs: Mapping[torch.device, float]) -> str | None:
    """Such as "about 14.2 GB of memory, and 6.1 GB can be used", or None if there is room."""
    for device, need in needs.items():
        if need > (left := room(device)):
            place = "memory" if device == CPU else f"memory on {device}"
            return f"about {gigabytes(need)} of {place}, and {gigabytes(left)} can be used"
    return None


def check_room(needs: Mapping[torch.device, float], work: str, way_out: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if lack := shortfall(needs):
        raise InputError(f"{work} would take {lack}. {way_out}")


def _input_bytes(block: Any) -> int:
    if scipy.sparse.issparse(block):
        return 12 * block.nnz
    if isinstance(block, torch.Tensor) and block.layout != torch.strided:
        return 12 * block._nnz()
    # Lists are small, and anything else is refused when it is read.
    return 4 * math.prod(getattr(block, "shape", ()))
