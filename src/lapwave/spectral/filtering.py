"""What the two eigensolvers share. Their matrices are symmetric, and scaled to a spectrum within [0, 1]."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.sparse import SparseMatrix
from lapwave.sparse.recurrences import apply_polynomial
from lapwave.spectral.polynomials import chebyshev

TOLERANCE = 1e-12
"""Every residual ‖Mu − λu‖ ends below this."""


def amplified(matrix: SparseMatrix, block: Tensor, cut: float, degree: int) -> Tensor:
    """T(M) block, for the Chebyshev polynomial that stays within ±1 on [cut, 1] and rises fastest below."""
    return apply_polynomial(matrix, chebyshev(degree, high=cut, low=1.0), [0.0] * degree + [1.0], block)


def gain_rate(cut: float, values: Any) -> Any:
    """How much each degree of that polynomial adds to the logarithm of its gain at these values."""
    return np.arccosh(1 + 2 * (cut - values) / (1 - cut))


def whitening(block: Tensor) -> tuple[Tensor, float]:
    """W for which `block @ W` is orthonormal, and the least eigenvalue of the columns' matrix of cosines.

    The error in orthonormality is about the rounding divided by that eigenvalue.
    """
    gram = block.T @ block
    scale = gram.diagonal().clamp(min=1e-300).rsqrt()
    sizes, axes = torch.linalg.eigh(gram * scale * scale[:, None])
    return scale[:, None] * axes * sizes.clamp(min=1e-15).rsqrt(), float(sizes[0])
