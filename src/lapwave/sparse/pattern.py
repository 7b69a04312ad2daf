"""Where a sparse matrix has entries, apart from their values."""

from typing import Any, Self

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels.reference.structure import entry_rows
from lapwave.sparse.backends import kernels_for
from lapwave.sparse.cache import Derived

LIMIT = 2**31 - 1


def check_size(count: int, what: str) -> None:
    """Refuse more nodes or entries than a 32-bit index reaches."""
    if count > LIMIT:
        raise InputError(f"{count:,} {what} are more than the limit of {LIMIT:,}.")


def inverse_permutation(order: Tensor) -> Tensor:
    """The place of each item in `order`."""
    places = torch.arange(order.shape[0], dtype=order.dtype, device=order.device)
    return torch.empty_like(order).index_put_((order,), places)


def _in_order(offsets: Tensor, columns: Tensor, order: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Offsets and columns with the rows stored in this order, and how far each row's entries have moved."""
    lengths = offsets.diff().index_select(0, order)
    starts = torch.cat([offsets[:1], lengths.cumsum(0)])
    moves = (starts[:-1] - offsets.index_select(0, order)).int()
    origin = torch.arange(len(columns), dtype=torch.int32, device=columns.device)
    origin -= moves.repeat_interleave(lengths.int(), output_size=len(columns))
    return starts, columns.index_select(0, origin), torch.empty_like(moves).index_put_((order,), moves)


class Pattern(Derived):
    """The entries of a matrix, in compressed rows. Many matrices can share one pattern.

    Entries are stored in an order that suits the kernels. Per-entry tensors follow it: `rows` and `columns`
    say which entry is which.
    """

    # The `lapwave.graph.parts.Parts` among which the rows are divided, if this holds only one part's.
    parts: Any = None

    def __init__(
        self,
        csr: tuple[Tensor, Tensor, Tensor],
        shape: tuple[int, int],
        mirror: Tensor | None = None,
        num_loops: int = 0,
        symmetric: bool = False,
    ) -> None:
        super().__init__()
        self.csr = csr
        self.shape = shape
        # A square pattern counts its entries (i, i). A symmetric one needs no `mirror` if it is stored in order.
        self.symmetric = symmetric or mirror is not None
        self._mirror = mirror
        self.num_loops = num_loops

    @classmethod
    def from_pairs(
        cls, rows: Tensor, columns: Tensor, shape: tuple[int, int], symmetric: bool = False
    ) -> tuple[Self, Tensor]:
        """The pattern of in-range index pairs, and the entry of each pair. Repeats share an entry.

        With `symmetric`, the pattern holds each pair's reverse as well.
        """
        count = len(rows)
        check_size(max(shape), "nodes")
        check_size(2 * count if symmetric else count, "stored edges")
        rows, columns = rows.int(), columns.int()
        kernels = kernels_for(rows)
        looped = rows == columns if shape[0] == shape[1] else None
        if symmetric:
            rows, columns = torch.cat([rows, columns]), torch.cat([columns, rows])
        offsets, distinct, entries = kernels.compress(rows, columns, *shape)
        order = kernels.locality_order(offsets, distinct) if shape[0] == shape[1] else None
        if order is None:
            order = torch.arange(shape[0], dtype=torch.int32, device=rows.device)
        else:
            offsets, distinct, moves = _in_order(offsets, distinct, order)
            entries += moves.index_select(0, rows)
        listed = entries
        mirror = None
        loops = 0
        if symmetric:
            listed = entries[:count].clone()
            mirror = torch.empty_like(distinct).index_put_((entries,), entries.roll(count))
        if looped is not None and looped.any():
            loops = len(listed[looped].unique())
        return cls((offsets, distinct, order), shape, mirror, loops), listed

    @property
    def num_entries(self) -> int:
        return self.csr[1].shape[0]

    @property
    def is_square(self) -> bool:
        return self.shape[0] == self.shape[1]

    @property
    def device(self) -> torch.device:
        return self.csr[1].device

    @property
    def mirror(self) -> Tensor | None:
        """For a symmetric pattern, the position of (j, i) for each entry (i, j)."""
        if self.symmetric and self._mirror is None:
            return self.cached("mirror", lambda: self._transpose()[1])
        return self._mirror

    @property
    def rows(self) -> Tensor:
        """The row of each entry: in a graph's operator, the receiver of each edge."""
        return self.cached("rows", lambda: entry_rows(self.csr))

    @property
    def columns(self) -> Tensor:
        """The column of each entry: in a graph's operator, the sender of each edge."""
        return self.csr[1]

    def check_narrow(self) -> None:
        """Refuse what numbers the entries in 32 bits. Sampling and products on the CPU take a store's, of any size."""
        check_size(self.num_entries, "stored edges, for anything but training by batches and inference by layers,")

    def operand(self, x: Tensor) -> Tensor:
        """A signal with a row for each column, from the one that a product was given."""
        return x

    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose, and for each of its entries the position here."""
        if self.mirror is not None:
            return self, self.mirror
        return self.cached("transposed", self._transpose)

    def _transpose(self) -> tuple["Pattern", Tensor]:
        self.check_narrow()
        rows, columns = self.shape
        if rows == columns:
            order = self.csr[2]
            rank = inverse_permutation(self.csr[2])
        else:
            order = rank = torch.arange(columns, dtype=torch.int32, device=self.device)
        offsets, senders, origin = kernels_for(rank).transpose(self.csr, rank)
        return Pattern((offsets, senders, order), (columns, rows)), origin

    def prepare_backward(self) -> None:
        """Under `torch.compile`, fill the caches that a backward pass reads, since it may not write them."""
        if torch.compiler.is_compiling() and torch.is_grad_enabled():
            _ = self.transposed(), self.rows

    def loops(self) -> "Pattern":
        """The pattern of this shape that has the entries (i, i), in the order of i."""

        def build() -> Pattern:
            offsets = torch.arange(self.shape[0] + 1, device=self.device)
            return Pattern((offsets, offsets[:-1].int(), offsets[:-1].int()), self.shape)

        return self.cached("loops", build)

    def localized(self) -> tuple["Pattern", Tensor]:
        """The square pattern with its nodes renumbered in stored order, and that order."""
        offsets, columns, order = self.csr
        identity = torch.arange(order.shape[0], dtype=torch.int32, device=self.device)
        renumbered = inverse_permutation(order).index_select(0, columns)
        return Pattern((offsets, renumbered, identity), self.shape, self.mirror, self.num_loops), order.clone()

    def to(self, device: torch.device | str) -> "Pattern":
        """The same pattern on another device."""
        self.check_narrow()
        offsets, columns, rows = (part.to(device) for part in self.csr)
        return Pattern(
            (offsets, columns, rows),
            self.shape,
            None if self.mirror is None else self.mirror.to(device),
            self.num_loops,
        )
