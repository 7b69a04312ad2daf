"""The epilogue as a pass of its own, and its gradient."""

from collections.abc import Callable

import torch
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, add_up, empty, like, spaced_sums, view
from lapwave.kernels.cpu.epilogue import Dropout, Epilogue, drop, finish, pack_dropout, pack_epilogue
from lapwave.kernels.cpu.lanes import Lanes, where
from lapwave.kernels.cpu.launch import inline, kernel, parts_for, share_of
from lapwave.kernels.cpu.tiles import load, longest_tile, prefetch_ahead, store, tile_for, write
from lapwave.kernels.epilogue import ELU, IDENTITY, RELU

_VECTORS = 4


@inline
def _first_vector(part: int, parts: int, x: Array, step: int) -> tuple[int, int, int]:
    """Where this part's vectors start, and their number. Sharing out vectors makes one long row parallel too."""
    per_row = (x.shape[1] + step - 1) // step
    start, stop = share_of(part, parts, len(x) * per_row)
    return start // per_row, start % per_row * step, stop - start


@kernel
def _activate(tile: Lanes) -> Callable[..., None]:
    """The epilogue, a few vectors at a time."""
    step = tile.count

    def body(part: int, parts: int, x: Array, epilogue: Epilogue, out: Array) -> None:
        width = x.shape[1]
        row, column, count = _first_vector(part, parts, x, step)
        for _ in range(count):
            prefetch_ahead(tile, x, row, column)
            y = load(tile, x, row, column)
            write(out, row, column, finish(tile, y, 0, column, row * width + column, epilogue))
            row, column = (row, column + step) if column + step < width else (row + 1, 0)

    return body


def _tile(x: Array) -> Lanes:
    return tile_for(x.dtype, max(x.shape[1], 2), _VECTORS) if len(x) > 1 else longest_tile(x.dtype, _VECTORS)


def _activate_into(
    out: Array, x: Array, bias: Tensor | None, function: int, dropout: float, seed: Tensor | None
) -> None:
    """Write the epilogue of `x` to `out`, which may be `x`."""
    if x.size:
        shape = (1, -1) if bias is None else (-1, bias.numel())
        x, out = x.reshape(shape), out.reshape(shape)
        epilogue = pack_epilogue(out, 1, bias, function, dropout, seed)
        _activate(_tile(x))(parts_for(x.nbytes), x, epilogue, out)


def activate_in_place(out: Array, bias: Tensor | None, function: int, dropout: float, seed: Tensor | None) -> None:
    """Apply the epilogue, if there is one, to the result of a kernel that has none of its own."""
    if bias is not None or function != IDENTITY or seed is not None:
        _activate_into(out, out, bias, function, dropout, seed)


def activate(x: Tensor, bias: Tensor | None, function: int, dropout: float, seed: Tensor | None) -> Tensor:
    values = view(x)
    result, out = empty(x.shape, values.dtype)
    _activate_into(out, values, bias, function, dropout, seed)
    return like(x, result)


@kernel
def _activate_backward(tile: Lanes) -> Callable[..., None]:
    """The activation's slope from its output, the dropout mask made again from its seed, and the columns' sums."""
    step = tile.count

    def body(
        part: int,
        parts: int,
        grad: Array,
        y: Array,
        function: int,
        kept: float,
        dropout: Dropout,
        out: Array,
        sums: Array,
    ) -> None:
        width = grad.shape[1]
        row, column, count = _first_vector(part, parts, grad, step)
        for _ in range(count):
            prefetch_ahead(tile, grad, row, column)
            prefetch_ahead(tile, y, row, column)
            slope = load(tile, grad, row, column)
            if function == RELU:  # What was dropped is 0 too.
                slope = where(load(tile, y, row, column) > 0, slope * dropout[1], 0)
            else:
                if function == ELU:
                    value = load(tile, y, row, column)
                    slope = where(value > 0, slope, slope * (value * kept + 1))
                slope = drop(slope, row * width + column, dropout)
            write(out, row, column, slope)
            if sums.shape[1]:
                store(sums, part, column, load(tile, sums, part, column) + slope)
            row, column = (row, column + step) if column + step < width else (row + 1, 0)

    return body


def activate_backward(
    grad: Tensor, out: Tensor, function: int, dropout: float, seed: Tensor | None, bias_size: int
) -> tuple[Tensor, Tensor]:
    shape = (-1, bias_size) if bias_size else (1, -1)
    incoming = view(grad).reshape(shape)
    result, outgoing = empty(grad.shape, incoming.dtype)
    parts = parts_for(incoming.nbytes)
    sums = spaced_sums(parts, bias_size, incoming.dtype)
    if incoming.size:
        settings = function, 1.0 - dropout, pack_dropout(dropout, seed)
        run = _activate_backward(_tile(incoming))
        run(parts, incoming, view(out).reshape(shape), *settings, outgoing.reshape(shape), sums)
    return like(grad, result), torch.from_numpy(add_up(sums[:, :bias_size]))
