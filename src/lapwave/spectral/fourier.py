"""The graph Fourier basis: L = UΛU⁻¹, in full or for the lowest frequencies."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import psutil
import scipy
import torch
from torch import Tensor

from lapwave.capacity import gigabytes, room
from lapwave.errors import InputError
from lapwave.graph import Laplacian
from lapwave.sparse import nodes_first
from lapwave.sparse.backends import moved, widest_type
from lapwave.sparse.cache import Derived
from lapwave.sparse.products import check_signal
from lapwave.sparse.signals import signal_on
from lapwave.spectral.bounds import lambda_max
from lapwave.spectral.gains import finite_gains, response_for
from lapwave.spectral.host import on_host
from lapwave.spectral.krylov import basis_size
from lapwave.spectral.signals import check_finite
from lapwave.spectral.subspace import block_size, lowest_eigenpairs
from lapwave.spectral.symmetry import check_laplacian, null_space, root_degrees, seeded_normal, symmetric_form

# LAPACK counts its workspace of 2n² numbers in 32 bits.
_MOST_DENSE_NODES = 32_000
# Less is within the margin of any estimate of the room, and making one takes a tenth of a small graph's time.
_FEW_BYTES = 1 << 23
# Eigenvalues closer than this times λmax differ only by rounding.
_SAME = 1e-13


class Eigenpairs(Derived):
    """The decomposition that a graph keeps, and its two products. They take tensors, and check nothing."""

    def __init__(self, values: Tensor, vectors: Tensor, weights: Tensor | None = None) -> None:
        super().__init__()
        self.values = values
        self.vectors = vectors
        self._weights = weights

    def transform(self, x: Tensor) -> Tensor:
        if (weights := self._weights) is None:
            return self._cast(x.dtype).T @ x
        return self.cached(("left", x.dtype), lambda: (self.vectors * weights[:, None]).to(x.dtype)).T @ x

    def inverse(self, x_hat: Tensor) -> Tensor:
        return self._cast(x_hat.dtype) @ x_hat

    def to(self, device: torch.device) -> "Eigenpairs":
        """With the vectors on a device that lacks float64. The values stay here, where responses are evaluated."""
        weights = None if self._weights is None else moved(self._weights, device)
        return Eigenpairs(self.values, moved(self.vectors, device), weights)

    def _cast(self, dtype: torch.dtype) -> Tensor:
        return self.cached(dtype, lambda: self.vectors.to(dtype))


class FourierBasis:
    """Rising `eigenvalues`, `(k,)`, and the `eigenvectors` U, `(nodes, k)`: float64, without gradients.

    U is orthonormal; for the `rw` Laplacian, under the inner product weighted by the degrees. Both are copies,
    made when first read, so changing them changes no transform or filter.
    """

    def __init__(self, pairs: Eigenpairs) -> None:
        self.pairs = pairs

    @cached_property
    def eigenvalues(self) -> Tensor:
        return self.pairs.values.clone()

    @cached_property
    def eigenvectors(self) -> Tensor:
        return self.pairs.vectors.clone()

    def transform(self, x: Any) -> Any:
        """x̂ = Uᵀx, or UᵀDx for `rw`: `(nodes,)` to `(k,)`, and `(..., nodes, features)` to `(..., k, features)`."""
        signal, restore = self._signal(x)
        check_signal(nodes_first(signal), len(self.pairs.vectors), self.pairs.vectors.device)
        check_finite(signal)
        return restore(self.pairs.transform(signal))

    def inverse(self, x_hat: Any) -> Any:
        """x = U x̂. After `transform` with a partial basis, this is the projection onto it."""
        spectrum, restore = self._signal(x_hat)
        count = len(self.pairs.values)
        if (rows := len(nodes_first(spectrum))) != count:
            raise InputError(f"The basis has {count} frequencies, but the spectrum has {rows} rows.")
        check_finite(spectrum, "frequency")
        return restore(self.pairs.inverse(spectrum))

    def convolve(self, f: Any, g: Any) -> Any:
        """f ∗ g = U(f̂ ⊙ ĝ), in the form and type of `f`. A `(nodes,)` signal meets every feature of the other."""
        first, restore = self._signal(f)
        left, right = self.transform(first), self.transform(self._signal(g)[0].to(first.dtype))
        if left.dim() != right.dim():
            left, right = (part[:, None] if part.dim() == 1 else part for part in (left, right))
        return restore(self.pairs.inverse(left * right))

    def filter(self, response: Callable[[Tensor], Any], x: Any) -> Any:
        """U h(Λ) x̂ for a function h of the eigenvalues. Frequencies outside a partial basis are dropped."""
        signal, restore = self._signal(x)
        gains = finite_gains(response_for(signal.device, response), self.pairs.values)
        gains = moved(gains, signal.device).to(signal.dtype)
        return restore(self.pairs.inverse(self.transform(signal) * (gains if signal.dim() == 1 else gains[:, None])))

    def _signal(self, x: Any) -> tuple[Tensor, Callable[[Tensor], Any]]:
        return signal_on(self.pairs.vectors.device, x)

    def __repr__(self) -> str:
        return f"FourierBasis(nodes={len(self.pairs.vectors)}, frequencies={len(self.pairs.values)})"


def fourier_basis(laplacian: Laplacian, k: int | None = None) -> FourierBasis:
    """All eigenpairs of a Laplacian, or the `k` lowest with residuals below 10⁻¹² λmax. The result is kept.

    Each component gives one eigenvalue of exactly 0, with a positive vector on that component alone. The
    first of each vector's largest entries is positive, and a fixed rule chooses the vectors of a repeated
    eigenvalue, so the basis depends only on the graph and its node order, unless `k` splits a repeat.

    >>> import lapwave as lw
    >>> basis = fourier_basis(lw.Graph.from_edges([0, 1], [1, 2]).laplacian())
    >>> basis.eigenvalues.numpy().round(6)
    array([0., 1., 3.])
    >>> basis.transform([1.0, 2.0, 3.0])[:2].round(4)
    array([ 3.4641, -1.4142])
    """
    check_laplacian(laplacian)
    nodes = laplacian.shape[0]
    count = nodes if k is None else k
    if not isinstance(count, int | np.integer) or not 0 < count <= nodes:
        raise InputError(f"The graph has {nodes} nodes, so k is a whole number from 1 to {nodes}, not {count!r}.")
    return FourierBasis(laplacian.cached(("fourier", count), lambda: _decompose(laplacian, int(count))))


def _decompose(laplacian: Laplacian, count: int) -> Eigenpairs:
    if widest_type(laplacian.device) != torch.float64:
        return _decompose(on_host(laplacian), count).to(laplacian.device)
    nodes = laplacian.shape[0]
    labels, entries = null_space(laplacian)
    zeros = min(int(labels.max()) + 1, count)
    dense = count > zeros and nodes - zeros <= max(8 * block_size(count - zeros), 500)
    _check_memory(laplacian, count, 4 * nodes if dense else basis_size(count - zeros) + 3 * count, dense)
    vectors = entries[:, None] * (labels[:, None] == torch.arange(zeros, device=labels.device))
    values = entries.new_zeros(zeros)
    if count > zeros:
        matrix = symmetric_form(laplacian)
        high = lambda_max(laplacian)
        if dense:
            # Moving the null space down to −λmax keeps it apart from eigenvalues that are merely tiny.
            shifted = (labels[:, None] == labels) * entries
            others, modes = _eigh_in_place(shifted.mul_(-high * entries[:, None]).add_(matrix.to_dense()))
            others, modes = others[zeros:], modes[:, zeros:]
            del shifted
        else:
            others, modes = lowest_eigenpairs(matrix, count - zeros, vectors, high)
        _settle_repeats(others, modes, _SAME * high)
        values = torch.cat([values, others[: count - zeros].clamp(0, high)])
        vectors = torch.cat([vectors, modes[:, : count - zeros]], 1)
    _fix_signs(vectors)
    if laplacian.kind != "rw":
        return Eigenpairs(values, vectors)
    roots = root_degrees(laplacian)
    return Eigenpairs(values, vectors.div_(roots[:, None]), roots**2)


def _eigh_in_place(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """On a processor, SciPy's LAPACK spares the copy of the matrix that torch makes."""
    if not matrix.is_cpu:
        return torch.linalg.eigh(matrix)
    values, vectors = scipy.linalg.eigh(matrix.numpy().T, overwrite_a=True, check_finite=False, driver="evd")
    return torch.from_numpy(values), torch.from_numpy(vectors)


def _check_memory(laplacian: Laplacian, count: int, vectors_held: int, dense: bool) -> None:
    nodes = laplacian.shape[0]
    needed = 8 * nodes * vectors_held
    if needed < _FEW_BYTES:
        return
    free = min(room(laplacian.device), psutil.virtual_memory().available)
    if needed > free or (dense and nodes > _MOST_DENSE_NODES):
        raise InputError(
            f"{count:,} eigenvectors of {nodes:,} nodes need {gigabytes(needed)} to compute. There are "
            f"{gigabytes(free)} free, and a full basis is limited to {_MOST_DENSE_NODES:,} nodes. Ask for a few "
            "of the lowest, as in `fourier_basis(L, k=64)`, or filter without a basis, as in "
            "`lapwave.filters.Heat(1.0).on(L) @ x`."
        )


def _settle_repeats(values: Tensor, vectors: Tensor, gap: float) -> None:
    """Give each repeated eigenvalue one value, and the vectors that diagonalise a fixed generic matrix."""
    ends = (values.diff(prepend=values[:1]) > gap).cumsum(0).bincount().cumsum(0).tolist()
    probe = seeded_normal((len(vectors), 1), vectors)
    for start, end in pairwise([0, *ends]):
        if end - start > 1:
            values[start:end] = values[start:end].mean()
            span = vectors[:, start:end]
            span.copy_(span @ torch.linalg.eigh(span.T @ (probe * span))[1])


def _fix_signs(vectors: Tensor) -> None:
    # Symmetric graphs have entries of equal size and opposite sign, which rounding must not decide between.
    sizes = vectors.abs()
    first = (sizes >= (1 - 1e-6) * sizes.amax(0)).max(0, keepdim=True).indices
    vectors *= vectors.gather(0, first).sign()
