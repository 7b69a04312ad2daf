"""The fast way to the lowest eigenvectors: block Lanczos on a Chebyshev polynomial of the matrix.

The polynomial spreads the low end of the spectrum and flattens the rest, so the basis stays short and most
work is sparse products (Fang and Saad 2012). A block of b vectors sees at most b copies of an eigenvalue.
Where that may matter, or the spectrum does not suit, this gives up, and subspace iteration takes over.
"""

import math
from itertools import islice

import numpy as np
import scipy
import torch
from torch import Tensor

from lapwave.sparse import SparseMatrix
from lapwave.spectral.filtering import TOLERANCE, amplified, gain_rate, whitening
from lapwave.spectral.lanczos import fast_lanczos
from lapwave.spectral.symmetry import seeded_normal

# The polynomial is flat above about this many times the wanted number of eigenvalues...
_RAISED = 2
# ...and this is the logarithm of its gain at 0.
_GAIN = 12.0
# The Lanczos steps that may go into finding that level, and those between two checks.
_LONGEST_SKETCH = 1024
_STRIDE = 32
# The vectors of a block, for each 256 that are wanted.
_WIDTH = 8
# A step seldom gains more.
_DIGITS_A_STEP = 2
_HIGHEST_DEGREE = 10_000


def basis_size(count: int) -> int:
    """The most vectors that the search for `count` holds."""
    return 4 * count + 256


def krylov_vectors(matrix: SparseMatrix, count: int, null: Tensor) -> Tensor | None:
    """The `count` lowest eigenvectors orthogonal to `null`, of a matrix with its spectrum in [0, 1]."""
    nodes, known = null.shape
    width = _WIDTH * math.ceil(count / 256)
    cut = _spectral_quantile(matrix, _RAISED * (count + width) + known)
    if cut is None:
        return None
    degree = math.ceil(_GAIN / gain_rate(cut, 0.0))
    most = min(basis_size(count), nodes // 2)
    if degree > _HIGHEST_DEGREE:
        return None  # Very weak edges have left a cluster near 0, which only a factorisation can spread.
    # Vectors are rows here: the basis so far is then contiguous, and BLAS is twice as fast on it.
    basis = null.new_empty(known + most, nodes)
    projected = null.new_zeros(most, most)
    basis[:known] = null.T
    block = seeded_normal((width, nodes), matrix)
    _project_out(basis[:known], block)
    block = whitening(block.T)[0].T @ block
    check = 2 * count
    for size in range(width, most, width):
        held = basis[: known + size]
        recent = slice(max(size - 2 * width, 0), size)
        held[-width:] = block
        image = amplified(matrix, block.T.contiguous(), cut, degree).T.contiguous()
        # Nearly all of the image lies in the last two blocks. One pass over the rest then removes rounding.
        projected[size - width : size, recent] = _project_out(held[known:][recent], image)
        _project_out(held, image)
        whiten, spread = whitening(image.T)
        if spread < 1e-10 or image.norm(dim=1).min() < 1e-6:
            return None  # The block has run out of new directions.
        block = whiten.T @ image
        if spread < 1e-2:
            block = whitening(block.T)[0].T @ block
        if size >= check:
            gains, mixes = (part[..., -count:] for part in torch.linalg.eigh(projected[:size, :size]))
            errors = (block @ image.T @ mixes[-width:]).norm(dim=0)
            if gains[0] > 2 and (errors <= TOLERANCE * gains).all():
                crowded = count >= width and (gains.unfold(0, width, 1).std(1) < 1e-8 * gains[-1]).any()
                return None if crowded else held[known:].T @ mixes
            # A check costs as much as a step, so the next waits until it can pass.
            digits = float((errors / (TOLERANCE * gains.abs())).max().clamp(1, 1e12).log10())
            check = max(int(size * 1.04), size + width * int(digits / _DIGITS_A_STEP))
    return None


def _project_out(basis: Tensor, block: Tensor) -> Tensor:
    parts = block @ basis.T
    block.addmm_(parts, basis, alpha=-1)
    return parts


def _spectral_quantile(matrix: SparseMatrix, count: int) -> float | None:
    """A λ with roughly `count` eigenvalues below it, by Gauss quadrature. None if the sketch cannot tell."""
    for diagonal, off_diagonal in islice(fast_lanczos(matrix, 1.0, _STRIDE), _LONGEST_SKETCH // _STRIDE):
        if len(diagonal) % _STRIDE:  # Few distinct eigenvalues: most of them repeat.
            return None
        # The default driver of SciPy 1.15 fails where levels crowd together.
        levels, vectors = scipy.linalg.eigh_tridiagonal(diagonal, off_diagonal, lapack_driver="stev")
        below = int(np.searchsorted(np.cumsum(vectors[0] ** 2), count / matrix.shape[0])) + 1
        if 5 <= below < len(levels):
            return float(np.clip(levels[below], 1e-15, 0.999))
    return None
