"""The sparse product, the per-entry dot product, and reductions over a row's entries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty, like, view, views
from lapwave.kernels.cpu.elementwise import activate_in_place
from lapwave.kernels.cpu.epilogue import Epilogue, finish, pack_epilogue
from lapwave.kernels.cpu.lanes import Lanes, fill, where
from lapwave.kernels.cpu.launch import inline, kernel, rows_of
from lapwave.kernels.cpu.rows import (
    Csr,
    Terms,
    at,
    by_head,
    entry_ahead,
    neighbor_ahead,
    own_weight,
    prefetch_entries,
    row_ahead,
    sparse_parts,
)
from lapwave.kernels.cpu.scalar import row_values, spmv
from lapwave.kernels.cpu.shuffles import total
from lapwave.kernels.cpu.tiles import expect, load, prefetch_far, prefetch_neighbor, store, tile_for, write
from lapwave.kernels.epilogue import IDENTITY

# A signal this small stays in the second-level cache, or close to it.
_NEAR_BYTES = 1 << 21
# So many products repay a look at a matrix's values.
_FEWEST_STEPS = 4


@kernel
def _spmm(tile: Lanes, many_heads: bool) -> Callable[..., None]:
    """Each row's weighted sum of neighbours, held in registers through the epilogue and stored once.

    Neighbours and output rows are scattered over memory, so both are prefetched.
    """
    step = tile.count

    def body(
        part: int, parts: int, csr: Csr, values: Array, x: Array, terms: Terms, epilogue: Epilogue, out: Array
    ) -> None:
        offsets, columns, rows = csr
        diagonal, first, second, (scale, shift, first_factor, second_factor) = terms
        heads, width = len(out) // max(len(rows), 1) if many_heads else 1, x.shape[1]
        distant, has_own = x.size * x.itemsize > _NEAR_BYTES, len(diagonal) > 0 or shift != 0
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            node = at(rows, stored)
            prefetch_entries(columns, values, at(offsets, stored), heads)
            own = scale * own_weight(diagonal, rows, stored) + shift if len(diagonal) else shift
            for head in range(heads):
                row, coming = node * heads + head, row_ahead(rows, stored) * heads + head
                for column in range(0, width, step):
                    expect(tile, out, coming, column)
                    if has_own:
                        prefetch_neighbor(tile, x, coming, column)
                    y = fill(tile, 0)
                    for entry in range(at(offsets, stored), at(offsets, stored + 1)):
                        if distant:
                            prefetch_neighbor(tile, x, neighbor_ahead(x, columns, entry) * heads + head, column)
                        y += at(values, entry * heads + head) * load(tile, x, at(columns, entry) * heads + head, column)
                    y *= scale
                    if has_own:
                        y += own * load(tile, x, row, column)
                    if len(first):
                        y += first_factor * _load_ahead(tile, first, row, coming, column)
                    if len(second):
                        y += second_factor * _load_ahead(tile, second, row, coming, column)
                    write(out, row, column, finish(tile, y, head, column, row * width + column, epilogue))

    return body


@inline
def _load_ahead(tile: Any, x: Array, row: int, coming: int, column: int) -> Any:
    prefetch_neighbor(tile, x, coming, column)
    return load(tile, x, row, column)


def spmm(
    csr: Sequence[Tensor],
    values: Tensor,
    diagonal: Tensor | None,
    x: Tensor,
    scale: float,
    shift: float,
    addends: Sequence[Tensor],
    factors: Sequence[float],
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> Tensor:
    structure, weights = views(csr), view(values)
    heads = weights.shape[1] if weights.ndim == 2 else 1
    signal = by_head(view(x), heads)
    result, out = empty((len(structure[2]), *x.shape[1:]), signal.dtype)
    out, parts = by_head(out, heads), sparse_parts(structure, signal, heads)
    terms = _terms(out, _loops(diagonal, out), scale, shift, [by_head(view(a), heads) for a in addends], factors)
    if heads == out.shape[1] == 1:
        spmv(parts, structure, weights.ravel(), signal.ravel(), terms, out.ravel())
        activate_in_place(out, bias, function, dropout, seed)
    else:
        run, epilogue = (
            _spmm(tile_for(out.dtype, out.shape[1]), heads != 1),
            pack_epilogue(out, heads, bias, function, dropout, seed),
        )
        run(parts, structure, weights.ravel(), signal, terms, epilogue, out)
    return like(x, result)


def recur(
    csr: Sequence[Tensor],
    values: Tensor,
    diagonal: Tensor | None,
    x: Tensor,
    previous: Tensor,
    steps: Sequence[float],
    count: int,
) -> Tensor:
    """Operands are unwrapped once, which on a small graph is most of a step. Results go round a ring of buffers.

    A ring of two is enough: a row reads the result before last only where it then writes.
    """
    structure, weights, source, before = views(csr), view(values), by_head(view(x), 1), by_head(view(previous), 1)
    result, kept = empty((count, *x.shape), source.dtype)
    ring = [*kept.reshape(count, *source.shape)] + [empty(source.shape, source.dtype)[1] for _ in range(2 - count)]
    y, loops, parts = source, _loops(diagonal, source), sparse_parts(structure, source, 1)
    epilogue = pack_epilogue(source, 1, None, IDENTITY, 0.0, None)
    run = None if source.shape[1] == 1 else _spmm(tile_for(source.dtype, source.shape[1]), False)
    is_long = len(steps) // 4 >= _FEWEST_STEPS and weights.nbytes > _NEAR_BYTES
    by_row = row_values(structure, weights) if run is None and is_long else None
    for k in range(len(steps) // 4):
        scale, shift, back, factor = steps[4 * k : 4 * k + 4]
        out = ring[(k + count - len(steps) // 4) % len(ring)]
        added, factors = [before] * bool(back) + [source] * bool(factor), [c for c in (back, factor) if c]
        terms = _terms(out, loops, scale, shift, added, factors)
        if by_row is not None:
            spmv(parts, structure, by_row, y.ravel(), terms, out.ravel(), by_row=True)
        elif run is None:
            spmv(parts, structure, weights, y.ravel(), terms, out.ravel())
        else:
            run(parts, structure, weights, y, terms, epilogue, out)
        before, y = y, out
    return result


def _loops(diagonal: Tensor | None, out: Array) -> Array:
    return np.empty(0, out.dtype) if diagonal is None else view(diagonal)


def _terms(
    out: Array, loops: Array, scale: float, shift: float, addends: list[Array], factors: Sequence[float]
) -> Terms:
    """What a product adds to its sums, for the matrix `out`. Arrays that are absent are empty."""
    first, second, *_ = addends + [out[:0]] * 2
    return loops, first, second, (scale, shift, *factors, 0.0, 0.0)[:4]


@kernel
def _sddmm(tile: Lanes) -> Callable[..., None]:
    """A dot product for each entry and head. The row's side stays in registers."""
    step = tile.count

    def body(part: int, parts: int, csr: Csr, a: Array, b: Array, out: Array) -> None:
        offsets, columns, rows = csr
        heads = out.shape[1]
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            for head in range(heads):
                for column in range(0, max(a.shape[1], 1), step):
                    prefetch_far(tile, a, row_ahead(rows, stored) * heads + head, column)
                    own = load(tile, a, at(rows, stored) * heads + head, column)
                    for entry in range(at(offsets, stored), at(offsets, stored + 1)):
                        prefetch_far(tile, b, entry_ahead(columns, entry) * heads + head, column)
                        dot = total(own * load(tile, b, at(columns, entry) * heads + head, column))
                        out[entry, head] = out[entry, head] + dot if column else dot

    return body


def sddmm(csr: Sequence[Tensor], a: Tensor, b: Tensor, heads: bool) -> Tensor:
    structure, count = views(csr), a.shape[1] if heads else 1
    left, right = by_head(view(a), count), by_head(view(b), count)
    entries = len(structure[1])
    result, out = empty((entries, count) if heads else (entries,), left.dtype)
    run = _sddmm(tile_for(left.dtype, left.shape[1]))
    run(sparse_parts(structure, left, count), structure, left, right, out.reshape(entries, count))
    return result


@kernel
def _reduce_entries(tile: Lanes) -> Callable[..., None]:
    """Each row's sum or maximum of per-entry values, all heads at once."""
    step = tile.count

    def body(part: int, parts: int, csr: Csr, values: Array, origin: Array, maximum: bool, out: Array) -> None:
        offsets, _, rows = csr
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            for column in range(0, values.shape[1], step):
                y = fill(tile, -np.inf if maximum else 0.0)
                for entry in range(at(offsets, stored), at(offsets, stored + 1)):
                    if len(origin):
                        prefetch_far(tile, values, entry_ahead(origin, entry), column)
                    value = load(tile, values, at(origin, entry) if len(origin) else entry, column)
                    y = where((value > y) | (value != value), value, y) if maximum else y + value
                store(out, at(rows, stored), column, y)

    return body


def reduce_entries(csr: Sequence[Tensor], values: Tensor, origin: Tensor | None, maximum: bool) -> Tensor:
    structure, matrix = views(csr), by_head(view(values), 1)
    result, out = empty((len(structure[2]), *values.shape[1:]), matrix.dtype)
    positions = np.empty(0, np.int32) if origin is None else view(origin)
    run = _reduce_entries(tile_for(matrix.dtype, matrix.shape[1]))
    run(sparse_parts(structure, matrix, 1), structure, matrix, positions, maximum, by_head(out, 1))
    return result
