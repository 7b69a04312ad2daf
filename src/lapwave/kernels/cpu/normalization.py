"""Standardising a matrix's rows or columns, with the epilogue in the same pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, add_up, empty, like, spaced_sums, view
from lapwave.kernels.cpu.epilogue import NO_DROPOUT, Epilogue, finish, pack_epilogue
from lapwave.kernels.cpu.lanes import Lanes, count_from, fill, where
from lapwave.kernels.cpu.launch import inline, kernel, parts_for, share_of
from lapwave.kernels.cpu.shuffles import total
from lapwave.kernels.cpu.tiles import load, prefetch_far, store, tile_for, write
from lapwave.kernels.epilogue import IDENTITY

_VECTORS = 4
_ROWS_AHEAD = 16


@inline
def _add_to(tile: Any, sums: Array, row: int, column: int, y: Any) -> None:
    store(sums, row, column, load(tile, sums, row, column) + y)


@kernel
def _by_row(tile: Lanes) -> Callable[..., None]:
    """A row is read three times, the last two from the nearest cache."""
    step = tile.count

    def body(
        part: int, parts: int, x: Array, weight: Array, eps: float, epilogue: Epilogue, statistics: Array, out: Array
    ) -> None:
        width = x.shape[1]
        start, stop = share_of(part, parts, len(x))
        for row in range(start, stop):
            y = fill(tile, 0)
            for column in range(0, width, step):
                y += load(tile, x, row, column)
            mean, y = total(y) / width, fill(tile, 0)
            for column in range(0, width, step):
                centred = where(count_from(y, column) < width, load(tile, x, row, column) - mean, 0)
                y += centred * centred
            inverse = 1 / np.sqrt(total(y) / width + eps)
            statistics[0, row], statistics[1, row] = mean, inverse
            for column in range(0, width, step):
                y = (load(tile, x, row, column) - mean) * inverse * load(tile, weight, 0, column)
                write(out, row, column, finish(tile, y, 0, column, row * width + column, epilogue))

    return body


@kernel
def _by_row_backward(tile: Lanes) -> Callable[..., None]:
    """A first look at a row gives its two sums, and its share of the weight's gradient."""
    step = tile.count

    def body(
        part: int, parts: int, grad: Array, x: Array, weight: Array, statistics: Array, sums: Array, out: Array
    ) -> None:
        width = x.shape[1]
        start, stop = share_of(part, parts, len(x))
        for row in range(start, stop):
            mean, inverse = statistics[0, row], statistics[1, row]
            plain = crossed = fill(tile, 0)
            for column in range(0, width, step):
                incoming, gain = load(tile, grad, row, column), load(tile, weight, 0, column)
                product = incoming * ((load(tile, x, row, column) - mean) * inverse)
                _add_to(tile, sums, part, column, product)
                plain, crossed = plain + incoming * gain, crossed + product * gain
            offset, slope = total(plain) / width, total(crossed) * inverse / width
            for column in range(0, width, step):
                y = load(tile, grad, row, column) * load(tile, weight, 0, column)
                write(out, row, column, (y - offset - (load(tile, x, row, column) - mean) * slope) * inverse)

    return body


@inline
def _centre(tile: Any, x: Array, start: int, stop: int, column: int) -> Any:
    """The median of a part's first, middle and last rows. One row alone may be a hub's, far from all others."""
    first, last = load(tile, x, start, column), load(tile, x, stop - 1, column)
    low, high = where(first < last, first, last), where(first < last, last, first)
    middle = load(tile, x, (start + stop) // 2, column)
    return where(middle < low, low, where(middle > high, high, middle))


@kernel
def _column_sums(tile: Lanes) -> Callable[..., None]:
    """Each part's Σ u, Σ u (x − centre) and centre, where u is the gradient, and the centre is the mean.

    Without a gradient u is x − centre, and the centre is a typical row, so that a large mean costs no digits.
    """
    step = tile.count

    def body(part: int, parts: int, x: Array, statistics: Array, grad: Array, sums: Array) -> None:
        start, stop = share_of(part, parts, len(x))
        for column in range(0, x.shape[1], step):
            centre = load(tile, statistics, 0, column) if len(grad) else _centre(tile, x, start, stop, column)
            plain = crossed = fill(tile, 0)
            for row in range(start, stop):
                prefetch_far(tile, x, row + _ROWS_AHEAD, column)
                u = centred = load(tile, x, row, column) - centre
                if len(grad):
                    prefetch_far(tile, grad, row + _ROWS_AHEAD, column)
                    u = load(tile, grad, row, column)
                plain += u
                crossed += u * centred
            store(sums, 3 * part, column, plain)
            store(sums, 3 * part + 1, column, crossed)
            store(sums, 3 * part + 2, column, centre)

    return body


@kernel
def _column_moments(dtype: np.dtype[Any]) -> Callable[..., None]:
    """From the parts' sums, in float64: the statistics, and the coefficients that standardise."""

    def body(
        part: int, parts: int, x: Array, sums: Array, weight: Array, eps: float, statistics: Array, c: Array
    ) -> None:
        shares = len(sums) // 3
        for column in range(x.shape[1]):
            mean = squares = 0.0
            for share in range(shares):
                start, stop = share_of(share, shares, len(x))
                plain = np.float64(sums[3 * share, column])
                offset = plain / (stop - start)
                gap = sums[3 * share + 2, column] + offset - mean
                mean += gap * (stop - start) / stop
                squares += sums[3 * share + 1, column] - plain * offset + gap * gap * start * (stop - start) / stop
            inverse = 1 / np.sqrt((0.0 if squares < 0 else squares) / len(x) + eps)
            statistics[0, column] = c[0, column] = mean
            statistics[1, column] = inverse
            c[1, column] = inverse * weight[column]

    return body


@kernel
def _column_slopes(dtype: np.dtype[Any]) -> Callable[..., None]:
    """From the parts' sums, in float64: the weight's gradient, and the coefficients that give the input's."""

    def body(
        part: int, parts: int, rows: int, sums: Array, weight: Array, statistics: Array, d_weight: Array, c: Array
    ) -> None:
        for column in range(len(weight)):
            plain = crossed = 0.0
            for share in range(len(sums) // 3):
                plain += sums[3 * share, column]
                crossed += sums[3 * share + 1, column]
            inverse = np.float64(statistics[1, column])
            scale = inverse * weight[column]
            d_weight[column] = crossed * inverse
            c[0, column] = statistics[0, column]
            c[1, column] = -scale * inverse * crossed * inverse / rows
            c[2, column] = scale
            c[3, column] = -scale * plain / rows

    return body


@kernel
def _by_column(tile: Lanes) -> Callable[..., None]:
    """The epilogue of (x − c₀) c₁ + gradient c₂, for three rows of coefficients c."""
    step = tile.count

    def body(part: int, parts: int, x: Array, grad: Array, c: Array, epilogue: Epilogue, out: Array) -> None:
        width = x.shape[1]
        start, stop = share_of(part, parts, len(x))
        for row in range(start, stop):
            for column in range(0, width, step):
                y = (load(tile, x, row, column) - load(tile, c, 0, column)) * load(tile, c, 1, column)
                if len(grad):
                    y += load(tile, grad, row, column) * load(tile, c, 2, column)
                write(out, row, column, finish(tile, y, 0, column, row * width + column, epilogue))

    return body


def _parts(x: Array) -> int:
    return min(parts_for(x.nbytes), len(x))


def _sums_by_part(tile: Lanes, x: Array, statistics: Array, grad: Array) -> Array:
    sums = np.empty((3 * _parts(x), x.shape[1]), x.dtype)
    _column_sums(tile)(_parts(x), x, statistics, grad, sums)
    return sums


def normalize(
    x: Tensor,
    axis: int,
    weight: Tensor,
    eps: float,
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    matrix, gains = view(x), view(weight)
    result, out = empty(matrix.shape, matrix.dtype)
    statistics, moments = empty((2, matrix.shape[1 - axis]), matrix.dtype)
    tile, epilogue = tile_for(out.dtype, out.shape[1], _VECTORS), pack_epilogue(out, 1, bias, function, dropout, seed)
    if axis:
        _by_row(tile)(_parts(matrix), matrix, gains[None], eps, epilogue, moments, out)
    else:
        sums = _sums_by_part(tile, matrix, moments, out[:0])
        coefficients = np.empty_like(moments)
        _column_moments(out.dtype)(1, matrix, sums, gains, eps, moments, coefficients)
        _by_column(tile)(_parts(matrix), matrix, out[:0], coefficients, epilogue, out)
    return like(x, result), statistics


def normalize_backward(grad: Tensor, x: Tensor, axis: int, weight: Tensor, statistics: Tensor) -> tuple[Tensor, Tensor]:
    incoming, matrix, gains, moments = view(grad), view(x), view(weight), view(statistics)
    result, out = empty(matrix.shape, matrix.dtype)
    tile = tile_for(out.dtype, out.shape[1], _VECTORS)
    if axis:
        sums = spaced_sums(_parts(matrix), len(gains), out.dtype)
        _by_row_backward(tile)(_parts(matrix), incoming, matrix, gains[None], moments, sums, out)
        return like(x, result), torch.from_numpy(add_up(sums[:, : len(gains)]))
    sums = _sums_by_part(tile, matrix, moments, incoming)
    d_weight = np.empty_like(gains)
    coefficients = np.empty((4, len(gains)), out.dtype)
    _column_slopes(out.dtype)(1, len(out), sums, gains, moments, d_weight, coefficients)
    _by_column(tile)(_parts(matrix), matrix, incoming, coefficients, (coefficients[3:], IDENTITY, NO_DROPOUT), out)
    return like(x, result), torch.from_numpy(d_weight)
