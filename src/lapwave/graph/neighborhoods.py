"""The part of a graph whose messages reach some nodes within a few hops."""

from collections.abc import Callable

import torch
from torch import Tensor

from lapwave.graph.block import Excerpt, Origin
from lapwave.graph.entries import count_entries, find_sorted, row_entries
from lapwave.graph.graph import Graph
from lapwave.graph.repeats import reweighted_repeats
from lapwave.sparse import Pattern, SparseMatrix

# From the senders and the receivers of some edges, whether each counts.
EdgeFilter = Callable[[Tensor, Tensor], Tensor]


class Neighborhood(Excerpt):
    """All edges among the nodes within some hops of the centres, with the degrees of the whole graph.

    A network of so many hops gives the centres' rows of its full result on it. Other rows mean nothing. Unlike a
    `Block` it is square, and has a Laplacian.

    >>> import lapwave as lw
    >>> part, nodes = Neighborhood.around(lw.graph.path(9), torch.tensor([4]), hops=1)
    >>> nodes, part.degrees
    (tensor([3, 4, 5]), tensor([2., 2., 2.], dtype=torch.float64))
    """

    @staticmethod
    def around(
        graph: Graph, centers: Tensor, hops: int, most_entries: float = float("inf"), counts: EdgeFilter | None = None
    ) -> "tuple[Neighborhood, Tensor] | None":
        """It and its nodes, in rising order; or None if more than `most_entries` edges lead into those.

        With `counts`, it is that of the directed graph of the edges that count.
        """
        matrix = graph.incoming()
        pattern = matrix.pattern
        nodes = centers.unique()
        for hop in range(hops + 1):
            if count_entries(pattern, nodes) > most_entries:
                return None
            receivers, entries = row_entries(pattern, nodes)
            senders = pattern.columns.index_select(0, entries).long()
            if counts is not None:
                kept = counts(senders, nodes.index_select(0, receivers)).nonzero()[:, 0]
                receivers, entries, senders = (each.index_select(0, kept) for each in (receivers, entries, senders))
            # The edges of the last hop serve only the degrees.
            if hop < hops:
                nodes = torch.cat([nodes, senders]).unique()

        weights = matrix.values.detach().index_select(0, entries)
        degrees = weights.new_zeros(len(nodes)).index_add_(0, receivers, weights)
        senders, is_inside = find_sorted(nodes, senders)
        inside = is_inside.nonzero()[:, 0]
        receivers, senders, entries, weights = (each[inside] for each in (receivers, senders, entries, weights))
        numbers = torch.arange(len(nodes) + 1, device=graph.device)
        csr = torch.searchsorted(receivers, numbers), senders.int(), numbers[:-1].int()
        symmetric = pattern.symmetric and counts is None
        own = Pattern(csr, (len(nodes), len(nodes)), None, int((receivers == senders).sum()), symmetric)
        incoming = SparseMatrix(own, weights, symmetric=symmetric, keeps=True)
        part = Neighborhood(incoming, None, degrees, graph._repeats_of(entries))
        return part.taken_from(Origin(graph, entries, len(entries))), nodes

    def in_unit(self, unit: float) -> "Neighborhood":
        """That of the graph whose weights have been divided by `unit`."""
        if unit == 1:
            return self
        values = self._incoming.values / unit
        repeats = None if self._repeats is None else reweighted_repeats(self._repeats, values)
        return self._with_values(values, degrees=self.degrees / unit, repeats=repeats)
