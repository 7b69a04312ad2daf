"""The elementwise maximum over a row's neighbours."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from lapwave.kernels.gpu.launch import kernel
from lapwave.kernels.gpu.rows import (
    entries_from,
    filled,
    piece_buffer,
    pieces_from,
    read,
    run_on_rows,
    take_tasks,
    tile_for,
    with_pieces,
    write,
)

# It follows every entry, since a pattern has at most 2³¹ − 1 of them.
_NO_ENTRY = tl.constexpr(2**31 - 1)


@triton.jit
def largest(x: tl.tensor, live: tl.tensor) -> tl.tensor:
    """The maximum over a step's live entries. It is NaN if any is, which `tl.max` alone would skip."""
    nans = tl.sum(tl.where(live & (x != x), x, 0), 1, keep_dims=True)
    return tl.max(tl.where(live & (x == x), x, float("-inf")), 1, keep_dims=True) + nans


@triton.jit
def _contest(best: tl.tensor, winner: tl.tensor, messages: tl.tensor, entry: tl.tensor, live: tl.tensor) -> tl.tuple:
    """The maximum and its entry after one more step. Entries come in order, so a tie keeps the earlier."""
    top = largest(messages, live)
    wins = live & ((messages == top) | (messages != messages))
    first = tl.min(tl.where(wins, entry, _NO_ENTRY), 1, keep_dims=True)
    better = (winner == _NO_ENTRY) | (top > best) | ((top != top) & (best == best))
    return tl.where(better, top, best), tl.where(better, first, winner)


@kernel
def _row_max(
    offsets: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.int32,
    num_pieces: tl.int32,
    tile: tl.constexpr,
    values: tl.tensor,
    x: tl.tensor,
    partial: tl.tensor,
    partial_winners: tl.tensor,
    out: tl.tensor,
    winners: tl.tensor,
) -> None:
    """The running maximum and the entry that holds it, both in registers."""
    tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)
    best, winner = filled(0, partial, tile), filled(_NO_ENTRY, partial_winners, tile)
    done, most = 0, tl.max(tasks.length)
    while done < most:
        entry, column, live = entries_from(done, columns, tasks, tile)
        weight = tl.load(values + entry, live, 0)
        messages = weight * read(x, column, live, tasks, tile)
        best, winner = _contest(best, winner, messages, entry.to(tl.int32), weight != 0)
        done += tile.step

    write(partial, tasks.piece, best, tasks.is_piece, tasks, tile)
    write(partial_winners, tasks.piece, winner, tasks.is_piece, tasks, tile)
    done, most = 0, tl.max(tasks.pieces)
    while done < most:
        piece, live = pieces_from(done, tasks, tile)
        messages, entries = read(partial, piece, live, tasks, tile), read(partial_winners, piece, live, tasks, tile)
        best, winner = _contest(best, winner, messages, entries, live & (entries != _NO_ENTRY))
        done += tile.step

    found = winner != _NO_ENTRY
    write(out, tasks.node, tl.where(found, best, 0), tasks.is_owner, tasks, tile)
    if winners is not None:
        write(winners, tasks.node, tl.load(columns + winner, found, -1), tasks.is_owner, tasks, tile)


def row_max(csr: Sequence[Tensor], values: Tensor, x: Tensor, record: bool) -> tuple[Tensor, Tensor]:
    count, trailing = csr[2].shape[0], x.shape[1:]
    out, winners = x.new_empty((count, *trailing)), x.new_empty((count if record else 0, *trailing), dtype=torch.int32)
    partial = piece_buffer(csr, out)
    results = partial, torch.empty_like(partial, dtype=torch.int32), out, winners if record else None
    run_on_rows(_row_max, csr, tile_for(1, math.prod(trailing)), values, x, *results)
    return out, winners


@kernel
def _row_max_backward(
    offsets: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.int32,
    num_pieces: tl.int32,
    tile: tl.constexpr,
    values: tl.tensor,
    grad: tl.tensor,
    winners: tl.tensor,
    partial: tl.tensor,
    out: tl.tensor,
) -> None:
    """Each sender collects the gradient where it won, so no two programs write to one row."""
    tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)
    y, done, most = filled(0, partial, tile), 0, tl.max(tasks.length)
    while done < most:
        entry, receiver, live = entries_from(done, columns, tasks, tile)
        won = read(winners, receiver, live, tasks, tile) == tasks.node.to(tl.int32)
        shares = tl.load(values + entry, live, 0) * read(grad, receiver, live, tasks, tile)
        y += tl.sum(tl.where(won, shares, 0), 1, keep_dims=True)
        done += tile.step
    write(out, tasks.node, with_pieces(y, partial, tasks, tile), tasks.is_owner, tasks, tile)


def row_max_backward(transposed: Sequence[Tensor], values: Tensor, grad: Tensor, winners: Tensor) -> Tensor:
    out = grad.new_empty((transposed[2].shape[0], *grad.shape[1:]))
    tile = tile_for(1, math.prod(grad.shape[1:]))
    run_on_rows(_row_max_backward, transposed, tile, values, grad, winners, piece_buffer(transposed, out), out)
    return out
