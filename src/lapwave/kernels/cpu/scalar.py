"""The sparse product with one signal. A row takes a few dozen cycles, too few to pay for tiles or branches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lapwave.kernels.cpu.buffers import Array, aligned
from lapwave.kernels.cpu.launch import inline, kernel, parts_for, rows_of
from lapwave.kernels.cpu.rows import Csr, Terms, at, prefetch_entries


@inline
def _term(by_row: bool, columns: Array, values: Array, x: Array, entry: int) -> Any:
    return at(x, at(columns, entry)) if by_row else at(values, entry) * at(x, at(columns, entry))


@kernel
def _spmv(dtype: np.dtype[Any], has_diagonal: bool, has_shift: bool, addends: int, by_row: bool) -> Callable[..., None]:
    """Four sums side by side, and only the terms that are there. The entries are prefetched, not the signal.

    With `by_row`, there is one value for each stored row, and two thirds of a float64 matrix need not be read.
    """
    zero = dtype.type(0)

    def body(
        part: int,
        parts: int,
        csr: Csr,
        values: Array,
        diagonal: Array,
        x: Array,
        terms: Array,
        first: Array,
        second: Array,
        out: Array,
    ) -> None:
        offsets, columns, rows = csr
        scale, shift, first_factor, second_factor = terms[0], terms[1], terms[2], terms[3]
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            node, entry, last = at(rows, stored), at(offsets, stored), at(offsets, stored + 1)
            y = y1 = y2 = y3 = zero
            while entry + 4 <= last:
                if by_row:
                    prefetch_entries(columns, columns, entry, 1)
                else:
                    prefetch_entries(columns, values, entry, 1)
                y += _term(by_row, columns, values, x, entry)
                y1 += _term(by_row, columns, values, x, entry + 1)
                y2 += _term(by_row, columns, values, x, entry + 2)
                y3 += _term(by_row, columns, values, x, entry + 3)
                entry += 4
            while entry < last:
                y += _term(by_row, columns, values, x, entry)
                entry += 1
            y = (scale * at(values, stored) if by_row else scale) * ((y + y1) + (y2 + y3))
            if has_diagonal:
                y += (scale * at(diagonal, node) + shift) * at(x, node)
            elif has_shift:
                y += shift * at(x, node)
            if addends > 0:
                y += first_factor * at(first, node)
            if addends > 1:
                y += second_factor * at(second, node)
            out[np.uint64(node)] = y

    return body


@kernel
def _row_values(dtype: np.dtype[Any]) -> Callable[..., None]:
    """A part ends at its first row whose values differ."""

    def body(part: int, parts: int, offsets: Array, values: Array, out: Array, differ: Array) -> None:
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            first, last = at(offsets, stored), at(offsets, stored + 1)
            out[stored] = at(values, first) if first < last else 0
            for entry in range(first, last):
                if at(values, entry) != at(values, first):
                    differ[0] = True
                    return

    return body


def row_values(csr: Csr, values: Array) -> Array | None:
    """The one value of each stored row, as in the Laplacians of a graph without weights, or None if a row has two."""
    out = aligned(csr[2].shape, values.dtype)
    differ = np.zeros(1, np.bool_)
    _row_values(values.dtype)(parts_for(values.nbytes), csr[0], values, out, differ)
    return None if differ[0] else out


def spmv(parts: int, csr: Csr, values: Array, x: Array, terms: Terms, out: Array, by_row: bool = False) -> None:
    """Write the product with its terms to `out`."""
    diagonal, first, second, factors = terms
    has_diagonal = len(diagonal) > 0
    run = _spmv(out.dtype, has_diagonal, has_diagonal or factors[1] != 0, (len(first) > 0) + (len(second) > 0), by_row)
    run(
        parts,
        csr,
        values,
        diagonal,
        x,
        np.array(factors, out.dtype),
        first.ravel(),
        second.ravel(),
        out,
    )
