"""Neighbour sampling: the blocks that a network needs for a few nodes, at a cost that the graph's size does not set."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph.block import Block, Origin, checked_receivers
from lapwave.graph.checks import check_count, check_graph
from lapwave.graph.entries import stored_places
from lapwave.graph.graph import Graph
from lapwave.graph.parts import from_each_part, from_owners
from lapwave.kernels.cpu.sampling import renumber, sample_rows
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.cache import outside_inference_mode
from lapwave.sparse.pattern import LIMIT


class Sample(NamedTuple):
    """One block for each layer, outermost first, and the id in the graph of each node that the first one reads."""

    blocks: list[Block]
    nodes: Tensor


class NeighborSampler:
    """Draws at most `fanouts[i]` of the edges into each receiver of layer i (Hamilton et al. 2017).

    Args:
        graph: on the CPU. Its arrays are read where they lie, and may be mapped from files. If it is in parts,
            all processes must sample at once, and each node's edges are drawn by the process that holds them.
        fanouts: one for each layer, the input layer's first. None or −1 takes every edge.
        weighted: draw edges with chances in proportion to their weights, and not all alike.

    No edge is drawn twice. In a sum, such as GCN's, a drawn edge's weight is divided by its chance, which makes the
    sum unbiased. A maximum or an LSTM reads the weight itself. Degrees are those of the full graph, so fan-outs that
    take every edge give exactly the full result. What is drawn for a node depends only on the node, the layer and
    the seed: not on the other receivers, nor on the number of threads.

    >>> star = Graph.from_edges([0, 0, 0, 0], [1, 2, 3, 4])
    >>> (block,), nodes = NeighborSampler(star, [2]).sample([0], seed=1)
    >>> block.num_edges, block.incoming() @ [1.0, 1.0, 1.0]
    (2, array([4.]))
    """

    def __init__(self, graph: Graph, fanouts: Sequence[int | None], *, weighted: bool = False) -> None:
        check_graph(graph)
        if isinstance(graph, Block) or graph.device.type != "cpu":
            raise InputError("Sample from a whole graph on the CPU. A loader's `device` moves each batch to a GPU.")
        if not np.iterable(fanouts):
            raise InputError(f"`fanouts` must list a number for each layer, such as [10, 10], but is {fanouts!r}.")
        self.graph = graph
        self.weighted = weighted
        self.fanouts = [LIMIT if fanout is None or fanout == -1 else fanout for fanout in fanouts]
        for fanout in self.fanouts:
            check_count("fanouts", fanout, least=0)
        self._weight = graph.cached("shared weight", lambda: _shared_weight(graph))

    def sample(self, receivers: Any, seed: int = 0) -> Sample:
        """The blocks that give a row for each of the distinct `receivers`, in their order."""
        check_count("seed", seed, least=0)
        blocks, nodes = self.draw(checked_receivers(receivers, self.graph).int().contiguous(), [seed])
        return Sample(blocks, nodes.long())

    def draw(self, nodes: Tensor, seeds: Sequence[int]) -> Sample:
        """`sample` for int32 nodes that have been checked. Its nodes are int32 as well."""

        def build() -> Sample:
            keys = np.random.SeedSequence(seeds).generate_state(len(self.fanouts), np.uint64).tolist()
            reached = nodes
            hops = []
            for fanout, key in zip(reversed(self.fanouts), keys, strict=True):
                matrix, entries, reached = self._hop(reached, int(min(fanout, LIMIT)), key)
                hops.append((matrix, entries))
            degrees = self._degrees().index_select(0, reached)
            loops = self.graph._loops_of(reached)
            blocks = []
            for matrix, entries in reversed(hops):
                count = matrix.shape[1]
                repeats = self.graph._repeats_of(entries)
                block = Block(matrix, None, degrees[:count], repeats, None if loops is None else loops[:count])
                blocks.append(block.taken_from(Origin(self.graph, entries, matrix.pattern.num_entries)))
            return Sample(blocks, reached)

        return outside_inference_mode(build)

    def _hop(self, receivers: Tensor, fanout: int, key: int) -> tuple[SparseMatrix, Any, Tensor]:
        held = self.graph.held_rows()
        parts = self.graph.parts
        places = stored_places(held.pattern) if parts is None else parts.places
        chances = held.values if self.weighted and self._weight is None else None

        def draw(rows: Tensor) -> list[Any]:
            offsets, senders, entries, factors = sample_rows(held.pattern.csr, places, rows, fanout, chances, key)
            weights = held.values.index_select(0, entries) if self._weight is None else None
            # A position within one part would mean nothing to the process that asked.
            return [offsets, senders, None if parts else entries, factors, weights]

        offsets, senders, entries, factors, weights = from_owners(parts, receivers, draw)
        nodes = renumber(receivers, senders, self.graph.num_nodes)
        values = factors if self._weight == 1 else factors * (weights if self._weight is None else self._weight)
        return matrix_of_rows(offsets, senders, values, len(nodes), factors), entries, nodes

    def _degrees(self) -> Tensor:
        def build() -> Tensor:
            if self._weight is None or self.graph.parts:
                return self.graph.degrees
            pattern = self.graph.incoming().pattern
            return pattern.csr[0].diff().index_select(0, stored_places(pattern)).double() * self._weight

        return self.graph.cached("sampled degrees", build)


def _shared_weight(graph: Graph) -> float | None:
    """The weight of every edge, if they all have one. Then no weight need ever be read."""
    if graph.requires_grad:
        return None
    values = graph.held_rows().values
    lowest, highest = math.inf, -math.inf
    if len(values):
        lowest, highest = map(float, (values[:1] if values.stride(0) == 0 else values).aminmax())
    lowest = min(from_each_part(lowest, graph.parts))
    return lowest if lowest == max(from_each_part(highest, graph.parts)) else None


def matrix_of_rows(
    offsets: Tensor, columns: Tensor, values: Tensor, width: int, factors: Tensor | None = None
) -> SparseMatrix:
    """The matrix with these compressed rows, which are trusted and not copied."""
    order = torch.arange(len(offsets) - 1, dtype=torch.int32)
    return SparseMatrix(Pattern((offsets, columns, order), (len(order), width)), values, keeps=True, factors=factors)
