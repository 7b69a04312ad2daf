"""One layer's share of a graph: some receivers, and their senders."""

import functools
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph.edges import adjacency_from_edges, checked_edges, checked_ids
from lapwave.graph.entries import row_entries
from lapwave.graph.graph import Graph
from lapwave.graph.listing import Listing, cut_listing
from lapwave.graph.tracing import register_for_export
from lapwave.messages.ends import End
from lapwave.sparse.backends import moved
from lapwave.sparse.cache import outside_inference_mode
from lapwave.sparse.signals import as_tensor


class Excerpt(Graph):
    """Some entries of a graph, which stand for the edges that were listed there."""

    _origin: "Origin | None" = None

    def taken_from(self, origin: "Origin | None") -> Self:
        """Complete one that has just been made."""
        self._origin = origin
        return self

    def _cut(self) -> tuple[Listing, Tensor | None]:
        if self._origin is None:
            raise InputError("An exported block does not list its edges one by one. Export with the whole graph.")
        return self._origin.cut

    def _listing(self) -> Listing:
        entries, _, shares, count = self._cut()[0]
        return Listing(entries.to(self.device), None, None if shares is None else moved(shares, self.device), count)

    def to(self, device: torch.device | str) -> Self:
        return super().to(device).taken_from(self._origin)

    def _with_values(self, values: Tensor, **tables: Tensor | None) -> Self:
        return super()._with_values(values, **tables).taken_from(self._origin)


class Block(Excerpt):
    """A rectangular graph. A layer takes a row for each of its nodes, and gives one for each receiver.

    The receivers are the first nodes. Degrees are those of the full graph, so a block with all of its
    receivers' edges gives exactly their rows of the full result.

    >>> star = Graph.from_edges([0, 1, 1, 1], [1, 2, 3, 4])
    >>> block, nodes = Block.around(star, [0])
    >>> nodes
    tensor([0, 1])
    >>> (block.gcn_operator() @ [1.0, 1.0]).round(4)
    array([0.8162])
    """

    @staticmethod
    def around(graph: Graph, receivers: Any) -> tuple["Block", Tensor]:
        """The block of all edges into `receivers`, and the id in `graph` of each of its nodes.

        It reads only those edges, on any device.
        """

        def build() -> tuple[Block, Tensor]:
            wanted = checked_receivers(receivers, graph)
            pattern = graph.incoming().pattern
            rows = wanted[wanted < graph.num_receivers]
            owners, entries = row_entries(pattern, rows)
            entries, order = entries.sort()
            return _block_of(graph, wanted, pattern.columns[entries], rows[owners[order]], entries)

        return outside_inference_mode(build)

    @staticmethod
    def from_sample(graph: Graph, receivers: Any, source: Any, target: Any) -> tuple["Block", Tensor]:
        """The block of some edges of `graph` into `receivers`, with their weights, and the id of each of its nodes."""

        def build() -> tuple[Block, Tensor]:
            wanted = checked_receivers(receivers, graph)
            senders, targets, _ = checked_edges(source, target, graph.num_nodes)
            if not torch.isin(targets, wanted).all():
                raise InputError("Every edge of a block must end at one of its receivers.")
            return _block_of(graph, wanted, senders, targets, _entries_of(graph, senders, targets))

        return outside_inference_mode(build)

    @property
    def edge_ids(self) -> Tensor:
        """The row of each of the block's edges in its whole graph's list, on the CPU.

        Its edge features are `e[block.edge_ids]`. Parallel edges are drawn together, and each has its own row.
        """
        if (ids := self._cut()[1]) is None:
            raise InputError("The edges of a graph in parts have no numbers. Import the tables without --parts.")
        return ids.to("cpu", copy=True)

    def edge_rows(self, edge_features: Any) -> Tensor:
        """The block's rows of its whole graph's edge features, on its device. They may be an array in a file."""
        ids = self.edge_ids
        rows = edge_features[ids] if isinstance(edge_features, Tensor) else as_tensor(edge_features[ids.numpy()])
        return rows.to(self.device)

    def with_weights(self, weight: Any) -> NoReturn:
        raise InputError(
            "A block's degrees come from its whole graph. Give that the weights, and take the block from it."
        )

    def components(self) -> NoReturn:
        raise InputError("A block holds only one hop of a graph, so it has no components. Ask the whole graph.")

    def laplacian(self, kind: Any = None) -> NoReturn:
        raise InputError("A block holds only one hop of a graph, so it has no Laplacian. Pass the whole graph.")


class Origin:
    """The graph that a block was taken from, and the entry there of each of its own. Few layers ask for more.

    A graph in parts does not say which `entries` those are, but only their `count`.
    """

    def __init__(self, graph: Graph, entries: Tensor | None, count: int) -> None:
        self._graph = graph
        self._entries = entries
        self._count = count

    @functools.cached_property
    def cut(self) -> tuple[Listing, Tensor | None]:
        """The block's listing, and the row of each of its edges in the graph's list."""
        return outside_inference_mode(self._build)

    def _build(self) -> tuple[Listing, Tensor | None]:
        graph, entries = self._graph, self._entries
        # A graph that is mapped from files has no list, so each entry is an edge.
        if entries is None or (graph._given_listing is None and graph.cut_from is None):
            listing = Listing(torch.arange(self._count, dtype=torch.int32), None, None, self._count)
            return listing, None if entries is None else entries.long()
        pattern = graph.incoming().pattern
        whole = graph._listing()
        return cut_listing(whole, pattern.cached("by entry", lambda: End(whole.entries, pattern.num_entries)), entries)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a block leaves the whole graph behind."""
        return {"cut": self.cut}


def checked_receivers(receivers: Any, graph: Graph) -> Tensor:
    """Distinct nodes of the graph, as int64 on its device, from their numbers or a mask."""
    shape = tuple(np.shape(receivers))
    if len(shape) != 1:
        raise InputError(f"The receivers must be a vector of node ids or a mask, but have shape {shape}.")
    if shape == (graph.num_nodes,) and getattr(receivers, "dtype", None) in (torch.bool, bool):
        receivers = as_tensor(receivers).nonzero()[:, 0]
    wanted = checked_ids(receivers, "receivers").to(graph.device, torch.int64)
    if len(wanted.unique()) < len(wanted) or ((wanted < 0) | (wanted >= graph.num_nodes)).any():
        raise InputError(f"The receivers must be distinct node ids from 0 to {graph.num_nodes - 1}.")
    return wanted


def _block_of(graph: Graph, wanted: Tensor, senders: Tensor, targets: Tensor, entries: Tensor) -> tuple[Block, Tensor]:
    """The block of these `entries`, and its nodes."""
    others = senders.unique()
    nodes = torch.cat([wanted, others[~torch.isin(others, wanted)]])
    ids, local = nodes.sort()
    senders, targets = (local[torch.searchsorted(ids, ends)] for ends in (senders, targets))
    values = graph.incoming().values[entries]
    matrix, listed = adjacency_from_edges(senders, targets, values, (len(wanted), len(nodes)), True, "max", "max")
    origins = entries.new_empty(matrix.pattern.num_entries).index_put_((listed,), entries)
    block = Block(matrix, listed, graph._kept_degrees()[nodes], graph._repeats_of(origins), graph._loops_of(nodes))
    return block.taken_from(Origin(graph, origins, len(origins))), nodes


def _entries_of(graph: Graph, source: Tensor, target: Tensor) -> Tensor:
    matrix = graph.incoming()
    count = graph.num_nodes
    pattern = matrix.pattern
    wanted = target.long() * count + source
    keys, entries = pattern.cached("sorted", lambda: (pattern.rows.long() * count + pattern.columns).sort())
    places = torch.searchsorted(keys, wanted)
    missing = places == torch.searchsorted(keys, wanted, right=True)
    if missing.any():
        raise InputError(f"The graph has no edge {int(source[missing][0])} → {int(target[missing][0])}.")
    return entries[places]


register_for_export(Block)
