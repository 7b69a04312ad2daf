"""Compiling a message's generated kernel, and running it on the threads that all kernels use."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels.cpu.buffers import Array, empty
from lapwave.kernels.cpu.generator import Generator, adds_up, tile_size
from lapwave.kernels.cpu.launch import kernel, parts_for, rows_of
from lapwave.kernels.cpu.numba_internals import call_address, machine_code
from lapwave.kernels.cpu.rows import long_parts
from lapwave.kernels.cpu.tape import spoil
from lapwave.kernels.cpu.tiles import CACHE_BYTES, LINE_BYTES, X86
from lapwave.kernels.formulas import EDGE, SHARED, WIDTH, Program, Rows

# Each part has its own sum for a shared row. Their number follows from the sizes alone, so that results repeat.
_MOST_PARTIAL_SUMS = 64
_TYPES: dict[torch.dtype, np.dtype[Any]] = {torch.float32: np.dtype("f4"), torch.float64: np.dtype("f8")}


@functools.cache
def _compiled(program: Program, dtype: np.dtype[Any], streamed: tuple[bool, ...]) -> tuple[int, Any]:
    """The kernel's address, and the engine that owns its code. It takes too little time to be worth a file."""
    engine = machine_code(Generator(program, dtype, streamed).module)
    return engine.get_function_address("run"), engine


@kernel
def _run_generated() -> Callable[..., None]:
    def body(part: int, parts: int, address: int, offsets: Array, table: int) -> None:
        start, stop = rows_of(part, parts, offsets)
        call_address(address, start, stop, part, table)

    return body


def _streams(program: Program, rows: Rows, out: Array) -> bool:
    """Whether a result is too large for the cache, and is written once, in whole lines."""
    if out.nbytes < CACHE_BYTES or not X86 or not rows.axes & WIDTH or adds_up(program, rows, out.dtype):
        return False
    widths = program.width, tile_size(program.heads, program.width, out.dtype)[1]
    return all(width * out.itemsize % LINE_BYTES == 0 for width in widths)


def _packed(x: Tensor) -> Tensor:
    """With its numbers in memory, in order. A gradient that torch knows to be zero has no memory."""
    if x.is_contiguous() and x.data_ptr() and not x.is_neg():
        return x
    return empty(x.shape, _TYPES[x.dtype])[0].copy_(x.detach())


def pass_messages(
    program: Program,
    csr: Sequence[Tensor],
    ends: Sequence[Tensor],
    operands: Sequence[Tensor],
    numbers: Sequence[float],
) -> list[Tensor]:
    spoil()  # The table holds bare addresses.
    dtype = _TYPES[operands[0].dtype]
    num_rows, num_edges = csr[2].shape[0], csr[1].shape[0]
    work = (num_rows + num_edges) * max(program.heads * program.width * dtype.itemsize, 16)
    is_shared = [result.rows.at == SHARED for result in program.results]
    parts = min(parts_for(work), _MOST_PARTIAL_SUMS) if any(is_shared) else long_parts(work)
    lengths = {program.own: num_rows, EDGE: num_edges, SHARED: parts}
    results, streamed = [], []
    for rows, _, _ in program.results:
        result, out = empty((lengths[rows.at], *rows.shape), dtype)
        if adds_up(program, rows, dtype):
            out.fill(0)
        results.append(result)
        streamed.append(_streams(program, rows, out))
    packed = [_packed(each) for each in operands]
    arrays = [*csr, torch.from_numpy(np.array(numbers or [math.nan], dtype)), *packed, *results, *ends]
    table = np.array([num_rows, num_edges, *(array.data_ptr() for array in arrays)], np.int64)
    # The engine is held here, since another thread that compiles the same program takes its place in the cache.
    address, _engine = _compiled(program, dtype, tuple(streamed))
    _run_generated()(parts, address, csr[0].numpy(), table.ctypes.data)
    return [result.sum(0) if shared else result for result, shared in zip(results, is_shared, strict=True)]
