"""GATv2's scores, ⟨attention, leaky_relu(a[i] + b[j])⟩, without a vector for each edge."""

from collections.abc import Callable, Sequence

from torch import Tensor

from lapwave.kernels.cpu.attention import head_groups, leaky
from lapwave.kernels.cpu.buffers import Array, empty, view, views
from lapwave.kernels.cpu.lanes import Lanes, fill, where
from lapwave.kernels.cpu.launch import kernel, rows_of
from lapwave.kernels.cpu.rows import Csr, at, by_head, entry_ahead, row_ahead, sparse_parts
from lapwave.kernels.cpu.shuffles import fold, spread
from lapwave.kernels.cpu.tiles import expect, load, prefetch_far, store, write


@kernel
def _pair_scores(tile: Lanes, scores: Lanes) -> Callable[..., None]:
    """The row's side and the attention vector stay in registers; a group's heads are summed together."""

    def body(part: int, parts: int, csr: Csr, a: Array, b: Array, attention: Array, slope: float, out: Array) -> None:
        offsets, columns, rows = csr
        groups = len(attention)
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            for group in range(groups):
                prefetch_far(tile, a, row_ahead(rows, stored) * groups + group, 0)
                own, weights = load(tile, a, at(rows, stored) * groups + group, 0), load(tile, attention, group, 0)
                for entry in range(at(offsets, stored), at(offsets, stored + 1)):
                    prefetch_far(tile, b, entry_ahead(columns, entry) * groups + group, 0)
                    z = own + load(tile, b, at(columns, entry) * groups + group, 0)
                    store(out, entry * groups + group, 0, fold(scores, leaky(z, slope) * weights))

    return body


def pair_scores(csr: Sequence[Tensor], a: Tensor, b: Tensor, attention: Tensor, slope: float) -> Tensor:
    structure, vectors = views(csr), view(attention)
    groups, tile, scores = head_groups(vectors.dtype, *vectors.shape)
    result, out = empty((len(structure[1]), len(vectors)), vectors.dtype)
    left, right = by_head(view(a), groups), by_head(view(b), groups)
    parts = sparse_parts(structure, left, groups)
    _pair_scores(tile, scores)(parts, structure, left, right, vectors.reshape(groups, -1), slope, by_head(out, groups))
    return result


@kernel
def _pair_scores_backward(tile: Lanes, scores: Lanes) -> Callable[..., None]:
    """Each entry's gradient, times the leaky ReLU's slope at the sum that is made again in registers."""

    def body(
        part: int, parts: int, csr: Csr, groups: int, grad: Array, a: Array, b: Array, slope: float, out: Array
    ) -> None:
        offsets, columns, rows = csr
        start, stop = rows_of(part, parts, offsets)
        for stored in range(start, stop):
            for group in range(groups):
                row, coming = at(rows, stored) * groups + group, row_ahead(rows, stored) * groups + group
                prefetch_far(tile, a, coming, 0)
                expect(tile, out, coming, 0)
                own, y = load(tile, a, row, 0), fill(tile, 0)
                for entry in range(at(offsets, stored), at(offsets, stored + 1)):
                    prefetch_far(tile, b, entry_ahead(columns, entry) * groups + group, 0)
                    share = spread(tile, load(scores, grad, entry * groups + group, 0))
                    y += where(own + load(tile, b, at(columns, entry) * groups + group, 0) > 0, share, share * slope)
                write(out, row, 0, y)

    return body


def pair_scores_backward(csr: Sequence[Tensor], grad: Tensor, a: Tensor, b: Tensor, slope: float) -> Tensor:
    structure, incoming = views(csr), view(grad)
    groups, tile, scores = head_groups(incoming.dtype, *a.shape[1:])
    result, out = empty(a.shape, incoming.dtype)
    left, right, out = by_head(view(a), groups), by_head(view(b), groups), by_head(out, groups)
    run = _pair_scores_backward(tile, scores)
    run(sparse_parts(structure, left, groups), structure, groups, by_head(incoming, groups), left, right, slope, out)
    return result
