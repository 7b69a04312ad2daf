"""Attention over a row's neighbours, with nothing stored for each edge and feature.

A task takes the whole width of its head. A row's own loop is one more entry after its owner's last.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from lapwave.kernels.gpu.epilogue import (
    dropout_arguments,
    dropped,
    epilogue_arguments,
    finished,
    leaky,
    scrambled,
)
from lapwave.kernels.gpu.launch import kernel
from lapwave.kernels.gpu.products import reduce_entries
from lapwave.kernels.gpu.rows import (
    Tasks,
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
    write_head,
)


@triton.jit
def _neighbors_from(
    done: tl.tensor,
    columns: tl.tensor,
    values: tl.tensor,
    diagonal: tl.tensor,
    has_loop: tl.tensor,
    tasks: Tasks,
    tile: tl.constexpr,
) -> tl.tuple:
    """`entries_from` with the loop after the last entry; also the weights, and which one is the loop."""
    entry, column, stored = entries_from(done, columns, tasks, tile)
    is_loop = has_loop & (entry == tasks.start + tasks.length)
    live = stored | is_loop
    weight = tl.load(tl.where(is_loop, diagonal + tasks.node, values + entry), live, 0)
    return entry, tl.where(is_loop, tasks.node, column), live, weight, is_loop


@triton.jit
def _dropped_pairs(
    alpha: tl.tensor,
    receiver: tl.tensor,
    sender: tl.tensor,
    seed: tl.tensor,
    threshold: tl.tensor,
    gain: tl.tensor,
    tasks: Tasks,
    tile: tl.constexpr,
) -> tl.tensor:
    if seed is not None:
        pair = scrambled(receiver, seed) + (sender * tile.heads + tasks.head).to(tl.uint32)
        alpha = dropped(alpha, pair, seed, threshold, gain)
    return alpha


@triton.jit
def _decay(logit: tl.tensor, top: tl.tensor) -> tl.tensor:
    """exp(logit − top), at most 1: only a logit of weight 0 can lie above the top. NaN stays NaN."""
    return tl.exp(tl.where(logit >= top, 0, logit - top))


@triton.jit
def _absorb(
    top: tl.tensor,
    total: tl.tensor,
    y: tl.tensor,
    logit: tl.tensor,
    weight: tl.tensor,
    kept: tl.tensor,
    messages: tl.tensor,
) -> tl.tuple:
    """A step of the online softmax (Milakov and Gimelshein 2018): the sums so far shrink as the top rises."""
    new_top = tl.maximum(top, tl.max(tl.where(weight > 0, logit, float("-inf")), 1, keep_dims=True))
    shrink, decay = _decay(top, new_top), _decay(logit, new_top)
    total = total * shrink + tl.sum(weight * decay, 1, keep_dims=True)
    return new_top, total, y * shrink + tl.sum(kept * decay * messages, 1, keep_dims=True)


@kernel
def _attend(
    offsets: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.int32,
    num_pieces: tl.int32,
    tile: tl.constexpr,
    values: tl.tensor,
    diagonal: tl.tensor,
    receiving: tl.tensor,
    sending: tl.tensor,
    x: tl.tensor,
    slope: tl.float64,
    attention_seed: tl.tensor,
    attention_threshold: tl.int64,
    attention_gain: tl.float64,
    bias: tl.tensor,
    period: tl.constexpr,
    function: tl.constexpr,
    seed: tl.tensor,
    threshold: tl.int64,
    gain: tl.float64,
    partial: tl.tensor,
    partial_statistics: tl.tensor,
    out: tl.tensor,
    statistics: tl.tensor,
) -> None:
    """Softmax and weighted sum in one pass. A piece joins its row as an entry whose logit is its own top."""
    tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)
    node, is_owner = tasks.node, tasks.is_owner
    own = read_head(receiving, node, is_owner | tasks.is_piece, tasks, tile)
    top, total, y = tl.full(own.shape, float("-inf"), own.dtype), tl.zeros_like(own), filled(0, partial, tile)
    done, most = 0, tl.max(tasks.length + is_owner)
    while done < most:
        _, sender, live, weight, _ = _neighbors_from(done, columns, values, diagonal, is_owner, tasks, tile)
        score = own + read_head(sending, sender, live, tasks, tile)
        kept = _dropped_pairs(weight, node, sender, attention_seed, attention_threshold, attention_gain, tasks, tile)
        messages = read(x, sender, live, tasks, tile)
        top, total, y = _absorb(top, total, y, leaky(score, score, slope), weight, kept, messages)
        done += tile.step

    write(partial, tasks.piece, y, tasks.is_piece, tasks, tile)
    write_head(partial_statistics, 2 * tasks.piece, top, tasks.is_piece, tasks, tile)
    write_head(partial_statistics, 2 * tasks.piece + 1, total, tasks.is_piece, tasks, tile)
    done, most = 0, tl.max(tasks.pieces)
    while done < most:
        piece, live = pieces_from(done, tasks, tile)
        logit = read_head(partial_statistics, 2 * piece, live, tasks, tile)
        weight = read_head(partial_statistics, 2 * piece + 1, live, tasks, tile)
        top, total, y = _absorb(top, total, y, logit, weight, 1.0, read(partial, piece, live, tasks, tile))
        done += tile.step

    inverse = tl.where(total == 0, 0, 1 / total)
    write_head(statistics, 2 * node, tl.where(top == float("-inf"), 0, top), is_owner, tasks, tile)
    write_head(statistics, 2 * node + 1, inverse, is_owner, tasks, tile)
    y = finished(y * inverse, index_of(node, tasks, tile), bias, period, function, seed, threshold, gain)
    write(out, node, y, is_owner, tasks, tile)


def attend(
    csr: Sequence[Tensor],
    values: Tensor,
    diagonal: Tensor,
    receiver_scores: Tensor,
    sender_scores: Tensor,
    x: Tensor,
    slope: float,
    attention_dropout: float,
    attention_seed: Tensor | None,
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    count = csr[2].shape[0]
    heads, width = x.shape[1:]
    out, statistics = x.new_empty((count, heads, width)), receiver_scores.new_empty((count, 2, heads))
    run_on_rows(
        _attend,
        csr,
        tile_for(heads, width, width),
        *(values, diagonal, receiver_scores, sender_scores, x, slope),
        *dropout_arguments(attention_dropout, attention_seed),
        *epilogue_arguments(bias, function, dropout, seed),
        *(piece_buffer(csr, out), piece_buffer(csr, statistics), out, statistics),
    )
    return out, statistics


@triton.jit
def _attention(
    score: tl.tensor,
    weight: tl.tensor,
    receiver: tl.tensor,
    live: tl.tensor,
    statistics: tl.tensor,
    slope: tl.tensor,
    tasks: Tasks,
    tile: tl.constexpr,
) -> tl.tensor:
    """α, made again from the receiver's statistics."""
    top = read_head(statistics, 2 * receiver, live, tasks, tile)
    inverse = read_head(statistics, 2 * receiver + 1, live, tasks, tile)
    return weight * _decay(leaky(score, score, slope), top) * inverse


@kernel
def _pull_messages(
    offsets: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.int32,
    num_pieces: tl.int32,
    tile: tl.constexpr,
    values: tl.tensor,
    diagonal: tl.tensor,
    receiving: tl.tensor,
    sending: tl.tensor,
    statistics: tl.tensor,
    slope: tl.float64,
    pulls: tl.tensor,
    loop_pulls: tl.tensor,
    num_receivers: tl.int32,
    origin: tl.tensor,
    x: tl.tensor,
    grad: tl.tensor,
    seed: tl.tensor,
    threshold: tl.int64,
    gain: tl.float64,
    partial: tl.tensor,
    d_x: tl.tensor,
) -> None:
    """By sender: one read of each receiver's gradient gives both the gradient of the message and its pull,
    dropout(α) ⟨gradient, message⟩, which is stored in the receivers' order.
    """
    tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)
    node, busy = tasks.node, tasks.is_owner | tasks.is_piece
    has_loop = tasks.is_owner & (node < num_receivers)
    own, message = read_head(sending, node, busy, tasks, tile), read(x, node, busy, tasks, tile)
    y, done, most = filled(0, partial, tile), 0, tl.max(tasks.length + has_loop)
    while done < most:
        entry, receiver, live, weight, is_loop = _neighbors_from(done, columns, values, diagonal, has_loop, tasks, tile)
        score = read_head(receiving, receiver, live, tasks, tile) + own
        alpha = _attention(score, weight, receiver, live, statistics, slope, tasks, tile)
        kept = _dropped_pairs(alpha, receiver, node, seed, threshold, gain, tasks, tile)
        incoming = read(grad, receiver, live, tasks, tile)
        y += tl.sum(kept * incoming, 1, keep_dims=True)
        pull = kept * tl.sum(incoming * message, 2, keep_dims=True)
        place = tl.where(is_loop, node, tl.load(origin + entry, live & ~is_loop, 0))
        write_head(tl.where(is_loop, loop_pulls, pulls), place, pull, live, tasks, tile)
        done += tile.step
    write(d_x, node, with_pieces(y, partial, tasks, tile), tasks.is_owner, tasks, tile)


@kernel
def _pull_scores(
    offsets: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    num_rows: tl.int32,
    num_pieces: tl.int32,
    tile: tl.constexpr,
    values: tl.tensor,
    diagonal: tl.tensor,
    receiving: tl.tensor,
    sending: tl.tensor,
    statistics: tl.tensor,
    slope: tl.float64,
    pulls: tl.tensor,
    loop_pulls: tl.tensor,
    totals: tl.tensor,
    d_scores: tl.tensor,
    d_loops: tl.tensor,
    partial: tl.tensor,
    d_receiving: tl.tensor,
) -> None:
    """By receiver: the softmax's gradient, pull − α Σ pull, through the leaky ReLU, and its sum."""
    tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)
    node, is_owner, busy = tasks.node, tasks.is_owner, tasks.is_owner | tasks.is_piece
    own, total = read_head(receiving, node, busy, tasks, tile), read_head(totals, node, busy, tasks, tile)
    y, done, most = filled(0, partial, tile), 0, tl.max(tasks.length + is_owner)
    while done < most:
        entry, sender, live, weight, is_loop = _neighbors_from(done, columns, values, diagonal, is_owner, tasks, tile)
        score = own + read_head(sending, sender, live, tasks, tile)
        alpha = _attention(score, weight, node, busy, statistics, slope, tasks, tile)
        place = tl.where(is_loop, node, entry)
        pull = read_head(tl.where(is_loop, loop_pulls, pulls), place, live, tasks, tile)
        d_score = leaky(pull - alpha * total, score, slope)
        write_head(tl.where(is_loop, d_loops, d_scores), place, d_score, live, tasks, tile)
        y += tl.sum(d_score, 1, keep_dims=True)
        done += tile.step
    write(d_receiving, node, with_pieces(y, partial, tasks, tile), is_owner, tasks, tile)


def attend_backward(
    csr: Sequence[Tensor],
    transposed: Sequence[Tensor],
    origin: Tensor,
    values: Tensor,
    transposed_values: Tensor,
    diagonal: Tensor,
    receiver_scores: Tensor,
    sender_scores: Tensor,
    x: Tensor,
    statistics: Tensor,
    grad: Tensor,
    slope: float,
    attention_dropout: float,
    attention_seed: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    count, heads, width = grad.shape
    pulls, loop_pulls = (statistics.new_empty((size, heads)) for size in (origin.shape[0], count))
    shared = diagonal, receiver_scores, sender_scores, statistics, slope, pulls, loop_pulls

    d_x = x.new_empty(x.shape)
    run_on_rows(
        _pull_messages,
        transposed,
        tile_for(heads, width, width),
        *(transposed_values, *shared, count, origin, x, grad),
        *dropout_arguments(attention_dropout, attention_seed),
        *(piece_buffer(transposed, d_x), d_x),
    )

    totals = reduce_entries(csr, pulls, None, False).add_(loop_pulls)
    d_scores, d_loops, d_receiving = (torch.empty_like(part) for part in (pulls, loop_pulls, totals))
    results = d_scores, d_loops, piece_buffer(csr, d_receiving), d_receiving
    run_on_rows(_pull_scores, csr, tile_for(heads, 1), values, *shared, totals, *results)

    d_sending = reduce_entries(transposed, d_scores, origin, False)
    d_sending[:count] += d_loops
    return d_receiving, d_sending, d_x
