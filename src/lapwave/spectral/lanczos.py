"""Lanczos iteration on one random vector: a cheap sketch of where a symmetric matrix's eigenvalues lie.

`lanczos` defines it in torch, for any device and for graphs in parts. `_advance` is its kernel for small matrices.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lapwave.graph.parts import from_each_part
from lapwave.kernels.cpu.buffers import Array, view, views
from lapwave.kernels.cpu.launch import serial
from lapwave.sparse import SparseMatrix
from lapwave.sparse.backends import runs_plain
from lapwave.sparse.products import propagate
from lapwave.spectral.symmetry import seeded_normal

Projection = tuple[list[float], list[float]]

# Up to here, a step's calls take longer than a second thread saves.
_FEW_ENTRIES = 1 << 18
_EXHAUSTED = torch.finfo(torch.float64).eps


def lanczos(matrix: SparseMatrix, scale: float = 1.0, stride: int = 1) -> Iterator[Projection]:
    """The diagonal and off-diagonal of the projection of scale · M, every `stride` steps and when it is exhausted.

    The scale should bring the norm near 1. Lost orthogonality only repeats Ritz values, so none is restored.
    """
    parts = matrix.pattern.parts

    def dot(a: Tensor, b: Tensor) -> float:
        return sum(from_each_part(float(a.dot(b)), parts))

    vector = seeded_normal(matrix.shape[:1] if parts is None else parts.owners.shape, matrix)
    vector /= vector.norm()
    vector = previous = vector if parts is None else vector.index_select(0, parts.nodes)
    diagonal, off_diagonal = [], [0.0]
    while True:
        image = propagate(matrix, vector, scale, 0.0, [(-off_diagonal[-1], previous)])
        diagonal.append(dot(image, vector))
        if len(diagonal) % stride == 0:
            yield diagonal, off_diagonal[1:]
        off_diagonal.append(math.sqrt(dot(image.sub_(vector, alpha=diagonal[-1]), image)))
        if off_diagonal[-1] <= torch.finfo(matrix.dtype).eps:
            break
        previous, vector = vector, image.div_(off_diagonal[-1])
    if len(diagonal) % stride:
        yield diagonal, off_diagonal[1:-1]


def fast_lanczos(matrix: SparseMatrix, scale: float, stride: int) -> Iterator[Projection]:
    """`lanczos` for a float64 matrix with a diagonal, whose rows are stored in order."""
    is_small = matrix.pattern.num_entries <= _FEW_ENTRIES and not matrix.pattern.parts
    is_compiled = is_small and matrix.values.is_cpu and not runs_plain(matrix.values)
    return (_compiled if is_compiled else lanczos)(matrix, scale, stride)


def _compiled(matrix: SparseMatrix, scale: float, stride: int) -> Iterator[Projection]:
    assert matrix.diagonal is not None
    offsets, columns, _ = views(matrix.pattern.csr)
    arrays = offsets.view(np.uint64), columns.view(np.uint32), view(matrix.values), view(matrix.diagonal)
    vector = seeded_normal(matrix.shape[:1], matrix).numpy()
    vector /= math.sqrt(np.square(vector).sum())
    back = np.zeros_like(vector)
    found = np.empty((2, stride))
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    while not off_diagonal or off_diagonal[-1] > _EXHAUSTED:
        steps = _advance(*arrays, scale, vector, back, found)
        diagonal += found[0, :steps].tolist()
        off_diagonal += found[1, :steps].tolist()
        yield diagonal, off_diagonal[:-1]


@serial
def _advance(
    offsets: Array, columns: Array, values: Array, own: Array, scale: float, vector: Array, back: Array, found: Array
) -> int:
    """Take a step for each column of `found`, and note its α and β there. Gives the number taken.

    `back` is the previous vector times β. A step's product and first sum are one pass.
    """
    for step in range(found.shape[1]):
        alpha = square = 0.0
        for row in range(len(vector)):
            image = own[row] * vector[row]
            for entry in range(offsets[row], offsets[row + 1]):
                image += values[entry] * vector[columns[entry]]
            back[row] = scale * image - back[row]
            alpha += back[row] * vector[row]
        for row in range(len(vector)):
            back[row] -= alpha * vector[row]
            square += back[row] * back[row]
        beta = math.sqrt(square)
        found[0, step] = alpha
        found[1, step] = beta
        if beta <= _EXHAUSTED:
            return step + 1
        inverse = 1 / beta
        for row in range(len(vector)):
            vector[row], back[row] = inverse * back[row], beta * vector[row]
    return found.shape[1]
