"""GAT's two scores for each node and head, and their gradients, each in one pass over the messages."""

from collections.abc import Callable

import torch
from torch import Tensor

from lapwave.kernels.cpu.attention import head_groups
from lapwave.kernels.cpu.buffers import Array, add_up, empty, like, view, zeros
from lapwave.kernels.cpu.lanes import Lanes
from lapwave.kernels.cpu.launch import kernel, parts_for, share_of
from lapwave.kernels.cpu.rows import by_head
from lapwave.kernels.cpu.shuffles import fold, spread
from lapwave.kernels.cpu.tiles import load, store, write


@kernel
def _head_scores(tile: Lanes, scores: Lanes) -> Callable[..., None]:
    """A group's heads are summed together."""

    def body(part: int, parts: int, x: Array, a: Array, b: Array, by_a: Array, by_b: Array) -> None:
        start, stop = share_of(part, parts, len(x) // len(a))
        for node in range(start, stop):
            for group in range(len(a)):
                row = node * len(a) + group
                y = load(tile, x, row, 0)
                store(by_a, row, 0, fold(scores, y * load(tile, a, group, 0)))
                store(by_b, row, 0, fold(scores, y * load(tile, b, group, 0)))

    return body


def head_scores(x: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    messages = view(x)
    groups, tile, scores = head_groups(messages.dtype, *messages.shape[1:])
    (first, by_a), (second, by_b) = empty(messages.shape[:2], messages.dtype), empty(messages.shape[:2], messages.dtype)
    vectors = view(a).reshape(groups, -1), view(b).reshape(groups, -1)
    outputs = by_head(by_a, groups), by_head(by_b, groups)
    _head_scores(tile, scores)(parts_for(messages.nbytes), by_head(messages, groups), *vectors, *outputs)
    return first, second


@kernel
def _head_scores_backward(tile: Lanes, scores: Lanes) -> Callable[..., None]:
    """Each part has its own sums for the two vectors' gradients."""

    def body(
        part: int, parts: int, x: Array, a: Array, b: Array, grads: tuple[Array, Array, Array], sums: Array, out: Array
    ) -> None:
        (grad_a, grad_b, addend), d_a, d_b = grads, sums[part, 0], sums[part, 1]
        start, stop = share_of(part, parts, len(x) // len(a))
        for node in range(start, stop):
            for group in range(len(a)):
                row = node * len(a) + group
                by_a, by_b = spread(tile, load(scores, grad_a, row, 0)), spread(tile, load(scores, grad_b, row, 0))
                y = load(tile, x, row, 0)
                store(d_a, group, 0, load(tile, d_a, group, 0) + by_a * y)
                store(d_b, group, 0, load(tile, d_b, group, 0) + by_b * y)
                y = load(tile, addend, row, 0) + by_a * load(tile, a, group, 0) + by_b * load(tile, b, group, 0)
                write(out, row, 0, y)

    return body


def head_scores_backward(
    x: Tensor, a: Tensor, b: Tensor, grad_a: Tensor, grad_b: Tensor, addend: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    messages = view(x)
    groups, tile, scores = head_groups(messages.dtype, *messages.shape[1:])
    result, out = empty(messages.shape, messages.dtype)
    messages, parts = by_head(messages, groups), parts_for(messages.nbytes // 8)
    sums = zeros((parts, 2, groups, messages.shape[1]), messages.dtype)
    vectors = view(a).reshape(groups, -1), view(b).reshape(groups, -1)
    grads = tuple(by_head(view(grad), groups) for grad in (grad_a, grad_b, addend))
    _head_scores_backward(tile, scores)(parts, messages, *vectors, grads, sums, by_head(out, groups))
    d_a, d_b = (torch.from_numpy(add_up(sums[:, i]).reshape(a.shape)) for i in range(2))
    return like(x, result), d_a, d_b
