"""Drawing entries from some rows of a matrix, renumbering their columns, and fetching those nodes' features.

Each reads its input where it lies, which may be a file, and takes time in proportion to its output.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty
from lapwave.kernels.cpu.launch import inline, kernel, parts_for, rows_of, serial, share_of
from lapwave.kernels.cpu.rows import at
from lapwave.kernels.cpu.tiles import load, prefetch, ragged_tile, store, whole_row

_I4, _I8, _F4, _F8 = (np.dtype(code) for code in ("i4", "i8", "f4", "f8"))
_ELEMENT, _LINE = whole_row(_F4, 1), ragged_tile(_F4, 16)
# Every read here is scattered, and so costs a cache line.
_LINE_BYTES = 64
_ENTRIES_AHEAD = 32
_ROWS_AHEAD = 8
_STEP, _FIRST_MIX, _SECOND_MIX = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@inline
def _draw(key: Any, index: int) -> Any:
    """Number `index` of SplitMix64's stream `key` (Steele et al. 2014). It needs no state, so threads share none."""
    z = np.uint64(key) + np.uint64(index + 1) * _STEP
    z = (z ^ (z >> np.uint64(30))) * _FIRST_MIX
    z = (z ^ (z >> np.uint64(27))) * _SECOND_MIX
    return z ^ (z >> np.uint64(31))


@inline
def _fraction(key: Any, index: int) -> float:
    return np.int64(_draw(key, index) >> np.uint64(11)) * 2.0**-53


@inline
def _choose_few(key: Any, first: int, length: int, chosen: Array) -> None:
    """Floyd's method: one draw for each choice, and a search of those made."""
    for i in range(len(chosen)):
        last = length - len(chosen) + i
        entry, taken = first + int(_fraction(key, i) * (last + 1)), False
        for j in range(i):
            taken |= chosen[j] == entry
        chosen[i] = first + last if taken else entry


@inline
def _choose_many(key: Any, first: int, length: int, chosen: Array) -> None:
    """Selection sampling: one draw for each entry, and no search."""
    count = i = 0
    while count < len(chosen):
        chosen[count] = first + i
        count += int(_fraction(key, i) * (length - i)) < len(chosen) - count
        i += 1


@inline
def _threshold(weights: Array, count: int) -> float:
    """The τ at which the chances min(1, w / τ) add up to `count`, or 0 if no more weights than that are positive."""
    threshold, certain = np.inf, -1
    while True:
        heavy, rest = 0, 0.0
        for weight in weights:
            heavy += weight > threshold
            rest += 0.0 if weight > threshold else weight
        if heavy <= certain or heavy >= count:
            return threshold
        threshold, certain = rest / (count - heavy), heavy


@inline
def _choose_by_weight(key: Any, first: int, weights: Array, chosen: Array, factors: Array) -> None:
    """Systematic sampling (Madow 1949): lay the chances end to end, and step through by 1 from a random start."""
    threshold, gap, count = _threshold(weights, len(chosen)), _fraction(key, 0), 0
    for i in range(len(weights)):
        chance = min(1.0, weights[i] / threshold) if weights[i] > 0 else 0.0
        gap -= chance
        # The last entries fill any places that are left for want of positive weights.
        if count < len(chosen) and (gap < 0 or len(weights) - i == len(chosen) - count):
            chosen[count], factors[count] = first + i, 1 / chance if gap < 0 else 1.0
            gap, count = gap + (gap < 0), count + 1


@serial
def _locate(offsets: Array, places: Array, rows: Array, most: int, spans: Array, starts: Array) -> None:
    """Each row's first entry and length, and where its share of the sample starts."""
    for i in range(len(rows)):
        spans[i, 0] = at(places, rows[i])
    total = starts[0] = 0
    for i in range(len(rows)):
        prefetch(_ELEMENT, offsets, 0, spans[min(i + _ENTRIES_AHEAD, len(rows) - 1), 0])
        first, last = at(offsets, spans[i, 0]), at(offsets, spans[i, 0] + 1)
        total += min(last - first, most)
        spans[i, 0], spans[i, 1], starts[i + 1] = first, last - first, total


@kernel
def _sample(weight_type: np.dtype[Any] | None, entry_type: np.dtype[Any]) -> Callable[..., None]:
    """All of a part's entries are chosen before any is read, so that the reads can be prefetched."""
    weighted = weight_type is not None

    def body(
        part: int,
        parts: int,
        columns: Array,
        weights: Array,
        rows: Array,
        spans: Array,
        key: Any,
        starts: Array,
        entries: Array,
        factors: Array,
        senders: Array,
    ) -> None:
        start, stop = rows_of(part, parts, starts)
        for row in range(start, stop):
            first, length, stream = spans[row, 0], spans[row, 1], _draw(key, rows[row])
            chosen, scales = entries[starts[row] : starts[row + 1]], factors[starts[row] : starts[row + 1]]
            count = len(chosen)
            for i in range(count):
                chosen[i], scales[i] = first + i, length / count
            if count in (0, length):
                continue
            if weighted:
                _choose_by_weight(stream, first, weights[first : first + length], chosen, scales)
            elif count * count < 32 * length:
                _choose_few(stream, first, length, chosen)
            else:
                _choose_many(stream, first, length, chosen)
        for place in range(starts[start], starts[stop]):
            prefetch(_ELEMENT, columns, 0, at(entries, min(place + _ENTRIES_AHEAD, starts[stop] - 1)))
            senders[np.uint64(place)] = at(columns, at(entries, place))

    return body


def sample_rows(
    csr: Sequence[Tensor], places: Tensor, rows: Tensor, most: int, weights: Tensor | None = None, key: int = 0
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Up to `most` distinct entries from each of the int32 `rows`, of which row i is stored at `places[i]`.

    Entries have equal chances, or chances in proportion to `weights`. A row's draw depends only on the row and
    on `key`. Gives the sample's offsets and columns, each entry's position in the matrix, and 1 / its chance.
    The positions are int64 if the matrix needs that.
    """
    spans, (offsets, starts) = empty((len(rows), 2), _I8)[1], empty((len(rows) + 1,), _I8)
    _locate(csr[0].numpy(), places.numpy(), rows.numpy(), most, spans, starts)
    size = int(starts[-1])
    entry_type = _I4 if len(csr[1]) < 2**31 else _I8
    columns, entries, factors = (empty((size,), dtype)[0] for dtype in (_I4, entry_type, _F8))
    chances = np.empty(0) if weights is None else weights.numpy(force=True)
    _sample(None if weights is None else chances.dtype, entry_type)(
        parts_for(size * _LINE_BYTES),
        csr[1].numpy(),
        chances,
        rows.numpy(),
        spans,
        np.uint64(key),
        starts,
        entries.numpy(),
        factors.numpy(),
        columns.numpy(),
    )
    return offsets, columns, entries, factors


@serial
def _renumber(rows: Array, columns: Array, numbers: Array, nodes: Array) -> int:
    """Only the places of `numbers` that will be read are cleared, and no branch waits for one to be read."""
    for i in range(len(columns)):
        prefetch(_ELEMENT, numbers, 0, at(columns, min(i + _ENTRIES_AHEAD, len(columns) - 1)))
        numbers[np.uint32(columns[i])] = -1
    count = len(rows)
    for i in range(count):
        numbers[np.uint32(rows[i])], nodes[i] = i, rows[i]
    for i in range(len(columns)):
        prefetch(_ELEMENT, numbers, 0, at(columns, min(i + _ENTRIES_AHEAD, len(columns) - 1)))
        node = np.uint32(columns[i])
        new = numbers[node] >> 31  # All ones, or all zeros.
        numbers[node] = columns[i] = numbers[node] + (new & (count + 1))
        nodes[np.uint64(count)] = node
        count -= new
    return count


def renumber(rows: Tensor, columns: Tensor, num_nodes: int) -> Tensor:
    """The distinct `rows`, then the other nodes in `columns` as they first appear. `columns` become places in it."""
    nodes, listed = empty((min(len(rows) + len(columns), num_nodes) + 1,), _I4)
    return nodes[: _renumber(rows.numpy(), columns.numpy(), empty((num_nodes,), _I4)[1], listed)]


@kernel
def _gather() -> Callable[..., None]:
    """Rows are scattered, so each line is asked for several rows before it is copied."""
    step = _LINE.count

    def body(part: int, parts: int, x: Array, rows: Array, out: Array) -> None:
        start, stop = share_of(part, parts, len(rows))
        for i in range(start, stop):
            row, coming = at(rows, i), at(rows, min(i + _ROWS_AHEAD, stop - 1))
            for column in range(0, x.shape[1], step):
                prefetch(_LINE, x, coming, column)
                store(out, i, column, load(_LINE, x, row, column))

    return body


def gather(x: Array, rows: Tensor) -> Tensor:
    """`x[rows]` for a C-ordered float32 matrix and int32 rows."""
    result, out = empty((len(rows), x.shape[1]), _F4)
    source = np.asarray(x).view()
    source.flags.writeable = False  # As a mapped file may be, and the kernel has one signature.
    _gather()(parts_for(out.nbytes), source, rows.numpy(), out)
    return result
