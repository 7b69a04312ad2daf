"""Standardising a matrix's rows or columns, with the epilogue in the same pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty, like, spaced_sums, view
from lapwave.kernels.cpu.epilogue import Epilogue, finish, pack_epilogue
from lapwave.kernels.cpu.lanes import Lanes, count_from, fill, where
from lapwave.kernels.cpu.launch import inline, kernel, parts_for, share_of
from lapwave.kernels.cpu.shuffles import total
from lapwave.kernels.cpu.tiles import load, store, tile_for, write
from lapwave.kernels.epilogue import IDENTITY

_VECTORS = 4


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


@kernel
def _column_sums(tile: Lanes) -> Callable[..., None]:
    """Each part's Σ u and Σ u (x − centre), where u is the gradient, or without one x − centre."""
    step = tile.count

    def body(part: int, parts: int, x: Array, centres: Array, grad: Array, plain: Array, crossed: Array) -> None:
        start, stop = share_of(part, parts, len(x))
        for row in range(start, stop):
            for column in range(0, x.shape[1], step):
                centred = load(tile, x, row, column) - load(tile, centres, part % len(centres), column)
                u = load(tile, grad, row, column) if len(grad) else centred
                _add_to(tile, plain, part, column, u)
                _add_to(tile, crossed, part, column, u * centred)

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


def _sums_by_part(x: Array, centres: Array, grad: Array) -> tuple[Array, Array]:
    width = x.shape[1]
    plain, crossed = spaced_sums(_parts(x), width, x.dtype), spaced_sums(_parts(x), width, x.dtype)
    _column_sums(tile_for(x.dtype, width, _VECTORS))(_parts(x), x, centres, grad, plain, crossed)
    return plain[:, :width].astype(np.float64), crossed[:, :width].astype(np.float64)


def _column_moments(x: Array) -> tuple[Array, Array]:
    """Means and variances. Each part is measured from its first row, so that a large mean costs no digits."""
    bounds = len(x) * np.arange(_parts(x) + 1) // _parts(x)
    centres, counts = x[bounds[:-1]], np.diff(bounds)[:, None]
    plain, squares = _sums_by_part(x, centres, x[:0])
    with np.errstate(invalid="ignore"):
        means = centres + plain / counts
        mean = (counts * means).sum(0) / len(x)
        return mean, (squares - plain**2 / counts + counts * (means - mean) ** 2).sum(0).clip(0) / len(x)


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
        mean, variance = _column_moments(matrix)
        moments[:] = mean, (variance + eps) ** -0.5
        _by_column(tile)(_parts(matrix), matrix, out[:0], np.stack([moments[0], moments[1] * gains]), epilogue, out)
    return like(x, result), statistics


def normalize_backward(grad: Tensor, x: Tensor, axis: int, weight: Tensor, statistics: Tensor) -> tuple[Tensor, Tensor]:
    incoming, matrix, gains, moments = view(grad), view(x), view(weight), view(statistics)
    result, out = empty(matrix.shape, matrix.dtype)
    tile = tile_for(out.dtype, out.shape[1], _VECTORS)
    if axis:
        sums = spaced_sums(_parts(matrix), len(gains), out.dtype)
        _by_row_backward(tile)(_parts(matrix), incoming, matrix, gains[None], moments, sums, out)
        return like(x, result), torch.from_numpy(sums[:, : len(gains)].sum(0))
    plain, crossed = (sums.sum(0) for sums in _sums_by_part(matrix, moments[:1], incoming))
    scale, d_weight = moments[1] * gains, crossed * moments[1]
    coefficients = np.array([moments[0], -scale * moments[1] * d_weight / len(out), scale], out.dtype)
    offset = torch.from_numpy((-scale * plain / len(out)).astype(out.dtype))
    epilogue = pack_epilogue(out, 1, offset, IDENTITY, 0.0, None)
    _by_column(tile)(_parts(matrix), matrix, incoming, coefficients, epilogue, out)
    return like(x, result), torch.from_numpy(d_weight.astype(out.dtype))
