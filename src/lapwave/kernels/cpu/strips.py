"""What the dense kernels share: how a product is cut into parts, and how a row of it is finished.

The small matrix, an operand or the result, must stay in the second-level cache. One that does not is cut into
strips of a tile's columns, and each part works on one strip and a share of the tall matrix's rows.
"""

from typing import Any

import numpy as np

from lapwave.kernels.cpu.buffers import Array, aligned, copy_into
from lapwave.kernels.cpu.epilogue import Epilogue, finish
from lapwave.kernels.cpu.lanes import Lanes
from lapwave.kernels.cpu.launch import inline, share_of
from lapwave.kernels.cpu.tiles import load, write

_CACHED_BYTES = 1 << 19


def count_strips(tile: Lanes, rows: int, columns: int, dtype: np.dtype[Any]) -> int:
    """Into how many strips to cut a small matrix of this shape."""
    return 1 if rows * columns * dtype.itemsize <= _CACHED_BYTES else -(-columns // tile.count)


def cut(b: Array, tile: Lanes) -> Array:
    """`b` as `(strips, rows, columns of a strip)`, padded with zeros.

    Every row starts on a cache line, since loads across two lines go at half the rate.
    """
    rows, columns = b.shape
    count = count_strips(tile, rows, columns, b.dtype)
    step = tile.count if count > 1 else -(-columns // tile.size) * tile.size
    strips = aligned((count, rows, step), b.dtype)
    if count * step > columns:
        strips[-1] = 0
    for number in range(count):
        some = b[:, number * step : (number + 1) * step]
        copy_into(strips[number, :, : some.shape[1]], some)
    return strips


@inline
def part_of(part: int, parts: int, strips: int, step: int, rows: int, columns: int) -> tuple[int, int, int, int]:
    """Where this part's rows start and stop, and where its columns do."""
    start, stop = share_of(part // strips, parts // strips, rows)
    left = part % strips * step
    return start, stop, left, columns if strips == 1 else left + step


@inline
def write_row(tile: Any, y: Any, addend: Array, epilogue: Epilogue, out: Array, row: int, column: int) -> None:
    """Store a row's sums, with the addend and the epilogue."""
    if len(addend):
        y += load(tile, addend, row, column)
    write(out, row, column, finish(tile, y, 0, column, row * out.shape[1] + column, epilogue))
