"""Attention over a row's neighbours, with nothing stored for each edge and feature.

These kernels are compiled for a number of heads and a head's width. A group of heads that fills the
registers is one step, with its scores side by side in one short vector. `(nodes, heads, ...)` is passed as
a matrix with a row for each node and group. A row's own loop is one more entry after its last.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty, like, view, views
from lapwave.kernels.cpu.epilogue import (
    Dropout,
    Epilogue,
    drop,
    finish,
    pack_dropout,
    pack_epilogue,
    scramble,
)
from lapwave.kernels.cpu.lanes import Lanes, exp, fill, where
from lapwave.kernels.cpu.launch import inline, kernel, rows_of
from lapwave.kernels.cpu.products import reduce_entries
from lapwave.kernels.cpu.rows import (
    Csr,
    at,
    by_head,
    entry_ahead,
    own_weight,
    prefetch_entries,
    row_ahead,
    sparse_parts,
)
from lapwave.kernels.cpu.shuffles import fold, spread
from lapwave.kernels.cpu.tiles import (
    expect,
    heads_together,
    load,
    prefetch_far,
    prefetch_neighbor,
    store,
    whole_row,
    write,
)

Scoring = tuple[Array, int, Array, Array, Array, float]


@functools.cache
def head_groups(dtype: np.dtype[Any], heads: int, width: int) -> tuple[int, Lanes, Lanes]:
    """The number of groups, and the types of one group's features and scores."""
    together = heads_together(dtype, heads, width)
    return heads // together, whole_row(dtype, together * width), whole_row(dtype, together)


def _scoring(
    diagonal: Tensor, groups: int, receiving: Tensor, sending: Tensor, statistics: Array, slope: float
) -> Scoring:
    """All that decides a pair's attention, apart from its weight."""
    scores = by_head(view(receiving), groups), by_head(view(sending), groups)
    return view(diagonal), groups, *scores, by_head(statistics, 2 * groups), slope


@inline
def leaky(z: Any, slope: float) -> Any:
    return where(z > 0, z, z * slope)


@inline
def _entry(entry: int, last: int, node: int, columns: Array, values: Array, loop: Any) -> tuple[int, Any]:
    """The node at the other end of an entry, and its weight."""
    if entry < last:
        return at(columns, entry), at(values, entry)
    return node, loop


@kernel
def _attend(tile: Lanes, scores: Lanes) -> Callable[..., None]:
    """A pass over the row's scores finds the softmax's offset; a second weighs and sums the messages."""
    together = scores.whole

    def body(
        part: int,
        parts: int,
        csr: Csr,
        values: Array,
        scoring: Scoring,
        x: Array,
        dropout: Dropout,
        epilogue: Epilogue,
        out: Array,
    ) -> None:
        offsets, columns, rows = csr
        diagonal, groups, receiving, sending, statistics, slope = scoring
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            node, first, last = at(rows, stored), at(offsets, stored), at(offsets, stored + 1)
            mask, loop = scramble(node, dropout), own_weight(diagonal, rows, stored)
            for group in range(groups):
                row, coming = node * groups + group, row_ahead(rows, stored) * groups + group
                expect(tile, out, coming, 0)
                prefetch_far(tile, x, coming, 0)
                prefetch_far(scores, receiving, coming, 0)
                prefetch_far(scores, sending, coming, 0)
                prefetch_far(scores, statistics, 2 * row_ahead(rows, stored) * groups + group, 0)
                own, top = load(scores, receiving, row, 0), fill(scores, -np.inf)
                for entry in range(first, last + 1):
                    sender, weight = _entry(entry, last, node, columns, values, loop)
                    logit = leaky(own + load(scores, sending, sender * groups + group, 0), slope)
                    if weight > 0:
                        top = where(logit > top, logit, top)
                top = where(top > -np.inf, top, 0)
                y, total = fill(tile, 0), fill(scores, 0)
                for entry in range(first, last + 1):
                    if entry < last:
                        prefetch_entries(columns, values, entry, 1)
                        prefetch_neighbor(tile, x, entry_ahead(columns, entry) * groups + group, 0)
                        prefetch_neighbor(scores, sending, entry_ahead(columns, entry) * groups + group, 0)
                    sender, weight = _entry(entry, last, node, columns, values, loop)
                    other = sender * groups + group
                    share = weight * exp(leaky(own + load(scores, sending, other, 0), slope) - top)
                    total += share
                    y += spread(tile, drop(share, mask + other * together, dropout)) * load(tile, x, other, 0)
                inverse = where(total != 0, 1 / total, 0)
                store(statistics, 2 * node * groups + group, 0, top)
                store(statistics, (2 * node + 1) * groups + group, 0, inverse)
                write(out, row, 0, finish(tile, y * spread(tile, inverse), group, 0, row * x.shape[1], epilogue))

    return body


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
    structure, messages = views(csr), view(x)
    count, (heads, width) = len(structure[2]), x.shape[1:]
    groups, tile, scores = head_groups(messages.dtype, heads, width)
    result, out = empty((count, heads, width), messages.dtype)
    statistics, per_row = empty((count, 2, heads), messages.dtype)
    messages, out = by_head(messages, groups), by_head(out, groups)
    _attend(tile, scores)(
        sparse_parts(structure, messages, groups),
        structure,
        view(values),
        _scoring(diagonal, groups, receiver_scores, sender_scores, per_row, slope),
        messages,
        pack_dropout(attention_dropout, attention_seed),
        pack_epilogue(out, groups, bias, function, dropout, seed),
        out,
    )
    return like(x, result), statistics


@inline
def _attention(scores: Any, statistics: Array, row: int, groups: int, z: Any, weight: Any, slope: float) -> Any:
    """A pair's attention, made again from its summed score and the statistics that start at `row`."""
    top, inverse = load(scores, statistics, row, 0), load(scores, statistics, row + groups, 0)
    return weight * exp(leaky(z, slope) - top) * inverse


@kernel
def _pull_messages(tile: Lanes, scores: Lanes) -> Callable[..., None]:
    """By sender. One read of a receiver's gradient gives both the message's gradient and the entry's pull,
    dropout(α) ⟨gradient, message⟩, which is stored in the receivers' order with the loops last.
    """
    together = scores.whole

    def body(
        part: int,
        parts: int,
        csr: Csr,
        values: Array,
        scoring: Scoring,
        origin: Array,
        x: Array,
        grad: Array,
        dropout: Dropout,
        pulls: Array,
        d_x: Array,
    ) -> None:
        offsets, columns, rows = csr
        diagonal, groups, receiving, sending, statistics, slope = scoring
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            node, first, last = at(rows, stored), at(offsets, stored), at(offsets, stored + 1)
            loop = own_weight(diagonal, rows, stored) if node < len(diagonal) else values.dtype.type(0)
            for group in range(groups):
                row, coming = node * groups + group, row_ahead(rows, stored) * groups + group
                expect(tile, d_x, coming, 0)
                prefetch_far(scores, sending, coming, 0)
                prefetch_far(scores, receiving, coming, 0)
                prefetch_far(scores, statistics, 2 * row_ahead(rows, stored) * groups + group, 0)
                prefetch_far(scores, pulls, len(columns) * groups + coming, 0)
                prefetch_far(tile, x, coming, 0)
                prefetch_far(tile, grad, coming, 0)
                own, message, y = load(scores, sending, row, 0), load(tile, x, row, 0), fill(tile, 0)
                for entry in range(first, last + (node < len(diagonal))):
                    if entry < last:
                        ahead = entry_ahead(columns, entry)
                        prefetch_entries(columns, values, entry, 1)
                        prefetch_neighbor(tile, grad, ahead * groups + group, 0)
                        prefetch_neighbor(scores, receiving, ahead * groups + group, 0)
                        prefetch_neighbor(scores, statistics, 2 * ahead * groups + group, 0)
                        prefetch_neighbor(scores, pulls, entry_ahead(origin, entry) * groups + group, 0)
                    receiver, weight = _entry(entry, last, node, columns, values, loop)
                    z = own + load(scores, receiving, receiver * groups + group, 0)
                    alpha = _attention(scores, statistics, 2 * receiver * groups + group, groups, z, weight, slope)
                    kept = drop(alpha, scramble(receiver, dropout) + row * together, dropout)
                    incoming = load(tile, grad, receiver * groups + group, 0)
                    y += spread(tile, kept) * incoming
                    place = at(origin, entry) if entry < last else len(columns) + node
                    store(pulls, place * groups + group, 0, kept * fold(scores, incoming * message))
                write(d_x, row, 0, y)

    return body


@kernel
def _pull_scores(scores: Lanes) -> Callable[..., None]:
    """By receiver. The softmax's gradient, pull − α Σ pull, through the leaky ReLU; it replaces the pulls."""

    def body(part: int, parts: int, csr: Csr, values: Array, scoring: Scoring, pulls: Array, out: Array) -> None:
        offsets, columns, rows = csr
        diagonal, groups, receiving, sending, statistics, slope = scoring
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            node, first, last = at(rows, stored), at(offsets, stored), at(offsets, stored + 1)
            loop = own_weight(diagonal, rows, stored)
            for group in range(groups):
                coming = row_ahead(rows, stored)
                prefetch_far(scores, sending, coming * groups + group, 0)
                prefetch_far(scores, out, coming * groups + group, 0)
                prefetch_far(scores, pulls, (len(columns) + coming) * groups + group, 0)
                prefetch_far(scores, receiving, coming * groups + group, 0)
                prefetch_far(scores, statistics, 2 * coming * groups + group, 0)
                total = load(scores, pulls, (len(columns) + node) * groups + group, 0)
                for entry in range(first, last):
                    prefetch_neighbor(scores, sending, entry_ahead(columns, entry) * groups + group, 0)
                    total += load(scores, pulls, entry * groups + group, 0)
                own, y = load(scores, receiving, node * groups + group, 0), fill(scores, 0)
                for entry in range(first, last + 1):
                    sender, weight = _entry(entry, last, node, columns, values, loop)
                    z = own + load(scores, sending, sender * groups + group, 0)
                    alpha = _attention(scores, statistics, 2 * node * groups + group, groups, z, weight, slope)
                    place = (entry if entry < last else len(columns) + node) * groups + group
                    d_logit = load(scores, pulls, place, 0) - alpha * total
                    d_score = where(z > 0, d_logit, d_logit * slope)
                    store(pulls, place, 0, d_score)
                    y += d_score
                store(out, node * groups + group, 0, y)

    return body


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
    by_receiver, by_sender, messages = views(csr), views(transposed), view(x)
    entries, count, (heads, width) = len(origin), len(diagonal), x.shape[1:]
    groups, tile, scores = head_groups(messages.dtype, heads, width)
    scoring = _scoring(diagonal, groups, receiver_scores, sender_scores, view(statistics), slope)
    d_scores, pulls = empty((entries + count, heads), messages.dtype)
    d_x, d_messages = empty(x.shape, messages.dtype)
    d_receivers, d_receiving = empty((count, heads), messages.dtype)
    messages, pulls = by_head(messages, groups), by_head(pulls, groups)
    _pull_messages(tile, scores)(
        sparse_parts(by_sender, messages, groups),
        by_sender,
        view(transposed_values),
        scoring,
        view(origin),
        messages,
        by_head(view(grad), groups),
        pack_dropout(attention_dropout, attention_seed),
        pulls,
        by_head(d_messages, groups),
    )
    parts = sparse_parts(by_receiver, pulls, groups)
    _pull_scores(scores)(parts, by_receiver, view(values), scoring, pulls, by_head(d_receiving, groups))
    d_senders = reduce_entries(transposed, d_scores, origin, False)
    d_senders[:count] += d_scores[entries:]
    return d_receivers, d_senders, like(x, d_x)
