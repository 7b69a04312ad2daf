"""The sparse product with one signal. A row takes a few dozen cycles, too few to pay for tiles or branches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lapwave.kernels.cpu.buffers import Array
from lapwave.kernels.cpu.launch import kernel, rows_of
from lapwave.kernels.cpu.rows import Csr, Terms, at, prefetch_entries


@kernel
def _spmv(dtype: np.dtype[Any], has_diagonal: bool, has_shift: bool, addends: int) -> Callable[..., None]:
    """Four sums side by side, and only the terms that are there. The entries are prefetched, not the signal."""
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
                prefetch_entries(columns, values, entry, 1)
                y += at(values, entry) * at(x, at(columns, entry))
                y1 += at(values, entry + 1) * at(x, at(columns, entry + 1))
                y2 += at(values, entry + 2) * at(x, at(columns, entry + 2))
                y3 += at(values, entry + 3) * at(x, at(columns, entry + 3))
                entry += 4
            while entry < last:
                y += at(values, entry) * at(x, at(columns, entry))
                entry += 1
            y = scale * ((y + y1) + (y2 + y3))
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


def spmv(parts: int, csr: Csr, values: Array, x: Array, terms: Terms, out: Array) -> None:
    """Write the product with its terms to `out`."""
    diagonal, first, second, factors = terms
    has_diagonal = len(diagonal) > 0
    run = _spmv(out.dtype, has_diagonal, has_diagonal or factors[1] != 0, (len(first) > 0) + (len(second) > 0))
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
