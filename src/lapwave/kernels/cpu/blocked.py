"""Dense products in blocks of six rows that stay in registers.

BLAS copies both operands into panels and writes the result before an epilogue can start. With a tall matrix
that takes as long as the arithmetic, so these kernels read the tall matrix where it lies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.epilogue import Epilogue
from lapwave.kernels.cpu.lanes import Lanes, fill
from lapwave.kernels.cpu.launch import inline, kernel
from lapwave.kernels.cpu.strips import part_of, write_row
from lapwave.kernels.cpu.tiles import AVX512, expect, load, prefetch, prefetch_far, store

# Six rows of four vectors take 24 of the 32 registers, and leave four for a row of the other operand.
# AVX2 has half as many.
_ROWS = 6
VECTORS = 4 if AVX512 else 2
_CHUNK = 8
_DEPTH = 48


@inline
def _zeros(tile: Any) -> Any:
    y = fill(tile, 0)
    return y, y, y, y, y, y


@inline
def _multiply(tile: Any, a: Array, row: int, b: Array, column: int, start: int, block: Any) -> Any:
    """`block + a[row : row + 6, k] @ b[k, column:]` for a chunk of k. Past the end of `a` its last row repeats.

    Between chunks, callers prefetch a little of what comes next, so that memory works while they multiply.
    """
    last = len(a) - 1
    r0, r1, r2 = np.uint64(row), np.uint64(min(row + 1, last)), np.uint64(min(row + 2, last))
    r3, r4, r5 = np.uint64(min(row + 3, last)), np.uint64(min(row + 4, last)), np.uint64(min(row + 5, last))
    y0, y1, y2, y3, y4, y5 = block
    for k in range(np.uint64(start), np.uint64(min(start + _CHUNK, len(b)))):
        right = load(tile, b, k, column)
        y0 += a[r0, k] * right
        y1 += a[r1, k] * right
        y2 += a[r2, k] * right
        y3 += a[r3, k] * right
        y4 += a[r4, k] * right
        y5 += a[r5, k] * right
    return y0, y1, y2, y3, y4, y5


@kernel
def blocked_product(tile: Lanes) -> Callable[..., None]:
    """a b, with the addend and the epilogue applied before the one store."""
    step, stretch = tile.count, Lanes(tile.dtype, 1, _ROWS * _CHUNK, 0)

    def body(part: int, parts: int, a: Array, strips: Array, addend: Array, epilogue: Epilogue, out: Array) -> None:
        b = strips[part % len(strips)]
        start, stop, left, right = part_of(part, parts, len(strips), step, len(a), out.shape[1])
        for row in range(start, stop, _ROWS):
            for column in range(left, right, step):
                for i in range(row, row + _ROWS):
                    expect(tile, out, i, column)
                    if len(addend):
                        prefetch(tile, addend, i + 2 * _ROWS, column)
                block = _zeros(tile)
                for k in range(0, len(b), _CHUNK):
                    prefetch(stretch, a, row + 2 * _ROWS, k * _ROWS)
                    block = _multiply(tile, a, row, b, column - left, k, block)
                for i in range(row, min(row + _ROWS, stop)):
                    write_row(tile, block[i - row], addend, epilogue, out, i, column)

    return body


@kernel
def blocked_transposed(tile: Lanes) -> Callable[..., None]:
    """aᵀb added to a share's sums, a few dozen rows at a time so that they stay in the first-level cache."""
    step, stretch = tile.count, Lanes(tile.dtype, 1, 8 * _CHUNK, 0)

    def body(part: int, parts: int, a: Array, b: Array, sums: Array) -> None:
        strips = parts // len(sums)
        out = sums[part // strips]
        start, stop, left, right = part_of(part, parts, strips, step, len(a), b.shape[1])
        for first in range(start, stop, _DEPTH):
            last = min(first + _DEPTH, stop)
            across, along, fetched = a[first:last].T, b[first:last], 0
            for column in range(left, right, step):
                coming = last
                for row in range(0, len(across), _ROWS):
                    block = _zeros(tile)
                    for k in range(0, len(along), _CHUNK):
                        if fetched < _DEPTH * a.shape[1]:
                            prefetch_far(stretch, a, last, fetched)
                        if coming < last + _DEPTH:
                            prefetch_far(tile, b, coming, column)
                        fetched, coming = fetched + 8 * _CHUNK, coming + 1
                        block = _multiply(tile, across, row, along, column, k, block)
                    for i in range(row, min(row + _ROWS, len(across))):
                        store(out, i, column, load(tile, out, i, column) + block[i - row])

    return body
