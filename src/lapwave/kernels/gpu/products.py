"""The sparse product, and reductions over a row's entries."""

import math
from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

from lapwave.kernels.gpu.epilogue import epilogue_arguments, finished, scaled
from lapwave.kernels.gpu.launch import kernel
from lapwave.kernels.gpu.maximum import largest
from lapwave.kernels.gpu.rows import (
    entries_from,
    filled,
    index_of,
    piece_buffer,
    pieces_from,
    read,
    read_head,
    run_on_rows,
    take_tasks,
    tile_for,
    with_pieces,
    write,
)


@kernel
def _spmm(
    offsets: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.int32,
    num_pieces: tl.int32,
    tile: tl.constexpr,
    values: tl.tensor,
    diagonal: tl.tensor,
    x: tl.tensor,
    scale: tl.float64,
    shift: tl.float64,
    shifted: tl.constexpr,
    first: tl.tensor,
    second: tl.tensor,
    first_factor: tl.float64,
    second_factor: tl.float64,
    bias: tl.tensor,
    period: tl.constexpr,
    function: tl.constexpr,
    seed: tl.tensor,
    threshold: tl.int64,
    gain: tl.float64,
    partial: tl.tensor,
    out: tl.tensor,
) -> None:
    """Each row's weighted sum of neighbours, held in registers through the epilogue and stored once."""
    tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)
    y, done, most = filled(0, partial, tile), 0, tl.max(tasks.length)
    while done < most:
        entry, column, live = entries_from(done, columns, tasks, tile)
        messages = read_head(values, entry, live, tasks, tile) * read(x, column, live, tasks, tile)
        y += tl.sum(messages, 1, keep_dims=True)
        done += tile.step
    y = with_pieces(y, partial, tasks, tile)

    node, is_owner = tasks.node, tasks.is_owner
    if diagonal is not None:
        y += tl.load(diagonal + node, is_owner, 0) * read(x, node, is_owner, tasks, tile)
    y = scaled(y, scale)
    if shifted:
        y += scaled(read(x, node, is_owner, tasks, tile), shift)
    if first is not None:
        y += scaled(read(first, node, is_owner, tasks, tile), first_factor)
    if second is not None:
        y += scaled(read(second, node, is_owner, tasks, tile), second_factor)
    y = finished(y, index_of(node, tasks, tile), bias, period, function, seed, threshold, gain)
    write(out, node, y, is_owner, tasks, tile)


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
    out = x.new_empty((csr[2].shape[0], *x.shape[1:]))
    tile = tile_for(math.prod(values.shape[1:]), math.prod(x.shape[values.dim() :]))
    terms = scale, shift, bool(shift), *(*addends, None, None)[:2], *(*factors, 0.0, 0.0)[:2]
    epilogue = epilogue_arguments(bias, function, dropout, seed)
    run_on_rows(_spmm, csr, tile, values, diagonal, x, *terms, *epilogue, piece_buffer(csr, out), out)
    return out


@triton.jit
def _reduced(y: tl.tensor, found: tl.tensor, live: tl.tensor, maximum: tl.constexpr) -> tl.tensor:
    if maximum:
        y = tl.maximum(y, largest(found, live), propagate_nan=tl.PropagateNan.ALL)
    else:
        y += tl.sum(found, 1, keep_dims=True)
    return y


@kernel
def _reduce_entries(
    offsets: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.int32,
    num_pieces: tl.int32,
    tile: tl.constexpr,
    values: tl.tensor,
    permuted: tl.constexpr,
    maximum: tl.constexpr,
    partial: tl.tensor,
    out: tl.tensor,
) -> None:
    """Each row's sum or maximum of per-entry values. If `permuted`, the columns say where those are."""
    tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)
    y, done, most = filled(float("-inf") if maximum else 0.0, partial, tile), 0, tl.max(tasks.length)
    while done < most:
        entry, origin, live = entries_from(done, columns, tasks, tile)
        y = _reduced(y, read(values, origin if permuted else entry, live, tasks, tile), live, maximum)
        done += tile.step

    write(partial, tasks.piece, y, tasks.is_piece, tasks, tile)
    done, most = 0, tl.max(tasks.pieces)
    while done < most:
        piece, live = pieces_from(done, tasks, tile)
        y = _reduced(y, read(partial, piece, live, tasks, tile), live, maximum)
        done += tile.step
    write(out, tasks.node, y, tasks.is_owner, tasks, tile)


def reduce_entries(csr: Sequence[Tensor], values: Tensor, origin: Tensor | None, maximum: bool) -> Tensor:
    offsets, columns, rows = csr
    out = values.new_empty((rows.shape[0], *values.shape[1:]))
    tile = tile_for(1, math.prod(values.shape[1:]))
    csr = offsets, columns if origin is None else origin, rows
    run_on_rows(_reduce_entries, csr, tile, values, origin is not None, maximum, piece_buffer(csr, out), out)
    return out
