"""How every sparse kernel shares out rows, and splits the long ones.

A task is one row, one head and one block of that head's features. A program is a single warp that takes a
few tasks and walks their entries in steps, on tensors of `(tasks, entries of a step, features)`. Threads
lie along the features and then the tasks: a neighbour's row is one coalesced read, a step's reads are in
flight together, and their sum needs no exchange between threads.

The entry list is cut at every multiple of `PIECE`. A row of more than `PIECE` entries keeps only those before
its first cut, and each later cut starts a piece. A kernel is launched twice. The first launch has tasks for
each cut: they look up the row there, and if it is long they reduce their piece into a buffer. The second has
tasks for each row: they reduce their own entries and then their pieces, always in the same order. Grids
and buffers follow from the numbers of rows and entries alone, so nothing is planned or read back.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from lapwave.kernels.gpu.epilogue import widened
from lapwave.kernels.gpu.launch import launch, packed, sum_type

# These are reasoned from the hardware's limits, not tuned. A warp reads 128 float32 in one instruction.
PIECE = tl.constexpr(128)
_BLOCK = 128
_SUMS, _MOST_TASKS = 256, 8
_READS, _LONGEST_STEP = 1024, 16


class Tile(NamedTuple):
    """A signal's heads and their width, and how a program covers them. Kernels are compiled for each tile."""

    heads: int
    width: int
    block: int
    blocks: int
    tasks: int
    step: int


def tile_for(heads: int, width: int, block: int = _BLOCK) -> Tile:
    """The tile with at most `block` features to a task, rounded up to a power of two."""
    block = triton.next_power_of_2(max(min(width, block), 1))
    tasks = min(max(_SUMS // block, 1), _MOST_TASKS)
    step = min(max(_READS // (tasks * block), 1), _LONGEST_STEP)
    return Tile(heads, width, block, -(-width // block), tasks, step)


def _count_pieces(csr: Sequence[Tensor]) -> int:
    entries = csr[1].shape[0]
    return -(-entries // PIECE.value) if entries > PIECE.value else 0


def piece_buffer(csr: Sequence[Tensor], like: Tensor) -> Tensor:
    """Room for one row of `like` for each piece, in the type that sums are taken in."""
    return like.new_empty((_count_pieces(csr), *like.shape[1:]), dtype=sum_type(like))


def run_on_rows(function: Any, csr: Sequence[Tensor], tile: Tile, *arguments: Any, **options: Any) -> None:
    """Run a kernel of `(offsets, columns, rows, num_rows, num_pieces, tile, *arguments)`."""
    csr, arguments = packed(*csr), packed(*arguments)
    num_rows = csr[2].shape[0]
    warps = max(tile.block // (2 * _SUMS), 1)
    pieces = _count_pieces(csr)
    for items, num_pieces in (pieces, pieces), (num_rows, 0):
        programs = -(-items * tile.heads * tile.blocks // tile.tasks)
        launch(function, programs, *csr, num_rows, num_pieces, tile, *arguments, num_warps=warps, **options)


class Tasks(NamedTuple):
    """A program's work. Fields are `(tasks, 1, 1)`, and `feature` is `(tasks, 1, block)`."""

    node: tl.tensor
    head: tl.tensor
    feature: tl.tensor
    # The first entry, and how many to walk.
    start: tl.tensor
    length: tl.tensor
    # A task is a piece, the owner of a row, or idle. An owner has `pieces` of them, from `piece` on.
    is_piece: tl.tensor
    is_owner: tl.tensor
    piece: tl.tensor
    pieces: tl.tensor


@triton.jit
def take_tasks(
    offsets: tl.tensor, rows: tl.tensor, num_rows: tl.tensor, num_pieces: tl.tensor, tile: tl.constexpr
) -> Tasks:
    """This program's pieces, or with `num_pieces` of 0, its rows. Neighbouring tasks share a row."""
    task = tl.program_id(0).to(tl.int64) * tile.tasks + tl.arange(0, tile.tasks)[:, None, None]
    item, split = task // (tile.heads * tile.blocks), num_pieces > 0
    exists, cut = item < tl.where(split, num_pieces, num_rows), item * PIECE

    # Bisect for the last row that starts at or before the cut.
    stored, span = tl.where(split, 0, item), tl.where(split, num_rows, 0)
    while span > 1:
        half = span // 2
        stored += tl.where(tl.load(offsets + stored + half) <= cut, half, 0)
        span -= half

    first, last = tl.load(offsets + stored, exists, 0), tl.load(offsets + stored + 1, exists, 0)
    is_long, first_piece = last - first > PIECE, (first + PIECE - 1) // PIECE
    start = tl.where(split, cut, first)
    own_stop = tl.where(is_long, first_piece * PIECE, last)
    piece_stop = tl.where(is_long, tl.minimum(cut + PIECE, last), cut)
    num_own_pieces = tl.where(is_long, (last + PIECE - 1) // PIECE - first_piece, 0)
    return Tasks(
        tl.load(rows + stored, exists, 0).to(tl.int64),
        (task // tile.blocks % tile.heads).to(tl.int32),
        (task % tile.blocks).to(tl.int32) * tile.block + tl.arange(0, tile.block)[None, None, :],
        start,
        (tl.where(split, piece_stop, own_stop) - start).to(tl.int32),
        tl.where(split, is_long, False),
        tl.where(split, False, exists),
        tl.where(split, item, first_piece),
        tl.where(split, 0, num_own_pieces).to(tl.int32),
    )


@triton.jit
def entries_from(done: tl.tensor, columns: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> tl.tuple:
    """The next step's entries, their columns, and which of them exist."""
    position = done + tl.arange(0, tile.step)[None, :, None]
    entry, live = tasks.start + position, position < tasks.length
    return entry, tl.load(columns + entry, live, 0).to(tl.int64), live


@triton.jit
def pieces_from(done: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> tl.tuple:
    """The next step's pieces, and which of them exist."""
    position = done + tl.arange(0, tile.step)[None, :, None]
    return tasks.piece + position, position < tasks.pieces


@triton.jit
def index_of(row: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> tl.tensor:
    """The places of the tasks' features in the int64 `row` of a `(rows, heads, width)` tensor."""
    return row * (tile.heads * tile.width) + (tasks.head * tile.width + tasks.feature)


@triton.jit
def read(x: tl.tensor, row: tl.tensor, live: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> tl.tensor:
    """The tasks' features of some rows, with 0 for those that do not exist. Integers stay as they are."""
    found = tl.load(x + index_of(row, tasks, tile), live & (tasks.feature < tile.width), 0)
    return found if found.dtype.is_int() else widened(found)


@triton.jit
def write(x: tl.tensor, row: tl.tensor, y: tl.tensor, live: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> None:
    tl.store(x + index_of(row, tasks, tile), y, live & (tasks.feature < tile.width))


@triton.jit
def read_head(x: tl.tensor, row: tl.tensor, live: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> tl.tensor:
    """As `read`, from a `(rows, heads)` tensor."""
    return tl.load(x + (row * tile.heads + tasks.head), live, 0)


@triton.jit
def write_head(x: tl.tensor, row: tl.tensor, y: tl.tensor, live: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> None:
    tl.store(x + (row * tile.heads + tasks.head), y, live)


@triton.jit
def filled(value: tl.constexpr, like: tl.tensor, tile: tl.constexpr) -> tl.tensor:
    """One value for each task and feature, of the type that `like` points to."""
    return tl.full((tile.tasks, 1, tile.block), value, like.dtype.element_ty)


@triton.jit
def with_pieces(y: tl.tensor, partial: tl.tensor, tasks: Tasks, tile: tl.constexpr) -> tl.tensor:
    """A piece leaves its sum in `partial`; an owner adds those of its pieces to its own."""
    write(partial, tasks.piece, y, tasks.is_piece, tasks, tile)
    done, most = 0, tl.max(tasks.pieces)
    while done < most:
        piece, live = pieces_from(done, tasks, tile)
        y += tl.sum(read(partial, piece, live, tasks, tile), 1, keep_dims=True)
        done += tile.step
    return y
