"""Lanczos iteration on one random vector: a cheap sketch of where a symmetric matrix's eigenvalues lie."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from lapwave.graph.parts import from_each_part
from lapwave.sparse import SparseMatrix
from lapwave.sparse.products import propagate
from lapwave.spectral.symmetry import seeded_normal


def lanczos(matrix: SparseMatrix, scale: float = 1.0) -> Iterator[tuple[list[float], list[float]]]:
    """The diagonal and off-diagonal of the projection of scale · M after each step, until it is exhausted.

    The scale should bring the norm near 1. Lost orthogonality only repeats Ritz values, so none is restored.
    """
    parts = matrix.pattern.parts

    def dot(a: Tensor, b: Tensor) -> float:
        return sum(from_each_part(float(a.dot(b)), parts))

    vector = seeded_normal(matrix.shape[:1] if parts is None else parts.owners.shape, matrix)
    vector /= vector.norm()
    vector = previous = vector if parts is None else vector.index_select(0, parts.nodes)
    diagonal, beside = [], [0.0]
    while True:
        image = propagate(matrix, vector, scale, 0.0, [(-beside[-1], previous)])
        diagonal.append(dot(image, vector))
        yield diagonal, beside[1:]
        beside.append(math.sqrt(dot(image.sub_(vector, alpha=diagonal[-1]), image)))
        if beside[-1] <= torch.finfo(matrix.dtype).eps:
            return
        previous, vector = vector, image.div_(beside[-1])
