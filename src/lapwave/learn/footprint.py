"""The memory that a node estimator will need beyond its data, from sizes alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import scipy.sparse
import torch

from lapwave.data.inputs import features_of
from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.parts import from_each_part
from lapwave.graph.rows import NodeRows
from lapwave.kernels.torch_internals import stored_entries
from lapwave.nn.lstm import GATE_BYTES
from lapwave.sparse.pattern import LIMIT
from lapwave.wording import option

# What the search's larger networks come to.
SEARCHED = {"hidden": 128, "layers": 10}
LEAST_CHUNK = 1 << 25
_POSITION_WIDTH = 129
_ID_BYTES = 200


@dataclass(frozen=True)
class Footprint:
    """The sizes of a problem. `entries` counts an undirected edge twice, and `row` is one node's input in bytes.

    `encoding` is the most that preparing the inputs takes, and `encoded` is what stays of that. `features` is their
    width, or 0 if the inputs come from the graph.
    """

    nodes: int
    entries: int
    features: int
    outputs: int
    row: float
    encoding: float
    encoded: float
    parts: int = 1

    @classmethod
    def of(cls, g: Graph, x: Any, outputs: int) -> Self:
        nodes = g.num_nodes
        entries = int(sum(from_each_part(g.held_rows().pattern.num_entries, g.parts)))
        if (matrix := features_of(x).matrix) is not None:
            row = _input_bytes(matrix) / max(nodes, 1)
            return cls(nodes, entries, matrix.shape[1], outputs, row, 0, 0, g.parts.count if g.parts else 1)
        if g.parts:
            raise InputError(
                "On a graph in parts, a model takes the features of its store. If that has none, inputs are computed "
                "from the whole graph: import the tables without --parts."
            )
        if x is None:
            inputs = 4 * _POSITION_WIDTH * nodes
            return cls(nodes, entries, 0, outputs, 4 * _POSITION_WIDTH, 14 * inputs + 80 * entries, 2 * inputs)
        blocks = x if isinstance(x, tuple) else (x,)
        inputs = sum(map(_input_bytes, blocks))
        width = sum(math.prod(getattr(block, "shape", ())[1:]) for block in blocks)
        return cls(nodes, entries, width, outputs, inputs / max(nodes, 1), 7 * inputs + 32 * entries, inputs)

    @property
    def needs_blocks(self) -> bool:
        """Whether no amount of memory would do for the whole graph at once."""
        return self.parts > 1 or self.entries > LIMIT

    @property
    def way_out(self) -> str:
        """What to do if even batches and layers do not fit."""
        if not self.features:
            return "With no features, inputs are computed from the whole graph. Add some, or find a larger machine."
        return (
            f"Use a smaller network or {option('batch_size')}, put the data on disk with lapwave import, "
            "or find more memory."
        )

    def whole(self, architecture: Mapping[str, Any], device: torch.device, training: bool) -> dict[torch.device, float]:
        """By device, the bytes to work on the whole graph at once."""
        hidden = architecture.get("hidden", self.outputs)
        kept = architecture.get("layers", 1) if training else 0  # layers, for the backward pass
        edge = 32 + 2 * architecture.get("heads", 0) * (1 + kept) + sum(self._gates(architecture))
        node = self.row + 4 * hidden * (3 + 2 * kept) + 4 * self.outputs * (6 if training else 4)
        network = self.entries * edge + self.nodes * node
        host = self.encoded + self.nodes * _ID_BYTES
        if training:  # The baselines derive operators of their own.
            host += self.entries * 16
        if device == CPU:
            return {CPU: max(self.encoding, host + network)}
        return {device: network, CPU: max(self.encoding, host)}

    def layerwise(self, working: float = 0.0) -> float:
        """The bytes of main memory to infer layer by layer, with the layers' outputs on disk."""
        held = self.encoded + self.nodes * _ID_BYTES
        return max(self.encoding, held + max(working, 2 * LEAST_CHUNK))

    def sampled(
        self, architecture: Mapping[str, Any], device: torch.device, batch_size: int, fanout: int
    ) -> dict[torch.device, float]:
        """By device, the bytes to train on samples and then infer layer by layer."""
        rows = min(batch_size, self.nodes)
        batch = 0.0
        for gates in reversed(self._gates(architecture)):
            edges = min(rows * fanout, self.entries)
            batch += (64 + gates) * edges + 4 * 4 * architecture["hidden"] * rows
            rows = min(rows + edges, self.nodes)
        # The features of this batch, of the next, and after dropout.
        batch += 3 * self.row * rows
        return {CPU: self.layerwise(batch)} if device == CPU else {device: batch, CPU: self.layerwise()}

    def _gates(self, architecture: Mapping[str, Any]) -> list[int]:
        """For each layer, the bytes that an LSTM holds for an edge. No other layer holds a row for each."""
        later = [architecture.get("hidden", 0)] * (architecture.get("layers", 1) - 1)
        widths = [self.features or _POSITION_WIDTH, *later]
        gate = GATE_BYTES if architecture.get("aggregator") == "lstm" else 0
        return [gate * width for width in widths]


def _input_bytes(block: Any) -> int:
    if scipy.sparse.issparse(block):
        return 12 * block.nnz
    if isinstance(block, NodeRows) and block.entries is not None:
        return 12 * block.entries
    if isinstance(block, torch.Tensor) and block.layout != torch.strided:
        return 12 * stored_entries(block)
    # Lists are small, and anything else is refused when it is read.
    return 4 * math.prod(getattr(block, "shape", ()))
