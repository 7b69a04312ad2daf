"""A graph's edges one by one as they were listed, which its matrix merges: what edge features belong to.

Beside the entry of each listed edge, a graph may hold `shares`, with a number for each edge in the caller's list: its
part of its entry's weight, or −1 for a loop that was left out. Without them every edge is there, with the whole weight.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lapwave.graph.entries import run_items
from lapwave.kernels.torch_internals import cannot_read_values
from lapwave.messages import Edges
from lapwave.messages.ends import End
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.backends import widest_type

LEFT_OUT = -1.0


class Listing(NamedTuple):
    """For each way that a message takes: its entry, its row of edge features, and its part of the entry's weight."""

    entries: Tensor
    rows: Tensor | None  # None if each has the row of its own number
    shares: Tensor | None
    num_rows: int


def listed_shares(
    listed: Tensor, weight: Tensor | None, kept: Tensor | None, num_entries: int, are_summed: bool
) -> Tensor | None:
    """The `shares` of the listed edges, of which only those `kept` have an entry and a weight."""
    shares = None
    if are_summed and (torch.bincount(listed) > 1).any():
        parts = torch.ones_like(listed, dtype=widest_type(listed.device)) if weight is None else weight
        totals = parts.new_zeros(num_entries).index_add(0, listed, parts).index_select(0, listed)
        shares = parts / totals.where(totals > 0, 1)
    if kept is None or kept.all():
        return shares
    shares = torch.ones_like(listed, dtype=widest_type(listed.device)) if shares is None else shares
    return shares.new_full(kept.shape, LEFT_OUT).masked_scatter(kept, shares)


def listing_of(pattern: Pattern, listed: Tensor, shares: Tensor | None) -> Listing:
    """Each edge runs as listed. In an undirected graph it also runs back, unless that way is listed itself."""
    rows = None
    num_rows = listed.shape[0]
    if shares is not None:
        rows = (shares != LEFT_OUT).nonzero()[:, 0]
        num_rows = shares.shape[0]
        shares = shares.index_select(0, rows)
    if pattern.mirror is not None:
        reverses = pattern.mirror.index_select(0, listed)
        is_listed = torch.zeros_like(pattern.mirror, dtype=torch.bool).index_fill(0, listed.long(), True)
        back = (~is_listed.index_select(0, reverses)).nonzero()[:, 0]
        rows = torch.arange(num_rows, device=listed.device) if rows is None else rows
        listed, rows = torch.cat([listed, reverses[back]]), torch.cat([rows, rows[back]])
        shares = None if shares is None else torch.cat([shares, shares[back]])
    is_in_order = rows is None or (not cannot_read_values() and _counts_up(rows, num_rows))
    return Listing(listed, None if rows is None or is_in_order else rows.int(), shares, num_rows)


def _counts_up(rows: Tensor, count: int) -> bool:
    return rows.shape[0] == count and torch.equal(rows, torch.arange(count, device=rows.device))


def ends_of(pattern: Pattern, listing: Listing) -> tuple[End, End, End | None]:
    """The senders, the receivers and the rows of features."""
    order = pattern.csr[2]
    receivers, senders = pattern.shape
    return (
        End(pattern.columns.index_select(0, listing.entries), senders, order if pattern.is_square else None),
        End(pattern.rows.index_select(0, listing.entries), receivers, order),
        None if listing.rows is None else End(listing.rows, listing.num_rows),
    )


def weighted_edges(matrix: SparseMatrix, listing: Listing, ends: tuple[End, End, End | None]) -> Edges:
    weights = matrix.unscaled().values.index_select(0, listing.entries)
    if listing.shares is not None:
        weights = weights * listing.shares
    # A share of a third times a weight of 3 is 1 only after rounding.
    are_ones = not weights.requires_grad and not cannot_read_values() and bool(((weights - 1).abs() < 1e-15).all())
    factors = None if matrix.factors is None else matrix.factors.index_select(0, listing.entries)
    return Edges(*ends, None if are_ones else weights, factors)


def cut_listing(whole: Listing, by_entry: End, entries: Tensor) -> tuple[Listing, Tensor]:
    """The listing of a block that holds these entries of a graph, and the row in that graph's list of each edge."""
    offsets, ways, _ = by_entry.grouped()
    own_entries, places = run_items(offsets, entries)
    chosen = ways[places]
    listing = Listing(own_entries.int(), None, None if whole.shares is None else whole.shares[chosen], len(chosen))
    return listing, (chosen if whole.rows is None else whole.rows[chosen]).long()
