"""From a program to the LLVM function that runs it on a range of rows.

Widths are constants, so masks and shuffles are too. A tile of the message stays in registers from a row's first
edge to its last. What varies only by head is worked out in one short vector and then spread. Numba is left out,
since its type inference would take seconds for each formula.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from lapwave.kernels.cpu.functions import constant, emit_function
from lapwave.kernels.cpu.lanes import call, repeat, suffix
from lapwave.kernels.cpu.numba_internals import cgutils, ir
from lapwave.kernels.cpu.rows import ENTRIES_AHEAD, ROWS_AHEAD
from lapwave.kernels.cpu.shuffles import gather_lanes, sum_heads
from lapwave.kernels.cpu.tiles import LINE_BYTES, heads_together, tile_for, whole_row
from lapwave.kernels.formulas import EDGE, HEADS, SHARED, WIDTH, Formula, Program, Result, Rows, inputs_first

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}

Vectors = list[Any]


class _Tile(NamedTuple):
    """The share of a message that one pass over the rows covers, and the LLVM values of its first head and column."""

    heads: int
    width: int
    head: Any
    column: Any

    def extent(self, axes: int) -> tuple[int, int]:
        return self.heads if axes & HEADS else 1, self.width if axes & WIDTH else 1


@functools.cache
def tile_size(heads: int, width: int, dtype: np.dtype[Any]) -> tuple[int, int]:
    """The heads and columns of a tile."""
    return heads_together(dtype, heads, width), min(width, tile_for(dtype, width).count)


def adds_up(program: Program, rows: Rows, dtype: np.dtype[Any]) -> bool:
    """Whether several tiles add to each element of this result, which must then start at 0."""
    heads, width = tile_size(program.heads, program.width, dtype)
    return (heads < program.heads and not rows.axes & HEADS) or (width < program.width and not rows.axes & WIDTH)


class Generator:
    """Writes `run(start, stop, part, table)`.

    The table holds the numbers of rows and of edges, then the addresses of the three arrays of the structure, the
    numbers, the operands, the results and the ends. `streamed` says which results are written past the cache.
    """

    def __init__(self, program: Program, dtype: np.dtype[Any], streamed: tuple[bool, ...]) -> None:
        self._program = program.for_generators()
        self._dtype = dtype
        self._streamed = streamed
        self._element = ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [_I64] * 3 + [_I64.as_pointer()]), "run")
        self._start, self._stop, self._part, self._table = function.args
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._read_table()
        self._cover_message()
        self._builder.ret_void()

    def _read_table(self) -> None:
        program = self._program
        places = iter(range(1 << 16))

        def word() -> Any:
            return self._item(self._table, _I64(next(places)))

        def array(kind: Any) -> Any:
            return self._builder.inttoptr(word(), kind.as_pointer())

        self._last_row = self._builder.sub(word(), _I64(1))
        self._last_entry = self._builder.sub(word(), _I64(1))
        self._offsets = array(_I64)
        self._ends = {EDGE: array(_I32)}
        self._rows = array(_I32)
        self._numbers = array(self._element)
        self._operands = [array(self._element) for _ in program.operands]
        self._results = [array(self._element) for _ in program.results]
        for end in range(max(rows.at for rows in program.operands) + 1):
            self._ends[end] = array(_I32)

    def _cover_message(self) -> None:
        program = self._program
        heads, width = tile_size(program.heads, program.width, self._dtype)
        whole = program.width // width * width
        with self._loop(_I64(0), _I64(program.heads), heads) as head:
            with self._loop(_I64(0), _I64(whole), width) as column:
                self._pass(_Tile(heads, width, head, column))
            if whole < program.width:
                self._pass(_Tile(heads, program.width - whole, head, _I64(whole)))

    def _pass(self, tile: _Tile) -> None:
        """One tile of every message of these rows."""
        builder, program = self._builder, self._program
        self._tile = tile
        self._values: dict[tuple[Formula, int], Vectors] = {}
        self._at = {SHARED: _I64(0)}
        sums = self._accumulators(SHARED)
        with self._loop(self._start, self._stop) as stored:
            self._at[program.own] = self._item(self._rows, stored)
            self._prefetch(program.own, self._ahead(self._rows, stored, ROWS_AHEAD, self._last_row))
            first = self._item(self._offsets, stored)
            last = self._item(self._offsets, builder.add(stored, _I64(1)))
            for step in self._same_for_row():
                self._value(step, step.axes)
            sums |= self._accumulators(program.own)
            with self._loop(first, last) as entry:
                self._visit(entry, sums)
            self._flush(program.own, self._at[program.own], sums, builder.icmp_signed("==", first, last))
        self._flush(SHARED, self._part, sums, None)

    def _same_for_row(self) -> list[Formula]:
        """The steps to take before a row's edges. Shared rows would only fill the registers, so they wait."""
        program = self._program
        reads: dict[Formula, set[int]] = {}
        for step in program.steps():
            own = {program.operands[step.setting[0]].at} if step.operation == "read" else set()
            reads[step] = own.union(*(reads[argument] for argument in step.arguments))
        return [step for step, ends in reads.items() if ends - {SHARED} == {program.own}]

    def _visit(self, entry: Any, sums: dict[tuple[int, int], Vectors]) -> None:
        builder, program = self._builder, self._program
        used = {rows.at for rows in (*program.operands, *(result.rows for result in program.results))}
        for end in sorted(used - {program.own, SHARED}):
            self._at[end] = self._item(self._ends[end], entry)
            self._prefetch(end, self._ahead(self._ends[end], entry, ENTRIES_AHEAD, self._last_entry))
        for place, result in enumerate(program.results):
            for part, formula in enumerate(result.formulas):
                # In this order, a long formula needs no deep recursion.
                for step in inputs_first([formula], self._arguments_to_evaluate):
                    self._value(step, step.axes)
                message = self._value(formula, result.rows.axes)
                if result.rows.at == EDGE:
                    self._write(place, self._at[EDGE], part, message)
                    continue
                for slot, vector in zip(sums[place, part], message, strict=True):
                    builder.store(self._combined(result, builder.load(slot), vector), slot)

    def _arguments_to_evaluate(self, step: Formula) -> tuple[Formula, ...]:
        return () if (step, step.axes) in self._values else step.arguments

    def _combined(self, result: Result, total: Any, message: Any) -> Any:
        builder = self._builder
        if not result.maximum:
            return builder.fadd(total, message, flags=["contract"])
        wins = builder.or_(builder.fcmp_ordered(">", message, total), builder.fcmp_unordered("uno", message, message))
        return builder.select(wins, message, total)

    def _accumulators(self, at: int) -> dict[tuple[int, int], Vectors]:
        """Fresh slots for each part of the results that are kept at this place."""
        sums = {}
        for place, result in enumerate(self._program.results):
            if result.rows.at == at:
                start = self._filled(-np.inf if result.maximum else 0.0, result.rows.axes)
                for part in range(result.rows.parts):
                    sums[place, part] = [cgutils.alloca_once_value(self._builder, vector) for vector in start]
        return sums

    def _flush(self, at: int, row: Any, sums: dict[tuple[int, int], Vectors], is_empty: Any) -> None:
        for (place, part), slots in sums.items():
            result = self._program.results[place]
            if result.rows.at == at:
                totals = [self._builder.load(slot) for slot in slots]
                if result.maximum:
                    totals = [self._builder.select(is_empty, constant(total, 0), total) for total in totals]
                self._write(place, row, part, totals)

    def _value(self, step: Formula, axes: int) -> Vectors:
        """A step's value, repeated along those of these axes that it lacks."""
        if (step, axes) not in self._values:
            if step.operation == "constant":
                found = self._filled(step.setting, axes)
            elif axes == step.axes:
                found = self._evaluate(step)
            else:
                found = self._spread(self._value(step, step.axes), step.axes, axes)
            self._values[step, axes] = found
        return self._values[step, axes]

    def _evaluate(self, step: Formula) -> Vectors:
        if step.operation == "read":
            place, part = step.setting
            rows = self._program.operands[place]
            return self._load(self._address(self._operands[place], rows, self._at[rows.at], part), rows.axes)
        if step.operation == "number":
            return [repeat(self._builder, self._item(self._numbers, _I64(step.setting)), 1)]
        if step.operation == "fold":
            return self._fold(step.arguments[0], step.setting)
        arguments = [self._value(argument, step.axes) for argument in step.arguments]
        return [self._operate(step, *vectors) for vectors in zip(*arguments, strict=True)]

    def _operate(self, step: Formula, *vectors: Any) -> Any:
        builder = self._builder
        if step.operation in _ARITHMETIC:
            flags = [] if self._program.exact else ["contract"]
            return getattr(builder, _ARITHMETIC[step.operation])(*vectors, flags=flags)
        if step.operation == "choose":
            return builder.select(builder.fcmp_ordered(step.setting, *vectors[:2]), *vectors[2:])
        return emit_function(builder, step.operation, *vectors)

    def _spread(self, vectors: Vectors, given: int, wanted: int) -> Vectors:
        heads, width = self._tile.extent(wanted)
        own_heads, own_width = self._tile.extent(given)
        lanes = [head % own_heads * own_width + column % own_width for head in range(heads) for column in range(width)]
        return gather_lanes(self._builder, vectors, lanes, self._lanes(wanted).size)

    def _fold(self, step: Formula, summed: int) -> Vectors:
        builder, axes = self._builder, step.axes | summed
        vectors, (heads, width) = self._value(step, axes), self._tile.extent(axes)
        size = self._lanes(axes & ~summed).size
        if summed == HEADS:
            each = [gather_lanes(builder, vectors, range(h * width, (h + 1) * width), size) for h in range(heads)]
            return [functools.reduce(builder.fadd, column) for column in zip(*each, strict=True)]
        if summed & HEADS:
            heads, width = 1, heads * width
        return gather_lanes(builder, sum_heads(builder, vectors, heads, width), range(heads), size)

    def _lanes(self, axes: int) -> Any:
        heads, width = self._tile.extent(axes)
        return whole_row(self._dtype, heads * width)

    def _filled(self, value: float, axes: int) -> Vectors:
        lanes = self._lanes(axes)
        return [ir.Constant(ir.VectorType(self._element, lanes.size), [value] * lanes.size)] * lanes.vectors

    def _address(self, array: Any, rows: Rows, row: Any, part: int) -> Any:
        """Where this tile starts in a part of a row."""
        builder, (heads, width) = self._builder, self._program.extent(rows.axes)
        place = builder.add(builder.mul(row, _I64(rows.parts * heads * width)), _I64(part * heads * width))
        if rows.axes & HEADS:
            place = builder.add(place, builder.mul(self._tile.head, _I64(width)))
        if rows.axes & WIDTH:
            place = builder.add(place, self._tile.column)
        return builder.gep(array, [place])

    def _registers(self, address: Any, axes: int) -> Iterator[tuple[Any, Any]]:
        """Each register's address, and its mask if it reaches past the tile."""
        lanes = self._lanes(axes)
        pointer = ir.VectorType(self._element, lanes.size).as_pointer()
        for start in range(0, lanes.count, lanes.size):
            inside = [int(lane < lanes.whole) for lane in range(start, start + lanes.size)]
            mask = None if all(inside) else ir.Constant(ir.VectorType(cgutils.bool_t, lanes.size), inside)
            yield self._builder.bitcast(self._builder.gep(address, [_I64(start)]), pointer), mask

    def _load(self, address: Any, axes: int) -> Vectors:
        # Spare lanes hold 1, with which no function raises a fault or takes a slow path.
        spare = self._filled(1.0, axes)[0]
        name = f"llvm.masked.load.{suffix(spare.type)}.p0"
        return [
            self._builder.load(place, align=1)
            if mask is None
            else call(self._builder, name, spare.type, place, _I32(1), mask, spare)
            for place, mask in self._registers(address, axes)
        ]

    def _write(self, place: int, row: Any, part: int, vectors: Vectors) -> None:
        builder, rows = self._builder, self._program.results[place].rows
        address = self._address(self._results[place], rows, row, part)
        if adds_up(self._program, rows, self._dtype):
            vectors = [builder.fadd(*pair) for pair in zip(vectors, self._load(address, rows.axes), strict=True)]
        for vector, (target, mask) in zip(vectors, self._registers(address, rows.axes), strict=True):
            if mask is not None:
                call(
                    builder, f"llvm.masked.store.{suffix(vector.type)}.p0", ir.VoidType(), vector, target, _I32(1), mask
                )
            elif self._streamed[place]:
                written = builder.store(vector, target, align=vector.type.count * self._dtype.itemsize)
                written.set_metadata("nontemporal", self.module.add_metadata([_I32(1)]))
            else:
                builder.store(vector, target, align=1)

    def _prefetch(self, at: int, row: Any) -> None:
        """Ask for the lines of a coming row, in every tensor that is read or written at this place."""
        builder, program = self._builder, self._program
        written = zip(self._results, program.results, self._streamed, strict=True)
        tensors = [*zip(self._operands, program.operands, strict=True)]
        tensors += [(array, result.rows) for array, result, streamed in written if not streamed]
        for array, rows in tensors:
            if rows.at != at:
                continue
            size = rows.parts * self._lanes(rows.axes).whole * self._dtype.itemsize
            start = builder.bitcast(self._address(array, rows, row, 0), cgutils.voidptr_t)
            # The last byte lies on one more line when rows do not start on a line.
            for offset in [*range(0, size, LINE_BYTES), *[size - 1] * (LINE_BYTES % size != 0)]:
                line = builder.gep(start, [_I64(offset)])
                call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _I32(0), _I32(2), _I32(1))

    def _item(self, array: Any, index: Any) -> Any:
        item = self._builder.load(self._builder.gep(array, [index]))
        return self._builder.zext(item, _I64) if item.type == _I32 else item

    def _ahead(self, array: Any, index: Any, distance: int, last: Any) -> Any:
        coming = self._builder.add(index, _I64(distance))
        return self._item(array, call(self._builder, "llvm.smin.i64", _I64, coming, last))

    @contextmanager
    def _loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self._builder, start, stop, _I64(step)) as (index, _):
            yield index
