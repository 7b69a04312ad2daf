"""Values on a pattern: all that the primitives need of a matrix."""

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.sparse.backends import check_device
from lapwave.sparse.cache import Derived
from lapwave.sparse.pattern import Pattern


class Values(Derived):
    """A pattern with a value for each entry, or for each entry and head, and an optional added diagonal.

    Keeping the diagonal apart lets a graph's adjacency, Laplacians and GCN operator share one pattern.
    With `keeps`, the caller promises that the tensors never change, and their casts and transpose are kept.
    With `symmetric`, that the matrix is its own transpose.
    In a sample of a larger matrix, each value has been multiplied by its `factors`, to stand for those left out.
    """

    def __init__(
        self,
        pattern: Pattern,
        values: Tensor,
        diagonal: Tensor | None = None,
        *,
        symmetric: bool = False,
        keeps: bool = False,
        factors: Tensor | None = None,
    ) -> None:
        super().__init__()
        if values.dim() not in (1, 2) or values.shape[0] != pattern.num_entries or values.is_complex():
            raise InputError(
                f"The pattern has {pattern.num_entries} entries, so it takes real values of shape "
                f"({pattern.num_entries},) or ({pattern.num_entries}, heads), not {tuple(values.shape)}."
            )
        if diagonal is not None and (diagonal.shape != pattern.shape[:1] or diagonal.dtype != values.dtype):
            raise InputError(f"The diagonal must be {pattern.shape[0]} values of type {values.dtype}.")
        check_device(pattern.device, values, diagonal)
        self.pattern = pattern
        self.values = values
        self.diagonal = diagonal
        self.shape = pattern.shape
        self.device = values.device
        self.symmetric = symmetric
        self.keeps = keeps
        self.factors = factors

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    @property
    def operands(self) -> tuple[tuple[Tensor, Tensor, Tensor], Tensor, Tensor | None]:
        """The matrix as the kernels take it."""
        return self.pattern.csr, self.values, self.diagonal

    @property
    def requires_grad(self) -> bool:
        return self.values.requires_grad or (self.diagonal is not None and self.diagonal.requires_grad)

    @property
    def is_constant(self) -> bool:
        return self.keeps and not self.requires_grad

    @property
    def watched(self) -> tuple[Tensor | None, Tensor | None]:
        """What to save for a backward pass that reads this matrix, so that autograd notices changes in place."""
        return (None, None) if self.is_constant else (self.values, self.diagonal)

    def unscaled(self) -> "Values":
        """The matrix without a sample's factors. They make a sum unbiased, and would distort anything else."""
        if (factors := self.factors) is None:
            return self
        return self.cached("unscaled", lambda: Values(self.pattern, self.values / factors, keeps=self.keeps))

    def to_dtype(self, dtype: torch.dtype) -> "Values":
        """The same matrix with values of another type."""
        if dtype == self.values.dtype:
            return self

        def cast() -> Values:
            diagonal = None if self.diagonal is None else self.diagonal.to(dtype)
            return Values(self.pattern, self.values.to(dtype), diagonal, symmetric=self.symmetric, keeps=self.keeps)

        return self.cached(dtype, cast)

    def transposed(self) -> "Values":
        """The transpose. The diagonal is left out unless the matrix is square."""
        if self.symmetric:
            return self

        def transpose() -> Values:
            pattern, origin = self.pattern.transposed()
            diagonal = self.diagonal if self.shape[0] == self.shape[1] else None
            return Values(pattern, self.values.index_select(0, origin), diagonal, keeps=self.keeps)

        return self.cached("transposed", transpose)

    def prepare_backward(self) -> None:
        """Under `torch.compile`, fill the caches that a backward pass reads, since it may not write them."""
        if torch.compiler.is_compiling() and torch.is_grad_enabled():
            self.pattern.prepare_backward()
            self.transposed()
