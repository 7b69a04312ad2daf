"""The lowest eigenpairs of a large Laplacian, by Chebyshev-filtered subspace iteration (Zhou et al. 2006).

A block of vectors finds every copy of a repeated eigenvalue, which one Lanczos vector cannot, and puts
nearly all the work into wide sparse products. The null space is known, and is kept out of the block.
Where the faster Krylov method succeeds, its vectors are the start, and the first sweep only confirms them.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.sparse import SparseMatrix, linear, spmm
from lapwave.sparse.pattern import inverse_permutation
from lapwave.spectral.filtering import TOLERANCE, amplified, gain_rate, whitening
from lapwave.spectral.krylov import krylov_vectors
from lapwave.spectral.symmetry import seeded_normal

# Columns filtered together. They stay in cache, and get a degree of their own.
_COLUMNS = 16
# The logarithm of the most that one sweep may raise λ = 0. More would drown the other directions in rounding.
_GROWTH = 30.0
_LONGEST_SWEEP = 4000
_SWEEPS = 200
# A search is given up if this many of the longest sweeps do not gain it one digit.
_PATIENCE = 20
# Where the work is bounded: the products with each vector, which raise an eigenvalue 0.002 below the rest 500-fold,
# and the residual at which to stop sooner.
_MOST_PRODUCTS = 100
_NEARLY = 1e-5


def block_size(count: int) -> int:
    """The number of vectors iterated to find `count`. The spare ones open a gap above those wanted."""
    return -(-(count + max(count // 2, 8)) // _COLUMNS) * _COLUMNS


def lowest_eigenpairs(matrix: SparseMatrix, count: int, null: Tensor, high: float) -> tuple[Tensor, Tensor]:
    """The `count` lowest eigenpairs orthogonal to the columns of `null`, if the spectrum lies in [0, high]."""
    local, order = matrix.localized()
    assert local.diagonal is not None
    local = SparseMatrix(local.pattern, local.values / high, local.diagonal / high, symmetric=True, keeps=True)
    values, vectors = _iterate(local, count, null[order])
    return values * high, vectors.index_select(0, inverse_permutation(order))


def nearly_lowest_vectors(matrix: SparseMatrix, count: int) -> Tensor:
    """`count` orthonormal vectors about as smooth as the lowest eigenvectors, if the spectrum lies in [0, 1].

    The work is bounded, so time grows only with the size of the matrix. An eigenvalue that stands apart gets its own
    vector. Those in a dense bulk get mixtures: their gaps shrink as the graph grows, and so would take ever more work.
    """
    local, order = matrix.localized()
    block = seeded_normal((len(order), (count // _COLUMNS + 2) * _COLUMNS), matrix)
    null = block[:, :0]
    cut = 0.5
    left = _MOST_PRODUCTS
    while left:
        degree = min(_affordable_degree(cut), _MOST_PRODUCTS // 4, left)
        for columns in block.split(_COLUMNS, 1):
            columns.copy_(amplified(local, columns.contiguous(), cut, degree))
        values, block, residuals = _rayleigh_ritz(local, block, null)
        if residuals[:count].max() < _NEARLY:
            break
        cut = float(values[-1].clamp(1e-15, 0.999))
        left -= degree
    return block[:, :count].index_select(0, inverse_permutation(order))


def _iterate(matrix: SparseMatrix, count: int, null: Tensor) -> tuple[Tensor, Tensor]:
    block = krylov_vectors(matrix, count, null)
    invert = None
    errors: deque[float] = deque(maxlen=_PATIENCE)
    if block is None:
        block = amplified(matrix, seeded_normal((len(null), block_size(count)), matrix), 0.1, 24)
    for _ in range(_SWEEPS):
        values, block, residuals = _rayleigh_ritz(matrix, block, null)
        if residuals[:count].max() <= TOLERANCE:
            return values[:count], block[:, :count]
        if len(values) == count:
            block = torch.cat([block, seeded_normal((len(null), block_size(count) - count), matrix)], 1)
            continue
        cut, degrees = _plan(values.numpy(force=True), residuals[:count].numpy(force=True))
        if _affordable_degree(cut) == _LONGEST_SWEEP:
            if invert := invert or _inverse_iteration(matrix, len(errors) + 1):
                block = invert(block)
                continue
            errors.append(float(residuals[:count].max()))
            if len(errors) == _PATIENCE and errors[-1] > max(errors) / 10:
                break
        for columns, degree in zip(block.split(_COLUMNS, 1), degrees, strict=True):
            if degree:
                columns.copy_(amplified(matrix, columns.contiguous(), cut, degree))
    raise InputError(
        "The lowest eigenpairs did not converge: the eigenvalues lie too close together beside λmax. Use the "
        "'sym' Laplacian, which evens out the degrees, drop edges of negligible weight, or ask for a larger k."
    )


def _rayleigh_ritz(matrix: SparseMatrix, block: Tensor, null: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rising Ritz values of the block's span, their vectors, and each one's residual."""
    while True:
        block.addmm_(null, null.T @ block, alpha=-1)
        whiten, spread = whitening(block)
        if spread > 1e-2:
            break
        block = linear(block, whiten.T)
    values, rotation = torch.linalg.eigh(whiten.T @ (block.T @ spmm(matrix, block)) @ whiten)
    block = linear(block, (whiten @ rotation).T)
    return values, block, spmm(matrix, block).addcmul_(block, values, value=-1).square_().sum(0).sqrt()


def _affordable_degree(cut: float) -> int:
    return min(math.ceil(_GROWTH / gain_rate(cut, 0.0)), _LONGEST_SWEEP)


def _plan(values: np.ndarray, residuals: np.ndarray) -> tuple[float, list[int]]:
    """Where the damped interval starts, and the degree that each group of columns needs to converge."""
    wanted = values[: len(residuals)]
    # If one repeated eigenvalue fills the spare vectors too, they show no gap, though there is one.
    cut = float(np.clip(max(values[-1], 1.01 * wanted[-1]), 1e-15, 0.999))
    excess = np.where(residuals > TOLERANCE, np.log(8 * np.maximum(residuals / TOLERANCE, 1)), 0)
    needed = np.minimum(excess / gain_rate(cut, np.minimum(wanted, cut / 1.001)), _affordable_degree(cut))
    needed = np.pad(needed, (0, len(values) - len(needed)), constant_values=needed.max())
    return cut, np.ceil(needed.reshape(-1, _COLUMNS).max(1)).astype(int).tolist()


def _inverse_iteration(matrix: SparseMatrix, sweeps: int) -> Callable[[Tensor], Tensor] | None:
    """A sweep by a sparse factorisation, or None if that might cost more than this many long polynomial sweeps.

    Eigenvalues tiny beside λmax need huge degrees. They come mostly from long, thin graphs, which are
    the ones that factorise cheaply. The envelope in a banded order bounds that cost.
    """
    shifted = (matrix.to_scipy() + 1e-13 * scipy.sparse.eye_array(matrix.shape[0])).tocsr()
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(shifted, symmetric_mode=True)
    banded = shifted[order][:, order]
    widths = np.arange(len(order), dtype=float) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
    if widths @ widths > sweeps * _LONGEST_SWEEP * _COLUMNS * shifted.nnz:
        return None
    factors = scipy.sparse.linalg.splu(shifted.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return lambda block: torch.from_numpy(factors.solve(block.numpy(force=True))).to(block).contiguous()
