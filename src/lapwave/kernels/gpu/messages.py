"""Triton kernels written from a message's formula.

A task covers one head and one block of its features. So a result that is summed over heads or blocks is first
written for each of them, and then added up by torch.
"""

import functools
import linecache
from collections.abc import Sequence
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from lapwave.kernels.formulas import EDGE, HEADS, SHARED, WIDTH, Formula, Program, Result
from lapwave.kernels.gpu import rows as tasks
from lapwave.kernels.gpu.launch import kernel
from lapwave.kernels.gpu.maximum import largest
from lapwave.kernels.reference.structure import entry_rows

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def pass_messages(
    program: Program,
    csr: Sequence[Tensor],
    ends: Sequence[Tensor],
    operands: Sequence[Tensor],
    numbers: Sequence[float],
) -> list[Tensor]:
    shared = tuple(result for result in program.results if result.rows.at == SHARED)
    others = tuple(result for result in program.results if result.rows.at != SHARED)
    rows = iter(_run(program._replace(results=others), csr, ends, operands, numbers) if others else ())
    sums = iter(_shared_sums(program._replace(results=shared), csr, ends, operands, numbers) if shared else ())
    return [next(sums if result.rows.at == SHARED else rows) for result in program.results]


def _shared_sums(
    program: Program,
    csr: Sequence[Tensor],
    ends: Sequence[Tensor],
    operands: Sequence[Tensor],
    numbers: Sequence[float],
) -> list[Tensor]:
    """Sums over all edges, with each run of `PIECE` edges as the row of one more end."""
    count = csr[1].shape[0]
    piece = tasks.PIECE.value
    offsets = torch.arange(0, count + piece, piece, device=csr[1].device).clamp(max=count)
    runs = offsets, csr[1], torch.arange(offsets.shape[0] - 1, dtype=torch.int32, device=csr[1].device)
    all_ends = [entry_rows(csr) if end == program.own else rows for end, rows in enumerate(ends)]
    results = tuple(result._replace(rows=result.rows._replace(at=len(ends))) for result in program.results)
    regrouped = program._replace(own=len(ends), results=results)
    return [each.sum(0) for each in _run(regrouped, runs, all_ends, operands, numbers)]


def _run(
    program: Program,
    csr: Sequence[Tensor],
    ends: Sequence[Tensor],
    operands: Sequence[Tensor],
    numbers: Sequence[float],
) -> list[Tensor]:
    tile = tasks.tile_for(program.heads, program.width)
    like = operands[0]
    outputs, partials = [], []
    for rows, _, _ in program.results:
        count = csr[1 if rows.at == EDGE else 2].shape[0]
        outputs.append(like.new_empty(count, rows.parts, tile.heads, tile.width if rows.axes & WIDTH else tile.blocks))
        partials.append(outputs[-1] if rows.at == EDGE else tasks.piece_buffer(csr, outputs[-1]))
    arguments = *numbers, *ends, *operands, *outputs, *partials
    function = _kernel(program, len(numbers), len(ends))
    tasks.run_on_rows(function, csr, tile, *arguments, enable_fp_fusion=not program.exact)
    results = []
    for out, (rows, _, _) in zip(outputs, program.results, strict=True):
        summed = [axis for axis, kept in ((2, HEADS), (3, WIDTH)) if out.shape[axis] > 1 and not rows.axes & kept]
        results.append((out.sum(summed) if summed else out).view(out.shape[0], *rows.shape))
    return results


@functools.cache
def _kernel(program: Program, num_numbers: int, num_ends: int) -> Any:
    source = _Writer(program.for_generators(), num_numbers, num_ends).source()
    # Triton reads a kernel's text through `inspect`, which looks here before it looks for a file.
    name = f"<lapwave messages {_kernel.cache_info().currsize}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    scope = {**vars(tasks), "tl": tl, "largest": largest, "__name__": __name__}
    exec(compile(source, name, "exec"), scope)
    return kernel(scope["messages"])


class _Writer:
    """The text of one kernel. Nothing of the user's goes into it but numbers."""

    def __init__(self, program: Program, num_numbers: int, num_ends: int) -> None:
        self._program = program
        self._num_numbers = num_numbers
        self._num_ends = num_ends
        self._names = {step: f"v{i}" for i, step in enumerate(program.steps())}
        self._parts = [
            (f"y{i}_{part}", i, part, result)
            for i, result in enumerate(program.results)
            for part in range(result.rows.parts)
        ]

    def source(self) -> str:
        program = self._program
        reduced = [each for each in self._parts if each[3].rows.at != EDGE]
        parameters = ["offsets", "columns", "rows", "num_rows: tl.int32", "num_pieces: tl.int32", "tile: tl.constexpr"]
        parameters += [f"n{i}: tl.float64" for i in range(self._num_numbers)]
        parameters += [f"end{i}" for i in range(self._num_ends)]
        parameters += [f"x{i}" for i in range(len(program.operands))]
        parameters += [f"{name}{i}" for name in ("out", "partial") for i in range(len(program.results))]
        lines = [
            "tasks = take_tasks(offsets, rows, num_rows, num_pieces, tile)",
            "inside = tasks.feature < tile.width",
            "block = tl.min(tasks.feature, 2, keep_dims=True) // tile.block",
            "zero = tl.full((1, 1, 1), 0, x0.dtype.element_ty)",
        ]
        for name, _, _, result in reduced:
            width = "tile.block" if result.rows.axes & WIDTH else 1
            start = "float('-inf')" if result.maximum else 0
            lines.append(f"{name} = tl.full((tile.tasks, 1, {width}), {start}, zero.dtype)")
        lines += self._loop("length", self._visit())
        for each in reduced:
            lines += self._finish(*each)
        return f"def messages({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)

    def _loop(self, count: str, body: list[str]) -> list[str]:
        steps = [f"    {line}" for line in (*body, "done += tile.step")]
        return [f"done, most = 0, tl.max(tasks.{count})", "while done < most:", *steps]

    def _visit(self) -> list[str]:
        lines = ["entry, edge, live = entries_from(done, columns, tasks, tile)"]
        for end in sorted({rows.at for rows in self._program.operands} - {self._program.own, EDGE, SHARED}):
            lines.append(f"at{end} = tl.load(end{end} + entry, live, 0).to(tl.int64)")
        lines += [f"{name} = {self._expression(step)}" for step, name in self._names.items()]
        for name, i, part, result in self._parts:
            message = self._names[result.formulas[part]]
            if result.rows.at == EDGE:
                lines.append(self._store(f"out{i}", "edge", part, result, message, "live"))
            else:
                lines.append(self._combine(name, result, message, "live"))
        return lines

    def _expression(self, step: Formula) -> str:
        arguments = [self._names[argument] for argument in step.arguments]
        if step.operation == "read":
            return self._read(*step.setting)
        if step.operation == "constant":
            return f"tl.full((1, 1, 1), float('{step.setting!r}'), zero.dtype)"
        if step.operation == "number":
            return f"tl.full((1, 1, 1), n{step.setting}, zero.dtype)"
        if step.operation == "choose":
            return f"tl.where({arguments[0]} {step.setting} {arguments[1]}, {arguments[2]}, {arguments[3]})"
        if step.operation == "fold":
            over_block = f"tl.sum(tl.where(inside, {arguments[0]}, zero), 2, keep_dims=True)"
            return over_block if step.setting & WIDTH else arguments[0]
        if step.operation in _SYMBOLS:
            return f" {_SYMBOLS[step.operation]} ".join(arguments)
        return f"tl.{step.operation}({arguments[0]})"

    def _read(self, place: int, part: int) -> str:
        at, axes, parts, _ = self._program.operands[place]
        heads, width = self._program.extent(axes)
        row = {SHARED: "tl.zeros_like(block)", EDGE: "edge", self._program.own: "tasks.node"}.get(at, f"at{at}")
        index = f"({row} * {parts} + {part}) * {heads * width}"
        masks = ["(block >= 0)" if at == SHARED else "(tasks.length > 0)" if at == self._program.own else "live"]
        if axes & HEADS:
            index += f" + tasks.head * {width}"
        if axes & WIDTH:
            index += " + tasks.feature"
            masks.append("inside")
        return f"tl.load(x{place} + ({index}), {' & '.join(masks)}, 1)"

    def _place(self, array: str, row: str, part: int, result: Result, mask: str) -> tuple[str, str]:
        """The address of the tasks' share of a row of a result, and its mask."""
        head = f"(({row} * {result.rows.parts} + {part}) * tile.heads + tasks.head)"
        if result.rows.axes & WIDTH:
            return f"{array} + ({head} * tile.width + tasks.feature)", f"{mask} & inside"
        return f"{array} + ({head} * tile.blocks + block)", mask

    def _store(self, array: str, row: str, part: int, result: Result, value: str, mask: str) -> str:
        address, mask = self._place(array, row, part, result, mask)
        return f"tl.store({address}, {value}, {mask})"

    def _combine(self, name: str, result: Result, value: str, live: str) -> str:
        if result.maximum:
            return f"{name} = tl.maximum({name}, largest({value}, {live}), propagate_nan=tl.PropagateNan.ALL)"
        return f"{name} += tl.sum(tl.where({live}, {value}, zero), 1, keep_dims=True)"

    def _finish(self, name: str, i: int, part: int, result: Result) -> list[str]:
        """A piece leaves its share; the owner of a row joins those of its pieces to its own."""
        address, mask = self._place(f"partial{i}", "piece", part, result, "found")
        joining = self._combine(name, result, f"tl.load({address}, {mask}, 0)", "found")
        value = f"tl.where(tasks.length + tasks.pieces > 0, {name}, zero)"
        return [
            self._store(f"partial{i}", "tasks.piece", part, result, name, "tasks.is_piece"),
            *self._loop("pieces", ["piece, found = pieces_from(done, tasks, tile)", joining]),
            self._store(f"out{i}", "tasks.node", part, result, value, "tasks.is_owner"),
        ]
