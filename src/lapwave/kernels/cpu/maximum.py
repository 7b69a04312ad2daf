"""The elementwise maximum over a row's neighbours."""

from collections.abc import Callable, Sequence

import numpy as np
from numba import types
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty, like, view, views
from lapwave.kernels.cpu.lanes import Lanes, fill, where
from lapwave.kernels.cpu.launch import kernel, rows_of
from lapwave.kernels.cpu.rows import Csr, at, by_head, entry_ahead, prefetch_entries, row_ahead, sparse_parts
from lapwave.kernels.cpu.tiles import expect, load, prefetch_far, tile_for, write


@kernel
def _row_max(tile: Lanes, record: bool) -> Callable[..., None]:
    """The running maximum and the column that holds it, both in registers."""
    step, indices = tile.count, tile.of(types.int32)

    def body(part: int, parts: int, csr: Csr, values: Array, x: Array, out: Array, winners: Array) -> None:
        offsets, columns, rows = csr
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            for column in range(0, x.shape[1], step):
                expect(tile, out, row_ahead(rows, stored), column)
                if record:
                    expect(tile, winners, row_ahead(rows, stored), column)
                best, winner, started = fill(tile, 0), fill(indices, -1), False
                for entry in range(at(offsets, stored), at(offsets, stored + 1)):
                    prefetch_entries(columns, values, entry, 1)
                    prefetch_far(tile, x, entry_ahead(columns, entry), column)
                    if at(values, entry) == 0:
                        continue
                    message = at(values, entry) * load(tile, x, at(columns, entry), column)
                    if not started:
                        best, winner, started = message, fill(indices, at(columns, entry)), True
                        continue
                    wins = (message > best) | (message != message)
                    best = where(wins, message, best)
                    if record:
                        winner = where(wins, at(columns, entry), winner)
                write(out, at(rows, stored), column, best)
                if record:
                    write(winners, at(rows, stored), column, winner)

    return body


def row_max(csr: Sequence[Tensor], values: Tensor, x: Tensor, record: bool) -> tuple[Tensor, Tensor]:
    structure, signal = views(csr), by_head(view(x), 1)
    count = len(structure[2])
    result, out = empty((count, *x.shape[1:]), signal.dtype)
    columns, winners = empty((count * record, *x.shape[1:]), np.dtype("i4"))
    run = _row_max(tile_for(signal.dtype, signal.shape[1]), record)
    run(
        sparse_parts(structure, signal, 1),
        structure,
        view(values),
        signal,
        by_head(out, 1),
        by_head(winners, 1),
    )
    return like(x, result), columns


@kernel
def _row_max_backward(tile: Lanes) -> Callable[..., None]:
    """Each sender collects the gradient where it won, so no two threads write to one row."""
    step = tile.count

    def body(part: int, parts: int, csr: Csr, values: Array, grad: Array, winners: Array, out: Array) -> None:
        offsets, columns, rows = csr
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            for column in range(0, grad.shape[1], step):
                expect(tile, out, row_ahead(rows, stored), column)
                y = fill(tile, 0)
                for entry in range(at(offsets, stored), at(offsets, stored + 1)):
                    prefetch_entries(columns, values, entry, 1)
                    prefetch_far(tile, grad, entry_ahead(columns, entry), column)
                    prefetch_far(tile, winners, entry_ahead(columns, entry), column)
                    won = load(tile, winners, at(columns, entry), column) == at(rows, stored)
                    y = where(won, y + at(values, entry) * load(tile, grad, at(columns, entry), column), y)
                write(out, at(rows, stored), column, y)

    return body


def row_max_backward(transposed: Sequence[Tensor], values: Tensor, grad: Tensor, winners: Tensor) -> Tensor:
    structure, incoming = views(transposed), by_head(view(grad), 1)
    result, out = empty((len(structure[2]), *grad.shape[1:]), incoming.dtype)
    run = _row_max_backward(tile_for(incoming.dtype, incoming.shape[1]))
    parts = sparse_parts(structure, incoming, 1)
    run(parts, structure, view(values), incoming, by_head(view(winners), 1), by_head(out, 1))
    return like(grad, result)
