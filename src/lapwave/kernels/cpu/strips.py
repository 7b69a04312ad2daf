"""What the dense kernels share: how a product is cut into parts, and how a row of it is finished.

The small matrix, an operand or the result, must stay in the second-level cache. One that does not is cut into
strips of a tile's columns, and each part works on one strip and a share of the tall matrix's rows.
"""

from typing import Any

import numpy as np
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty, view
from lapwave.kernels.cpu.epilogue import Epilogue, finish
from lapwave.kernels.cpu.lanes import Lanes
from lapwave.kernels.cpu.launch import inline, share_of
from lapwave.kernels.cpu.tiles import load, write

_CACHED_BYTES = 1 << 19


def count_strips(tile: Lanes, rows: int, columns: int, dtype: np.dtype[Any]) -> int:
    """Into how many strips to cut a small matrix of this shape."""
    return 1 if rows * columns * dtype.itemsize <= _CACHED_BYTES else -(-columns // tile.count)


def cut(b: Tensor, tile: Lanes, dtype: np.dtype[Any]) -> Array:
    """`b` as `(strips, rows, columns of a strip)`."""
    count = count_strips(tile, b.shape[0], b.shape[1], dtype)
    if count == 1:
        return view(b)[None]
    strips, array = empty((count, b.shape[0], tile.count), dtype)
    strips[-1] = 0
    for strip, columns in zip(strips, b.detach().split(tile.count, 1), strict=True):
        strip[:, : columns.shape[1]] = columns
    return array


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
