"""Lanczos iteration on one random vector: a cheap sketch of where a symmetric matrix's eigenvalues lie."""

import math
from collections.abc import Iterator

import torch

from lapwave.sparse import SparseMatrix
from lapwave.sparse.products import propagate
from lapwave.spectral.symmetry import seeded_normal


def lanczos(matrix: SparseMatrix, scale: float = 1.0) -> Iterator[tuple[list[float], list[float]]]:
    """The diagonal and off-diagonal of the projection of scale · M after each step, until it is exhausted.

    The scale should bring the norm near 1. Lost orthogonality only repeats Ritz values, so none is restored.
    """
    vector = previous = seeded_normal(matrix.shape[:1], matrix)
    vector /= vector.norm()
    diagonal, beside = [], [0.0]
    while True:
        image = propagate(matrix, vector, scale, 0.0, [(-beside[-1], previous)])
        diagonal.append(float(image.dot(vector)))
        yield diagonal, beside[1:]
        beside.append(math.sqrt(image.sub_(vector, alpha=diagonal[-1]).dot(image)))
        if beside[-1] <= torch.finfo(matrix.dtype).eps:
            return
        previous, vector = vector, image.div_(beside[-1])
