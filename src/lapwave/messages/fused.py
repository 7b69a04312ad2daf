"""The primitive: an elementwise formula on each edge, reduced in the same pass, and its gradients."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from lapwave.kernels import reference
from lapwave.kernels.formulas import (
    EDGE,
    FULL,
    SHARED,
    Formula,
    Program,
    Result,
    Rows,
    as_formula,
    choose,
    fold,
    gradients,
    in_order,
    read,
    rebuilt,
)
from lapwave.kernels.torch_internals import is_batched
from lapwave.messages.ends import End
from lapwave.messages.saving import saving
from lapwave.sparse.backends import kernels_for, needs_node

# "torch max" is `scatter_reduce` into zeros, where a zero that takes no part still takes a share of a tie's gradient.
Reducer = Literal["sum", "max", "torch max"]


class Message(NamedTuple):
    """A formula of some operands, and the rows of the result: at end 0, or on each edge."""

    formula: Formula
    heads: int
    width: int
    operands: tuple[Rows, ...]
    result: Rows
    reducer: Reducer = "sum"


def pass_messages(message: Message, ends: Sequence[End], operands: Sequence[Tensor], numbers: list[float]) -> Tensor:
    """The message's result. Operands fit their ends, and have one type, float32 or float64."""
    if not needs_node(*operands):
        return _run(_forward_program(message), ends, operands, numbers)[0]
    with saving():
        return _Pass.apply(message, ends, numbers, *operands)


def counted_ties(winners: Tensor, largest: Tensor, reducer: Reducer) -> Tensor:
    """Into how many shares the gradient of a maximum is divided, given the number of messages that equal it."""
    return (winners + (largest == 0) if reducer == "torch max" else winners).clamp(min=1)


def _run(program: Program, ends: Sequence[End], operands: Sequence[Tensor], numbers: list[float]) -> list[Tensor]:
    return kernels_for(operands[0]).pass_messages(program, *ends[program.own].structure(ends), operands, numbers)


@functools.cache
def _forward_program(message: Message) -> Program:
    is_maximum = message.reducer != "sum"
    result = Result(message.result, (fold(message.formula, FULL & ~message.result.axes),), is_maximum)
    return Program(message.heads, message.width, 0, message.operands, (result,), is_maximum)


class _Backward(NamedTuple):
    """A pass of the backward step, the places of the tensors that it reads, and of those whose gradients it gives."""

    program: Program
    reads: tuple[int, ...]
    gives: tuple[int, ...]


def _pass_of(message: Message, own: int, results: dict[int, Result]) -> _Backward:
    """After the operands come the gradient and the forward result. A pass takes only those that it reads."""
    all_rows = (*message.operands, message.result, message.result)
    steps = in_order(formula for result in results.values() for formula in result.formulas)
    reads = sorted({step.setting[0] for step in steps if step.operation == "read"}) or [len(message.operands)]

    def renumbered(step: Formula) -> Formula:
        return read(reads.index(step.setting[0]), step.axes, step.setting[1]) if step.operation == "read" else step

    final = (r._replace(formulas=tuple(rebuilt(f, renumbered) for f in r.formulas)) for r in results.values())
    operands = tuple(all_rows[place] for place in reads)
    program = Program(message.heads, message.width, own, operands, tuple(final), message.reducer != "sum")
    return _Backward(program, tuple(reads), tuple(results))


def _if_winner(message: Message, value: Formula | float) -> Formula:
    return choose(message.formula, "==", read(len(message.operands) + 1, FULL), value, 0)


@functools.cache
def _count_ties(message: Message) -> _Backward:
    return _pass_of(message, 0, {0: Result(message.result, (_if_winner(message, 1),))})


@functools.cache
def _backward_passes(message: Message, wanted: tuple[bool, ...]) -> tuple[_Backward, ...]:
    """One pass for each end that has a gradient to collect. Those of edges and shared rows go with the first."""
    incoming = read(len(message.operands), message.result.axes)
    slopes = gradients(message.formula, incoming if message.reducer == "sum" else _if_winner(message, incoming), FULL)
    results = {
        place: Result(rows, tuple(slopes.get(read(place, rows.axes, k), as_formula(0)) for k in range(rows.parts)))
        for place, rows in enumerate(message.operands)
        if wanted[place]
    }
    owners = sorted({result.rows.at for result in results.values()} - {EDGE, SHARED}) or [0]
    passes = []
    for own in owners:
        places = (own, EDGE, SHARED) if own == owners[0] else (own,)
        passes.append(_pass_of(message, own, {i: each for i, each in results.items() if each.rows.at in places}))
    return tuple(passes)


@functools.cache
def _places_read(message: Message, wanted: tuple[bool, ...]) -> frozenset[int]:
    passes = _backward_passes(message, wanted) + (() if message.reducer == "sum" else (_count_ties(message),))
    return frozenset(place for each in passes for place in each.reads)


class _Pass(torch.autograd.Function):
    """Only what the derivatives read is saved. They work the message out again, in registers."""

    @staticmethod
    def forward(ctx: Any, message: Message, ends: Sequence[End], numbers: list[float], *operands: Tensor) -> Tensor:
        (out,) = _run(_forward_program(message), ends, operands, numbers)
        ctx.settings = message, ends, numbers
        needed = _places_read(message, ctx.needs_input_grad[3:])
        ctx.save_for_backward(*(each if i in needed else None for i, each in enumerate((*operands, None, out))))
        ctx.shapes = [operand.shape for operand in operands]
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        message, ends, numbers = ctx.settings
        *operands, _, out = ctx.saved_tensors
        # A gradient that will itself be differentiated comes from the same formulas in torch's own operations.
        kernels = reference if torch.is_grad_enabled() or is_batched(grad) else kernels_for(grad)
        if kernels is reference and out is not None:
            # Its roundings may differ, so it must find the maximum for itself.
            with torch.no_grad():
                csr, ids = ends[0].structure(ends)
                (out,) = reference.pass_messages(_forward_program(message), csr, ids, operands, numbers)

        def run(each: _Backward) -> list[Tensor]:
            tensors = [(*operands, grad, out)[place] for place in each.reads]
            return kernels.pass_messages(each.program, *ends[each.program.own].structure(ends), tensors, numbers)

        if out is not None:
            grad = grad / counted_ties(run(_count_ties(message))[0], out, message.reducer)
        found: list[Tensor | None] = [None] * len(operands)
        for each in _backward_passes(message, ctx.needs_input_grad[3:]):
            for place, gradient in zip(each.gives, run(each), strict=True):
                found[place] = gradient.view(ctx.shapes[place])
        return None, None, None, *found
