"""Messages that are an elementwise formula of the rows at an edge's ends, the edge's own row and shared rows."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from lapwave.kernels.formulas import EDGE, HEADS, SHARED, WIDTH, Formula, Program, Result
from lapwave.kernels.reference.products import reduce_entries
from lapwave.kernels.reference.structure import entry_rows

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "==": operator.eq}


def pass_messages(
    program: Program,
    csr: Sequence[Tensor],
    ends: Sequence[Tensor],
    operands: Sequence[Tensor],
    numbers: Sequence[float],
) -> list[Tensor]:
    """The program's results. Operands are all float32 or all float64, and there is at least one.

    `csr` groups the edges by the program's own end, and its columns are the edges' numbers. `ends[k]` is the int32
    row at end k of each entry; that of the own end is not read. A row without edges gives 0, for a maximum too.
    """
    count = csr[1].shape[0]
    # torch's functions round by the place in memory. In the edges' own order, every pass finds the same maxima.
    entries = csr[1].argsort()
    grouped = {**dict(enumerate(ends)), program.own: entry_rows(csr)}
    rows = {at: ids.index_select(0, entries) for at, ids in grouped.items()}
    values: dict[Formula, Tensor] = {}
    for step in program.steps():
        arguments = [values[argument] for argument in step.arguments]
        if step.operation == "read":
            place, part = step.setting
            at, axes, parts, _ = program.operands[place]
            table = operands[place].reshape(-1, parts, *program.extent(axes))[:, part]
            value = table if at in (SHARED, EDGE) else table.index_select(0, rows[at])
        elif step.operation in ("constant", "number"):
            given = step.setting if step.operation == "constant" else numbers[step.setting]
            value = operands[0].new_full((1, 1, 1), given)
        elif step.operation == "choose":
            value = torch.where(_COMPARISONS[step.setting](*arguments[:2]), *arguments[2:])
        elif step.operation == "fold":
            axes_summed = [axis for axis in (HEADS, WIDTH) if step.setting & axis]
            value = arguments[0].expand(-1, *program.extent(step.axes | step.setting)).sum(axes_summed, keepdim=True)
        else:
            value = getattr(torch, step.operation)(*arguments)
        values[step] = value

    def messages(result: Result) -> Tensor:
        parts = [values[formula].expand(count, *program.extent(result.rows.axes)) for formula in result.formulas]
        return torch.stack(parts, 1).reshape(count, *result.rows.shape)

    return [_collected(csr, result, messages(result)) for result in program.results]


def _collected(csr: Sequence[Tensor], result: Result, messages: Tensor) -> Tensor:
    if result.rows.at == SHARED:
        return messages.sum(0)
    if result.rows.at == EDGE:
        return messages
    reduced = reduce_entries(csr, messages.index_select(0, csr[1]), None, result.maximum)
    return reduced.index_fill(0, csr[2][csr[0].diff() == 0].long(), 0) if result.maximum else reduced
