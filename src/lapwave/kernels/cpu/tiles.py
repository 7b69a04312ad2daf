"""Moving a run of one row's columns between a matrix and `Lanes`, at any width."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types

from lapwave.kernels.cpu.lanes import Lanes, call, integers, repeat, suffix
from lapwave.kernels.cpu.numba_internals import cgutils, cpu_features, cpu_name, inline, intrinsic, ir

_FEATURES = cpu_features()
AVX512 = "+avx512f" in _FEATURES
AVX2 = "+avx2" in _FEATURES and "+fma" in _FEATURES
_VECTOR_BYTES = 64 if AVX512 else 32 if "+avx" in _FEATURES else 16
X86 = "+sse2" in _FEATURES
LINE_BYTES = 64
CACHE_BYTES = 1 << 24
_BYTES_AHEAD = 4096


@cache
def tile_for(dtype: np.dtype[Any], width: int, registers: int = 8) -> Lanes:
    """The type that covers a row of `width` in the fewest equal steps of at most `registers` vectors.

    Widths that need the same number of vectors share a type, and so a compiled kernel.
    """
    if width == 1:
        return whole_row(dtype, 1)
    size = _VECTOR_BYTES // dtype.itemsize
    needed = max(-(-width // size), 1)
    steps = -(-needed // registers)
    vectors = -(-needed // steps)
    return Lanes(from_dtype(dtype), vectors, size, (vectors - 1) * size if vectors * steps == needed else 0)


@cache
def ragged_tile(dtype: np.dtype[Any], width: int) -> Lanes:
    """The type for steps of `width`, a whole number of vectors, along a row of any length."""
    size = _VECTOR_BYTES // dtype.itemsize
    return Lanes(from_dtype(dtype), width // size, size, 0)


def longest_tile(dtype: np.dtype[Any], registers: int) -> Lanes:
    """The type that fills so many vectors, along a row of any length."""
    return ragged_tile(dtype, registers * _VECTOR_BYTES // dtype.itemsize)


@cache
def whole_row(dtype: np.dtype[Any], width: int) -> Lanes:
    """The type that holds a row of exactly `width` in one step."""
    size = min(_VECTOR_BYTES // dtype.itemsize, 1 << (width - 1).bit_length())
    return Lanes(from_dtype(dtype), -(-width // size), size, width)


def heads_together(dtype: np.dtype[Any], heads: int, width: int) -> int:
    """The most heads that fit the registers side by side, with a number for each in one vector. It divides `heads`."""
    room = tile_for(dtype, 1024)
    return max((n for n in range(1, room.size + 1) if heads % n == 0 and n * width <= room.count), default=1)


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
    """The address of `matrix[row, column]`, and how many columns are left from there. A vector is one row."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2))
    width = builder.extract_value(matrix.shape, kinds[0].ndim - 1)
    left = builder.sub(width, column)
    return builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)]), left


def _registers(builder: Any, lanes: Lanes, address: Any, left: Any) -> Iterator[tuple[Any, Any]]:
    """Each register's address, and its mask unless it lies within the row for certain."""
    pointer = ir.VectorType(address.type.pointee, lanes.size).as_pointer()
    left = builder.trunc(call(builder, "llvm.smin.i64", left.type, left, left.type(lanes.count)), cgutils.int32_t)
    limit = repeat(builder, left, lanes.size)
    for start in range(0, lanes.count, lanes.size):
        stop = start + lanes.size
        mask = None if stop <= lanes.whole else builder.icmp_signed("<", integers(range(start, stop)), limit)
        yield builder.bitcast(builder.gep(address, [cgutils.intp_t(start)]), pointer), mask


def _access(builder: Any, mask: Any, plain: Callable[..., Any], masked: Callable[..., Any], *arguments: Any) -> None:
    """Emit an access. Masks are slow without AVX-512, so there a full vector goes round them."""
    if mask is None:
        plain(*arguments)
    elif AVX512:
        masked(*arguments, mask)
    else:
        with builder.if_else(builder.extract_element(mask, cgutils.int32_t(mask.type.count - 1))) as (
            full,
            partial,
        ):
            with full:
                plain(*arguments)
            with partial:
                masked(*arguments, mask)


@intrinsic
def load(typing: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column:]` of a C-ordered matrix, as far as the lanes reach; zeros past the row's end."""
    lanes = kind.instance_type.of(matrix.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(lanes).element
        slot, zeros = cgutils.alloca_once(builder, vector), ir.Constant(vector, None)

        def plain(address: Any) -> None:
            builder.store(builder.load(address, align=1), slot)

        def masked(address: Any, mask: Any) -> None:
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            builder.store(call(builder, name, vector, address, cgutils.int32_t(1), mask, zeros), slot)

        loaded = []
        for address, mask in _registers(builder, lanes, *_address(context, builder, signature.args[1:], values[1:])):
            _access(builder, mask, plain, masked, address)
            loaded.append(builder.load(slot))
        return cgutils.pack_array(builder, loaded)

    return (lanes(kind, matrix, row, column), emit) if matrix.layout == "C" else None


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write lanes to `matrix[row, column:]`, leaving out those past the row's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def plain(vector: Any, address: Any) -> None:
            builder.store(vector, address, align=1)

        def masked(vector: Any, address: Any, mask: Any) -> None:
            name = f"llvm.masked.store.{suffix(vector.type)}.p0"
            call(builder, name, ir.VoidType(), vector, address, cgutils.int32_t(1), mask)

        places = _registers(builder, lanes, *_address(context, builder, signature.args, values))
        for vector, (address, mask) in zip(cgutils.unpack_tuple(builder, values[3]), places, strict=True):
            _access(builder, mask, plain, masked, vector, address)

    fits = matrix.layout == "C" and matrix.dtype == lanes.dtype
    return (types.void(matrix, row, column, lanes), emit) if fits else None


@intrinsic
def _stream(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`store` past the caches, for rows that are whole cache lines. The launcher's counter is its fence."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def plain(vector: Any, address: Any) -> None:
            written = builder.store(vector, address, align=lanes.size * lanes.dtype.bitwidth // 8)
            written.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))

        places = _registers(builder, lanes, *_address(context, builder, signature.args, values))
        for vector, (address, mask) in zip(cgutils.unpack_tuple(builder, values[3]), places, strict=True):
            inside = cgutils.true_bit if mask is None else builder.extract_element(mask, cgutils.int32_t(0))
            with builder.if_then(inside):
                plain(vector, address)

    return types.void(matrix, row, column, lanes), emit


def _prefetcher(locality: int) -> Any:
    @intrinsic
    def fetch(typing: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
        size = kind.instance_type.count * matrix.dtype.bitwidth // 8

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            start = builder.bitcast(_address(context, builder, signature.args[1:], values[1:])[0], cgutils.voidptr_t)
            read, keep, data = (cgutils.int32_t(flag) for flag in (0, locality, 1))
            # The last byte lies on one more line when rows do not start on a line.
            for offset in [*range(0, size, LINE_BYTES), *[size - 1] * (size >= LINE_BYTES)]:
                line = builder.gep(start, [cgutils.intp_t(offset)])
                call(builder, "llvm.prefetch.p0", ir.VoidType(), line, read, keep, data)

        return types.void(kind, matrix, row, column), emit

    return fetch


# Start fetching the lines that `load` would touch, into the first- or the second-level cache. Any address will do.
prefetch, prefetch_far = _prefetcher(3), _prefetcher(2)
# For the scattered rows of neighbours. A first-level cache can wait for only a few lines at once, but Zen 5's for 124.
prefetch_neighbor = prefetch if cpu_name() == "znver5" else prefetch_far


@inline
def prefetch_ahead(tile: Any, x: Any, row: int, column: int) -> None:
    """For a pass that reads a matrix in order, and has too much to do between loads for the processor to run ahead."""
    prefetch_far(tile, x, row, column + _BYTES_AHEAD // x.itemsize)


@inline
def _streams(out: Any) -> bool:
    """Whether a buffer is too large for the cache, and has rows that can bypass it."""
    return X86 and out.shape[1] * out.itemsize % LINE_BYTES == 0 and out.size * out.itemsize >= CACHE_BYTES


@inline
def write(out: Any, row: int, column: int, lanes: Any) -> None:
    """`store` into a buffer from `empty`. A large one is written without reading its lines first."""
    if _streams(out):
        _stream(out, row, column, lanes)
    else:
        store(out, row, column, lanes)


@inline
def expect(tile: Any, out: Any, row: int, column: int) -> None:
    """Announce a `write`, so that it will not wait for its lines."""
    if not _streams(out):
        prefetch_far(tile, out, row, column)
