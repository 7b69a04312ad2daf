"""Dense products that skip the zeros of the tall matrix.

ReLU and dropout leave three quarters of a signal and of its gradient zero. A comparison turns 64 numbers into
the bits of a word, and the loop visits those that are set. A zero times a finite number adds nothing to a sum,
so the result is the dense one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.epilogue import Epilogue
from lapwave.kernels.cpu.lanes import Lanes, bits, fill, lowest_bit, where
from lapwave.kernels.cpu.launch import inline, kernel
from lapwave.kernels.cpu.strips import part_of, write_row
from lapwave.kernels.cpu.tiles import expect, load, prefetch, prefetch_far, prefetch_neighbor, store

_WORD = 64
BLOCK = 128
_ROWS_AHEAD = 3
_WRITES_AHEAD = 8


@inline
def _add_marked(tile: Any, y: Any, word: Any, first: int, factors: Array, b: Array, column: int) -> Any:
    """y + Σ factors[k] b[k, column:], over the k from `first` whose bits are set."""
    while word:
        k = np.uint64(first) + lowest_bit(word)
        y += factors[k] * load(tile, b, k, column)
        word &= word - np.uint64(1)
    return y


@kernel
def skipping_product(tile: Lanes) -> Callable[..., None]:
    """a b. A block of rows goes through b a word's worth at a time, so that this stays in the first-level cache."""
    step, run = tile.count, Lanes(tile.dtype, _WORD // tile.size, tile.size, 0)

    def body(
        part: int, parts: int, a: Array, strips: Array, addend: Array, epilogue: Epilogue, scratch: Array, out: Array
    ) -> None:
        b, sums = strips[part % len(strips)], scratch[part]
        start, stop, left, right = part_of(part, parts, len(strips), step, len(a), out.shape[1])
        for first in range(start, stop, BLOCK):
            for column in range(left, right, step):
                for k in range(0, len(b), _WORD):
                    following = bits(load(run, a, first, k) != 0)
                    for row in range(first, min(first + BLOCK, stop)):
                        prefetch_far(run, a, row + BLOCK, k)
                        prefetch(run, a, row + _ROWS_AHEAD, k)
                        prefetch(tile, sums, row - first + _ROWS_AHEAD, 0)
                        # The end of a row's loop is mispredicted, so the next row's word must be ready before it.
                        word, following = following, bits(load(run, a, min(row + 1, stop - 1), k) != 0)
                        y = load(tile, sums, row - first, 0) if k else fill(tile, 0)
                        y = _add_marked(tile, y, word, k, a[row], b, column - left)
                        if k + _WORD < len(b):
                            store(sums, row - first, 0, y)
                            continue
                        expect(tile, out, row + _WRITES_AHEAD, column)
                        if len(addend):
                            prefetch_neighbor(tile, addend, row + 2 * _WRITES_AHEAD, column)
                        write_row(tile, y, addend, epilogue, out, row, column)

    return body


@kernel
def skipping_transposed(tile: Lanes) -> Callable[..., None]:
    """aᵀb added to a share's sums, a word's worth of rows at a time. One more row gets the plain sum of b's."""
    step, run = tile.count, Lanes(tile.dtype, 4, tile.size, 0)
    stride, marks, stretch = run.count, run.of(types.uint64), Lanes(tile.dtype, 1, _WORD, 0)

    def body(part: int, parts: int, a: Array, b: Array, words: Array, sums: Array) -> None:
        strips, width = parts // len(sums), a.shape[1]
        out, pace = sums[part // strips], (_WORD + width - 1) // width
        start, stop, left, right = part_of(part, parts, strips, step, len(a), b.shape[1])
        for first in range(start, stop, _WORD):
            last = min(first + _WORD, stop)
            for k in range(0, width, stride):
                marked = fill(marks, 0)
                for row in range(first, last):
                    marked = where(load(run, a, row, k) != 0, marked | 1 << row - first, marked)
                store(words, part, k, marked)
            for column in range(left, right, step):
                y = load(tile, out, width, column)
                for row in range(first, last):
                    y += load(tile, b, row, column)
                store(out, width, column, y)
                for k in range(width):
                    prefetch_far(stretch, a, last, k * _WORD)
                    for row in range(k * pace, min(k * pace + pace, _WORD)):
                        prefetch_far(tile, b, last + row, column)
                    y = _add_marked(tile, load(tile, out, k, column), words[part, k], first, a[:, k], b, column)
                    store(out, k, column, y)

    return body
