"""Add nodes and edges to a graph. Only the new edges, and those that they repeat, are sorted and merged.

The result is spliced into a copy of the arrays. Rows keep their stored order, and those of new nodes come last.
"""

from itertools import chain

import torch
from torch import Tensor

from lapwave.graph.entries import find_entries, rows_of_entries, stored_places
from lapwave.graph.listing import LEFT_OUT
from lapwave.graph.merging import Merged, Merging, merge_edges
from lapwave.graph.repeats import read_repeats
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.pattern import check_size


def grown(old: Merged, source: Tensor, target: Tensor, weight: Tensor | None, count: int) -> Merged:
    """What `merge_edges` gives for the old list followed by these edges, between `count` nodes."""
    pattern = _widened(old.matrix.pattern, count)
    repeated = _repeated_edges(pattern, old.listed, source, target)
    entries = old.listed[repeated]
    if weight is None and _has_weights(old):
        weight = old.matrix.values.new_ones(len(source))
    weights = weight if weight is None or not len(repeated) else torch.cat([old.listed_weights()[repeated], weight])
    senders = torch.cat([pattern.columns[entries], source])
    receivers = torch.cat([rows_of_entries(pattern, entries), target])
    nodes, ends = torch.stack([senders, receivers]).unique(return_inverse=True)
    patch = merge_edges(ends[0], ends[1], weights, (len(nodes), len(nodes)), not pattern.symmetric, old.merging)

    splice = _Splice(pattern, patch.matrix.pattern, nodes)
    values = splice.values(old.matrix.values, patch.matrix.values)
    matrix = SparseMatrix(splice.pattern(), values, symmetric=pattern.symmetric, keeps=True)
    listed = torch.cat([splice.moved(old.listed), splice.positions[patch.listed[len(repeated) :]]])
    repeats = None
    if old.repeats is not None or patch.repeats is not None:
        repeats = splice.values(
            *(torch.stack(read_repeats(each.repeats, each.matrix.values), 1) for each in (old, patch))
        )
    return Merged(matrix, listed, repeats, _shares(old, patch, repeated), _merging(old, patch, repeated))


def _widened(pattern: Pattern, count: int) -> Pattern:
    """With empty rows up to `count`."""
    check_size(count, "nodes")
    offsets, columns, order = pattern.csr
    added = torch.arange(len(order), count, dtype=order.dtype, device=order.device)
    csr = torch.cat([offsets, offsets[-1:].expand(len(added))]), columns, torch.cat([order, added])
    return Pattern(csr, (count, count), pattern.mirror, pattern.num_loops)


def _repeated_edges(pattern: Pattern, listed: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """The places in the old list of the edges that new ones are merged with."""
    entries, is_there = find_entries(pattern, target, source)
    entries = entries[is_there]
    if not len(entries):
        return entries
    is_repeated = torch.zeros_like(pattern.columns, dtype=torch.bool)
    is_repeated[entries] = True
    if pattern.mirror is not None:
        is_repeated[pattern.mirror[entries]] = True
    return is_repeated.index_select(0, listed).nonzero()[:, 0]


def _has_weights(old: Merged) -> bool:
    """Weights that are all 1, as from a matrix of zeros and ones, are none."""
    merging = old.merging
    if merging.repeats is None and merging.symmetrize == "max" and merging.weights is None:
        return merging.is_weighted and bool((old.matrix.values != 1).any())
    return merging.is_weighted


def _shares(old: Merged, patch: Merged, repeated: Tensor) -> Tensor | None:
    if old.shares is None and patch.shares is None:
        return None
    before, after = (
        each.matrix.values.new_ones(len(each.listed)) if each.shares is None else each.shares for each in (old, patch)
    )
    rows = (before != LEFT_OUT).nonzero()[repeated, 0]
    return torch.cat([before, after[len(repeated) :]]).index_put_((rows,), after[: len(repeated)])


def _merging(old: Merged, patch: Merged, repeated: Tensor) -> Merging:
    if not patch.merging.is_weighted:
        return patch.merging
    if old.merging.is_weighted and old.merging.weights is None and patch.merging.weights is None:
        return patch.merging
    return patch.merging._replace(weights=torch.cat([old.listed_weights(), patch.listed_weights()[len(repeated) :]]))


class _Splice:
    """Puts the entries of a `patch` between some `nodes` into a pattern, in place of any that it has already.

    Attributes:
        positions: where each entry of the patch comes to lie.
    """

    def __init__(self, whole: Pattern, patch: Pattern, nodes: Tensor) -> None:
        self._whole = whole
        self._patch = patch
        rows = nodes[patch.rows]
        self._columns = nodes[patch.columns]
        places, is_there = find_entries(whole, rows, self._columns)
        stored_rows = stored_places(whole)[rows].long()
        added = (~is_there).nonzero()[:, 0]
        added = added[(stored_rows * whole.shape[1] + self._columns)[added].argsort()]
        check_size(whole.num_entries + len(added), "stored edges")
        # Each added entry goes in before the old one at its cut.
        self._cuts = places[added].int()
        self._added_rows = stored_rows[added]
        self._added_loops = int((rows == self._columns)[added].sum())
        self.positions = self.moved(places.int())
        self.positions[added] = self._cuts + torch.arange(len(added), dtype=torch.int32, device=added.device)

    def moved(self, entries: Tensor) -> Tensor:
        """The new positions of old entries."""
        return torch.searchsorted(self._cuts, entries, right=True, out_int32=True).add_(entries)

    def values(self, whole: Tensor, patch: Tensor) -> Tensor:
        """A row for each new entry, from one for each entry of the two patterns."""
        first, *others = whole.tensor_split(self._cuts.tolist())
        gap = whole.new_zeros(1, *whole.shape[1:])
        spread = torch.cat([first, *chain.from_iterable((gap, piece) for piece in others)])
        return spread.index_put_((self.positions,), patch.to(whole.dtype))

    def pattern(self) -> Pattern:
        whole = self._whole
        offsets, columns, order = whole.csr
        offsets = offsets + torch.bincount(self._added_rows + 1, minlength=len(offsets)).cumsum(0)
        mirror = (
            None if whole.mirror is None else self.values(self.moved(whole.mirror), self.positions[self._patch.mirror])
        )
        csr = offsets, self.values(columns, self._columns), order
        return Pattern(csr, whole.shape, mirror, whole.num_loops + self._added_loops)
