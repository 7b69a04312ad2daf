"""One end of a list of edges, and the edges grouped by it."""

import weakref
from collections.abc import Sequence

import torch
from torch import Tensor

from lapwave.sparse.backends import kernels_for
from lapwave.sparse.cache import Derived, outside_inference_mode
from lapwave.sparse.pattern import inverse_permutation

Csr = tuple[Tensor, Tensor, Tensor]

# An order that keeps neighbours in cache costs about as much as it saves in this many passes.
_PASSES_BEFORE_ORDERING = 24


class End(Derived):
    """For each edge, which of `count` rows it reads or adds to: its sender, its receiver, its type.

    The ids are in range and never change. `order` is one in which to visit the rows, if a good one is known.
    """

    def __init__(self, ids: Tensor, count: int, order: Tensor | None = None) -> None:
        super().__init__()
        self.ids = ids
        self.count = count
        self._order = order
        self._passes = 0
        self._others: weakref.WeakKeyDictionary[End, Tensor] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[type, tuple[Tensor, int, Tensor | None]]:
        return End, (self.ids, self.count, self._order)

    def grouped(self) -> Csr:
        """Compressed rows whose columns are the numbers of each row's edges, in rising order."""

        def build() -> Csr:
            device = self.ids.device
            num_edges = self.ids.shape[0]
            order = self._order
            if order is None:
                order = rank = torch.arange(self.count, dtype=torch.int32, device=device)
            else:
                rank = inverse_permutation(order)
            # The transpose of a matrix of one row is a stable sort of its columns.
            one_row = torch.tensor([0, num_edges], device=device), self.ids, self.ids.new_zeros(1)
            offsets, _, edges = kernels_for(self.ids).transpose(one_row, rank)
            return offsets, edges, order

        return self.cached("grouped", build)

    def degrees(self, dtype: torch.dtype) -> Tensor:
        """The number of edges at each row. The caller must not change it."""

        def build() -> Tensor:
            offsets, _, rows = self.grouped()
            return torch.empty_like(rows, dtype=dtype).index_put_((rows,), offsets.diff().to(dtype))

        return self.cached(dtype, build)

    def rows_in_use(self) -> Tensor | None:
        """The rows that have an edge, or None if all do."""

        def build() -> Tensor | None:
            rows = self.degrees(torch.int64).nonzero()[:, 0]
            return None if rows.shape[0] == self.count else rows

        return self.cached("rows in use", build)

    def structure(self, ends: Sequence["End"]) -> tuple[Csr, list[Tensor]]:
        """The edges grouped by this end, and the ids at each of these ends in that order."""
        self._passes += 1
        if self._passes >= _PASSES_BEFORE_ORDERING and self._order is None:
            self._find_order(ends)
        csr = self.grouped()
        return csr, [csr[1] if end is self else self._in_order(end) for end in ends]

    def _in_order(self, other: "End") -> Tensor:
        if other not in self._others:
            self._others[other] = outside_inference_mode(lambda: other.ids.index_select(0, self.grouped()[1]))
        return self._others[other]

    def _find_order(self, ends: Sequence["End"]) -> None:
        """Visit the rows community by community from now on, if another end is at the same nodes."""
        other = next((end for end in ends if end is not self and end.count == self.count), None)
        if other is None:
            return
        offsets, _, rows = self.grouped()
        order = other._order
        if order is None:
            order = outside_inference_mode(lambda: kernels_for(rows).locality_order(offsets, self._in_order(other)))
        self._order = rows if order is None else order
        if order is not None:
            self._derived.pop("grouped")
            self._others.clear()
