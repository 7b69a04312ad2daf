"""The sparse matrix that users hold: a graph's operator, or sparse node features."""

from typing import Any

import scipy.sparse
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.sparse.backends import moved
from lapwave.sparse.cache import outside_inference_mode
from lapwave.sparse.conversion import pattern_and_values
from lapwave.sparse.products import spmm
from lapwave.sparse.signals import nodes_first, nodes_last, signal_on
from lapwave.sparse.values import Values


class SparseMatrix(Values):
    """An immutable sparse matrix. `M @ x` is differentiable in `x` and in the matrix's values.

    The product takes `(columns,)`, `(columns, features)` or `(..., columns, features)`, and returns NumPy
    for NumPy and a tensor for a tensor, in the type that came in.

    >>> SparseMatrix.from_matrix([[0, 2], [1, 0]]) @ [1.0, 10.0]
    array([20.,  1.])
    """

    # Keeps NumPy from taking `array @ matrix` apart into a product of objects.
    __array_ufunc__ = None

    @staticmethod
    def from_matrix(matrix: Any) -> "SparseMatrix":
        """A copy of a dense, SciPy or torch matrix."""
        if isinstance(matrix, SparseMatrix):
            return matrix
        return outside_inference_mode(lambda: SparseMatrix(*pattern_and_values(matrix), keeps=True))

    def __matmul__(self, x: Any) -> Any:
        signal, restore = signal_on(self.device, x)
        return restore(nodes_last(spmm(self, nodes_first(signal))))

    def with_values(self, values: Tensor) -> "SparseMatrix":
        """The matrix with other values, `(entries,)` or `(entries, heads)`, and no added diagonal."""
        return SparseMatrix(self.pattern, values)

    def scaled(self, left: Tensor | None = None, right: Tensor | None = None) -> "SparseMatrix":
        """diag(left) M diag(right)."""
        factors = None if left is None else left.index_select(0, self.pattern.rows)
        diagonal = self.diagonal if left is None or self.diagonal is None else self.diagonal * left[: self.shape[0]]
        if right is not None:
            senders = right.index_select(0, self.pattern.columns)
            factors = senders if factors is None else factors * senders
            diagonal = None if diagonal is None else diagonal * right[: self.shape[0]]
        values = self.values if factors is None else (self.values.t() * factors).t()
        return SparseMatrix(self.pattern, values, diagonal, symmetric=self.symmetric and left is right, keeps=True)

    @property
    def T(self) -> "SparseMatrix":
        """The transpose."""
        if self.diagonal is not None and self.shape[0] != self.shape[1]:
            rows, columns, values = self.entries()
            return SparseMatrix.from_matrix(
                torch.sparse_coo_tensor(torch.stack([columns, rows]), values, self.shape[::-1], check_invariants=True)
            )
        other = self.transposed()
        return self if other is self else SparseMatrix(other.pattern, other.values, other.diagonal, keeps=self.keeps)

    def localized(self) -> tuple["SparseMatrix", Tensor]:
        """`M[order][:, order]` and the int32 `order`, which puts neighbours close together in memory.

        Plain products gain nothing by it. A long run of them on a narrow signal does.
        """
        if self.shape[0] != self.shape[1]:
            raise InputError(f"Only a square matrix can be reordered, and this one is {self.shape}.")

        def build() -> tuple[SparseMatrix, Tensor]:
            pattern, order = self.pattern.cached("localized", self.pattern.localized)
            diagonal = None if self.diagonal is None else self.diagonal.index_select(0, order)
            return SparseMatrix(pattern, self.values, diagonal, symmetric=self.symmetric, keeps=self.keeps), order

        return self.cached("localized", build)

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """Rows, columns and values, with the added diagonal as further entries at the end."""
        rows = self.pattern.rows.long()
        columns = self.pattern.columns.long()
        values = self.values
        if self.diagonal is None:
            return rows, columns, values.clone()
        own = torch.arange(self.shape[0], device=self.device)
        diagonal = self.diagonal if values.dim() == 1 else self.diagonal[:, None].expand(-1, values.shape[1])
        return torch.cat([rows, own]), torch.cat([columns, own]), torch.cat([values, diagonal])

    def to_dense(self) -> Tensor:
        """The matrix as a dense tensor."""
        rows, columns, values = self.entries()
        return values.new_zeros(*self.shape, *values.shape[1:]).index_put((rows, columns), values, accumulate=True)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """A copy as a SciPy array."""
        rows, columns, values = (part.numpy(force=True) for part in self.entries())
        return scipy.sparse.csr_array((values, (rows.astype("i4"), columns.astype("i4"))), shape=self.shape)

    def to(self, target: torch.device | str | torch.dtype) -> "SparseMatrix":
        """The same matrix on another device, or with values of another type."""
        pattern = self.pattern if isinstance(target, torch.dtype) else self.pattern.to(target)

        def convert(part: Tensor) -> Tensor:
            return part.to(target) if isinstance(target, torch.dtype) else moved(part, pattern.device)

        diagonal, factors = (None if part is None else convert(part) for part in (self.diagonal, self.factors))
        values = convert(self.values)
        return SparseMatrix(pattern, values, diagonal, symmetric=self.symmetric, keeps=self.keeps, factors=factors)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, entries={self.pattern.num_entries}, dtype={self.dtype})"
